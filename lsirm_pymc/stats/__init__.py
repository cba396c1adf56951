"""What is computed from a fit, or from the data alone."""
