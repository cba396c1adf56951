"""The zoo, the components that its models are made of, and `ItemResponse`."""
