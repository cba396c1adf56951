"""Population effects, and hypotheses about parameters."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.errors import listing
from lsirm_pymc.models.components.parts import is_population
from lsirm_pymc.results.posterior import CI_PROB, Posterior, interval

type Array = np.ndarray

_SCALES = {
    "alpha_mean": "of log alpha",
    "alpha_sd": "of log alpha",
    "guessing_mean": "of logit guessing",
    "guessing_sd": "of logit guessing",
    "ceiling_mean": "of logit ceiling",
    "ceiling_sd": "of logit ceiling",
}
_RELATION = re.compile(r"<=|>=|==|[<>=]")


def population(fit: Posterior) -> dict[str, Array]:
    """Gather the draws of the effects, the other scalars, the SDs and the correlations."""
    names = [n for n in fit.names if is_population(n) or not fit.labels(n)]
    found: dict[str, Array] = {}
    for name in sorted(names, key=lambda name: (name != "gamma", name != "effect")):
        entries = list(fit.entries(name).items())
        if len(labels := fit.labels(name)) == 2:
            above = np.triu(np.ones((len(labels[0]),) * 2), 1).ravel()
            entries = [entry for entry, keep in zip(entries, above, strict=True) if keep]
        found |= {} if name.endswith(("_squared", "_raw")) else dict(entries)
    return found


def effect_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate a formula's effects, with the model's SDs, correlations and other scalars.

    Parameters
    ----------
    idata, ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by the names that `hypothesis` takes, with ``mean``, ``lower``, ``upper`` and
        ``sd``. Effects are in logits; under a 2PL, those of persons alone are on theta's scale.
        ``scale`` names any that are on a log or logit scale.
    """
    fit = Posterior(idata, mode)
    rows = {
        name: [*interval(draws, name, ci_prob).values(), draws.std()]
        for name, draws in population(fit).items()
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=["mean", "lower", "upper", "sd"])
    if table.index.isin(_SCALES).any():
        table["scale"] = [_SCALES.get(name, "") for name in table.index]
    return fit.marked(table.rename_axis("parameter"))


@dataclass(frozen=True, repr=False, eq=False)
class Hypothesis:
    """What the posterior says of a claim.

    Attributes
    ----------
    estimate, lower, upper : float
        The mean and the interval of the left side less the right.
    probability : float
        That the claim holds. It is NaN for an equality, which only the interval speaks to.
    draws : ndarray
        Of the left side less the right.
    """

    claim: str
    estimate: float
    lower: float
    upper: float
    probability: float
    ci_prob: float
    draws: Array

    def __repr__(self) -> str:
        chance = "" if np.isnan(self.probability) else f"probability {self.probability:.3f}; "
        return (
            f"{self.claim}: {chance}difference {self.estimate:.2f}, "
            f"{self.ci_prob:.0%} interval {self.lower:.2f} to {self.upper:.2f}"
        )


def hypothesis(
    idata: xr.DataTree, claim: str, *, ci_prob: float = CI_PROB, mode: int = 0
) -> Hypothesis:
    """Give the posterior probability of a claim about parameters, and an interval.

    Parameters
    ----------
    idata : DataTree
    claim : str
        Two arithmetic expressions joined by ``>``, ``<`` or ``=``, such as
        ``"sigma_theta[do] > sigma_theta[want]"`` or ``"beta[q1] - beta[q2] > 0.5"``. Names are
        those of `effect_table`, or a variable of the posterior with its labels in brackets.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    Hypothesis
    """
    fit = Posterior(idata, mode).exact("hypothesis")
    known: dict[str, Array] = {}
    for name in fit.names:
        if name == "effect" or re.search(rf"\b{re.escape(name)}\b", claim):
            known |= fit.entries(name)
    text = claim.replace(", ", ",")
    values = dict[str, Array]()
    for name in sorted(known, key=len, reverse=True):
        if (written := name.replace(", ", ",")) in text:
            key = f"_{len(values)}_"
            text = re.sub(rf"(?<!\w){re.escape(written)}(?![\w\[])", key, text)
            values[key] = known[name]
    sides = _RELATION.split(text)
    relation = _RELATION.findall(text)
    words = set(re.findall(r"(?<![\w.])[^\W\d][\w.]*(?:\[[^\]]*\])?", text)) - {
        *values,
        "abs",
        "exp",
        "log",
        "sqrt",
    }
    if words or not values:
        raise ValueError(
            f"The claim names {listing(sorted(words)) or 'no parameter'}, which this fit does not "
            f"have. It has {listing(population(fit), 30)}, and entries such as beta[item]."
        )
    if len(relation) != 1:
        raise ValueError(f"The claim {claim!r} needs exactly one of >, < and =.")
    try:
        difference = np.asarray(
            pd.eval("({}) - ({})".format(*sides), local_dict=values, engine="python")
        )
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"The claim {claim!r} cannot be computed: {error}") from error
    sign = {">": 1, "<": -1}.get(relation[0][0])
    probability = float(np.mean(sign * difference > 0)) if sign else np.nan
    estimate, lower, upper = map(float, interval(difference, "", ci_prob).values())
    return Hypothesis(claim, estimate, lower, upper, probability, ci_prob, difference)
