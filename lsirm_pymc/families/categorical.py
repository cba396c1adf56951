"""What all families of ordered categories share. Answers are coded by their rank, from 0."""

from abc import abstractmethod

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.limits import check_size
from lsirm_pymc.errors import DataError
from lsirm_pymc.families.base import Auxiliary, Family


class Categorical(Family):
    """A family of ordered categories. A subclass defines `log_density` and `at_least`."""

    discrete = True
    categorical = True

    def check(self, item: str, values: Array) -> None:
        check_size("categories in an item", len(values), f"Make {item!r} continuous.")

    def count_categories(self, asked: int) -> int:
        """Give the number of categories that a simulated item has."""
        return asked

    @abstractmethod
    def at_least(self, eta: Array, auxiliary: Auxiliary) -> Array:
        """Compute P(y >= k) for k from 1, along a new last axis."""

    def probabilities(self, eta: Array, auxiliary: Auxiliary) -> Array:
        """Compute the probability of each category, along a new last axis."""
        falls = -np.diff(self.at_least(eta, auxiliary), prepend=1.0, append=0.0)
        return np.maximum(falls, 0)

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

    def check(self, item: str, values: Array) -> None:
        if len(values) > 2:
            raise DataError(
                f"Item {item!r} has {len(values)} different answers, so it is not binary. Leave "
                "family= unset, or score it with key= or recode=."
            )

    def count_categories(self, asked: int) -> int:
        return 2
