"""Reading the fit of a network model."""
