"""Figures of network models: the map with its ties, item networks, and predictive checks."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lsirm_pymc.plots.checks import against, distribution
from lsirm_pymc.plots.labels import place_labels
from lsirm_pymc.plots.maps import MOST_LABELS, scatter
from lsirm_pymc.plots.style import ACCENT, GREY, MAIN, canvas, styled
from lsirm_pymc.stats.checks.networks import NetworkChecks, gof
from lsirm_pymc.stats.maps.networks import NetworkMap, network_maps


def _panel(ax: Axes, one: NetworkMap) -> None:
    ends = one.points[["x", "y"]].to_numpy()[one.lines[["a", "b"]].to_numpy()]
    weight = one.lines.get("edge")
    if weight is None:
        ax.add_collection(
            LineCollection(
                ends, color=GREY, linewidth=0.5, alpha=min(0.6, 7 / (1 + len(ends)) ** 0.5)
            )
        )
        ax.set(xlabel=one.axes[0], ylabel=one.axes[1])
    else:
        for name, chosen, color, dash in (
            ("positive", weight > 0, MAIN, "-"),
            ("negative", weight < 0, ACCENT, "--"),
        ):
            widths = 0.3 + 4.5 * weight[chosen].abs() / weight.abs().max()
            ax.add_collection(
                LineCollection(
                    ends[chosen],
                    color=color,
                    linestyle=dash,
                    linewidths=widths.to_numpy(),
                    alpha=0.6,
                )
            )
            ax.plot([], [], dash, color=color, label=f" {name} edge")
    if not one.axes[0]:
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
    for kind, rows in one.points.groupby("kind", sort=False):
        rows.attrs = one.points.attrs
        style: dict[str, Any] = {"zorder": 4, "edgecolors": "white", "linewidths": 0.4}
        if "color" in rows and rows["color"].notna().any():
            scatter(ax, rows, str(kind), s=42, **style)
        else:
            first = kind == one.points["kind"].iloc[0]
            look: dict[str, Any] = (
                {"color": "#444444", "s": 30}
                if first
                else {"color": ACCENT, "marker": "^", "s": 70}
            )
            ax.scatter(rows["x"], rows["y"], label=f" {kind}", **style | look)
    ax.set(title=one.title, aspect="equal", adjustable="datalim")
    ax.set_xlabel(f"{ax.get_xlabel()}\n{textwrap.fill(' '.join(one.captions), 90)}".strip())
    ax.margins(0.22 if weight is not None else 0.1)


@styled
def plot_map(
    idata: xr.DataTree, *, color: Any = None, labels: bool | None = None, **options: Any
) -> Figure:
    """Draw the persons and any items with the ties between them, or an item network."""
    found = network_maps(idata, color=color, **options)
    columns = min(len(found), 2)
    rows = -(-len(found) // columns)
    figure = canvas(7 * columns + 1.5, 7 * rows)
    panels = [figure.add_subplot(rows, columns, k + 1) for k in range(len(found))]
    for ax, one in zip(panels, found, strict=True):
        _panel(ax, one)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside right center", handletextpad=0.2
    )
    figure.draw_without_rendering()
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for ax, one in zip(panels, found, strict=True):
        points = one.points
        crowd = points.groupby("kind")["x"].transform("size") > MOST_LABELS
        named = points["name"][~crowd if labels is None else [labels] * len(points)]
        place_labels(
            ax,
            points,
            named,
            pd.Series(GREY, points.index),
            crowd=np.inf if "edge" in one.lines else 30,
        )
    return figure


@styled
def plot_gof(result: xr.DataTree | NetworkChecks) -> Figure:
    """Draw a network model's predictive checks."""
    found = result if isinstance(result, NetworkChecks) else gof(result)
    table = found.statistics
    if not found.degrees:
        figure = canvas(5.5, 5)
        against(
            figure.add_subplot(),
            table,
            "Item-pair correlations" if table.index.nlevels > 1 else "Densities",
        )
        return figure
    figure = canvas(4.4 * (1 + len(found.degrees)), 3.8)
    first, *others = figure.subplots(1, 1 + len(found.degrees))
    relative = table[["observed", "replicated_lower", "replicated_upper"]].div(
        table["replicated"], axis=0
    )
    rows = np.arange(len(table))
    first.hlines(
        rows,
        relative["replicated_lower"],
        relative["replicated_upper"],
        GREY,
        linewidth=6,
        alpha=0.5,
    )
    for flagged, color, marker in ((False, MAIN, "o"), (True, ACCENT, "X")):
        chosen = (table["flagged"] == flagged).to_numpy()
        first.scatter(
            relative["observed"][chosen], rows[chosen], color=color, marker=marker, zorder=3
        )
    first.set_yticks(rows, [f"{name} ({value:.2f})" for name, value in table["observed"].items()])
    first.set(
        ylim=(len(table) - 0.5, -0.5),
        title="Observed, and 95% of replicates",
        xlabel="share of the replicates' mean",
    )
    for ax, (name, shares) in zip(others, found.degrees.items(), strict=True):
        distribution(ax, shares, name)
    return figure
