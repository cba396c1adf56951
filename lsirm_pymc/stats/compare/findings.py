"""What an analysis leads with: the verdict, the comparison, the choice of axes, and remarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.options import better_keys
from lsirm_pymc.inference.evidence.axes import LARGE_SHARE, MOST_AXES, Gain, chosen_ndim, is_settled
from lsirm_pymc.results.intervals import CI_PROB
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.compare.evidence import Evidence, evidence
from lsirm_pymc.stats.compare.saved import saved_analysis
from lsirm_pymc.stats.maps.slopes import slope_structure
from lsirm_pymc.stats.tables.correlations import trait_correlations

_PREDICTED = {"cell": "an answer from all the others", "person": "a new person's answers"}
_METHODS = {"loo": "leave-one-out", "kfold": "5-fold cross-validation"}


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Printed):
    """The findings in one fit. `axes` tells how their number was chosen, if it was.

    `correlations` are those of the ability with any speed and propensity to answer.
    """

    evidence: Evidence | None
    comparison: pd.DataFrame | None
    compared_with: str
    compared_by: str
    axes: str
    remarks: list[str]
    correlations: pd.DataFrame | None = None

    @property
    def compared_how(self) -> str:
        """What the comparison measures."""
        predicted = _PREDICTED[self.compared_by]
        if self.correlations is not None:
            predicted += ", and likewise the times or skips"
        method = _METHODS[self.compared_with]
        return f"How well each model predicts {predicted} ({method})"

    def blocks(self) -> Sequence[Block]:
        blocks: list[Block] = [self.evidence]
        if self.correlations is not None:
            head = f"Correlations of the traits, with {CI_PROB:.0%} intervals:"
            blocks += [head, self.correlations.round(2)]
        if self.comparison is not None:
            blocks += [f"{self.compared_how}, best first:", self.comparison.round(1)]
        return [*blocks, self.axes, *self.remarks]


def _axes_text(gains: list[Gain], has_waves: bool) -> str:
    ndim = chosen_ndim(gains, has_waves)
    if not gains:
        return f"The map has {ndim} axes, as time ran out before more were tried."
    text = [f"The map has {ndim} axes, chosen by how well it predicts new persons."]
    for one in gains:
        size = f"{one.share:.1%} of the map's gain" if one.is_clear else "no clear gain"
        text.append(
            f"Axis {one.ndim} adds {one.gain:.1f} (SE {one.se:.1f}) in log predictive density: "
            f"{size}."
        )
    if any(one.is_clear and not one.is_large for one in gains):
        rule = (
            "does not count with waves"
            if has_waves
            else "counts only if the next axis brings nothing"
        )
        text.append(f"Under {LARGE_SHARE:.0%} {rule}.")
    if ndim == MOST_AXES:
        text.append(f"No more than {MOST_AXES} are tried, though more may help.")
    if not is_settled(gains):
        text.append("Time ran out before another was tried.")
    return " ".join(text)


def findings(idata: xr.DataTree) -> Findings:
    """Read a fit's evidence and slopes, and what `analyse` left in it."""
    found = evidence(idata) if "evidence" in idata.children else None
    saved = saved_analysis(idata)
    table = pd.DataFrame.from_dict(saved.get("comparison", {}), "index").rename_axis("model")
    remarks = saved.get("remarks", [])
    has_map = not found or found.verdict == "needed"
    fit = ItemFit(idata, slab=True)
    # A wrong key bends the slopes too, and its remedy is not another model.
    if has_map and not better_keys(fit.data) and (about_slopes := slope_structure(fit)):
        remarks.insert(0, about_slopes)
    gains = saved.get("axes")
    return Findings(
        found,
        table if len(table) else None,
        saved.get("ic", "loo"),
        saved.get("by", "cell"),
        "" if gains is None else _axes_text(gains, fit.form.waves),
        remarks,
        trait_correlations(idata) if fit.outcomes else None,
    )
