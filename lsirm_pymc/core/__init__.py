"""What families and models are written with: types, priors, declarations and geometry."""
