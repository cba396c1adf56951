"""The approximate method: Langevin dynamics, and a quadratic of the marginal likelihood."""
