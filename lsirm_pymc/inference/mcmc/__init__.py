"""One run of NUTS chains, to convergence."""
