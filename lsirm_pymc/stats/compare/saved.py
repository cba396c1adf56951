"""What `analyse` leaves in the fit that it leads with."""

import json
from collections.abc import Hashable
from typing import TypedDict

import xarray as xr

from lsirm_pymc.inference.evidence.axes import Gain
from lsirm_pymc.inference.evidence.guessing import Guessing
from lsirm_pymc.results.layout import saved_text


class SavedDependence(TypedDict):
    """The `DependenceChecks` of the fit without a map."""

    checks: dict[Hashable, dict[Hashable, float]]
    pairs: list[tuple[str, str, float]]
    groups: str | None


class SavedAnalysis(TypedDict, total=False):
    """The choices that cheap fits made, the comparison of the models, and remarks."""

    guessing: Guessing
    axes: list[Gain]
    ic: str
    by: str
    comparison: dict[str, dict[str, float]]
    dependence: SavedDependence
    remarks: list[str]


def saved_analysis(idata: xr.DataTree) -> SavedAnalysis:
    """Read it; nothing if `analyse` did not make this fit."""
    if "analysis" not in idata["lsirm"]:
        return {}
    saved = json.loads(saved_text(idata, "analysis"))
    if "guessing" in saved:
        saved["guessing"] = Guessing(*saved["guessing"])
    if "axes" in saved:
        saved["axes"] = [Gain(*row) for row in saved["axes"]]
    return saved
