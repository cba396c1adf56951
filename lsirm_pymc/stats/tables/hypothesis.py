"""`hypothesis`: the posterior probability of a claim about parameters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.declarations import STRICTLY_JUDGED
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.errors import listing
from lsirm_pymc.results.intervals import CI_PROB, interval
from lsirm_pymc.results.posterior import Posterior
from lsirm_pymc.stats.tables.effects import population

_RELATION = re.compile(r"<=|>=|==|[<>=]")
_WORD = re.compile(r"(?<![\w.])[^\W\d][\w.]*(?:\[[^\]]*\])?")
_FUNCTIONS = {"abs", "exp", "log", "sqrt"}


@dataclass(frozen=True, repr=False, eq=False)
class Hypothesis(Printed):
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

    def blocks(self) -> Sequence[Block]:
        chance = "" if np.isnan(self.probability) else f"probability {self.probability:.3f}; "
        return [
            (
                f"{self.claim}: {chance}difference {self.estimate:.2f}, "
                f"{self.ci_prob:.0%} interval {self.lower:.2f} to {self.upper:.2f}"
            )
        ]


def _with_identifiers(claim: str, fit: Posterior) -> tuple[str, dict[str, Array]]:
    """Put a plain identifier in the place of each parameter, and give the draws of those."""
    known: dict[str, Array] = {}
    for name in fit.names:
        if name == "effect" or re.search(rf"\b{re.escape(name)}\b", claim):
            known |= fit.entries(name)
    text = claim.replace(", ", ",")
    values: dict[str, Array] = {}
    for name in sorted(known, key=len, reverse=True):
        written = name.replace(", ", ",")
        if written in text:
            identifier = f"_{len(values)}_"
            text = re.sub(rf"(?<!\w){re.escape(written)}(?![\w\[])", identifier, text)
            values[identifier] = known[name]
    return text, values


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

    Examples
    --------
    >>> print(lp.hypothesis(idata, "beta[A1] > beta[A2]"))
    """
    fit = Posterior(idata, mode).exact("hypothesis")
    text, values = _with_identifiers(claim, fit)
    unknown = set(_WORD.findall(text)) - set(values) - _FUNCTIONS
    if unknown or not values:
        parameters = listing(population(fit, *STRICTLY_JUDGED), 30)
        raise ValueError(
            f"The claim names {listing(sorted(unknown)) or 'no parameter'}, which this fit does "
            f"not have. It has {parameters}, and entries such as beta[item]."
        )
    relations = _RELATION.findall(text)
    if len(relations) != 1:
        raise ValueError(f"The claim {claim!r} needs exactly one of >, < and =.")
    left, right = _RELATION.split(text)
    try:
        difference = np.asarray(
            pd.eval(f"({left}) - ({right})", local_dict=values, engine="python")
        )
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"The claim {claim!r} cannot be computed: {error}") from error
    sign = {">": 1, ">=": 1, "<": -1, "<=": -1}.get(relations[0])
    probability = float(np.mean(sign * difference > 0)) if sign else np.nan
    estimate, lower, upper = map(float, interval(difference, "", ci_prob).values())
    return Hypothesis(claim, estimate, lower, upper, probability, ci_prob, difference)
