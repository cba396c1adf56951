"""The interaction map."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

from lsirm_pymc.data.marks import labelled
from lsirm_pymc.plots.labels import place_labels, short
from lsirm_pymc.plots.style import GREY, MAIN, MARKERS, canvas, categories, is_continuous, styled
from lsirm_pymc.results.posterior import CI_PROB
from lsirm_pymc.stats.maps.clusters import Clusters
from lsirm_pymc.stats.maps.coordinates import Map, maps

MOST_LABELS = 80
MOST_DOTS = 2000
_DENSITY = LinearSegmentedColormap.from_list("persons", ["#F3F3F3", "#8F8F8F"])
_CONTOURS: dict[float, Any] = {0.5: "-", 0.9: ":"}  # the share inside, and the line
_STRIP = 1.0  # the height of a one-dimensional map's bands


def scatter(ax: Axes, table: pd.DataFrame, what: str, skip: int = 0, **style: Any) -> pd.Series:
    """Draw points, coloured if the table says so, and return the colour of each."""
    colors = pd.Series(GREY, table.index)
    name = table.attrs.get("color", "")
    if "color" in table and is_continuous(table["color"]):
        scale = colormaps["viridis" if what == "items" else "cividis"].with_extremes(bad=GREY)
        dots = ax.scatter(
            table["x"], table["y"], c=table["color"], cmap=scale, plotnonfinite=True, **style
        )
        ax.figure.colorbar(dots, ax=ax, shrink=0.5, label=f"{what}: {short(name)}")
        return colors
    for label, rows, color, marker in categories(table, MAIN if what == "items" else GREY, skip):
        label = (
            f"{what}: " * (what == "persons") + f"{short(name)} {short(label)}".strip()
            if label
            else what
        )
        shape = MARKERS[marker] if what == "items" else "o"
        ax.scatter(rows["x"], rows["y"], color=color, marker=shape, label=f" {label}", **style)
        colors[rows.index] = color
    return colors


def _persons(ax: Axes, one: Map, how: str) -> None:
    table = one.persons
    if how == "auto":
        how = "density" if len(table) > MOST_DOTS and "color" not in table else "dots"
    if len(one.axes) == 1 and how != "none":
        for label, rows, color, _ in categories(
            table if "color" in table and not is_continuous(table["color"]) else table[["x"]], GREY
        ):
            heights, edges = np.histogram(rows["x"], 40, (table["x"].min(), table["x"].max()))
            tops = -_STRIP + 0.45 * _STRIP * heights / heights.max()
            ax.stairs(
                tops,
                edges,
                baseline=-_STRIP,
                fill=True,
                color=color,
                alpha=0.5,
                label=f" {label or 'persons'}",
            )
    elif how == "density":
        ax.hexbin(table["x"], table["y"], gridsize=35, mincnt=1, cmap=_DENSITY, linewidths=0.1)
        ax.scatter([], [], marker="h", s=60, color="#BBBBBB", label=" persons (density)")
    elif how == "dots":
        skip = one.items["color"].nunique() if "color" in one.items else 1
        scatter(
            ax, table, "persons", skip, s=8, alpha=0.55 if "color" in table else 0.4, linewidths=0
        )


def _contours(ax: Axes, one: Map, clusters: Clusters) -> None:
    centres = np.zeros((len(clusters.centres), 2))
    centres[:, : len(one.axes)] = (clusters.centres.to_numpy() @ one.matrix)[
        :, np.subtract(one.axes, 1)
    ]
    ax.scatter(
        centres[:, 0],
        centres[:, 1],
        marker="+",
        color="black",
        s=70,
        zorder=5,
        label=" cluster centre",
    )
    if clusters.sd and len(one.axes) == 2:
        for share, style in _CONTOURS.items():
            for x, y in clusters.contours(share, one.matrix[:, np.subtract(one.axes, 1)]).swapaxes(
                1, 2
            ):
                # As an artist, a contour that runs far out does not widen the axes.
                ax.add_artist(Line2D(x, y, color="#444444", linestyle=style, linewidth=0.8))


def _panel(ax: Axes, one: Map, persons: str, regions: bool) -> pd.Series:
    _persons(ax, one, persons)
    colors = scatter(ax, one.items, "items", s=48, zorder=4, edgecolors="white", linewidths=0.3)
    for name, row in one.items.iterrows() if regions else ():
        height = row["height"] if len(one.axes) == 2 else 0.1 * _STRIP
        ax.add_patch(
            Ellipse(
                (row["x"], row["y"]),
                row["width"],
                height,
                angle=row["angle"],
                color=colors[name],
                alpha=0.09,
            )
        )
    ax.set(title=one.title, xlabel=f"Axis {one.axes[0]}")
    if len(one.axes) == 2:
        ax.set(ylabel=f"Axis {one.axes[1]}", aspect="equal")
    else:
        ax.set(ylim=(-_STRIP, _STRIP), yticks=[])
        ax.spines["left"].set_visible(False)
    return colors


def _share_limits(panels: Sequence[Axes], found: Sequence[Map]) -> None:
    corners = np.array([ax.dataLim.extents for ax in panels])
    low = corners[:, :2].min(axis=0)
    high = corners[:, 2:].max(axis=0)
    half = 0.57 * np.maximum(high - low, 0.8 * (high - low).max())
    for ax, one in zip(panels, found, strict=True):
        ax.set_xlim((low + high)[0] / 2 - half[0], (low + high)[0] / 2 + half[0])
        if len(one.axes) == 2:
            ax.set_ylim((low + high)[1] / 2 - half[1], (low + high)[1] / 2 + half[1])


def _to_label(items: pd.DataFrame, labels: Any) -> pd.Series:
    names = labelled(items).index.to_series(items.index)
    if labels is None:
        remote = np.hypot(items["x"] - items["x"].mean(), items["y"] - items["y"].mean())
        return (
            names if len(names) <= MOST_LABELS else names[remote.nlargest(MOST_LABELS // 2).index]
        )
    if isinstance(labels, bool):
        return names if labels else names[:0]
    if unknown := [name for name in labels if name not in names]:
        raise ValueError(f"labels= names {unknown}, which are not on the map.")
    return names[list(labels)]


@styled
def plot_map(
    idata: Any,
    *,
    color: Any = None,
    person_color: Any = None,
    persons: str = "auto",
    regions: bool = False,
    ci_prob: float = CI_PROB,
    labels: Any = None,
    axes: Sequence[int] | None = None,
    rotation: str | None = None,
    mode: int | None = None,
) -> Figure:
    """Draw the interaction map.

    Parameters
    ----------
    idata : DataTree, or a dict or list of them
        Several fits are drawn side by side in a common orientation, as are the modes of one fit
        that hold at least 5% of its posterior.
    color : str, Series or Clusters, optional
        A column of `item_info` or `person_info`, or a value for each item. `Clusters` also get
        their centres, and a Thomas process its 50% and 90% contours.
    person_color : str or Series, optional
        A column of `person_info`, or a value for each person.
    persons : {"auto", "dots", "density", "none"}
        "auto" draws the density for more than 2,000 persons.
    regions : bool
        Draw an ellipse around each item that holds `ci_prob` of its draws.
    ci_prob : float
    labels : bool or list of str, optional
        The items to label. By default all of up to 80, or else the 40 furthest out.
    axes : sequence of int, optional
        The two axes to show, numbered from 1; one axis gives a strip.
    rotation : {"varimax", "oblimin"}, optional
    mode : int, optional
        Draw only this mode, counted as in `modes`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if persons not in ("auto", "dots", "density", "none"):
        raise ValueError(f"persons={persons!r} must be 'auto', 'dots', 'density' or 'none'.")
    clusters = color if isinstance(color, Clusters) else None
    unclustered = list[str]()
    if clusters and clusters.labels.nunique() == 1:
        unclustered = [f"No clear clusters of {clusters.kind}s."]
        color = None
        clusters = None
    elif clusters and clusters.kind == "person":
        color = None
        person_color = clusters.labels
    elif clusters:
        color = clusters.labels
    found = maps(
        idata,
        color=color,
        person_color=person_color,
        axes=axes,
        rotation=rotation,
        ci_prob=ci_prob,
        mode=mode,
    )

    flat = all(len(one.axes) == 1 for one in found)
    columns = 1 if flat else min(len(found), 2)
    rows = -(-len(found) // columns)
    side = 8 if len(found) == 1 else 6.8
    figure = canvas(11, 4 * rows + 0.4) if flat else canvas(side * columns + 1.3, side * rows)
    panels = [figure.add_subplot(rows, columns, k + 1) for k in range(len(found))]
    colors = [_panel(ax, one, persons, regions) for ax, one in zip(panels, found, strict=True)]
    if clusters and rotation != "oblimin":
        _contours(panels[0], found[0], clusters)
    _share_limits(panels, found)

    named = [_to_label(one.items, labels) for one in found]
    notes = unclustered + [f"Ellipses hold {ci_prob:.0%} of each item's draws."] * regions
    notes += [f"The {len(named[0])} outermost items are labelled."] * (
        labels is None and len(found[0].items) > MOST_LABELS
    )
    for ax, one in zip(panels, found, strict=True):
        caption = textwrap.fill(" ".join([*one.captions, *notes]), 130 if flat else 90)
        ax.set_xlabel(f"{ax.get_xlabel()}\n{caption}".strip())
    entries = {
        text: handle
        for ax in panels
        for handle, text in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(
            list(entries.values()),
            list(entries),
            loc="outside right center",
            handletextpad=0,
            ncols=1 + len(entries) // 35,
        )
    # Labels are placed in points, so the layout must stand still first.
    figure.draw_without_rendering()
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for ax, one, chosen, color_of in zip(panels, found, named, colors, strict=True):
        place_labels(ax, one.items, chosen, color_of, 16 * (len(one.axes) == 1))
    return figure
