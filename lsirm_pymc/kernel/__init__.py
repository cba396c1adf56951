"""The likelihood: as a plain graph, as a fused kernel, and with the persons integrated out."""
