"""Parameters, curves and predictions."""
