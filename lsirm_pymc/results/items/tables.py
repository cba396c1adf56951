"""A fit's items and thresholds as tables, whose columns `stats.tables.parameters` describes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.data.options import better_keys
from lsirm_pymc.families.base import Part
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.intervals import (
    affordable,
    beside_info,
    interval,
    position_columns,
)
from lsirm_pymc.results.items.abilities import (
    item_penalties,
)
from lsirm_pymc.results.items.drift import anchor_drift
from lsirm_pymc.results.items.outcomes import outcome_item_columns
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.results.posterior import Posterior

_PROBIT_TO_LOGIT = 1.702


def table_predictor(fit: ItemPosterior) -> Predictor:
    """Take as many draws as a table of this fit can afford."""
    n_persons, n_items = fit.data.shape
    if fit.summarised:
        return fit.predictor()
    return fit.predictor(affordable(n_persons * n_items, 3e8, 400, 2000))


def map_positions(fit: ItemPosterior, name: str) -> Array | None:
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
    predictor = table_predictor(fit)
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
    if (w := map_positions(fit, "w")) is not None:
        columns |= position_columns(w, "w")
    columns |= _family_columns(fit, [x for x in parts if not x.family.categorical], ci_prob)

    table = pd.DataFrame(columns, data.items)
    table.loc[~fit.design.fitted] = np.nan
    table = table.assign(**outcome_item_columns(fit, predictor.n_draws, ci_prob))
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
    predictor = table_predictor(fit)
    inputs = predictor.inputs
    easiness = inputs["threshold"] - item_penalties(predictor)[:, item]
    slopes = inputs["alpha"][:, item] if fit.form.slopes else 1
    columns = interval(easiness, "easiness", ci_prob)
    columns |= interval(-easiness / slopes, "difficulty", ci_prob)
    columns |= interval(fit["threshold"], "threshold", ci_prob)
    levels = [fit.data.items[item], fit.design.cut_values()]
    index = pd.MultiIndex.from_arrays(levels, names=["item", "between"])
    return fit.marked(pd.DataFrame(columns, index))
