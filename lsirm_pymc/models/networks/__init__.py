"""The network models, one to a module."""
