"""Item characteristic, category and information curves, static and interactive."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import xarray as xr
from matplotlib.figure import Figure
from plotly.subplots import make_subplots

from lsirm_pymc.data.marks import labelled
from lsirm_pymc.plots.interactive import plain_text
from lsirm_pymc.plots.labels import short
from lsirm_pymc.plots.style import PALETTE, canvas, styled
from lsirm_pymc.stats.tables.curves import Curves, curves

type Panels = dict[str, dict[str, pd.DataFrame]]

MOST_PANELS = 60
_LABELS = {
    "expected": "expected answer",
    "categories": "probability of the answer",
    "information": "item information",
    "test_information": "test information",
}
_DASHES = {"-": "solid", "--": "dash", ":": "dot", "-.": "dashdot"}


def _lines(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(name): rows.droplevel(0) for name, rows in table.groupby(level=0, sort=False)}


def _panels(
    result: xr.DataTree | Curves, kind: str, overlay: bool | None, options: Mapping[str, object]
) -> tuple[Panels, str]:
    """Sort the curves into panels of named lines, and give their caption."""
    if kind not in _LABELS:
        raise ValueError(f"kind={kind!r} is unknown. Choose from {list(_LABELS)}.")
    if isinstance(result, Curves) and options:
        raise ValueError(f"These curves are computed already; pass {list(options)} to lp.curves.")
    found = result if isinstance(result, Curves) else curves(result, **options)  # type: ignore[arg-type]
    if (table := getattr(found, kind)).empty:
        raise ValueError("These items are continuous, and have no categories. Use kind='expected'.")
    lines = _lines(labelled(table))
    if overlay is None:
        overlay = kind != "categories" and len(lines) <= len(PALETTE)
    if overlay and kind == "categories":
        panels = {
            "": {f"{i}: {k}": x for i, rows in lines.items() for k, x in _lines(rows).items()}
        }
    elif overlay:
        panels = {"": lines}
    else:
        panels = {name: _lines(x) if kind == "categories" else {"": x} for name, x in lines.items()}
    if len(panels) > MOST_PANELS:
        raise ValueError(
            f"That is {len(panels)} panels. Name at most {MOST_PANELS} with items=, or pass "
            "overlay=True."
        )
    return panels, found.note


def _styles(panels: Panels) -> dict[str, tuple[str, str]]:
    """Give each name one colour and dash in all panels."""
    names = dict.fromkeys(name for lines in panels.values() for name in lines)
    dashes = list(_DASHES)
    return {
        name: (PALETTE[k % len(PALETTE)], dashes[k // len(PALETTE) % len(dashes)])
        for k, name in enumerate(names)
    }


def _grid(count: int) -> tuple[int, int]:
    columns = min(6, int(np.ceil(np.sqrt(1.5 * count))), count)
    return -(-count // columns), columns


@styled
def plot_curves(
    result: xr.DataTree | Curves,
    kind: str = "expected",
    *,
    overlay: bool | None = None,
    **options: object,
) -> Figure:
    """Draw curves over theta, with credible bands.

    Parameters
    ----------
    result : DataTree or Curves
    kind : {"expected", "categories", "information", "test_information"}
        ``"expected"`` gives the item characteristic curves.
    overlay : bool, optional
        One panel for all, or one for each item. By default up to seven curves share a panel.
    **options
        Passed to `curves`, such as ``items`` and ``position``.

    Returns
    -------
    matplotlib.figure.Figure
    """
    panels, note = _panels(result, kind, overlay, options)
    (rows, columns) = _grid(len(panels))
    styles = _styles(panels)
    handles = {}
    figure = canvas(7.5, 4.6) if len(panels) == 1 else canvas(2.1 * columns + 1.6, 1.8 * rows + 0.9)
    tops = [max(x["upper"].max() for x in lines.values()) for lines in panels.values()]
    alike = kind != "expected" or max(tops) < 2 * min(tops)
    grid = figure.subplots(rows, columns, sharey=alike, squeeze=False).ravel()
    for ax, (title, lines) in zip(grid, panels.items(), strict=False):
        for name, line in lines.items():
            color, dash = styles[name]
            shade = 0.2 if len(lines) <= len(PALETTE) else 0.06
            ax.fill_between(
                line.index, line["lower"], line["upper"], color=color, alpha=shade, linewidth=0
            )
            (handles[name],) = ax.plot(line.index, line["mean"], dash, color=color, linewidth=1.4)
        ax.set_title(short(title), fontsize=9)
    for ax in grid[len(panels) :]:
        ax.remove()
    figure.supxlabel(f"theta\n{textwrap.fill(note, 100)}", fontsize=9)
    figure.supylabel(_LABELS[kind], fontsize=9)
    if list(handles) not in ([""], ["theta"]):
        names = [f" {short(name)}" for name in handles]
        figure.legend(
            list(handles.values()), names, loc="outside right center", ncols=1 + len(names) // 22
        )
    return figure


def plot_curves_interactive(
    result: xr.DataTree | Curves,
    kind: str = "expected",
    *,
    overlay: bool | None = True,
    **options: object,
) -> go.Figure:
    """Draw curves with hover and zoom; a click in the legend hides one, with its band.

    Parameters
    ----------
    result, kind, overlay, **options
        As for `plot_curves`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    panels, note = _panels(result, kind, overlay, options)
    (rows, columns) = _grid(len(panels))
    styles = _styles(panels)
    named = {""}
    titles = [plain_text(short(title)) for title in panels]
    figure = make_subplots(
        rows, columns, subplot_titles=titles, x_title="theta", y_title=_LABELS[kind]
    )
    for k, lines in enumerate(panels.values()):
        for name, line in lines.items():
            (color, dash) = styles[name]
            x = line.index.tolist()
            common = {"legendgroup": plain_text(name), "name": plain_text(name), "mode": "lines"}
            band = go.Scatter(
                x=x + x[::-1], y=[*line["upper"], *line["lower"][::-1]], fill="toself",
                fillcolor=color, opacity=0.15, line_width=0, hoverinfo="skip", showlegend=False,
                **common,
            )  # fmt: skip
            mean = go.Scatter(
                x=x, y=line["mean"].tolist(), line={"color": color, "dash": _DASHES[dash]},
                showlegend=name not in named, **common,
                hovertemplate="%{y:.2f} at theta %{x:.2f}<extra>%{fullData.name}</extra>",
            )  # fmt: skip
            figure.add_traces([band, mean], rows=1 + k // columns, cols=1 + k % columns)
            named.add(name)
    title = {"text": note, "font": {"size": 12}}
    return figure.update_layout(template="simple_white", title=title, height=max(480, 200 * rows))
