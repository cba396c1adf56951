"""What all families of ordered categories share. Answers are coded by their rank, from 0."""

from abc import abstractmethod
from itertools import pairwise
from typing import ClassVar

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Functions, Tensor
from lsirm_pymc.data.limits import check_size
from lsirm_pymc.errors import DataError
from lsirm_pymc.families.base import Auxiliary, Family


def of_categories(at_least: Array) -> Array:
    """Turn P(y >= k) for k from 1 into P(y = k) for k from 0, along the last axis."""
    steps = [1.0, *np.moveaxis(at_least, -1, 0), 0.0]
    falls = [np.maximum(a - b, 0) for a, b in pairwise(steps)]
    return np.moveaxis(np.array(falls), 0, -1)


class Categorical(Family):
    """A family of ordered categories, coded by their rank from 0.

    A subclass sets `n_categories`, and defines `log_density` and `at_least`.

    Attributes
    ----------
    n_categories : int
        How many every item has. It is None for the built-in families that have thresholds.
    """

    discrete = True
    categorical = True
    n_categories: ClassVar[int | None] = None

    def check(self, item: str, values: Array) -> None:
        check_size("categories in an item", len(values), f"Make {item!r} continuous.")

    def check_levels(self, item: str, levels: Array) -> None:
        self.check(item, levels)
        if self.n_categories and len(levels) > 1 and len(levels) != self.n_categories:
            raise DataError(
                f"The family {self.name!r} has {self.n_categories} categories, and item {item!r} "
                f"has {len(levels)}. Choose another family=, or declare unused ones with levels=."
            )

    @abstractmethod
    def at_least(self, eta: Array, auxiliary: Auxiliary) -> Array:
        """Compute P(y >= k) for k from 1, along a new last axis."""

    def log_probability(
        self, xp: Functions, answer: float, eta: Array, auxiliary: Auxiliary
    ) -> Tensor:
        """Compute `log_density` for cells of one item that all have the same answer."""
        return self.log_density(xp, np.full(eta.shape[-1], answer, eta.dtype), eta, auxiliary)

    def probabilities(self, eta: Array, auxiliary: Auxiliary) -> Array:
        """Compute the probability of each category, along a new last axis."""
        return of_categories(self.at_least(eta, auxiliary))

    def mean(self, eta: Array, auxiliary: Auxiliary) -> Array:
        return self.at_least(eta, auxiliary).sum(axis=-1)

    def variance(self, eta: Array, auxiliary: Auxiliary) -> Array:
        probabilities = self.probabilities(eta, auxiliary)
        ranks = np.arange(probabilities.shape[-1])
        return probabilities @ ranks**2 - (probabilities @ ranks) ** 2

    def draw(self, rng: np.random.Generator, eta: Array, auxiliary: Auxiliary) -> Array:
        uniform = 1 - rng.random(eta.shape)
        return (uniform[..., None] < self.at_least(eta, auxiliary)).sum(axis=-1)


class TwoCategories(Categorical):
    """A family of answers that are right or wrong."""

    n_categories = 2

    def check(self, item: str, values: Array) -> None:
        if len(values) > 2:
            raise DataError(
                f"Item {item!r} has {len(values)} different answers, so it is not binary. Leave "
                "family= unset, or score it with key= or recode=."
            )
