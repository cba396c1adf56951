"""`diagnose`: whether a fit can be trusted, and what to do if not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import softmax

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.declarations import STRICTLY_JUDGED
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.models.description import Description
from lsirm_pymc.results.convergence import DIVERGENT_SHARE, RULES, Mixing, mixing
from lsirm_pymc.results.layout import stats_group
from lsirm_pymc.results.record import SamplingRecord, Search
from lsirm_pymc.results.saved import saved_description, saved_record

type Groups = Mapping[str, xr.Dataset | xr.DataTree]

APPROXIMATE = "The posterior is approximate."
_TOO_ROUGH = 1.0  # posterior SDs
_MORE = {
    "draws": "Fit again with more draws, or leave draws= unset to sample until this passes.",
    "max_time": "Sampling stopped at max_time. Fit again with more time.",
    "stalled": "The chains drift between arrangements too slowly to converge within the cap, so "
    "sampling stopped. Try another ndim, or pass a large draws= to go on regardless.",
    "cap": "Sampling stopped at its cap. Fit again with a larger draws=, or a smaller ndim.",
}


def _chains(numbers: Sequence[int]) -> str:
    return f"{'chains' if len(numbers) > 1 else 'chain'} {', '.join(map(str, numbers))}"


@dataclass(frozen=True, repr=False)
class Diagnosis(Printed):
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
    accuracy : str
        What the check of an approximation found, if one was made.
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
    accuracy: str = ""

    @property
    def figures(self) -> str:
        """The worst R-hat and ESS, and the divergences, as text."""
        divergences = f"{self.divergences} divergence{'' if self.divergences == 1 else 's'}"
        return f"largest R-hat {self.max_rhat:.3f}, smallest ESS {self.min_ess:.0f}, {divergences}"

    def blocks(self) -> Sequence[Block]:
        lines = [f"{'Converged' if self.ok else 'Not converged'}: {self.figures}."]
        if self.approximate:
            lines.append(f"{APPROXIMATE} {self.accuracy}".rstrip())
        lines += [f"- {problem[0].upper()}{problem[1:]}." for problem in self.problems]
        if self.search:
            lines.append(self.search)
        if restarted := sorted({int(restart["chain"]) for restart in self.restarts}):
            lines.append(f"Restarted from a worse arrangement: {_chains(restarted)}.")
        return ["\n".join([*lines, *self.advice])]


class _Judgement(NamedTuple):
    """What is wrong with one run."""

    mixing: Mixing
    poor_mixing: list[str]
    diverging: Array

    @property
    def diverged(self) -> bool:
        return self.diverging.mean() > DIVERGENT_SHARE

    @property
    def problems(self) -> list[str]:
        if self.diverged:
            return [*self.poor_mixing, f"{self.diverging.mean():.1%} of the draws diverged"]
        return self.poor_mixing


def _judge_run(
    groups: Groups, name: str, record: SamplingRecord, population: list[str], found: Mixing | None
) -> _Judgement:
    draws = groups[name]
    diverging = np.asarray(groups[stats_group(name)]["diverging"])
    if draws.sizes["draw"] < 4:
        unknown = Mixing({"": np.nan}, {"": np.nan}, np.empty(0), np.empty(0))
        return _Judgement(unknown, ["there are too few draws"], diverging)
    if found is None:
        monitored = {key: np.asarray(draws[key]) for key in record.monitored if key in draws}
        found = mixing(monitored, record.geometry, population)
    return _Judgement(found, found.problems(RULES[record.method]), diverging)


def _search_text(search: Search) -> str:
    """Say what the search for modes found."""
    masses = search.masses
    text = f"A search from {search.starts} starts found one mode that counts."
    if len(masses) > 1:
        shares = ", ".join(f"{weight:.0%}" for weight in search.weights)
        text = (
            f"A search from {search.starts} starts found {len(masses)} modes that count, with "
            f"weights {shares}. Tables use the heaviest."
        )
        first, second = masses[:2]
        if first.value - second.value < 2 * np.hypot(first.error, second.error):
            text += " The first two are within Monte Carlo error of each other."
    if search.dropped:
        share = softmax([mass.value for mass in masses + search.dropped])[len(masses) :].sum()
        held = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        text += f" Lighter modes, which hold {held} of the posterior, were dropped."
    return text


def _chains_by_mode(stats: xr.Dataset | xr.DataTree) -> tuple[tuple[int, ...], ...]:
    mode = np.asarray(stats["mode"])
    chains = np.asarray(stats["chain"])
    return tuple(tuple(chains[mode == number].tolist()) for number in np.unique(mode))


def judge(
    groups: Groups,
    description: Description,
    record: SamplingRecord,
    known: Mapping[str, Mixing | None],
) -> Diagnosis:
    """Diagnose a fit's groups, given the mixing of those for which the sampler has measured it."""
    population = description.with_role(*STRICTLY_JUDGED)
    runs = {
        name: _judge_run(groups, name, record, population, known.get(name))
        for name in sorted(record.runs) or ["posterior"]
    }
    problems = []
    for name, run in runs.items():
        where = f"the {name}" if name in ("slab", "spike") else name.replace("_", " ")
        problems += [f"in {where}, {text}" if len(runs) > 1 else text for text in run.problems]

    advice = []
    search = record.search
    modes = _chains_by_mode(groups[stats_group("mode_0" if "mode_0" in runs else "posterior")])
    if search and not search.complete:
        problems.append("the search for modes stopped while new ones were still turning up")
        advice.append("A better map may exist. Allow more time, or give the map another axis.")
    accuracy = record.accuracy
    if accuracy and not accuracy.steered and max(accuracy.shift, accuracy.error) > _TOO_ROUGH:
        problems.append("the approximation is far from the likelihood of all persons")
        advice.append("Lift any max_time, or fit a sample of the persons with method='nuts'.")
    if len(modes) > 1:
        parties = " against ".join(map(_chains, modes))
        problems.insert(0, f"the chains found {len(modes)} distinct modes of the map: {parties}")
        advice.append(
            "Their weights are unknown, and more draws will not join them. plot_map draws each, "
            "and tables use the first; trust what they share. A larger ndim, or fewer blocks, "
            "often leaves one arrangement."
        )
    elif any(run.poor_mixing for run in runs.values()):
        advice.append(_MORE.get(record.stopped, _MORE["draws"]))
    if any(run.diverged for run in runs.values()):
        advice.append("Divergences bias the draws. Leave draws= unset, or raise target_accept.")

    rhat = [value for run in runs.values() for value in run.mixing.rhat.values()]
    ess = [value for run in runs.values() for value in run.mixing.ess.values()]
    return Diagnosis(
        ok=not problems,
        max_rhat=float(np.max(rhat, initial=1.0)),
        min_ess=float(np.min(ess, initial=np.inf)),
        divergences=sum(int(run.diverging.sum()) for run in runs.values()),
        modes=tuple(modes[0] for _ in search.masses) if search else modes,
        restarts=tuple(record.restarts),
        problems=tuple(problems),
        advice=tuple(advice),
        approximate=record.approximate,
        search=_search_text(search) if search else "",
        accuracy=record.accuracy.sentence if record.accuracy else "",
    )


def diagnose(idata: xr.DataTree) -> Diagnosis:
    """Judge whether a fit has converged.

    It has if every scalar parameter has R-hat <= 1.01 and bulk ESS >= 400, 99% of the item
    parameters and of up to 2,000 item distances have R-hat <= 1.02, at most 0.5% of the draws
    diverged, and the search for modes ran its course. Each weighed mode, and each side of a
    spike-and-slab fit, is judged apart; chains that part into modes of unknown weight fail.
    Of an approximate fit it asks only 1.05, 100 and 1.1.

    Parameters
    ----------
    idata : DataTree
        The result of `fit`.

    Returns
    -------
    Diagnosis

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
    localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis, 16,
    667-718.

    Examples
    --------
    >>> print(lp.diagnose(idata))
    """
    return judge(idata.children, saved_description(idata), saved_record(idata), {})
