"""The true parameters of a simulation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsirm_pymc.core.aliases import Array


@dataclass(eq=False)
class Truth(dict[str, Array]):
    """Parameters by name: those that the user gave, and drawn ones for the rest."""

    given: dict[str, ArrayLike]
    rng: np.random.Generator
    n_persons: int
    n_items: int

    def take(self, name: str, drawn: ArrayLike) -> Array:
        """Record and return the value given for a parameter, or else the drawn one."""
        shape = np.shape(drawn)
        value = np.asarray(self.given.get(name, drawn), float)
        if value.ndim and value.shape != shape:
            raise ValueError(f"{name} has the shape {value.shape}; give {shape}.")
        self[name] = np.broadcast_to(value, shape).copy()[()]  # [()] makes a scalar a number
        return self[name]

    def refuse_unused(self, model: str) -> None:
        """Refuse what was given and never taken."""
        if unknown := [name for name in self.given if name not in self]:
            raise ValueError(f"{model} has no {unknown}; it has {list(self)}.")
