"""Groups on the map, with their paths from wave to wave."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke

from lsirm_pymc.models.formula.population import FEWEST_POOLED
from lsirm_pymc.plots.labels import short
from lsirm_pymc.plots.style import ACCENT, GREY, PALETTE
from lsirm_pymc.stats.maps.coordinates import MapCoordinates

CLEAR = 0.95  # the probability from which a move counts
_MARKERS = "Ds^vPX*"  # which tell a few groups apart in print
_STRIP_HEIGHT = 0.08  # of a region, on a map of one axis


def group_colors(groups: pd.Index, skip: int = 1) -> dict[object, str]:
    """Give each of a few groups a colour, after the first `skip` ones, and all of many the same."""
    if len(groups) >= FEWEST_POOLED:
        return dict.fromkeys(groups, ACCENT)
    return {name: PALETTE[(k + skip) % len(PALETTE)] for k, name in enumerate(groups)}


def group_marker(number: int, n_groups: int) -> str:
    """Give each of a few groups a shape, and all of many the same."""
    return _MARKERS[number if n_groups < FEWEST_POOLED else 0]


def group_label(noun: str, name: object) -> str:
    """Name a group by its column, as in "arm: control"."""
    return " " + ": ".join(short(text) for text in (noun, name) if text != "")


def _regions(ax: Axes, rows: pd.DataFrame, color: str, strength: float) -> None:
    for _, row in rows.iterrows():
        centre = row["x"], row["y"]
        region = Ellipse(centre, row["width"], row["height"], angle=row["angle"], zorder=2)
        region.set(facecolor=(color, 0.15 * strength**2), edgecolor=(color, 0.6 * strength), lw=0.7)
        ax.add_patch(region)


def _path(ax: Axes, rows: pd.DataFrame, color: str, is_few: bool, in_detail: bool) -> None:
    """Draw arrows from each of a group's waves to the next; dots if chance may explain the move."""
    points = list(map(tuple, rows[["x", "y"]].to_numpy()))
    are_clear = rows["shift_probability"].iloc[1:] > CLEAR
    for (start, end), is_clear in zip(pairwise(points), are_clear, strict=True):
        arrow = {"arrowstyle": "-|>", "color": color, "shrinkA": 3, "shrinkB": 3}
        if is_clear:
            arrow["linewidth"] = 1.5 if is_few else 0.6
        else:
            arrow |= {"arrowstyle": "-", "linestyle": ":", "linewidth": 0.9 if is_few else 0.6}
            ax.plot([], [], ":", color=GREY, linewidth=0.9, label=" unclear move on the map")
        ax.annotate("", end, start, arrowprops=arrow, zorder=5)
    if in_detail and is_few and len(points) > 1:
        for wave, point in zip(rows["wave"], points, strict=True):
            is_left = point[0] < rows["x"].mean()  # names face away from each other
            outline = [withStroke(linewidth=2, foreground="white")]
            ax.annotate(
                short(wave),
                point,
                (-4 if is_left else 4, 4),
                textcoords="offset points",
                horizontalalignment="right" if is_left else "left",
                color=color,
                fontsize=8,
                zorder=6,
                path_effects=outline,
            )


def draw_groups(ax: Axes, one: MapCoordinates, skip: int = 1, in_detail: bool = True) -> None:
    """Draw a map's groups, `in_detail` with regions and the waves' names.

    The first `skip` colours are left to the items.
    """
    table = one.groups
    colors = group_colors(pd.Index(table["group"].unique()), skip)
    is_few = len(colors) < FEWEST_POOLED
    noun = short(table.attrs["noun"])
    for k, (name, color) in enumerate(colors.items()):
        rows = table[table["group"] == name]
        if one.is_strip:
            heights = -0.15 - 0.3 * (k + np.arange(len(rows)) / len(rows)) / len(colors)
            rows = rows.assign(y=heights, height=_STRIP_HEIGHT, angle=0.0)
        if in_detail:
            _regions(ax, rows, color, strength=min(1, 2 / len(table) ** 0.5))
        _path(ax, rows, color, is_few, in_detail)
        label = group_label(table.attrs["noun"], name) if is_few else f" {noun} (mean of each)"
        size = 40 if is_few else 16
        ax.scatter(
            rows["x"],
            rows["y"],
            size,
            color,
            marker=group_marker(k, len(colors)),
            edgecolors="white",
            linewidths=0.4,
            zorder=5,
            label=label,
        )
