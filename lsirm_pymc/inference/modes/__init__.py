"""Finding the modes of a map, and weighing them."""
