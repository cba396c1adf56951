"""Matrices, edge lists and graphs to a `Network`."""
