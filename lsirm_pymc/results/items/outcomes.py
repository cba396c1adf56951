"""The columns that times and skips add to the tables of persons and items."""

from collections.abc import Sequence

import numpy as np

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.outcomes import Outcome
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.intervals import interval, position_columns
from lsirm_pymc.results.items.abilities import AbilityScale, ability_draws, item_penalties
from lsirm_pymc.results.items.posterior import ItemPosterior


def outcome_scales(fit: ItemPosterior, most: int | None) -> list[AbilityScale]:
    """Give what each outcome's trait is measured against."""
    return [
        AbilityScale(item_penalties(x), np.flatnonzero(x.design.fitted), [], has_testlets=False)
        for x in fit.outcome_predictors(most)
    ]


def outcome_columns(
    outcomes: Sequence[Outcome],
    draws: Draws,
    scales: Sequence[AbilityScale],
    persons: slice,
    ci_prob: float,
) -> dict[str, Array]:
    """Summarise some persons' speed and propensity to answer, net of any map as the ability is."""
    columns: dict[str, Array] = {}
    for outcome, scale in zip(outcomes, scales, strict=True):
        predictor = Predictor(outcome.design, outcome.inputs(draws))
        trait = ability_draws(predictor, persons, scale)["ability"]
        columns |= interval(trait, outcome.trait, ci_prob)
        columns[f"{outcome.trait}_se"] = trait.std(axis=0)
        if outcome.has_own_map:
            columns |= position_columns(draws["time_z"][:, persons], "time_z")
    return columns


def _share_by_item(design: Design, marked: Array) -> Array:
    n_items = len(design.fitted)
    counts = np.bincount(design.item, minlength=n_items)
    return np.bincount(design.item, marked, n_items) / np.maximum(counts, 1)


def _time_columns(outcome: Outcome, predictor: Predictor, ci_prob: float) -> dict[str, Array]:
    inputs = predictor.inputs
    design = outcome.design
    intensity = item_penalties(predictor) - inputs["beta"]
    columns = interval(intensity, "time_intensity", ci_prob)
    columns |= interval(np.exp(intensity), "median_time", ci_prob)
    columns |= interval(inputs["alpha"], "time_alpha", ci_prob)
    columns |= interval(inputs["residual_sd"], "time_sigma", ci_prob)
    columns["timed_out"] = _share_by_item(design, design.y <= inputs["floor"][0][design.item])
    if outcome.has_own_map:
        columns |= position_columns(inputs["w"], "time_w")
    return columns


def _skip_columns(outcome: Outcome, predictor: Predictor, ci_prob: float) -> dict[str, Array]:
    columns = {"skipped": _share_by_item(outcome.design, outcome.design.y == 0)}
    for key in ("beta", "alpha"):
        if key in predictor.inputs:
            columns |= interval(predictor.inputs[key], outcome.variables[key], ci_prob)
    return columns


def outcome_item_columns(fit: ItemPosterior, most: int, ci_prob: float) -> dict[str, Array]:
    """Summarise the items' times and skips; an item that has no such cell gets NaN."""
    columns: dict[str, Array] = {}
    for outcome, predictor in zip(fit.outcomes, fit.outcome_predictors(most), strict=True):
        summarise = _time_columns if outcome.name == "time" else _skip_columns
        for name, values in summarise(outcome, predictor, ci_prob).items():
            columns[name] = np.where(outcome.design.fitted, values, np.nan)
    return columns
