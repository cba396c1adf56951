"""The fit of an item response model."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import logsumexp

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.checks import linked_items
from lsirm_pymc.data.marks import MARK, reversed_items
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.models.formula.syntax import split_formula
from lsirm_pymc.models.formula.terms import coefficients_name, group_label
from lsirm_pymc.models.registry import item_model
from lsirm_pymc.results.fit import (
    Fit,
    Folds,
    GroupPoints,
    LogLikelihood,
    Points,
    Side,
    check_by,
    numbered_axes,
)
from lsirm_pymc.results.intervals import affordable
from lsirm_pymc.results.items.abilities import chunks
from lsirm_pymc.results.items.likelihood import likelihood_of_cells, likelihood_of_rows
from lsirm_pymc.results.items.person_table import tabulate_persons
from lsirm_pymc.results.items.population import PopulationDraws
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.results.items.redrawing import in_stretches
from lsirm_pymc.results.items.summaries import read_summary
from lsirm_pymc.results.items.tables import tabulate_items


def _observations_of(design: Design, suffix: str) -> pd.DataFrame:
    data = design.data
    discrete = np.array([family.discrete for family in design.families])
    columns = {
        "first": pd.Categorical(data.items + suffix).take(design.item),
        "second": pd.Categorical(data.persons.map(str)).take(design.person),
        "value": data.value[design.in_data],
        "discrete": discrete[design.item],
    }
    return pd.DataFrame(columns)


class ItemFit(ItemPosterior, Fit):
    """An item response fit."""

    @property
    def sources(self) -> list[Responses | Network]:
        return [self.data]

    @property
    def has_time_outs(self) -> bool:
        """Whether any modelled time is at its limit."""
        timed_out = self.data.timed_out
        return self.form.times and timed_out is not None and len(timed_out.item) > 0

    def describe_data(self) -> list[str]:
        if self.has_time_outs:
            forced = "The answers at the limit count as missing, as it forced or hurried them."
            return [*super().describe_data(), forced]
        if self.everyone is None:
            return super().describe_data()
        fitted = (
            f"{len(self.everyone.tallies):,} persons were fitted. The fit keeps the answers of:"
        )
        return [fitted, *super().describe_data()]

    def rebuilder(self) -> Callable[[], pm.Model]:
        return partial(item_model(self.description.name).build, self.data, self.form)

    def item_table(self, ci_prob: float) -> pd.DataFrame:
        return tabulate_items(self, ci_prob)

    def person_table(self, ci_prob: float) -> pd.DataFrame:
        return tabulate_persons(self, ci_prob)

    @property
    def has_map(self) -> bool:
        return self.form.ndim > 0

    def points(self) -> Points:
        self.require_map()
        data = self.data
        captions = []
        if self.form.inner:
            captions.append("Persons do well on items that lie in their direction.")
        if self.form.times_on_a_map and not self.form.separate_maps:
            captions.append(
                f"The times share this map; their gamma is {self['time_gamma'].mean():.2f}."
            )
        if self.form.is_of_times:
            pace = "quicker" if self["gamma"].mean() > 0 else "slower"
            captions.append(f"Persons are {pace} on the items that are near them.")
        if reversed_items(data):
            captions.append(f"Persons near an item marked{MARK} give it low answers.")
        if len(linked_items(data)) > 1:
            captions.append("Some groups share no item; distances between them mean nothing.")
        if "position" in self.form.items_differ:
            captions.append("Items lie where the largest group, or the average of many, has them.")
        mean_z = self.mean_positions("z")
        return Points(
            {"item": data.items[self.placed_items], "person": data.persons[self.placed_persons]},
            {"item": self["w"][:, self.placed_items], "person": mean_z[None, self.placed_persons]},
            lead="item",
            axes=numbered_axes(self.form.ndim),
            captions=captions,
            subtitle=f"gamma = {self['gamma'].mean():.2f}",
            reversed_items=reversed_items(data),
            groups=self._group_points() if self.form.has_classes else None,
        )

    def _group_points(self) -> GroupPoints:
        population = PopulationDraws(self)
        group, wave = np.nonzero(population.n)
        names = {
            "group": population.groups[group] if self.form.groups else "",
            "wave": population.waves[wave] if self.form.waves else "",
        }
        noun = self.form.groups or "mean position"
        return GroupPoints(noun, pd.DataFrame(names), population.positions[:, group, wave])

    def attributes(self, side: Side) -> pd.DataFrame:
        return self.data.item_info if side == "item" else self.data.person_info

    def _table_of_constants(self) -> Array:
        """Start a table of persons by items with the only answer of items that have just one."""
        row = [levels[0] if len(levels) == 1 else np.nan for levels in self.data.levels]
        return np.tile(row, (len(self.data.persons), 1))

    def expected(self) -> pd.DataFrame:
        stretches = in_stretches(self, 100, np.random.default_rng(0))
        return pd.concat([some._expected() for some in stretches])

    def _expected(self) -> pd.DataFrame:
        table = self._table_of_constants()
        predictor = self.predictor(affordable(table.size, 1e8, 200, 4000)).quick()
        for persons, item in product(chunks(predictor), self.design.fitted_items):
            eta = predictor.eta(item, persons)
            table[persons, item] = predictor.expected(item, eta).mean(axis=0, dtype=float)
        return pd.DataFrame(table, self.data.persons, self.data.items)

    def imputed(self, count: int, rng: np.random.Generator) -> list[pd.DataFrame]:
        # Each stretch has the same draws of the items, and takes the same ones of them.
        seed = rng.integers(2**62)
        stretches = in_stretches(self, 2 * count, rng)
        parts = [some._imputed(count, np.random.default_rng(seed), rng) for some in stretches]
        return [pd.concat(tables) for tables in zip(*parts, strict=True)]

    def _imputed(
        self, count: int, choosing: np.random.Generator, rng: np.random.Generator
    ) -> list[pd.DataFrame]:
        data = self.data
        predictor = self.sampled(count, choosing)
        tables = np.tile(self._table_of_constants(), (count, 1, 1))
        for item in self.design.fitted_items:
            drawn = predictor.draw(item, predictor.eta(item, slice(None)), rng)
            tables[..., item] = self.design.item_values(item, drawn)
        tables[:, data.person, data.item] = data.value
        return [data.labelled(table) for table in tables]

    def observations(self) -> pd.DataFrame:
        tables = [_observations_of(self.design, "")]
        tables += [_observations_of(x.design, f" ({x.name})") for x in self.outcomes]
        return pd.concat(tables, ignore_index=True)

    def log_likelihood(self, by: str) -> LogLikelihood:
        self.refuse_summarised(f"A criterion by {by}", 'Use loo or compare with by="person".')
        if check_by(by) == "person":
            return likelihood_of_rows(self)
        return likelihood_of_cells(self, self.draws_for_criteria)

    @property
    def draws_for_criteria(self) -> int:
        """All draws, or for a large table 1,200."""
        return affordable(len(self.design.y), 1.5e8, 1200, 10**9)

    def units_in_order(self, by: str) -> Array:
        if check_by(by) == "cell":
            return super().units_in_order(by)
        ids = self.data.persons if self.everyone is None else self.everyone.tallies.index
        if self.form.waves:
            _, ids = self.data.respondents
        return ids[self._predicted_persons()].astype(str).argsort()

    def _respondents(self) -> Array:
        return self.design.structure.occasions(len(self.data.persons))[0]

    def _predicted_persons(self) -> Array:
        if self.everyone is None:
            return np.unique(self._respondents()[self.observed_persons])
        return np.flatnonzero(self.everyone.tallies["n"])

    def left_out_persons(self) -> tuple[Array, float]:
        """Give each summarised person's log predictive density, and the effective parameters."""
        by_mode = [read_summary(self.idata, mode) for mode in range(self.n_modes)]
        reciprocals = [-summary.elpd[self._predicted_persons()] for summary in by_mode]
        effective = self.weights @ [summary.effective_parameters for summary in by_mode]
        return -logsumexp(reciprocals, axis=0, b=self.weights[:, None]), float(effective)

    def folds(self, k: int, by: str) -> Folds:
        rng = np.random.default_rng(0)
        person = np.concatenate([design.person for design in self.designs])
        if check_by(by) == "cell":
            # Each person's answers are dealt evenly.
            fold = np.argsort(np.lexsort((rng.random(len(person)), person))) % k
            return Folds(fold, fold)
        by_id = self.units_in_order(by)
        fold = np.argsort(by_id[rng.permutation(len(by_id))]) % k
        return Folds(fold, fold[np.unique(self._respondents()[person], return_inverse=True)[1]])

    def bic(self) -> float:
        if self.summarised or self.form.has_population or self.outcomes:
            return np.nan
        design = self.design
        form = self.form
        means = {name: x.mean(axis=0, keepdims=True) for name, x in self.joint().items()}
        predictor = Predictor(design, means)
        log_likelihood = sum(predictor.log_likelihood(item).sum() for item in design.fitted_items)

        n_persons, n_items = self.data.shape
        count = (design.structure.n_traits + form.ndim) * n_persons + (1 + form.ndim) * n_items + 1
        if form.slopes:
            count += n_items
        if form.own_slopes:
            count += sum(map(len, form.other_traits or ()))
        count += {"lognormal": 1, "spike_slab": 3}.get(str(form.gamma), 0)
        count += sum(part.family.count_parameters(part) for part in design.parts)
        count += self._count_effects()
        return float(-2 * log_likelihood + count * np.log(n_persons * n_items))

    def _count_effects(self) -> int:
        """Count the coefficients of a formula."""
        if self.form.formula is None:
            return 0
        groups = [group_label(term.group) for term in split_formula(self.form.formula)[1]]
        names = {coefficients_name(label) for group in groups for label in (group, f"{group}_2")}
        n_fixed = self["effect"].shape[1] - 1
        return n_fixed + sum(self[name][0].size for name in names if name in self)
