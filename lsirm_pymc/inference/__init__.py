"""From a model to its posterior: the search for modes, their masses, and `fit`."""
