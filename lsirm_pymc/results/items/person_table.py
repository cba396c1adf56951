"""A fit's persons as a table, whose columns `stats.tables.parameters` describes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.results.intervals import (
    affordable,
    beside_info,
    normal_interval,
    position_columns,
)
from lsirm_pymc.results.items.abilities import (
    AbilityScale,
    ability_draws,
    ability_names,
    chunks,
    person_columns,
    theta_names,
)
from lsirm_pymc.results.items.outcomes import outcome_columns, outcome_scales
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.results.items.summaries import read_summary
from lsirm_pymc.results.items.tables import map_positions, table_predictor

_TIED = 0.2  # standard errors, within which estimates may differ by Monte Carlo error alone
_RANKED = 2000  # persons, among whom a new person's percentile is found


def fitted_abilities(fit: ItemPosterior) -> Array:
    """Give the estimated ability of the fit's persons who have answers, or of many of them."""
    if fit.summarised:
        return fit.summary_of_data().score_mean[fit.placed_persons, 0]
    predictor = fit.predictor(400)
    scale = AbilityScale.of(fit, predictor)
    every = slice(None, None, 1 + len(fit.data.persons) // _RANKED)
    means = ability_draws(predictor, every, scale)["ability"].mean(axis=0)
    return means[fit.data.n_answers[every] > 0]


def _with_percentiles(table: pd.DataFrame, among: Array | None) -> pd.DataFrame:
    """Add the share of persons whose estimate is below each ability and its interval's ends."""
    answered = table["n"].to_numpy() > 0
    ranked = np.sort(table["ability"][answered] if among is None else among)
    tied = _TIED * table["ability_se"]
    place = table.columns.get_loc("expected_score")
    for end in ("_upper", "_lower", ""):
        below = np.searchsorted(ranked, table[f"ability{end}"] - tied)
        up_to = np.searchsorted(ranked, table[f"ability{end}"] + tied, "right")
        percent = 50 * (below + up_to) / max(len(ranked), 1)
        table.insert(place, f"percentile{end}", np.where(answered, percent, np.nan))
    return table


def with_answers(
    blocks: Sequence[Draws], data: Responses, fit: ItemPosterior, among: Array | None = None
) -> pd.DataFrame:
    """Join the columns of successive persons, and add what their answers alone tell.

    Percentiles are `among` these abilities, or else among the persons themselves.
    """
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    table = pd.DataFrame(columns, data.persons).assign(**data.tallies(fit.data))
    return beside_info(fit.marked(_with_percentiles(table, among)), data.person_info)


def _from_summary(fit: ItemPosterior, ci_prob: float) -> pd.DataFrame:
    """Tabulate summarised persons, with normal intervals."""
    summary = read_summary(fit.idata, fit.mode or 0)
    names = [*ability_names(fit.traits)[: summary.score_mean.shape[1] - 1], "expected_score"]
    columns: dict[str, Array] = {}
    for name, mean, sd in zip(names, summary.score_mean.T, summary.score_sd.T, strict=True):
        columns |= normal_interval(mean, sd, name, ci_prob)
        if name != "expected_score":
            columns[f"{name}_se"] = sd.astype(float)
    if fit.design.categorical.all():
        lowest, highest = np.sum([x[[0, -1]] for x in fit.data.levels if len(x)], axis=0)
        for name in ("expected_score_lower", "expected_score_upper"):
            columns[name] = columns[name].clip(lowest, highest)

    means = summary.mean.T.astype(float)
    sds = np.sqrt(np.diagonal(summary.covariance, axis1=1, axis2=2).T, dtype=float)
    traits = theta_names(fit.traits)
    for k, name in enumerate(traits):
        columns |= normal_interval(means[k], sds[k], name, ci_prob)
    for axis, k in enumerate(range(len(traits), len(means)), 1):
        columns |= {f"z{axis}": means[k], f"z{axis}_sd": sds[k]}
    if fit.everyone is None:
        return with_answers([columns], fit.data, fit)
    tallies = fit.everyone.tallies
    table = pd.DataFrame(columns, tallies.index).assign(**tallies)
    return beside_info(fit.marked(_with_percentiles(table, None)), fit.everyone.info)


def tabulate_persons(fit: ItemPosterior, ci_prob: float) -> pd.DataFrame:
    """Tabulate the persons."""
    if fit.summarised:
        return _from_summary(fit, ci_prob)
    predictor = table_predictor(fit)
    z = map_positions(fit, "z")
    scale = AbilityScale.of(fit, predictor)
    n_persons, n_items = fit.data.shape
    every = -(-predictor.n_draws // affordable(n_persons * n_items, 3e7))
    of_outcomes = [name for outcome in fit.outcomes for name in outcome.variables.values()]
    draws = fit.joint(predictor.n_draws, of_outcomes)
    scales = outcome_scales(fit, predictor.n_draws)
    blocks = []
    for persons in chunks(predictor):
        columns = person_columns(predictor, persons, scale, ci_prob, every)
        if z is not None:
            columns |= position_columns(z[:, persons], "z")
        blocks.append(columns | outcome_columns(fit.outcomes, draws, scales, persons, ci_prob))
    return with_answers(blocks, fit.data, fit)
