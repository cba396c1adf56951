"""`report`: one HTML page that needs no network."""

import base64
import io
import os
import warnings
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from lsirm_pymc.data.marks import labelled
from lsirm_pymc.errors import ConvergenceWarning, listing
from lsirm_pymc.plots.checks import plot_evidence, plot_gof
from lsirm_pymc.plots.interactive import plot_map_interactive
from lsirm_pymc.plots.maps import plot_map
from lsirm_pymc.reports.methods import methods
from lsirm_pymc.results.posterior import Fit
from lsirm_pymc.stats.checks.gof import gof
from lsirm_pymc.stats.checks.pairs import MOST_ITEMS
from lsirm_pymc.stats.compare.findings import findings
from lsirm_pymc.stats.maps.clusters import FEWEST_POINTS, Clusters, cluster_items
from lsirm_pymc.stats.maps.modes import modes
from lsirm_pymc.stats.tables.parameters import item_table
from lsirm_pymc.stats.tables.summary import summary
from lsirm_pymc.workflows.checkpoints import write_whole


def _png(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return base64.b64encode(image.getvalue()).decode()


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return listing(value, 60)
    return "" if pd.isna(value) else f"{value:.2f}" if isinstance(value, float) else str(value)


def clusters_if_any(idata: xr.DataTree) -> Clusters | str:
    """Cluster the items, or say why that would mean nothing."""
    fit = Fit(idata)
    if not fit.description.ndim:
        return "Without a map there are no clusters."
    if len(fit.placed_items) < FEWEST_POINTS:
        return f"There are too few items to cluster; that takes {FEWEST_POINTS}."
    if (found := findings(idata).evidence) and found.verdict == "not needed":
        return "The map is not needed, so its items are not clustered."
    return cluster_items(idata)


def _modes(idata: xr.DataTree) -> pd.DataFrame | None:
    """Tabulate the modes that were weighed, if there were several."""
    table = modes(idata, dropped=True)
    if len(table) < 2 or table["log_mass"].isna().any():
        return None
    shown = {
        "weight": table["weight"].map(lambda x: f"{x:.1%}" if x >= 0.001 else "under 0.1%"),
        "log mass behind the heaviest": table["log_mass"].max() - table["log_mass"],
        "Monte Carlo error": table["mcse"],
        "sampled": np.where(table.index < len(modes(idata)), "yes", "no"),
    }
    return pd.DataFrame(shown)


def _items(table: pd.DataFrame, clusters: Clusters | str) -> pd.DataFrame:
    shown = table[["family", "n", "mean"]].copy()
    for name in ("easiness", "difficulty", "alpha", "guessing", "ceiling"):
        if f"{name}_lower" in table:
            rows = table[[name, f"{name}_lower", f"{name}_upper"]].dropna()
            shown[name] = pd.Series(
                ["{:.2f} [{:.2f}, {:.2f}]".format(*row) for row in rows.to_numpy()], rows.index
            )
    if isinstance(clusters, Clusters) and clusters.clear:
        shown["cluster"] = clusters.labels.astype(str)
    notes = [
        name
        for name in ("trait", "text", "note")
        if name in table and table[name].fillna("").ne("").any()
    ]
    return shown.join(table[notes]).set_axis(labelled(table).index)


def _further_axes(ndim: int) -> list[tuple[int, int]]:
    """Pair the axes after the first two; one that is left over is drawn against the first."""
    return [(axis, axis + 1) if axis < ndim else (1, axis) for axis in range(3, ndim + 1, 2)]


def render(idata: xr.DataTree, clusters: Clusters | str, items: pd.DataFrame) -> str:
    """Make the page, given the fit's clusters and item table."""
    fit = Fit(idata)
    brief = summary(idata)
    found = findings(idata)
    figures: dict[str, Any] = {}
    interactive = ""
    if found.evidence:
        figures["evidence"] = _png(plot_evidence(found.evidence))
    if fit.description.ndim:
        color = clusters.labels if isinstance(clusters, Clusters) and clusters.clear else None
        figures["map"] = _png(plot_map(idata, color=color))
        figures["further"] = [
            _png(plot_map(idata, color=color, axes=axes))
            for axes in _further_axes(fit.description.ndim)
        ]
        interactive = plot_map_interactive(idata, color=color).to_html(
            full_html=False,
            include_plotlyjs=True,
            div_id="map",
            config={"displaylogo": False, "showSendToCloud": False},
        )
    checks: Any = f"The checks take at most {MOST_ITEMS:,} items."
    if fit.approximate:
        checks = "An approximate fit cannot be checked in this way."
    elif len(items) <= MOST_ITEMS:
        checked = gof(idata)
        checks = checked.describe()
        figures["gof"] = _png(plot_gof(checked))

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters["cell"] = _cell
    paragraph, references = methods(fit, bool(found.axes))
    return pages.get_template("report.html.j2").render(
        title=f"Item response analysis ({fit.description.name})"
        + " of simulated data" * fit.data.simulated
        + ", approximate posterior" * fit.approximate,
        read=fit.data.describe(),
        evidence=found.evidence,
        comparison=found.comparison,
        compared_how=found.compared_how,
        axes=found.axes,
        modes=_modes(idata),
        remarks=found.remarks,
        diagnosis=brief.diagnosis,
        parameters=brief.parameters,
        figures=figures,
        interactive=interactive,
        clusters=clusters,
        checks=checks,
        items=_items(items, clusters),
        methods=paragraph,
        references=references,
    )


def report(idata: xr.DataTree, path: str | os.PathLike[str]) -> Path:
    """Write a fit up as one self-contained HTML page.

    The page tells what was read, whether the map is needed and whether the fit converged, and has
    the map, clusters, predictive checks, item table and a methods paragraph.

    Parameters
    ----------
    idata : DataTree
    path : path

    Returns
    -------
    pathlib.Path
    """
    path = Path(path)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the page says it
        page = render(idata, clusters_if_any(idata), item_table(idata))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())
    return path
