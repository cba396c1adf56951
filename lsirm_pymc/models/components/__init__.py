"""The parts of models. Each adds its variables, declares what they are, and simulates them."""
