"""A fit: its saved layout, its alignment, and the protocol through which it is read."""
