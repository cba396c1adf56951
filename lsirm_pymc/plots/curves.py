"""Item characteristic, category and information curves, static and interactive."""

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
from lsirm_pymc.plots.sheet import Sheet, Size
from lsirm_pymc.plots.style import PALETTE, styled
from lsirm_pymc.stats.tables.curves import Curves, curves

type Panels = dict[str, dict[str, pd.DataFrame]]

MOST_PANELS = 60
_LABELS = {
    "expected": "expected answer",
    "categories": "probability of the answer",
    "information": "item information",
    "test_information": "test information",
    "standard_error": "standard error of theta",
}
_DASHES = {"-": "solid", "--": "dash", ":": "dot", "-.": "dashdot"}


def _lines(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(name): rows.droplevel(0) for name, rows in table.groupby(level=0, sort=False)}


def _computed(result: xr.DataTree | Curves, kind: str, options: Mapping[str, object]) -> Curves:
    if kind not in _LABELS:
        raise ValueError(f"kind={kind!r} is unknown. Choose from {list(_LABELS)}.")
    if isinstance(result, Curves) and options:
        raise ValueError(f"These curves are computed already; pass {list(options)} to lp.curves.")
    return result if isinstance(result, Curves) else curves(result, **options)  # type: ignore[arg-type]


def _parameter_texts(found: Curves) -> dict[str, str]:
    """Write each item's parameters, with the letters of the textbooks."""
    letters = {"alpha": "a", "difficulty": "b", "guessing": "c", "ceiling": "d"}
    return {
        str(item): ", ".join(f"{x} = {row[name]:.2f}" for name, x in letters.items() if name in row)
        for item, row in labelled(found.parameters).iterrows()
    }


def _panels(found: Curves, kind: str, overlay: bool | None, sort: bool) -> Panels:
    """Put the curves into panels of named lines."""
    if (table := getattr(found, kind)).empty:
        raise ValueError("These items are continuous, and have no categories. Use kind='expected'.")
    lines = _lines(labelled(table))
    if sort and table.index.names[0] == "item":
        in_order = labelled(found.parameters)["difficulty"].sort_values().index
        lines = {item: lines[item] for item in in_order if item in lines}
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
    return panels


def _styles(panels: Panels) -> dict[str, tuple[str, str]]:
    """Give each name one colour and dash in all panels."""
    names = dict.fromkeys(name for lines in panels.values() for name in lines)
    dashes = list(_DASHES)
    return {
        name: (PALETTE[k % len(PALETTE)], dashes[k // len(PALETTE) % len(dashes)])
        for k, name in enumerate(names)
    }


def panel_grid(count: int) -> tuple[int, int]:
    """Choose the rows and columns for so many panels."""
    columns = min(6, int(np.ceil(np.sqrt(1.5 * count))), count)
    return -(-count // columns), columns


@styled
def plot_curves(
    result: xr.DataTree | Curves,
    kind: str = "expected",
    *,
    overlay: bool | None = None,
    observed: bool = False,
    sort: bool = False,
    parameters: bool = False,
    size: Size = None,
    titles: bool = True,
    notes: bool = True,
    **options: object,
) -> Figure:
    """Draw curves over theta, with credible bands.

    Parameters
    ----------
    result : DataTree or Curves
    kind : {"expected", "categories", "information", "test_information", "standard_error"}
        ``"expected"`` gives the item characteristic curves.
    overlay : bool, optional
        One panel for all, or one for each item. By default up to seven curves share a panel.
    observed : bool
        Add the mean answers of up to ten groups of persons to the characteristic curves.
    sort : bool
        Order the items from easy to difficult.
    parameters : bool
        Print each item's slope a, difficulty b and any asymptotes c and d.
    size, titles, notes
        As for `plot_map`.
    **options
        Passed to `curves`, such as ``items`` and ``position``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> lp.plot_curves(idata, items=["A1", "B1"], observed=True, size=3.5)
    """
    sheet = Sheet(size, titles, notes)
    if observed and (kind != "expected" or options.get("position") is not None):
        raise ValueError('observed=True goes with kind="expected", and without position=.')
    found = _computed(result, kind, options)
    panels = _panels(found, kind, overlay, sort)
    points = _lines(labelled(found.observed)) if observed else {}
    texts = _parameter_texts(found) if parameters else {}
    styles = _styles(panels)
    handles = {}
    tops = [max(x["upper"].max() for x in lines.values()) for lines in panels.values()]
    alike = kind != "expected" or max(tops) <= max(2 * min(tops), 1)
    if len(panels) == 1:
        grid = [sheet.open(7.5, 4.6).add_subplot()]
    else:
        columns = panel_grid(len(panels))[1]
        grid = sheet.panels(len(panels), columns, (2.1, 1.8), margin=(1.6, 0.9), sharey=alike)
    for ax, (title, lines) in zip(grid, panels.items(), strict=False):
        for name, line in lines.items():
            color, dash = styles[name]
            shade = 0.2 if len(lines) <= len(PALETTE) else 0.06
            ax.fill_between(
                line.index, line["lower"], line["upper"], color=color, alpha=shade, linewidth=0
            )
            (handles[name],) = ax.plot(line.index, line["mean"], dash, color=color, linewidth=1.4)
            if (seen := points.get(name or title)) is not None:
                ax.scatter(
                    seen.index, seen["mean"], s=9, color=color if name else "black", zorder=3
                )
        ax.set_title("\n".join(filter(None, (short(title), texts.get(title)))), fontsize=9)
    sheet.figure.supylabel(_LABELS[kind], fontsize=9)
    if list(handles) not in ([""], ["theta"]):
        of_items = texts if "" in panels else {}
        names = [f" {short(name)}  {of_items.get(name, '')}".rstrip() for name in handles]
        sheet.legend(dict(zip(names, handles.values(), strict=True)))
    return sheet.finish(found.note, xlabel="theta")


def plot_curves_interactive(
    result: xr.DataTree | Curves,
    kind: str = "expected",
    *,
    overlay: bool | None = True,
    sort: bool = False,
    **options: object,
) -> go.Figure:
    """Draw curves with hover and zoom; a click in the legend hides one, with its band.

    Parameters
    ----------
    result, kind, overlay, sort, **options
        As for `plot_curves`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    found = _computed(result, kind, options)
    panels = _panels(found, kind, overlay, sort)
    note = found.note
    (rows, columns) = panel_grid(len(panels))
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
