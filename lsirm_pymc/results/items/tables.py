"""The tables of an item response fit. `stats.tables.parameters` describes their columns."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.data.options import better_keys
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.families.base import Part
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.intervals import (
    affordable,
    beside_info,
    interval,
    normal_interval,
    position_columns,
)
from lsirm_pymc.results.items.abilities import (
    AbilityScale,
    ability_draws,
    ability_names,
    chunks,
    item_penalties,
    person_columns,
    theta_names,
)
from lsirm_pymc.results.items.drift import anchor_drift
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.results.items.summaries import read_summary
from lsirm_pymc.results.posterior import Posterior

_PROBIT_TO_LOGIT = 1.702
_TIED = 0.2  # standard errors, within which estimates may differ by Monte Carlo error alone
_RANKED = 2000  # persons, among whom a new person's percentile is found


def _predictor(fit: ItemPosterior) -> Predictor:
    n_persons, n_items = fit.data.shape
    if fit.summarised:
        return fit.predictor()
    return fit.predictor(affordable(n_persons * n_items, 3e8, 400, 2000))


def _positions(fit: ItemPosterior, name: str) -> Array | None:
    """Give draws of positions from the side of the posterior that maps show."""
    if not fit.form.ndim:
        return None
    return Posterior(fit.idata, fit.mode, slab=True).joint(1000, [name])[name]


def _family_columns(fit: ItemPosterior, parts: Iterable[Part], ci_prob: float) -> dict[str, Array]:
    """Summarise the auxiliary parameters of some families; other items have NaN."""
    columns: dict[str, Array] = {}
    for part in parts:
        draws = {name: fit[name] for name in part.family.dims}
        for name, values in part.family.columns(draws, part).items():
            for label, summary in interval(values, name, ci_prob).items():
                columns.setdefault(label, np.full(len(fit.data.items), np.nan))[part.items] = (
                    summary
                )
    return columns


def _loading_columns(fit: ItemPosterior, ci_prob: float) -> dict[str, Array]:
    """Give the slopes on each trait, and those as the standardised loadings of factor analysis."""
    of_items = {name: fit[name] for name in ("alpha", "beta", "other_slopes") if name in fit}
    slopes = np.asarray(fit.design.structure.slopes(NUMPY, of_items))
    scaled = slopes * (fit["sigma_theta"][:, None] if "sigma_theta" in fit else 1)
    correlation = (
        fit["trait_correlation"] if "trait_correlation" in fit else np.eye(len(fit.traits))
    )
    noise = np.full(slopes.shape[:2], _PROBIT_TO_LOGIT**2)
    for part in fit.design.parts:
        if not part.family.categorical:
            predictor = Predictor(fit.design, {x: fit[x] for x in fit.names})
            for item in part.items.tolist():
                mean, variance = predictor.moments(item, np.tile([0.0, 1.0], (len(noise), 1)))
                noise[:, item] = variance[:, 0] / np.diff(mean)[:, 0] ** 2
    loadings = scaled / np.sqrt(noise + ((scaled @ correlation) * scaled).sum(axis=2))[..., None]
    columns: dict[str, Array] = {}
    for name, draws in (("alpha", slopes), ("loading", loadings)):
        for k, trait in enumerate(fit.traits):
            on_trait = np.where(slopes[..., k].any(axis=0), draws[..., k], np.nan)
            columns |= interval(on_trait, f"{name}_{trait}", ci_prob)
    return columns


def tabulate_items(fit: ItemPosterior, ci_prob: float) -> pd.DataFrame:
    """Tabulate the items."""
    data = fit.data
    parts = fit.design.parts
    predictor = _predictor(fit)
    inputs = predictor.inputs
    easiness = inputs["beta"] - item_penalties(predictor)
    columns = interval(easiness, "easiness", ci_prob)
    columns |= interval(-easiness / inputs.get("alpha", 1), "difficulty", ci_prob)
    slopes = fit["alpha"] if fit.form.slopes else np.ones((1, len(data.items)))
    columns |= interval(slopes, "discrimination", ci_prob)
    if fit.form.slopes:
        columns |= interval(slopes, "alpha", ci_prob)
    if fit.form.other_traits and fit.form.slopes:
        columns |= _loading_columns(fit, ci_prob)
    columns |= interval(fit["beta"], "beta", ci_prob)
    # Probabilities stand beside beta, and what is in the answers' own units after the position.
    columns |= _family_columns(fit, [x for x in parts if x.family.categorical], ci_prob)
    if (w := _positions(fit, "w")) is not None:
        columns |= position_columns(w, "w")
    columns |= _family_columns(fit, [x for x in parts if not x.family.categorical], ci_prob)

    table = pd.DataFrame(columns, data.items)
    table.loc[~fit.design.fitted] = np.nan
    if fit.traits and fit.trait_of(0) != "theta":
        table["trait"] = [fit.trait_of(item) for item in range(len(table))]
    answers = [data.value[data.cells_of(item)] for item in range(len(table))]
    counts = np.array(list(map(len, answers)))
    sums = np.array(list(map(np.sum, answers)))
    if fit.everyone is not None:
        counts = fit.everyone.item_answers
        sums = fit.everyone.item_sums
    table = table.assign(
        family=fit.form.families,
        n=counts,
        mean=sums / np.where(counts, counts, np.nan),
        note=data.item_notes,
    )
    if fit.form.anchors:
        drift = anchor_drift(fit, fit.form.anchors)
        drifted = drift.index[drift["drifted"]]
        table["anchor"] = data.items.isin(drift.index)
        table["drift"] = drift["drift"]
        table["drifted"] = data.items.isin(drifted)
    if data.choices is not None:
        better = pd.Series(better_keys(data), dtype=str)
        table["better_key"] = better
        table.loc[better.index, "note"] = "probably a wrong key: option " + better + " fits better"
    return beside_info(fit.marked(table), data.item_info)


def tabulate_thresholds(fit: ItemPosterior, ci_prob: float) -> pd.DataFrame:
    """Tabulate the thresholds."""
    item = fit.design.cut_item
    if not len(item):
        raise ValueError(
            "This fit has no graded or partial credit items, so no thresholds. See item_table."
        )
    predictor = _predictor(fit)
    inputs = predictor.inputs
    easiness = inputs["threshold"] - item_penalties(predictor)[:, item]
    slopes = inputs["alpha"][:, item] if fit.form.slopes else 1
    columns = interval(easiness, "easiness", ci_prob)
    columns |= interval(-easiness / slopes, "difficulty", ci_prob)
    columns |= interval(fit["threshold"], "threshold", ci_prob)
    levels = [fit.data.items[item], fit.design.cut_values()]
    index = pd.MultiIndex.from_arrays(levels, names=["item", "between"])
    return fit.marked(pd.DataFrame(columns, index))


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
    predictor = _predictor(fit)
    z = _positions(fit, "z")
    scale = AbilityScale.of(fit, predictor)
    n_persons, n_items = fit.data.shape
    every = -(-predictor.n_draws // affordable(n_persons * n_items, 3e7))
    blocks = []
    for persons in chunks(predictor):
        columns = person_columns(predictor, persons, scale, ci_prob, every)
        if z is not None:
            columns |= position_columns(z[:, persons], "z")
        blocks.append(columns)
    return with_answers(blocks, fit.data, fit)
