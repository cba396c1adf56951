"""The log likelihood and all its gradients in one compiled pass."""
