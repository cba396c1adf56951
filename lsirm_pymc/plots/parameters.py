"""Figures of item and person parameters."""

import math
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.marks import labelled
from lsirm_pymc.plots.labels import short
from lsirm_pymc.plots.sheet import Sheet, Size
from lsirm_pymc.plots.style import GREY, MAIN, MARKERS, PALETTE, styled
from lsirm_pymc.results.intervals import CI_PROB, level_of
from lsirm_pymc.stats.tables.dif import MODERATE, Dif
from lsirm_pymc.stats.tables.parameters import item_table, person_table, threshold_table
from lsirm_pymc.stats.tables.slope_dif import LARGE_RATIO

MOST_NAMES = 120
_ROW = 0.17  # inches


def rows_for(sheet: Sheet, names: pd.Index, width: float = 6.5) -> Axes:
    """Make a figure with one row for each name, the first at the top."""
    figure = sheet.open(width, 1.3 + _ROW * min(len(names), MOST_NAMES), keeps_height=True)
    ax = figure.add_subplot(ylim=(len(names) - 0.3, -0.7))
    most = max((figure.get_figheight() - 0.7) / (0.7 * _ROW * sheet.type_scale), 1)
    named = np.arange(0, len(names), math.ceil(len(names) / min(most, MOST_NAMES)))
    ax.set_yticks(named, [short(names[k]) for k in named], fontsize=8)
    ax.grid(axis="y", color="#EEEEEE")
    ax.set_axisbelow(True)
    return ax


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
    idata: xr.DataTree,
    parameter: str = "easiness",
    *,
    ci_prob: float = CI_PROB,
    size: Size = None,
    titles: bool = True,
    notes: bool = True,
) -> Figure:
    """Draw one item parameter with its intervals.

    Parameters
    ----------
    idata : DataTree
    parameter : {"easiness", "difficulty", "discrimination", "beta", "sigma", "guessing", "ceiling"}
        A column of `item_table`.
    ci_prob : float
    size, titles, notes
        As for `plot_map`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> lp.plot_items(idata, "difficulty").savefig("difficulty.png")
    """
    sheet = Sheet(size, titles, notes)
    table = labelled(item_table(idata, ci_prob=ci_prob))
    _check(table, parameter)
    ax = rows_for(sheet, table.index)
    intervals(ax, table, parameter, np.arange(len(table)))
    ax.set_xlabel(f"{parameter}, with {ci_prob:.0%} interval")
    return sheet.finish(table=table)


@styled
def plot_thresholds(
    idata: xr.DataTree,
    parameter: str = "difficulty",
    *,
    ci_prob: float = CI_PROB,
    size: Size = None,
    titles: bool = True,
    notes: bool = True,
) -> Figure:
    """Draw the thresholds of each item with their intervals.

    Parameters
    ----------
    idata : DataTree
    parameter : {"difficulty", "easiness", "threshold"}
        A column of `threshold_table`.
    ci_prob : float
    size, titles, notes
        As for `plot_map`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    sheet = Sheet(size, titles, notes)
    table = labelled(threshold_table(idata, ci_prob=ci_prob))
    _check(table, parameter)
    row, items = pd.factorize(table.index.get_level_values("item"))
    kind, cuts = pd.factorize(table.index.get_level_values("between"))
    ax = rows_for(sheet, items, 8)
    for k, cut in enumerate(cuts):
        color = PALETTE[k % len(PALETTE)]
        marker = MARKERS[k % len(MARKERS)]
        intervals(
            ax, table[kind == k], parameter, row[kind == k], color, marker=marker, label=f" {cut}"
        )
    ax.set_xlabel(f"{parameter} of each threshold, with {ci_prob:.0%} interval")
    sheet.legend(title="between")
    return sheet.finish(table=table)


@styled
def plot_persons(
    idata: xr.DataTree,
    parameter: str = "ability",
    *,
    size: Size = None,
    titles: bool = True,
    notes: bool = True,
) -> Figure:
    """Draw a person parameter against the sum score.

    Parameters
    ----------
    idata : DataTree
    parameter : {"ability", "theta", "expected_score"}
        A column of `person_table`.
    size, titles, notes
        As for `plot_map`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    sheet = Sheet(size, titles, notes)
    table = person_table(idata).query("n > 0")
    _check(table, parameter)
    figure = sheet.open(6.5, 4.5)
    ax = figure.add_subplot(xlabel="sum score", ylabel=f"{parameter} (posterior mean)")
    scatter = partial(
        ax.scatter, table["sum_score"], table[parameter], s=10, alpha=0.5, linewidths=0
    )
    if table["n"].nunique() > 1:
        figure.colorbar(scatter(c=table["n"], cmap="viridis"), label="items answered")
    else:
        scatter(color=MAIN)
    return sheet.finish(table=table)


@styled
def plot_dif(
    result: Dif,
    parameter: str = "shift",
    *,
    size: Size = None,
    titles: bool = True,
    notes: bool = True,
) -> Figure:
    """Draw each item's DIF with its interval, and ring those that are flagged.

    Parameters
    ----------
    result : Dif
    parameter : {"shift", "slope_ratio"}
    size, titles, notes
        As for `plot_map`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    sheet = Sheet(size, titles, notes)
    table = labelled(result.table)
    if f"{parameter}_lower" not in table:
        raise ValueError(f"This DIF has no {parameter!r}. Choose 'shift', or a model with slopes.")
    (kind, groups), (row, items) = (pd.factorize(table.index.get_level_values(k)) for k in (0, 1))
    ax = rows_for(sheet, items)
    reference = f"{short(result.by)} {short(result.reference)}"
    flagged = table["flagged" if parameter == "shift" else "slope_flagged"].to_numpy(bool)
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
        name = f" {short(result.by)} {short(group)}"
        intervals(ax, table[kind == k], parameter, rows, color, marker, name)
        ring = table[parameter][(kind == k) & flagged], rows[flagged[kind == k]]
        label = " flagged" if flagged.any() else None
        ax.scatter(*ring, s=90, facecolors="none", edgecolors="black", linewidths=0.8, label=label)
    sheet.legend()
    level = level_of(table, f"{parameter}_lower")
    note = f"Bars hold {level} of the posterior. Within the grey band, DIF is negligible."
    return sheet.finish(note, table=table)
