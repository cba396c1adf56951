"""`summary`: a fit on one screen."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.inference.diagnosis import Diagnosis, diagnose
from lsirm_pymc.results.fit import Fit
from lsirm_pymc.results.intervals import CI_PROB, noting_ci_prob
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.stats.compare.evidence import Evidence, evidence
from lsirm_pymc.stats.tables.effects import entries_of, population, tabulate_entries

PSEUDO = (
    "This is a pseudo-likelihood: it uses each response more than once, so its intervals are not "
    "exact and it cannot be compared with other models."
)
_ORIGINS = {"changed": "altered by the user", "joint_part": "as part of a joint model"}


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printed):
    """A fit in brief. Print it.

    Attributes
    ----------
    parameters : DataFrame
        Mean, interval and SD of each effect, SD, correlation and other scalar.
    bic : float
        As lsirm12pl defines it: -2 log likelihood at the posterior means, plus log(persons x items)
        for every person and item parameter. It serves to check against that package, and is not
        printed: counting every person, it cannot rank models. `compare` does that.
    max_log_posterior : float
        The highest log joint density of data and parameters among the draws.
    """

    heading: tuple[str, ...]
    parameters: pd.DataFrame
    diagnosis: Diagnosis
    evidence: Evidence | None
    bic: float
    max_log_posterior: float

    def blocks(self) -> Sequence[Block]:
        return ["\n".join(self.heading), self.evidence, self.parameters.round(3), self.diagnosis]


def _parameters(fit: Fit, ci_prob: float) -> pd.DataFrame:
    """Tabulate the parameters, with the interval named in per cent."""
    table = tabulate_entries(
        fit, population(fit, "population") | entries_of(fit, "aligned"), ci_prob
    )
    ends = {"lower": f"{(1 - ci_prob) / 2:.1%}", "upper": f"{(1 + ci_prob) / 2:.1%}"}
    return fit.marked(table).filter(table.columns).rename(columns=ends)


def _heading(fit: Fit) -> list[str]:
    description = fit.description
    title = [description.name]
    if isinstance(fit, ItemFit) and fit.has_map:
        title.append(f"{fit.form.ndim}-dimensional map")
    if description.origin in _ORIGINS:
        title.append(_ORIGINS[description.origin])
    if fit.approximate:
        title.append("approximate posterior")
    lines = [", ".join(title), *(f"  {equation}" for equation in description.equations)]
    if description.pseudo:
        lines.append(PSEUDO)
    lines += fit.describe_data()
    if fit.n_modes > 1:
        lines.append(f"The figures below are for {fit.mode_name}.")
    return lines


@noting_ci_prob
def summary(idata: xr.DataTree, *, ci_prob: float = CI_PROB) -> Summary:
    """Summarise a fit: its model, data, scalar parameters, convergence and evidence.

    Parameters
    ----------
    idata : DataTree
    ci_prob : float
        The probability of the intervals.

    Returns
    -------
    Summary

    Examples
    --------
    >>> print(lp.summary(idata))
    """
    fit = open_fit(idata)
    return Summary(
        tuple(_heading(fit)),
        _parameters(fit, ci_prob),
        diagnose(idata),
        evidence(idata) if "evidence" in idata.children else None,
        fit.bic(),
        float(fit.stats["lp"].max()),
    )
