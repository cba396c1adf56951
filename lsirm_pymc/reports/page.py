"""`report`: one HTML page that needs no network."""

import base64
import io
import warnings
from pathlib import Path
from typing import cast

import jinja2
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from lsirm_pymc.core.aliases import FilePath
from lsirm_pymc.data.options import keyed_items
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import ConvergenceWarning, listing
from lsirm_pymc.plots.change import plot_change
from lsirm_pymc.plots.checks import plot_evidence, plot_gof
from lsirm_pymc.plots.interactive import plot_map_interactive
from lsirm_pymc.plots.maps import plot_map
from lsirm_pymc.plots.options import plot_distractors
from lsirm_pymc.reports.methods import Methods, Steps
from lsirm_pymc.reports.tables import (
    item_section,
    leading_sections,
    modes_table,
    network_sections,
    outcome_sections,
    population_sections,
    reliability_section,
)
from lsirm_pymc.reports.writing import write_whole
from lsirm_pymc.results.fit import Fit
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.parts import outcome_part
from lsirm_pymc.results.networks.fit import NetworkFit
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.stats.checks.gof import gof
from lsirm_pymc.stats.checks.pairs import MOST_ITEMS
from lsirm_pymc.stats.compare.evidence import evidence
from lsirm_pymc.stats.compare.findings import findings
from lsirm_pymc.stats.exam.review import Review
from lsirm_pymc.stats.maps.clusters import FEWEST_POINTS, Clusters, cluster_items
from lsirm_pymc.stats.tables.summary import PSEUDO, summary

_MOST_DRAWN = 12
_HOW_TO_READ = {
    "items": "Items that lie close together are answered alike, beyond what the trait explains. A "
    "person near an item does better on it, or agrees with it more, than the trait predicts. Only "
    "distances have meaning; the axes have none.",
    "ties": "Lines are the observed ties, and the model places the persons so as to explain them.",
    "answer_network": "The model makes a network of the answers themselves.",
}


def _png(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return base64.b64encode(image.getvalue()).decode()


def _cell(value: object) -> str:
    if isinstance(value, list):
        return listing(value, 60)
    if pd.isna(value):
        return ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def clusters_if_any(idata: xr.DataTree) -> Clusters | str:
    """Cluster an item response fit's items, or say why that would mean nothing."""
    fit = ItemFit(idata)
    if not fit.has_map:
        return "Without a map there are no clusters."
    if len(fit.placed_items) < FEWEST_POINTS:
        return f"There are too few items to cluster; that takes {FEWEST_POINTS}."
    verdicts = evidence(idata).on_map(fit.form) if "evidence" in idata.children else []
    if verdicts and all(one.verdict == "not needed" for one in verdicts):
        return "The map is not needed, so its items are not clustered."
    return cluster_items(idata)


def _further_axes(ndim: int) -> list[tuple[int, int]]:
    """Pair the axes after the first two; one that is left over is drawn against the first."""
    return [(axis, axis + 1) if axis < ndim else (1, axis) for axis in range(3, ndim + 1, 2)]


def _map(fit: Fit, clusters: Clusters | str | None) -> dict[str, object] | None:
    if not fit.has_map:
        return None
    idata = fit.idata
    color = clusters.labels if isinstance(clusters, Clusters) and clusters.clear else None
    has_time_map = isinstance(fit, ItemFit) and fit.form.separate_maps
    further = _further_axes(len(fit.points().axes))
    interactive = plot_map_interactive(idata, color=color).to_html(
        full_html=False,
        include_plotlyjs=True,
        div_id="map",
        config={"displaylogo": False, "showSendToCloud": False},
    )
    return {
        "how_to_read": _HOW_TO_READ[fit.description.kind],
        "image": _png(plot_map(idata, color=color)),
        "further": [_png(plot_map(idata, color=color, axes=axes)) for axes in further],
        "interactive": interactive,
        "modes": modes_table(idata),
        "of_times": _png(plot_map(outcome_part(idata, "times"))) if has_time_map else None,
    }


def _checks(fit: Fit) -> dict[str, object] | str:
    """Check the fit, or say why it cannot be."""
    if fit.record.unchecked:
        return "An approximate fit of an earlier release cannot be checked in this way."
    if any(isinstance(x, Responses) and len(x.items) > MOST_ITEMS for x in fit.sources):
        return f"The checks take at most {MOST_ITEMS:,} items."
    checked = gof(fit.idata, draws=200 if fit.approximate else 300)
    return {"lines": checked.describe(), "image": _png(plot_gof(checked))}


def _options_image(review: Review) -> str | None:
    """Draw the options of the keyed items that are to be looked at."""
    keyed = {chosen.item for chosen in keyed_items(review.fit.data)}
    items = [action.subject for action in review.actions if action.subject in keyed]
    return _png(plot_distractors(review.fit.data, items[:_MOST_DRAWN])) if items else None


def _title(fit: Fit) -> str:
    subject = "Item response" if isinstance(fit, ItemFit) else "Network"
    title = f"{subject} analysis ({fit.description.name})"
    if fit.simulated:
        title += " of simulated data"
    if fit.approximate:
        title += ", approximate posterior"
    return title


def render(
    idata: xr.DataTree, clusters: Clusters | str | None = None, review: Review | None = None
) -> str:
    """Make the page. An item response fit's clusters and review may be passed, if at hand."""
    fit = open_fit(idata)
    brief = summary(idata)
    verdicts = brief.evidence.by_outcome if brief.evidence else []
    found = None
    if isinstance(fit, ItemFit):
        found = findings(idata)
        clusters = clusters or clusters_if_any(idata)
        review = review or Review(idata)
        sections = [reliability_section(review.reliability), item_section(review, clusters)]
        sections += outcome_sections(review, found.correlations)
    else:
        sections = network_sections(cast(NetworkFit, fit))
    checks = _checks(fit)
    steps = Steps(brief.diagnosis, found, clusters, review, checked=not isinstance(checks, str))

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters["cell"] = _cell
    return pages.get_template("report.html.j2").render(
        title=_title(fit),
        warnings=[PSEUDO] if fit.description.pseudo else [],
        read=fit.describe_data(),
        review=review,
        options_image=_options_image(review) if review else None,
        findings=found,
        evidence_images=[_png(plot_evidence(one)) for one in verdicts],
        diagnosis=brief.diagnosis,
        parameters=brief.parameters,
        map=_map(fit, clusters),
        clusters=clusters,
        checks=checks,
        leading=leading_sections(fit),
        sections=sections,
        population=population_sections(review.overview) if review else [],
        change_image=_png(plot_change(idata)) if review and review.fit.form.waves else None,
        methods=Methods(fit, steps),
    )


def report(idata: xr.DataTree, path: FilePath) -> Path:
    """Write a fit up as one self-contained HTML page.

    The page tells what was read and whether the fit converged, and has the map, predictive checks,
    tables and a methods paragraph. For item responses it opens with the items and pairs to look at,
    and tells the reliability, whether the map is needed, and how the items cluster.

    Parameters
    ----------
    idata : DataTree
    path : path

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> lp.report(idata, "report.html")
    """
    path = Path(path)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the page says it
        page = render(idata)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())
    return path
