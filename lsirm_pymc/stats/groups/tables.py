"""Tables of groups: where each stands, how they differ, and what moves a person's position."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.results.intervals import CI_PROB, interval, noting_ci_prob, position_columns
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.parts import outcome_part, part_names
from lsirm_pymc.results.items.population import PopulationDraws
from lsirm_pymc.stats.groups.contrasts import Row, Rows, pairs_of, shifted, signed, table_of


def _parts(fit: ItemFit) -> dict[str, xr.DataTree]:
    """Give the part of a fit behind each further trait."""
    parts = zip(fit.outcomes, part_names(fit)[1:], strict=True)
    return {outcome.trait: outcome_part(fit.idata, name) for outcome, name in parts}


@noting_ci_prob
def group_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate each group's mean ability, SD and mean position, at each wave.

    These describe the populations that the groups were drawn from. With a formula, they are for
    persons whose covariates start at their means, and then change as the group's did.

    Parameters
    ----------
    idata : DataTree
        A fit with groups, waves or both.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        By any trait, group and wave: the number ``n`` who answered; the mean ``ability``, which is
        net of the map as in `person_table`; the ``sd`` of theta; and the mean position ``z1``,
        ``z2`` and so on. With times or modelled skips, also the mean ``speed`` or ``answering``.

    Examples
    --------
    >>> data = lp.simulate("irt1pl", n_persons=300, n_items=12, groups=3, random_seed=1).data
    >>> lp.group_table(lp.fit(lp.irt1pl(data, groups="group")))
    """
    fit = ItemFit(idata, mode)
    population = PopulationDraws(fit)
    positions = PopulationDraws(ItemFit.of_map(idata, mode)).positions if fit.has_map else None
    groups = list(population.groups) or [None]
    waves = list(population.waves) or [None]
    rows: Rows = {}
    for trait, abilities in population.abilities.items():
        for g, t in np.argwhere(population.n):
            row: Row = {"n": population.n[g, t]}
            row |= interval(abilities[:, g, t], "ability", ci_prob)
            row |= interval(population.sds[trait][:, g, t], "sd", ci_prob)
            if positions is not None:
                row |= {
                    name: x[0] for name, x in position_columns(positions[:, g, [t]], "z").items()
                }
            rows[trait, groups[g], waves[t]] = row
    table = table_of(rows, ("trait", "group", "wave"))
    for trait, part in _parts(fit).items():
        means = group_table(part, ci_prob=ci_prob, mode=mode).filter(regex="^ability")
        table = table.join(means.set_axis(means.columns.str.replace("ability", trait), axis=1))
    return fit.marked(table)


@noting_ci_prob
def group_differences(
    idata: xr.DataTree,
    *,
    reference: Hashable | None = None,
    ci_prob: float = CI_PROB,
    mode: int = 0,
) -> pd.DataFrame:
    """Tabulate how groups differ in ability, spread and position, at each wave.

    Parameters
    ----------
    idata : DataTree
        A fit with groups.
    reference : optional
        The group to set the others against. By default a few groups are set against each other,
        and pooled ones against everyone.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        By any trait and wave, ``group`` and the one it is set ``against``: the ``difference`` in
        mean ability, with the ``probability`` that it is positive, and the ``sd_ratio``. With a map
        also the ``shift`` between their mean positions in logits, and ``shift_probability``, that
        of the largest credible region which leaves out no shift. With times or modelled skips, also
        ``speed_difference`` and ``speed_probability``, or the same for ``answering``.

    Examples
    --------
    >>> data = lp.simulate("irt1pl", n_persons=300, n_items=12, groups=3, random_seed=1).data
    >>> lp.group_differences(lp.fit(lp.irt1pl(data, groups="group")), reference=1)
    """
    fit = ItemFit(idata, mode)
    if fit.form.groups is None:
        raise ValueError("This fit has no groups. Build the model with groups=.")
    population = PopulationDraws(fit)
    positions = population.weighted_positions
    rows: Rows = {}
    for trait, abilities in population.abilities.items():
        log_sds = np.log(population.sds[trait])
        for t, wave in enumerate(list(population.waves) or [None]):
            for pair in (x for x in pairs_of(population, reference) if x.is_seen[t]):
                row = signed(pair.difference(abilities[:, :, t]), "difference", ci_prob)
                row |= interval(np.exp(pair.difference(log_sds[:, :, t])), "sd_ratio", ci_prob)
                if positions is not None:
                    row |= shifted(pair.difference(positions[:, :, t]), ci_prob)
                rows[trait, wave, *pair.names] = row
    table = table_of(rows, ("trait", "wave", "group", "against"))
    for trait, part in _parts(fit).items():
        found = group_differences(part, reference=reference, ci_prob=ci_prob, mode=mode)
        table = table.join(found.filter(regex="^(difference|probability)").add_prefix(f"{trait}_"))
    return fit.marked(table)


@noting_ci_prob
def position_effects(
    idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0
) -> pd.DataFrame:
    """Tabulate how the covariates in ``position_formula=`` move a person on the map.

    Parameters
    ----------
    idata : DataTree
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        For one unit of each covariate: the ``shift`` in logits and its ``shift_probability``, as in
        `group_differences`, and the move along each axis, ``z1``, ``z2`` and so on.
    """
    fit = ItemFit(idata, mode)
    if "position_slope" not in fit:
        raise ValueError("No covariate moves the positions in this fit. Pass position_formula=.")
    shifts = fit["gamma"][:, None, None] * fit["position_slope"]
    names = pd.Index(fit.labels("position_slope")[0], name="covariate")
    table = pd.DataFrame([shifted(shifts[:, k], ci_prob) for k in range(len(names))], names)
    on_the_map = position_columns(ItemFit.of_map(idata, mode)["position_slope"], "z")
    return fit.marked(table.assign(**on_the_map))
