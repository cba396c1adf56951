"""What a fit tells of its groups and waves."""
