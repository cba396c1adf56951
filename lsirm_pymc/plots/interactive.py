"""The map with hover and zoom."""

import html
from collections.abc import Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import xarray as xr

from lsirm_pymc.data.marks import labelled
from lsirm_pymc.plots.style import GREY, MAIN, categories, is_continuous
from lsirm_pymc.stats.maps.clusters import Clusters
from lsirm_pymc.stats.maps.coordinates import maps

_SYMBOLS = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "x", "star")
MOST_PERSONS = 5000


def plain_text(value: object) -> str:
    """Keep Plotly from reading a name as HTML or as LaTeX."""
    return html.escape(str(value), quote=False).replace("$", "&#36;")


def _traces(table: pd.DataFrame, what: str, **marker: Any) -> list[go.Scatter]:
    name = plain_text(table.attrs.get("color", ""))

    def trace(label: str, rows: pd.DataFrame, **own: Any) -> go.Scatter:
        return go.Scatter(
            x=rows["x"].round(3).tolist(),
            y=rows["y"].round(3).tolist(),
            mode="markers",
            name=f"{name} {plain_text(label)}".strip() if label else f"{what}s",
            text=[
                ("person " if what == "person" else "") + plain_text(label) for label in rows.index
            ],
            hovertemplate="%{text}<extra>%{fullData.name}</extra>",
            marker=marker | own,
        )

    if "color" in table and is_continuous(table["color"]):
        bar = {"title": name, "len": 0.4, "y": 0.2 if what == "item" else 0.6}
        return [trace("", table, color=table["color"].tolist(), colorscale="Viridis", colorbar=bar)]
    return [
        trace(label, rows, color=color, symbol=_SYMBOLS[symbol if what == "item" else 0])
        for label, rows, color, symbol in categories(table, MAIN if what == "item" else GREY)
    ]


def plot_map_interactive(
    idata: xr.DataTree,
    *,
    color: Any = None,
    person_color: Any = None,
    axes: Sequence[int] | None = None,
    rotation: str | None = None,
    mode: int = 0,
) -> go.Figure:
    """Draw the map with hover and zoom. At most 5,000 persons are shown, taken at random.

    Parameters
    ----------
    idata : DataTree
    color, person_color, axes, rotation, mode
        As for `plot_map`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    if isinstance(color, Clusters) and color.labels.nunique() == 1:
        color = None
    if isinstance(color, Clusters):
        color, person_color = (
            (color.labels, person_color) if color.kind == "item" else (None, color.labels)
        )
    (one,) = maps(
        idata, color=color, person_color=person_color, axes=axes, rotation=rotation, mode=mode
    )
    persons = one.persons
    flat = len(one.axes) == 1
    persons = (
        persons.sample(MOST_PERSONS, random_state=0) if len(persons) > MOST_PERSONS else persons
    )
    traces = _traces(persons.assign(y=-1.0) if flat else persons, "person", size=4, opacity=0.45)
    traces += _traces(labelled(one.items), "item", size=11, line={"color": "white", "width": 1})
    vertical = {"visible": False} if flat else {"title": f"Axis {one.axes[1]}", "scaleanchor": "x"}
    return go.Figure(
        traces,
        {
            "template": "simple_white",
            "title": {
                "text": plain_text(one.title),
                "subtitle": {"text": plain_text(" ".join(one.captions))},
            },
            "xaxis": {"title": f"Axis {one.axes[0]}", "constrain": "domain"},
            "yaxis": vertical,
            "height": 350 if flat else 680,
            "hovermode": "closest",
        },
    )
