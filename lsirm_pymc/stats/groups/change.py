"""`change`: how ability and position move from wave to wave."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.results.intervals import CI_PROB, affordable, interval, level_of, noting_ci_prob
from lsirm_pymc.results.items.abilities import mean_penalties
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.population import PopulationDraws, items_by_trait
from lsirm_pymc.stats.groups.contrasts import (
    EVERYONE,
    Row,
    Rows,
    in_brief,
    pairs_of,
    place_among,
    shifted,
    signed,
    table_of,
)


@dataclass(frozen=True, repr=False, eq=False)
class Change(Printed):
    """Change since one wave, in ability net of the map and in position.

    ``probability`` is that of a rise, or of a positive difference. ``shift`` is the length of a
    move on the map in logits, and ``shift_probability`` that of the largest credible region which
    leaves out no move. With several traits, each table's first level is the ``trait``.

    Attributes
    ----------
    waves : DataFrame
        By wave, and with groups first for "everyone" and then for each: the number ``n`` who
        answered, the mean ``ability``, its ``change``, and the ``shift`` of the mean position. If a
        group lacks a wave, everyone's change is that of the groups which have both.
    differences : DataFrame or None
        By later wave and pair of groups: the ``difference`` between their changes, and the
        ``shift`` between their moves. In a trial, that is the effect.
    persons : DataFrame
        By person and later wave, if they answered at both: the ``change`` in ability, and the move
        along each axis with its ``shift``.
    since
        The wave that the others are set against.
    """

    waves: pd.DataFrame
    differences: pd.DataFrame | None
    persons: pd.DataFrame
    since: Hashable

    def blocks(self) -> Sequence[Block]:
        level = level_of(self.waves, "change_lower")
        head = f"Change since wave {self.since}, with {level} intervals:"
        blocks: list[Block] = [head, in_brief(self.waves)]
        if self.differences is not None:
            blocks += ["Differences between the groups' changes:", in_brief(self.differences)]
        return [*blocks, *self.waves.attrs.get("marks", ())]


def _of_waves(population: PopulationDraws, since: int, ci_prob: float) -> pd.DataFrame:
    def of(group: int | None, draws: Array, *waves: int) -> Array:
        return population.overall(draws, *waves) if group is None else draws[:, group]

    positions = population.weighted_positions
    names: dict[int | None, Hashable] = {None: EVERYONE if len(population.groups) else None}
    names |= dict(enumerate(population.groups))
    rows: Rows = {}
    for (trait, abilities), g in product(population.abilities.items(), names):
        n = population.n.sum(axis=0) if g is None else population.n[g]
        known = population.is_known if g is None else population.n[[g]] > 0
        for t in np.flatnonzero(n).tolist():
            row: Row = {"n": n[t], **interval(of(g, abilities[:, :, t], t), "ability", ci_prob)}
            if t != since and (known[:, t] & known[:, since]).any():
                changes = abilities[:, :, t] - abilities[:, :, since]
                row |= signed(of(g, changes, since, t), "change", ci_prob)
                if positions is not None:
                    moves = positions[:, :, t] - positions[:, :, since]
                    row |= shifted(of(g, moves, since, t), ci_prob)
            rows[trait, names[g], population.waves[t]] = row
    return table_of(rows, ("trait", "group", "wave"))


def _differences(
    population: PopulationDraws, since: int, reference: Hashable | None, ci_prob: float
) -> pd.DataFrame | None:
    positions = population.weighted_positions
    rows: Rows = {}
    for trait, abilities in population.abilities.items():
        for t in np.delete(np.arange(len(population.waves)), since):
            for pair in pairs_of(population, reference):
                if not (pair.is_seen[since] and pair.is_seen[t]):
                    continue
                changes = abilities[:, :, t] - abilities[:, :, since]
                row = signed(pair.difference(changes), "difference", ci_prob)
                if positions is not None:
                    moves = positions[:, :, t] - positions[:, :, since]
                    row |= shifted(pair.difference(moves), ci_prob)
                rows[trait, population.waves[t], *pair.names] = row
    return table_of(rows, ("trait", "wave", "group", "against")) if rows else None


def _row_pairs(fit: ItemFit, since: int) -> tuple[Array, Array]:
    """Find the answered rows of other waves whose respondent answered at this one, and those."""
    respondent, wave = fit.design.structure.occasions(len(fit.data.persons))
    answered = fit.placed_persons
    first_row = np.full(respondent.max() + 1, -1)
    at_first = answered[wave[answered] == since]
    first_row[respondent[at_first]] = at_first
    later = answered[(wave[answered] != since) & (first_row[respondent[answered]] >= 0)]
    later = later[np.lexsort((wave[later], respondent[later]))]
    return later, first_row[respondent[later]]


def _of_persons(fit: ItemFit, since: int, ci_prob: float) -> pd.DataFrame:
    data = fit.data
    later, first = _row_pairs(fit, since)
    respondent, wave = fit.design.structure.occasions(len(data.persons))
    labels = [data.respondents[1][respondent[later]], data.waves[wave[later]]]
    index = pd.MultiIndex.from_arrays(labels, names=["person", "wave"])
    most = affordable(len(data.persons), 1e7, 200, 2000)
    predictor = fit.predictor(most)
    inputs = predictor.inputs

    moves = {}
    if fit.has_map:
        z = ItemFit.of_map(fit.idata, fit.mode or 0).mean_positions("z")
        moves = {f"z{k + 1}_change": along for k, along in enumerate((z[later] - z[first]).T)}
        moves["shift"] = inputs["gamma"].mean() * np.linalg.norm(z[later] - z[first], axis=1)
    tables = {}
    for trait, items in items_by_trait(fit).items():
        penalties, _ = mean_penalties(predictor, slice(None), items)
        if fit.form.slopes:
            penalties = penalties / inputs["alpha"][:, items].mean(axis=1, keepdims=True)
        abilities = np.atleast_3d(inputs["theta"])[..., fit.trait_column(items[0])] - penalties
        columns = signed(abilities[:, later] - abilities[:, first], "change", ci_prob)
        tables[trait] = pd.DataFrame(columns | moves, index)
        if fit.form.groups is not None:
            groups = Terms(data, fit.form).population
            tables[trait]["group"] = groups.groups[groups.group[later]]  # type: ignore[index]
    table = pd.concat(tables, names=["trait"])
    return table if len(tables) > 1 else table.droplevel("trait")


@noting_ci_prob
def change(
    idata: xr.DataTree,
    *,
    since: Hashable | None = None,
    reference: Hashable | None = None,
    ci_prob: float = CI_PROB,
    mode: int = 0,
) -> Change:
    """Tabulate the change in ability and position, for the population and for each person.

    A move away from all items lowers every answer just as a fall in theta does. So the change in
    ability is net of the mean distance from the items. The population's figures count those who
    missed a wave too, assuming that missing it depends only on what was observed. They
    include what a formula's covariates add by changing over the waves.

    Parameters
    ----------
    idata : DataTree
        A fit to data that were read with ``wave=``.
    since : optional
        The wave to set the others against; by default the first.
    reference : optional
        As for `group_differences`.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    Change

    Examples
    --------
    >>> data = lp.simulate("irt1pl", n_persons=200, n_items=10, waves=2, random_seed=1).data
    >>> lp.change(lp.fit(lp.irt1pl(data))).waves
    """
    fit = ItemFit(idata, mode)
    if not fit.form.waves:
        raise ValueError(
            "This fit has no waves. Read a table with two or more by wave=, and fit a factory's "
            "model to it."
        )
    if reference is not None and fit.form.groups is None:
        raise ValueError("reference= names a group, and this fit has none. For a wave, use since=.")
    population = PopulationDraws(fit)
    first = 0 if since is None else place_among(population.waves, since, "since")
    differences = _differences(population, first, reference, ci_prob)
    return Change(
        fit.marked(_of_waves(population, first, ci_prob)),
        None if differences is None else fit.marked(differences),
        fit.marked(_of_persons(fit, first, ci_prob)),
        population.waves[first],
    )
