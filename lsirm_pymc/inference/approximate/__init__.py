"""Langevin dynamics, which explores modes and approximates the posterior of a small table."""
