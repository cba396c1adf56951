"""Figures of distances and of other values for each pair of items."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsirm_pymc.core.aliases import Labels
from lsirm_pymc.data.marks import label, labelled, reversed_items
from lsirm_pymc.plots.labels import short
from lsirm_pymc.plots.parameters import intervals, rows_for
from lsirm_pymc.plots.style import GREY, MAIN, canvas, categories, marked, styled
from lsirm_pymc.results.intervals import CI_PROB
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.checks.pairs import square
from lsirm_pymc.stats.maps.clusters import Clusters
from lsirm_pymc.stats.maps.comparison import MapComparison
from lsirm_pymc.stats.maps.distances import item_distances, neighbours, person_distances

_MOST_TICKS = 60
_LOGITS = "gamma times distance (logits)"


def heat_map(
    ax: Axes,
    table: pd.DataFrame,
    label: str,
    cmap: str,
    vmin: float | None = None,
    vmax: float | None = None,
) -> None:
    """Draw an item-by-item table."""
    image = ax.imshow(table.to_numpy(), interpolation="nearest", cmap=cmap, vmin=vmin, vmax=vmax)
    named = np.arange(0, len(table), -(-len(table) // _MOST_TICKS))
    names = [short(name) for name in table.index[named]]
    ax.set_xticks(named, names, rotation=90, fontsize=7)
    ax.set_yticks(named, names, fontsize=7)
    ax.figure.colorbar(image, ax=ax, shrink=0.6, label=label)


@styled
def plot_distances(idata: xr.DataTree, items: Labels | None = None, *, mode: int = 0) -> Figure:
    """Draw a heat map of the distances between items; indirect ones are veiled.

    Parameters
    ----------
    idata, items, mode
        As for `item_distances`. The order of `items` is the order drawn.

    Returns
    -------
    matplotlib.figure.Figure
    """
    pairs = labelled(item_distances(idata, items, mode=mode))
    figure = canvas(9, 8)
    ax = figure.add_subplot()
    heat_map(ax, square(pairs["distance"], 0), _LOGITS, cmap="viridis_r")
    if pairs["indirect"].any():
        veil = np.ma.masked_equal(square(pairs["indirect"], 0).to_numpy(), 0)
        ax.imshow(veil, cmap="Greys", vmin=1, vmax=2, alpha=0.7, interpolation="nearest")
        ax.set_title("Pale cells are indirect: nobody answered both items")
    return marked(figure, pairs)


@styled
def plot_together(clusters: Clusters) -> Figure:
    """Draw the posterior probability that each two share a cluster, sorted by cluster.

    Parameters
    ----------
    clusters : Clusters

    Returns
    -------
    matplotlib.figure.Figure
    """
    order = clusters.labels.sort_values(kind="stable").index
    figure = canvas(9, 8)
    heat_map(
        figure.add_subplot(),
        labelled(clusters.together.loc[order, order]),
        "probability of sharing a cluster",
        cmap="Blues",
        vmin=0,
        vmax=1,
    )
    return figure


def _ranked(table: pd.DataFrame, name: str, title: str, label: str) -> Figure:
    figure, ax = rows_for(labelled(table).index, 7.5)
    table = table.assign(row=np.arange(len(table)))
    for group, rows, color, _ in categories(table, MAIN):
        intervals(
            ax,
            rows,
            name,
            rows["row"],
            GREY if group in ("indirect", "within chance") else color,
            label=f" {group}",
        )
    ax.set(title=title, xlabel=label)
    if "color" in table:
        figure.legend(loc="outside right upper", handletextpad=0)
    return marked(figure, table)


@styled
def plot_neighbours(
    idata: xr.DataTree, item: str, *, most: int = 20, ci_prob: float = CI_PROB
) -> Figure:
    """Draw the items nearest to one item.

    Parameters
    ----------
    idata, item, ci_prob
        As for `neighbours`.
    most : int
        How many to draw.

    Returns
    -------
    matplotlib.figure.Figure
    """
    table = neighbours(idata, item, ci_prob=ci_prob).head(most)
    if table["indirect"].any():
        table["color"] = np.where(table["indirect"], "indirect", "answered together")
    return _ranked(
        table,
        "distance",
        f"Neighbours of {label(item, reversed_items(ItemFit(idata).data))}",
        f"{_LOGITS}, with {ci_prob:.0%} interval",
    )


@styled
def plot_profile(idata: xr.DataTree, person: Hashable, *, ci_prob: float = CI_PROB) -> Figure:
    """Draw one person's distance from each item, coloured by the answer given.

    Parameters
    ----------
    idata : DataTree
    person
        An id.
    ci_prob : float

    Returns
    -------
    matplotlib.figure.Figure
    """
    table = person_distances(idata, [person], ci_prob=ci_prob).droplevel(0)
    if table["answer"].nunique() <= 12:
        table["color"] = table["answer"]
    title = f"Person {person}, coloured by answer" if "color" in table else f"Person {person}"
    return _ranked(table, "distance", title, f"{_LOGITS}, with {ci_prob:.0%} interval")


@styled
def plot_shifts(comparison: MapComparison) -> Figure:
    """Draw how far each item moved between two maps.

    Parameters
    ----------
    comparison : MapComparison
        From `compare_maps`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    table = comparison.items.sort_values("shift", ascending=False)
    if table["moved"].any():
        table["color"] = np.where(table["moved"], "moved", "within chance")
    figure = _ranked(table, "shift", comparison.headline, f"{_LOGITS}, with its interval")
    figure.axes[0].axvline(0, color=GREY, linewidth=0.8)
    return figure
