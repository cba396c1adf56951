"""Statistics that need no fit."""
