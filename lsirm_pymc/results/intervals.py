"""Posterior means and intervals as the columns of a table."""

from collections.abc import Callable
from functools import wraps
from inspect import signature

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lsirm_pymc.core.aliases import Array

CI_PROB = 0.9


def noting_ci_prob[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Make a function keep its `ci_prob` in the ``attrs`` of the tables that it returns.

    It is kept by column, so that it says nothing of an interval which is copied in later.
    """

    @wraps(function)
    def noting(*arguments: P.args, **options: P.kwargs) -> R:
        result = function(*arguments, **options)
        call = signature(function).bind(*arguments, **options)
        call.apply_defaults()
        parts = [result] if isinstance(result, pd.DataFrame) else vars(result).values()
        for part in parts:
            if isinstance(part, pd.DataFrame):
                ends = part.filter(regex="(lower|%)$").columns
                part.attrs["ci_prob"] = dict.fromkeys(ends, float(call.arguments["ci_prob"]))
        return result

    return noting


def level_of(table: pd.DataFrame, lower: str) -> str:
    """Write the level of the interval whose `lower` end is named; nothing if it is unknown."""
    level = table.attrs.get("ci_prob", {}).get(lower)
    return f"{100 * level:g}%" if level else ""


def tails(ci_prob: float) -> list[float]:
    """Give the probabilities below the two ends of an equal-tailed interval."""
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob={ci_prob!r} must lie between 0 and 1.")
    return [(1 - ci_prob) / 2, (1 + ci_prob) / 2]


def interval(draws: Array, name: str, ci_prob: float = CI_PROB) -> dict[str, Array]:
    """Give the mean and the equal-tailed interval along the first axis, as named columns."""
    lower, upper = np.quantile(draws, tails(ci_prob), axis=0)
    return {name: draws.mean(axis=0), f"{name}_lower": lower, f"{name}_upper": upper}


def normal_interval(mean: Array, sd: Array, name: str, ci_prob: float) -> dict[str, Array]:
    """Give the same columns for normal posteriors."""
    lower, upper = mean + ndtri(tails(ci_prob))[:, None] * sd
    return {name: mean.astype(float), f"{name}_lower": lower, f"{name}_upper": upper}


def position_columns(draws: Array, name: str) -> dict[str, Array]:
    """Give the mean and SD on each axis, from (draw, point, axis)."""
    columns = {}
    for k in range(draws.shape[2]):
        columns[f"{name}{k + 1}"] = draws[:, :, k].mean(axis=0, dtype=float)
        columns[f"{name}{k + 1}_sd"] = draws[:, :, k].std(axis=0, dtype=float)
    return columns


def beside_info(table: pd.DataFrame, info: pd.DataFrame) -> pd.DataFrame:
    """Add the user's own columns; one whose name is taken ends in ``_info``."""
    joined = table.join(info.rename(columns={name: f"{name}_info" for name in table}))
    joined.attrs = table.attrs
    return joined


def affordable(cells: int, work: float, least: int = 100, most: int = 1000) -> int:
    """Choose a number of draws so that draws times cells stays near `work`."""
    return int(np.clip(work / max(cells, 1), least, most))
