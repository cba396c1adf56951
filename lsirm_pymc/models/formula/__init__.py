"""A formula's text, read against the tables of persons and items."""
