"""A fit's groups and waves: draws of each one's mean ability, SD and mean position.

On a map, a group that lies far from all items does worse on all. So its mean of theta says little
alone, and its ability is that mean net of its mean distance, as a person's is.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import expected_distance
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.results.intervals import affordable
from lsirm_pymc.results.items.posterior import ItemPosterior


def items_by_trait(fit: ItemPosterior) -> dict[str, Array]:
    """List the items behind each ability. A single one is called "theta"."""
    traits = pd.Series(list(map(fit.trait_of, fit.placed_items)))
    return {str(x): fit.placed_items[traits == x] for x in traits.unique()}


class PopulationDraws:
    """Draws as (draw, group, wave, ...). Without groups or without waves, that axis has length 1.

    Attributes
    ----------
    groups, waves : pandas.Index
        Empty if the fit has none.
    shares : ndarray
        Each group's share of the respondents.
    n : ndarray
        By group and wave, the rows that have an answer.
    """

    def __init__(self, fit: ItemPosterior) -> None:
        if not fit.form.has_classes:
            raise ValueError(
                "This fit has neither groups nor waves. Build the model with groups=, or read the "
                "table with wave=."
            )
        self._fit = fit
        population = Terms(fit.data, fit.form).population
        self.groups = population.groups
        self.waves = population.waves
        self.shares = population.shares
        self.is_pooled = population.is_pooled
        shape = len(self.shares), max(len(self.waves), 1)
        answering = population.classes()[fit.placed_persons]
        self.n = np.bincount(answering, minlength=shape[0] * shape[1]).reshape(shape)
        self._rows = np.bincount(population.classes(), minlength=self.n.size).reshape(shape)
        most = affordable(self.n.size * len(fit.data.items), 4e6, 400, 4000)
        self._every = -(-len(fit["beta"]) // most)

    def _draws(self, name: str) -> Array:
        return self._fit[name][:: self._every]

    def _by_class(self, name: str) -> Array:
        """Give a variable's draws with one further axis, of traits or of the map."""
        draws = self._draws(name)
        return draws.reshape(len(draws), *self.n.shape, -1)

    def _of_trait(self, name: str, items: Array) -> Array:
        return self._by_class(name)[..., self._fit.trait_column(items[0])]

    @property
    def positions(self) -> Array:
        """The mean positions."""
        return self._by_class("population_position")

    @cached_property
    def weighted_positions(self) -> Array | None:
        """Gamma times those, which is in logits; None without a map."""
        if not self._fit.form.ndim:
            return None
        return self._gamma[..., None] * self.positions

    @cached_property
    def _gamma(self) -> Array:
        return self._draws("gamma")[:, None, None]

    def _penalties(self, items: Array) -> Array:
        """Give what the map takes from eta, averaged over these items and over the persons."""
        w = self._draws("w")[:, None, None, items]
        means = self.positions[..., None, :]
        if self._fit.form.inner:
            return -self._gamma * (w * means).sum(axis=-1).mean(axis=-1)
        return self._gamma * expected_distance(w - means).mean(axis=-1)

    @cached_property
    def abilities(self) -> dict[str, Array]:
        """The mean ability in each trait, on the scale of `person_table`."""
        found = {}
        for trait, items in items_by_trait(self._fit).items():
            found[trait] = self._of_trait("population_mean", items)
            if self._fit.form.ndim:
                penalties = self._penalties(items)
                penalties -= np.average(penalties, (1, 2), self._rows, keepdims=True)
                if self._fit.form.slopes:
                    penalties /= self._draws("alpha")[:, items].mean(axis=1)[:, None, None]
                found[trait] = found[trait] - penalties
        return found

    @cached_property
    def sds(self) -> dict[str, Array]:
        """The SD of each trait."""
        by_trait = items_by_trait(self._fit)
        return {trait: self._of_trait("population_sd", items) for trait, items in by_trait.items()}

    def overall(self, draws: Array) -> Array:
        """Average over the groups, each by its share, so that dropping out moves nothing."""
        return np.average(draws, axis=1, weights=self.shares)
