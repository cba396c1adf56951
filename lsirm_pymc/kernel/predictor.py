"""The model evaluated with NumPy for many draws, one item at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lsirm_pymc.families.base import NUMPY, Items
from lsirm_pymc.kernel.design import Design

type Array = np.ndarray
type Persons = Array | slice


class Predictor:
    """Predictions from draws of the predictor's inputs, each with the draws on its first axis.

    Results are shaped (draw, person). Responses are coded as in `Design.y`.
    """

    def __init__(self, design: Design, inputs: Mapping[str, Array]) -> None:
        self.design = design
        self.inputs = inputs
        self._own = {part.family: (part, part.parameters(NUMPY, inputs)) for part in design.parts}

    def distance(self, item: int, persons: Persons) -> Array:
        """Compute ||z - w||."""
        z = self.inputs["z"]
        w = self.inputs["w"][:, item, :, None]
        squares = sum((z[:, persons, k] - w[:, k]) ** 2 for k in range(w.shape[1]))
        return np.sqrt(squares)

    def closeness(self, item: int, persons: Persons) -> Array:
        """Compute the map's part of the predictor."""
        inputs = self.inputs
        if self.design.structure.inner:
            product = np.einsum("sjk,sk->sj", inputs["z"][:, persons], inputs["w"][:, item])
            return inputs["gamma"][:, None] * product
        return -inputs["gamma"][:, None] * self.distance(item, persons)

    def interactions(self, item: int, persons: Persons) -> Array:
        """Compute the part of the predictor that covariates and `extra` give each cell."""
        inputs = self.inputs
        structure = self.design.structure
        total: Any = inputs["extra"][:, persons, item] if "extra" in inputs else 0.0
        if structure.person_covariates is not None:
            total = total + inputs["item_effects"][:, item] @ structure.person_covariates[persons].T
        if structure.item_covariates is not None:
            total = total + inputs["person_effects"][:, persons] @ structure.item_covariates[item]
        return total

    def eta(self, item: int, persons: Persons) -> Array:
        """Compute the linear predictor."""
        inputs = self.inputs
        loadings = self.design.structure.loadings
        eta = inputs["theta"][:, persons]
        if loadings is not None:
            eta = eta @ loadings[item]
        if "alpha" in inputs:
            eta = inputs["alpha"][:, item, None] * eta
        eta = eta + (inputs["beta"][:, item, None] + self.interactions(item, persons))
        if "z" in inputs:
            eta += self.closeness(item, persons)
        return eta

    def _items(self, item: int, cells: int) -> Items:
        part, own = self._own[self.design.families[item]]
        values = own[:, None, part.start[item] : part.start[item + 1]]
        return Items(values, np.zeros(cells, int), values.shape[-1])

    def log_density(self, item: int, y: Array, eta: Array) -> Array:
        """Compute the log probability, or the log density in the user's units, of `y`."""
        design = self.design
        scaled = (y - design.centre[item]) / design.unit[item]
        items = self._items(item, len(y))
        return design.families[item].log_density(NUMPY, scaled, eta, items) - np.log(
            design.unit[item]
        )

    def log_likelihood(self, item: int, part: slice = slice(None)) -> Array:
        """Compute the log likelihood of an item's observed cells, or of a part of them."""
        cells = self.design.cells_of(item)
        persons: Any = self.design.person[cells][part]
        if len(persons) and persons[-1] - persons[0] < len(persons):
            persons = slice(persons[0], persons[-1] + 1)  # a view, where no gap forces a copy
        eta = self.eta(item, persons)
        return self.log_density(item, self.design.y[cells][part], eta)

    def quantile(self, item: int, u: Array, eta: Array) -> Array:
        """Turn uniform numbers into responses."""
        design = self.design
        scaled = design.families[item].quantile(NUMPY, u, eta, self._items(item, eta.shape[1]))
        return design.centre[item] + design.unit[item] * scaled

    def over_cells(self, compute: Callable[[int, Array], Array]) -> Array:
        """Apply ``compute(item, eta)`` to every observed cell, giving (draw, cell)."""
        design = self.design
        items = design.fitted_items
        return np.hstack(
            [compute(i, self.eta(i, design.person[design.cells_of(i)])) for i in items]
        )

    def replicate(self, rng: np.random.Generator) -> Array:
        """Simulate the observed cells once from each draw."""
        return self.over_cells(lambda item, eta: self.quantile(item, rng.random(eta.shape), eta))

    def expected(self, item: int, eta: Array) -> Array:
        """Compute the expected response, in the user's values."""
        if not self.design.discrete[item]:
            return self.quantile(item, np.full(eta.shape[1], 0.5), eta)
        levels = self.design.data.levels[item]
        items = self._items(item, eta.shape[1])
        return levels[0] + self.design.families[item].at_least(NUMPY, eta, items) @ np.diff(levels)

    def probabilities(self, item: int, eta: Array) -> Array:
        """Compute the probability of each category of a discrete item, along a new last axis."""
        above = self.design.families[item].at_least(NUMPY, eta, self._items(item, eta.shape[1]))
        return np.maximum(-np.diff(above, prepend=1.0, append=0.0), 0)

    def information(self, item: int, eta: Array, step: float = 1e-4) -> Array:
        """Compute the Fisher information about eta."""
        if not self.design.discrete[item]:
            return np.broadcast_to(self._items(item, 1).pick(1) ** 2, eta.shape)
        up, down = (np.sqrt(self.probabilities(item, eta + h)) for h in (step, -step))
        return (((up - down) / step) ** 2).sum(axis=-1)
