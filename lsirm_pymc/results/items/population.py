"""A fit's groups and waves: draws of each one's mean ability, SD and mean position.

On a map, a group that lies far from all items does worse on all. So its mean of theta says little
alone, and its ability is that mean net of its mean distance, as a person's is.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import expected_distance
from lsirm_pymc.models.formula.person_terms import coefficient_draws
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
        self._terms = Terms(fit.data, fit.form)
        population = self._terms.population
        self.is_known = population.is_known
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

    @cached_property
    def _drift(self) -> Array:
        """Give the weights, by group, wave and row, that tell how far a covariate has come.

        That is the mean change within persons since the first wave, whoever has dropped out.
        """
        structure = self._fit.design.structure
        respondent, wave = structure.occasions(len(self._fit.data.persons))
        group = 0 * wave if structure.group is None else structure.group
        order = np.lexsort((wave, respondent))
        comes_back = np.diff(respondent[order]) == 0
        later = order[1:][comes_back]
        earlier = order[:-1][comes_back]
        weights = np.zeros((*self.n.shape, len(wave)))
        for g, t in np.ndindex(self.n.shape):
            if (here := (group[later] == g) & (wave[later] == t)).any():
                before = np.bincount(wave[earlier[here]], minlength=self.n.shape[1])
                weights[g, t] = before @ weights[g] / here.sum()
                weights[g, t, later[here]] += 1 / here.sum()
                weights[g, t, earlier[here]] -= 1 / here.sum()
        return weights

    def _by_covariates(self) -> Array | float:
        """Give what covariates that change over the waves have added to the mean of theta."""
        total: Array | float = 0.0
        for term in (self._terms.fixed, *self._terms.varying):
            if self._fit.form.waves and "theta" in term.maps:
                drift = self._drift.reshape(self.n.size, -1) @ term.maps["theta"]
                coefficients = coefficient_draws(term, self._draws(term.variable))
                total = total + (coefficients @ drift.T).reshape(-1, *self.n.shape)
        return total

    @property
    def positions(self) -> Array:
        """The mean positions."""
        means = self._by_class("population_position")
        if not (self._fit.form.waves and "position_slope" in self._fit):
            return means
        drift = self._drift @ self._fit.design.structure.position_covariates
        return means + np.einsum("gtk,ska->sgta", drift, self._draws("position_slope"))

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
            found[trait] = self._of_trait("population_mean", items) + self._by_covariates()
            if self._fit.form.ndim:
                penalties = self._penalties(items)
                penalties -= np.average(
                    penalties, (1, 2), self._rows * self.is_known, keepdims=True
                )
                if self._fit.form.slopes:
                    penalties /= self._draws("alpha")[:, items].mean(axis=1)[:, None, None]
                found[trait] = found[trait] - penalties
        return found

    @cached_property
    def sds(self) -> dict[str, Array]:
        """The SD of each trait."""
        by_trait = items_by_trait(self._fit)
        return {trait: self._of_trait("population_sd", items) for trait, items in by_trait.items()}

    def overall(self, draws: Array, *waves: int) -> Array:
        """Average over the groups that are known at these waves, each by its share.

        The shares are the same at every wave, so that dropping out moves nothing.
        """
        weights = self.shares * self.is_known[:, waves].all(axis=1)
        return np.average(draws, axis=1, weights=weights)
