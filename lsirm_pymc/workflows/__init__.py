"""Jobs that take several fits: the standard analysis, refits and surveys."""
