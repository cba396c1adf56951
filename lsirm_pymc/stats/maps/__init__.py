"""Positions, distances, clusters and groups."""
