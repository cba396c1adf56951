"""Tables of items, thresholds and persons."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.abilities import chunks, item_pulls, person_columns, position_columns
from lsirm_pymc.results.posterior import CI_PROB, Fit, affordable, interval, with_info

type Array = np.ndarray


def _predictor(fit: Fit) -> Predictor:
    return fit.predictor(affordable(fit.data.shape[0] * fit.data.shape[1], 3e8, 400, 2000))


def _on_map(fit: Fit, name: str) -> dict[str, Array]:
    """Give draws of positions from the side of the posterior that maps show."""
    return Fit(fit.idata, fit.mode, slab=True).joint(1000, [name])


def item_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the items.

    Parameters
    ----------
    idata : DataTree
    ci_prob : float
        The probability of the ``_lower`` to ``_upper`` intervals.
    mode : int
        The mode of the map to read, counted as in `modes`; 0 is the heaviest.

    Returns
    -------
    DataFrame
        Indexed by item. ``easiness`` is beta less gamma times the item's mean distance from the
        persons, and ``difficulty`` is -easiness / alpha, so that eta is on average
        ``discrimination`` times (theta - difficulty). Then come the slope ``alpha``, the raw
        ``beta``, any ``guessing``, ``ceiling`` and ``trait``, the position ``w1, w2, ...``,
        ``family``, the number ``n`` and ``mean`` of the answers, a ``note`` on items without
        information, and the columns of `item_info`.
    """
    fit = Fit(idata, mode)
    data = fit.data
    inputs = (predictor := _predictor(fit)).inputs
    easiness = inputs["beta"] - item_pulls(predictor)
    columns = interval(easiness, "easiness", ci_prob)
    columns |= interval(-easiness / inputs.get("alpha", 1), "difficulty", ci_prob)
    slope = fit["alpha"] if "alpha" in fit else np.ones((1, len(data.items)))
    columns |= interval(slope, "discrimination", ci_prob)
    for name in filter(fit.__contains__, ("alpha", "beta", "guessing", "ceiling")):
        columns |= interval(fit[name], name, ci_prob)
    table = pd.DataFrame(columns | position_columns(_on_map(fit, "w"), "w"), data.items)
    table.loc[
        np.not_equal(fit.description.likelihoods, "bounded"),
        table.columns.str.match("guessing|ceiling"),
    ] = np.nan
    if "sigma" in fit:
        continuous = fit.design.fitted & ~fit.design.discrete
        for name, values in interval(fit["sigma"], "sigma", ci_prob).items():
            table.loc[continuous, name] = values
    table.loc[~fit.design.fitted] = np.nan
    answers = [data.value[data.cells_of(i)] for i in range(len(table))]
    if fit.traits and fit.trait_of(0) != "theta":
        table["trait"] = list(map(fit.trait_of, range(len(table))))
    table = table.assign(
        family=fit.description.families,
        n=list(map(len, answers)),
        mean=[x.mean() if len(x) else np.nan for x in answers],
        note=data.item_notes,
    )
    return with_info(fit.marked(table), data.item_info)


def threshold_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the thresholds of graded and partial credit items.

    Parameters
    ----------
    idata, ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by item and by the two values that a threshold separates, such as ``2|3``, with
        ``easiness`` and ``difficulty`` net of mean distance, and the raw ``threshold``.
    """
    fit = Fit(idata, mode)
    if "threshold" not in fit:
        raise ValueError(
            "This fit has no graded or partial credit items, so no thresholds. See item_table."
        )
    item = fit.design.cut_item
    inputs = (predictor := _predictor(fit)).inputs
    easiness = inputs["threshold"] - item_pulls(predictor)[:, item]
    slope = inputs["alpha"][:, item] if "alpha" in inputs else 1
    names = fit.data.items[item]
    between = [
        cut[len(name) + 1 : -1] for name, cut in zip(names, fit.design.cut_labels(), strict=True)
    ]
    table = pd.DataFrame(
        interval(easiness, "easiness", ci_prob)
        | interval(-easiness / slope, "difficulty", ci_prob)
        | interval(fit["threshold"], "threshold", ci_prob),
        pd.MultiIndex.from_arrays([names, between], names=["item", "between"]),
    )
    return fit.marked(table)


def with_answers(parts: Sequence[dict[str, Array]], data: Responses, fit: Fit) -> pd.DataFrame:
    """Join the columns of successive persons, and add what their answers alone tell."""
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    answers = np.bincount(data.person, minlength=len(data.persons))
    table = pd.DataFrame(columns, data.persons).assign(
        sum_score=np.where(answers, np.bincount(data.person, data.value, len(answers)), np.nan),
        n=answers,
        note=data.person_notes_given(fit.data),
    )
    return with_info(fit.marked(table), data.person_info)


def person_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the persons.

    Parameters
    ----------
    idata, ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by person. ``ability`` is theta, less the part of gamma times the person's mean
        distance from the items that is above average, over the mean slope. ``expected_score`` is
        the expected total over all items, answered or not. Then come the raw ``theta``, the
        position ``z1, z2, ...``, the ``sum_score`` of the ``n`` answers given, a ``note`` on
        persons whose place the prior sets, and the columns of `person_info`. With several traits,
        each has its own ``ability_NAME`` and ``theta_NAME``.
    """
    fit = Fit(idata, mode)
    predictor = _predictor(fit)
    z = _on_map(fit, "z")
    pull = item_pulls(predictor)
    cells = fit.data.shape[0] * fit.data.shape[1]
    every = -(-len(pull) // affordable(cells, 3e7))
    parts = [
        person_columns(predictor, persons, pull, fit.placed_items, fit.traits, ci_prob, every)
        | position_columns(z, "z", persons)
        for persons in chunks(predictor)
    ]
    return with_answers(parts, fit.data, fit)
