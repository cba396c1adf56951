"""Langevin dynamics, for exploring and for very large tables."""
