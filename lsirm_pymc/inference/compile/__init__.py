"""A model's posterior as a compiled function of one vector."""
