"""Figures of item and person parameters."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.marks import labelled
from lsirm_pymc.plots.labels import short
from lsirm_pymc.plots.style import GREY, MAIN, MARKERS, PALETTE, canvas, marked, styled
from lsirm_pymc.results.intervals import CI_PROB
from lsirm_pymc.stats.tables.dif import MODERATE, Dif
from lsirm_pymc.stats.tables.parameters import item_table, person_table, threshold_table
from lsirm_pymc.stats.tables.slope_dif import LARGE_RATIO

MOST_NAMES = 120


def rows_for(names: pd.Index, width: float = 6.5) -> tuple[Figure, Axes]:
    """Make axes with one row for each name, the first at the top."""
    figure = canvas(width, 1.3 + 0.17 * min(len(names), MOST_NAMES))
    ax = figure.add_subplot(ylim=(len(names) - 0.3, -0.7))
    named = np.arange(0, len(names), -(-len(names) // MOST_NAMES))
    ax.set_yticks(named, [short(names[k]) for k in named], fontsize=8)
    ax.grid(axis="y", color="#EEEEEE")
    ax.set_axisbelow(True)
    return figure, ax


def intervals(
    ax: Axes,
    table: pd.DataFrame,
    name: str,
    rows: Array,
    color: str = MAIN,
    marker: str = "o",
    label: str | None = None,
) -> None:
    """Draw a table's means and intervals, each on its row."""
    ax.hlines(rows, table[f"{name}_lower"], table[f"{name}_upper"], color=color, linewidth=1)
    ax.scatter(table[name], rows, color=color, s=14, zorder=3, marker=marker, label=label)


def _check(table: pd.DataFrame, parameter: str) -> None:
    if f"{parameter}_lower" not in table:
        known = [name for name in table if f"{name}_lower" in table]
        raise ValueError(f"This fit has no {parameter!r} to plot; it has {known}.")


@styled
def plot_items(
    idata: xr.DataTree, parameter: str = "easiness", *, ci_prob: float = CI_PROB
) -> Figure:
    """Draw one item parameter with its intervals.

    Parameters
    ----------
    idata : DataTree
    parameter : {"easiness", "difficulty", "discrimination", "beta", "sigma", "guessing", "ceiling"}
        A column of `item_table`.
    ci_prob : float

    Returns
    -------
    matplotlib.figure.Figure
    """
    table = labelled(item_table(idata, ci_prob=ci_prob))
    _check(table, parameter)
    figure, ax = rows_for(table.index)
    intervals(ax, table, parameter, np.arange(len(table)))
    ax.set_xlabel(f"{parameter}, with {ci_prob:.0%} interval")
    return marked(figure, table)


@styled
def plot_thresholds(
    idata: xr.DataTree, parameter: str = "difficulty", *, ci_prob: float = CI_PROB
) -> Figure:
    """Draw the thresholds of each item with their intervals.

    Parameters
    ----------
    idata : DataTree
    parameter : {"difficulty", "easiness", "threshold"}
        A column of `threshold_table`.
    ci_prob : float

    Returns
    -------
    matplotlib.figure.Figure
    """
    table = labelled(threshold_table(idata, ci_prob=ci_prob))
    _check(table, parameter)
    row, items = pd.factorize(table.index.get_level_values("item"))
    kind, cuts = pd.factorize(table.index.get_level_values("between"))
    figure, ax = rows_for(items, 8)
    for k, cut in enumerate(cuts):
        color = PALETTE[k % len(PALETTE)]
        marker = MARKERS[k % len(MARKERS)]
        intervals(
            ax, table[kind == k], parameter, row[kind == k], color, marker=marker, label=f" {cut}"
        )
    ax.set_xlabel(f"{parameter} of each threshold, with {ci_prob:.0%} interval")
    figure.legend(loc="outside right upper", title="between", handletextpad=0)
    return marked(figure, table)


@styled
def plot_persons(idata: xr.DataTree, parameter: str = "ability") -> Figure:
    """Draw a person parameter against the sum score.

    Parameters
    ----------
    idata : DataTree
    parameter : {"ability", "theta", "expected_score"}
        A column of `person_table`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    table = person_table(idata).query("n > 0")
    _check(table, parameter)
    figure = canvas(6.5, 4.5)
    ax = figure.add_subplot(xlabel="sum score", ylabel=f"{parameter} (posterior mean)")
    scatter = partial(
        ax.scatter, table["sum_score"], table[parameter], s=10, alpha=0.5, linewidths=0
    )
    if table["n"].nunique() > 1:
        figure.colorbar(scatter(c=table["n"], cmap="viridis"), label="items answered")
    else:
        scatter(color=MAIN)
    return marked(figure, table)


@styled
def plot_dif(result: Dif, parameter: str = "shift") -> Figure:
    """Draw each item's DIF with its interval. Within the grey band, DIF is negligible.

    Parameters
    ----------
    result : Dif
    parameter : {"shift", "slope_ratio"}

    Returns
    -------
    matplotlib.figure.Figure
    """
    table = labelled(result.table)
    if f"{parameter}_lower" not in table:
        raise ValueError(f"This DIF has no {parameter!r}. Choose 'shift', or a model with slopes.")
    (kind, groups), (row, items) = (pd.factorize(table.index.get_level_values(k)) for k in (0, 1))
    figure, ax = rows_for(items)
    reference = short(result.reference)
    if parameter == "shift":
        low, fair, high = -MODERATE, 0.0, MODERATE
        ax.set_xlabel(f"logits by which the item is easier than for {reference}")
    else:
        low, fair, high = 1 / LARGE_RATIO, 1.0, LARGE_RATIO
        ax.set_xlabel(f"the item's slope, over that for {reference}")
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
    ax.axvspan(low, high, color=GREY, alpha=0.15, linewidth=0)
    ax.axvline(fair, color=GREY, linewidth=0.8)
    for k, group in enumerate(groups):
        rows = row[kind == k] + 0.6 * ((k + 0.5) / len(groups) - 0.5)
        color = PALETTE[k % len(PALETTE)]
        marker = MARKERS[k % len(MARKERS)]
        intervals(ax, table[kind == k], parameter, rows, color, marker, f" {short(group)}")
    figure.legend(loc="outside right upper", handletextpad=0)
    return figure
