"""The traits and positions of new persons, given a fit's items."""
