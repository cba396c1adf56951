"""The item response models, one to a module."""
