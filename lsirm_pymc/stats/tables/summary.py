"""`summary`: a fit on one screen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.inference.diagnosis import Diagnosis, diagnose
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.posterior import CI_PROB, Fit
from lsirm_pymc.stats.compare.evidence import Evidence, evidence
from lsirm_pymc.stats.tables.effects import effect_table


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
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

    def __repr__(self) -> str:
        blocks = [
            "\n".join(self.heading),
            self.evidence,
            self.parameters.round(3).to_string() if len(self.parameters) else None,
            self.diagnosis,
        ]
        return "\n\n".join(str(block) for block in blocks if block is not None)


def _bic(fit: Fit) -> float:
    means = {name: x.mean(axis=0, keepdims=True) for name, x in fit.joint().items()}
    predictor = Predictor(fit.design, means)
    design = fit.design
    description = fit.description
    total = sum(predictor.log_likelihood(item).sum() for item in design.fitted_items)
    (persons, items) = fit.data.shape
    cuts = design.cut_item
    count = (1 + description.ndim) * (persons + items) + description.slopes * items + 1
    count += persons * max(len(fit.traits) - 1, 0)
    count += items * [description.guessing, description.ceiling].count("estimated")
    count += sum(fit[n][0].size for n in fit.names if n == "effect_raw" or n.endswith("_effect"))
    count += len(cuts) - len(np.unique(cuts))
    count += {"lognormal": 1, "spike_slab": 3}.get(str(description.gamma), 0)
    if "sigma" in means:
        count += means["sigma"].size if design.standardised else 2
    return float(-2 * total + count * np.log(persons * items))


def parameters(idata: xr.DataTree, ci_prob: float) -> pd.DataFrame:
    """Give `effect_table` with its interval named in per cent."""
    table = effect_table(idata, ci_prob=ci_prob).filter(["mean", "lower", "upper", "sd", "scale"])
    ends = {"lower": f"{(1 - ci_prob) / 2:.1%}", "upper": f"{(1 + ci_prob) / 2:.1%}"}
    return table.rename(columns=ends).rename_axis(None)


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
    """
    fit = Fit(idata)
    description = fit.description
    title = description.name + f", {description.ndim}-dimensional map" * bool(description.ndim)
    title += ", altered by the user" * fit.record["altered"]
    heading = [title + ", approximate posterior" * fit.approximate]
    heading += [f"  {equation}" for equation in description.equations] + fit.data.describe()
    if fit.n_modes > 1:
        heading.append(f"The figures below are for {fit.mode_name}.")
    return Summary(
        tuple(heading),
        parameters(idata, ci_prob),
        diagnose(idata),
        evidence(idata) if "evidence" in idata.children else None,
        _bic(fit),
        float(fit.stats["lp"].max()),
    )
