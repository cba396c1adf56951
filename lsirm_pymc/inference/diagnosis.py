"""`diagnose`: whether a fit can be trusted, and what to do if not."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import softmax

from lsirm_pymc.inference.mcmc.convergence import DIVERGENT_SHARE, RULES, Geometry, Mixing, mixing
from lsirm_pymc.results.layout import check_format, saved_text

APPROXIMATE = "The posterior is approximate: its intervals are a guide, and no more."
_MORE = {
    "draws": "Fit again with more draws, or leave draws= unset to sample until this passes.",
    "max_time": "Sampling stopped at max_time. Fit again with more time.",
    "stalled": "The chains drift between arrangements too slowly to converge within the cap, so "
    "sampling stopped. Try another ndim, or pass a large draws= to go on regardless.",
    "cap": "Sampling stopped at its cap. Fit again with a larger draws=, or a smaller ndim.",
}


def _chains(numbers: Sequence[int]) -> str:
    return f"chain{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The verdict on a fit's convergence. Print it for the reasons and the remedy.

    Attributes
    ----------
    ok : bool
    max_rhat, min_ess : float
        The worst R-hat and bulk effective sample size among the scalar parameters.
    divergences : int
    modes : tuple of tuple of int
        The chains in each distinct arrangement of the items. Weighed modes each have chains of
        their own, all numbered from 0.
    restarts : tuple of dict
        The chains that were restarted from a clearly worse arrangement.
    problems, advice : tuple of str
    approximate : bool
        Whether the posterior is approximate; a looser rule then applies.
    search : str
        What the search for modes found, if one was made.
    """

    ok: bool
    max_rhat: float
    min_ess: float
    divergences: int
    modes: tuple[tuple[int, ...], ...]
    restarts: tuple[dict[str, float], ...]
    problems: tuple[str, ...]
    advice: tuple[str, ...]
    approximate: bool = False
    search: str = ""

    def __repr__(self) -> str:
        figures = (
            f"largest R-hat {self.max_rhat:.3f}, smallest ESS {self.min_ess:.0f}, "
            f"{self.divergences} divergences"
        )
        lines = [f"{'Converged' if self.ok else 'Not converged'}: {figures}."]
        lines += [APPROXIMATE] * self.approximate
        lines += [f"- {problem[0].upper()}{problem[1:]}." for problem in self.problems]
        if self.search:
            lines.append(self.search)
        if restarted := sorted({int(restart["chain"]) for restart in self.restarts}):
            lines.append(f"Restarted from a worse arrangement: {_chains(restarted)}.")
        return "\n".join([*lines, *self.advice])


def _side(
    draws: Any, stats: Any, record: Mapping[str, Any], found: Mixing | None
) -> tuple[Mixing, list[str], int]:
    if draws.sizes["draw"] < 4:
        empty = np.empty(0)
        return Mixing({"": np.nan}, {"": np.nan}, empty, empty), ["there are too few draws"], 0
    found = found or mixing(
        {name: draws[name].values for name in record["monitored"] if name in draws},
        Geometry(*record.get("geometry", ())),
    )
    problems = found.problems(RULES[record["method"]])
    diverging = stats["diverging"].values
    if diverging.mean() > DIVERGENT_SHARE:
        problems.append(f"{diverging.mean():.1%} of the draws diverged")
    return found, problems, int(diverging.sum())


def _search_told(search: Mapping[str, Any]) -> str:
    """Say what the search for modes found."""
    masses = search["masses"]
    dropped = search["dropped"]
    told = f"A search from {search['starts']} starts found one mode that counts."
    if len(masses) > 1:
        weights = softmax([value for value, _ in masses])
        shares = ", ".join(f"{weight:.0%}" for weight in weights)
        told = (
            f"A search from {search['starts']} starts found {len(masses)} modes that count, with "
            f"weights {shares}. Tables use the heaviest."
        )
        (first, first_error), (second, second_error) = masses[:2]
        if first - second < 2 * np.hypot(first_error, second_error):
            told += " The first two are within Monte Carlo error of each other."
    if dropped:
        share = softmax([value for value, _ in masses + dropped])[len(masses) :].sum()
        held = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        told += f" Lighter modes, which hold {held} of the posterior, were dropped."
    return told


def judge(
    groups: Mapping[str, Any], record: Mapping[str, Any], known: Mapping[str, Mixing | None]
) -> Diagnosis:
    """Diagnose a fit's groups, given the mixing of those for which the sampler has measured it."""
    parts = [name.removesuffix("_stats") for name in groups if name.endswith("_stats")]
    sides = {name: f"{name}_stats" for name in sorted(parts) if name != "sample"}
    sides = sides or {"posterior": "sample_stats"}
    rhat: list[float] = []
    ess: list[float] = []
    problems = []
    divergences = 0
    poorly_mixed = False
    for side, stats in sides.items():
        found, wrong, count = _side(groups[side], groups[stats], record, known.get(side))
        rhat = [*rhat, *found.rhat.values()]
        ess = [*ess, *found.ess.values()]
        where = side.replace("_", " ") if side.startswith("mode") else f"the {side}"
        problems += [f"in {where}, {problem}" if len(sides) > 1 else problem for problem in wrong]
        divergences += count
        poorly_mixed |= any("diverged" not in problem for problem in wrong)

    search = record.get("search")
    advice = []
    mode = groups["mode_0_stats" if "mode_0" in groups else "sample_stats"]["mode"]
    modes = tuple(tuple(mode["chain"].values[mode.values == k].tolist()) for k in np.unique(mode))
    if search and not search["complete"]:
        problems.append("the search for modes stopped while new ones were still turning up")
        advice.append("A better map may exist. Allow more time, or give the map another axis.")
    if len(modes) > 1:
        told = " against ".join(map(_chains, modes))
        problems.insert(0, f"the chains found {len(modes)} distinct modes of the map: {told}")
        advice.append(
            "Their weights are unknown, and more draws will not join them. plot_map draws each, "
            "and tables use the first; trust what they share. A larger ndim often gives room for "
            "one arrangement."
        )
    elif poorly_mixed:
        advice.append(_MORE.get(record["stopped"], _MORE["draws"]))
    if any("diverged" in problem for problem in problems):
        advice.append("Divergences bias the draws. Leave draws= unset, or raise target_accept.")
    return Diagnosis(
        not problems,
        float(np.max(rhat, initial=1.0)),
        float(np.min(ess, initial=np.inf)),
        divergences,
        modes * len(search["masses"]) if search else modes,
        tuple(record["restarts"]),
        tuple(problems),
        tuple(advice),
        record["method"] == "approximate",
        _search_told(search) if search else "",
    )


def diagnose(idata: xr.DataTree) -> Diagnosis:
    """Judge whether a fit has converged.

    It has if every scalar parameter has R-hat <= 1.01 and bulk ESS >= 400, 99% of the item
    parameters and of up to 2,000 item distances have R-hat <= 1.02, at most 0.5% of the draws
    diverged, and the search for modes ran its course. Each weighed mode, and each side of a
    spike-and-slab fit, is judged apart; chains that part into modes of unknown weight fail.
    Of an approximate fit it asks only 1.15, 20 and 1.3.

    Parameters
    ----------
    idata : DataTree
        The result of `fit`.

    Returns
    -------
    Diagnosis
    """
    check_format(idata)
    return judge(idata.children, json.loads(saved_text(idata, "sampling")), {})
