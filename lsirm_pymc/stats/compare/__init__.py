"""Predictive criteria, and the evidence for a map."""
