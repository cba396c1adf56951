"""Labels for points, placed so that they cover neither each other nor any point."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

_LONGEST = 24  # characters
_RINGS = np.concatenate([np.arange(5, 60, 4), np.arange(60, 260, 10)])  # in points
_ANGLES = np.radians(np.arange(0, 360, 15))


def short(name: object) -> str:
    """Cut the middle out of a name that is too long to draw."""
    text = " ".join(str(name).split())
    return (
        text
        if len(text) <= _LONGEST
        else f"{text[: _LONGEST - 9]}\N{HORIZONTAL ELLIPSIS}{text[-8:]}"
    )


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Count the `others` that each box touches; a box is (left, bottom, right, top)."""
    apart = (boxes[:, None, :2] > others[:, 2:]) | (boxes[:, None, 2:] < others[:, :2])
    return (~apart.any(axis=-1)).sum(axis=1)


def place_labels(
    ax: Axes,
    points: pd.DataFrame,
    labelled: pd.Series,
    colors: pd.Series,
    clearance: float = 0,
    crowd: float = 30,
    fontsize: float = 8,
) -> None:
    """Label the points in the index of `labelled`, `clearance` points away or more.

    Each label points away from the others within `crowd` points. The axes' layout must be final.
    """
    to_points = 72 / ax.figure.dpi
    xy = pd.DataFrame(
        ax.transData.transform(points[["x", "y"]].to_numpy()) * to_points, points.index
    )
    markers = np.hstack([xy - 3.5, xy + 3.5])
    frame = np.array(ax.bbox.extents) * to_points
    written = [text.get_window_extent().extents for text in ax.texts if text.get_text()]
    taken = np.reshape(written, (-1, 4)) * to_points
    directions = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_RINGS), 1))
    radius = np.repeat(_RINGS, len(_ANGLES))
    near = (
        np.linalg.norm(xy.to_numpy()[:, None] - xy.loc[labelled.index].to_numpy(), axis=-1) < crowd
    ).T

    for k in np.argsort(near.sum(axis=1), kind="stable"):
        name = labelled.index[k]
        spot = xy.loc[name].to_numpy()
        text = ax.annotate(
            short(labelled.iloc[k]),
            tuple(points.loc[name, ["x", "y"]]),
            (0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=fontsize,
            zorder=6,
            path_effects=[withStroke(linewidth=2, foreground="white")],
        )
        text.set_in_layout(False)
        half = np.array(text.get_window_extent().size) * to_points / 2 + 0.8
        reach = (half / np.maximum(np.abs(directions), 1e-9)).min(axis=1)
        centres = spot + directions * (radius + reach)[:, None]
        boxes = np.hstack([centres - half, centres + half])
        outside = (boxes[:, :2] < frame[:2]).any(axis=1) | (boxes[:, 2:] > frame[2:]).any(axis=1)
        # Pointing away from the neighbours keeps a crowd's lines from crossing.
        outward = spot - xy.to_numpy()[near[k]].mean(axis=0)
        cost = (
            radius
            + 1e4 * (radius < clearance)
            - 9 * directions @ outward / (np.linalg.norm(outward) + 1)
        )
        cost = cost + 1e4 * (_overlaps(boxes, taken) + outside) + 300 * _overlaps(boxes, markers)
        best = cost.argmin()
        text.set_position(tuple(centres[best] - spot))
        taken = np.vstack([taken, boxes[best]])
        if radius[best] > _RINGS[0]:
            ends = ax.transData.inverted().transform(
                np.array([spot, spot + directions[best] * radius[best]]) / to_points
            )
            ax.plot(
                *ends.T, color=colors[name], linewidth=0.5, zorder=3, scalex=False, scaley=False
            )
