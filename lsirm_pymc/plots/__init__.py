"""Figures of the tables that `stats` returns."""
