"""Whether a map is needed, and with how many axes."""
