"""Reading the fit of an item response model."""
