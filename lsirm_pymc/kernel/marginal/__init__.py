"""The likelihood with the persons integrated out."""
