"""The model evaluated with NumPy for many draws, one item at a time."""

from collections.abc import Callable

import numpy as np

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import NUMPY, Functions
from lsirm_pymc.families.base import Auxiliary
from lsirm_pymc.families.categorical import Categorical
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.single import SINGLE
from lsirm_pymc.kernel.structure import Persons

STEP = 1e-4  # of eta, for derivatives
_MANY = 10_000_000  # cells times draws


def _as_view(persons: Array) -> Persons:
    """Give increasing persons as a slice if they leave no gap, which spares a copy of the draws."""
    if len(persons) and persons[-1] - persons[0] < len(persons):
        return slice(persons[0], persons[-1] + 1)
    return persons


class Predictor:
    """Predictions from draws of the predictor's inputs, each with the draws on its first axis.

    Results are shaped (draw, person). Answers are coded as in `Design.y`.
    """

    def __init__(self, design: Design, inputs: Draws, xp: Functions = NUMPY) -> None:
        self._xp = xp
        self.design = design
        self.inputs = inputs
        self._by_family = {
            part.family.name: (part.start, part.auxiliary(NUMPY, inputs)) for part in design.parts
        }

    @property
    def n_draws(self) -> int:
        """The number of draws."""
        return len(self.inputs["beta"])

    def quick(self) -> Predictor:
        """Give a predictor in single precision, if that suits the items and saves much time.

        Each person's draws then lie together in memory. A log probability is off by about 1e-6.
        """
        design = self.design
        if self.n_draws * len(design.y) < _MANY or not design.categorical[design.fitted].all():
            return self
        inputs = {name: np.array(x, "float32", order="F") for name, x in self.inputs.items()}
        return Predictor(design, inputs, SINGLE)

    def eta(self, item: int, persons: Persons) -> Array:
        """Compute the linear predictor."""
        return np.asarray(self.design.structure.eta(NUMPY, self.inputs, persons, item))

    def discrimination(self, item: int) -> Array:
        """Give the slope of eta in the item's own trait, as (draw, 1)."""
        if "alpha" in self.inputs:
            return self.inputs["alpha"][:, item, None]
        return np.ones((self.n_draws, 1))

    def distance(self, item: int, persons: Persons) -> Array:
        """Compute ||z - w||."""
        return np.asarray(self.design.structure.distance(NUMPY, self.inputs, persons, item))

    def _auxiliary(self, item: int, eta: Array) -> Auxiliary:
        start, of_family = self._by_family[self.design.families[item].name]
        values = of_family[:, None, start[item] : start[item + 1]]
        return Auxiliary(values, np.zeros(eta.shape[-1], int), start[item + 1] - start[item])

    def log_density(self, item: int, y: Array, eta: Array) -> Array:
        """Compute the log probability, or the log density in the user's units, of `y`."""
        design = self.design
        scaled = (y - design.centre[item]) / design.unit[item]
        density = design.families[item].log_density(NUMPY, scaled, eta, self._auxiliary(item, eta))
        return density - np.log(design.unit[item])

    def slope(self, item: int, y: Array, eta: Array) -> Array:
        """Compute the derivative of `log_density` in eta."""
        above = self.log_density(item, y, eta + STEP)
        below = self.log_density(item, y, eta - STEP)
        return (above - below) / (2 * STEP)

    def log_likelihood(self, item: int, some: slice = slice(None)) -> Array:
        """Compute the log likelihood of an item's observed cells, or of `some` of them."""
        cells = self.design.cells_of(item)
        persons = self.design.person[cells][some]
        y = self.design.y[cells][some]
        family = self.design.families[item]
        if not isinstance(family, Categorical):
            return self.log_density(item, y, self.eta(item, _as_view(persons)))
        found = np.empty((self.n_draws, len(y)), self.inputs["beta"].dtype, order="F")
        for answer in np.unique(y).tolist():
            eta = self.eta(item, persons[y == answer])
            auxiliary = self._auxiliary(item, eta)
            found[:, y == answer] = family.log_probability(self._xp, answer, eta, auxiliary)
        return found

    def draw(self, item: int, eta: Array, rng: np.random.Generator) -> Array:
        """Draw an answer for each eta."""
        design = self.design
        scaled = design.families[item].draw(rng, eta, self._auxiliary(item, eta))
        return design.centre[item] + design.unit[item] * scaled

    def over_cells(self, compute: Callable[[int, Array], Array]) -> Array:
        """Apply ``compute(item, eta)`` to every observed cell, giving (draw, cell)."""
        design = self.design
        by_item = [
            compute(item, self.eta(item, design.person[design.cells_of(item)]))
            for item in design.fitted_items
        ]
        return np.hstack(by_item)

    def replicate(self, rng: np.random.Generator) -> Array:
        """Simulate the observed cells once from each draw."""
        return self.over_cells(lambda item, eta: self.draw(item, eta, rng))

    def expected(self, item: int, eta: Array) -> Array:
        """Compute the expected answer, in the user's values."""
        design = self.design
        family = design.families[item]
        auxiliary = self._auxiliary(item, eta)
        if isinstance(family, Categorical):
            levels = design.data.levels[item]
            at_least = np.moveaxis(family.at_least(eta, auxiliary), -1, 0)
            rises = np.diff(levels).tolist()
            return levels[0] + sum(p * rise for p, rise in zip(at_least, rises, strict=True))
        return design.centre[item] + design.unit[item] * family.mean(eta, auxiliary)

    def moments(self, item: int, eta: Array) -> tuple[Array, Array]:
        """Compute the mean and the variance of the answer, on the family's own scale."""
        family = self.design.families[item]
        auxiliary = self._auxiliary(item, eta)
        return family.mean(eta, auxiliary), family.variance(eta, auxiliary)

    def at_least(self, item: int, eta: Array) -> Array:
        """Compute P(y >= k) for an item's categories from the second on, along a new last axis."""
        family = self.design.families[item]
        if not isinstance(family, Categorical):
            raise TypeError(f"The family {family.name!r} has no categories.")
        return family.at_least(eta, self._auxiliary(item, eta))
