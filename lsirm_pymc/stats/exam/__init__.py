"""What an exam board asks of a test: reliability, misfit, dependence and plausible values."""
