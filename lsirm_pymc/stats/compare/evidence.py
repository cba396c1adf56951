"""`evidence`: is the map needed?"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.options import better_keys
from lsirm_pymc.errors import ConvergenceWarning, listing
from lsirm_pymc.inference.evidence.curve import Curve, Level
from lsirm_pymc.inference.evidence.peak import Peak
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.irt.options import can_be_guessed
from lsirm_pymc.results.intervals import CI_PROB, interval
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.parts import outcome_part
from lsirm_pymc.results.layout import group_of
from lsirm_pymc.stats.compare.saved import saved_analysis

FEWEST_PERSONS = 50
FEWEST_ITEMS = 5
RIVALS = {"guessing": "guessing", "trait_shape": "a trait that is not normal"}

_RIVAL_SHARE = 0.5
_LEAST_RIVAL_GAIN = 5.0
_TAIL_SHARE = 0.1  # of what heavy tails explain of the times, up to which a map can take it in


def _rival_gains(idata: xr.DataTree) -> pd.Series:
    if "evidence" not in idata.children or "rival_gain" not in idata["evidence"]:
        return pd.Series(dtype=float)
    return idata["evidence/rival_gain"].to_series().sort_values(ascending=False)


def rivals_of(idata: xr.DataTree) -> list[str]:
    """List the options that explain at least half as much as the map, where that was measured."""
    gains = _rival_gains(idata)
    if not len(gains):
        return []
    log_bayes_factor, _ = _saved_curve(idata).log_bayes_factor
    return list(gains.index[gains > max(_RIVAL_SHARE * log_bayes_factor, _LEAST_RIVAL_GAIN)])


def _only_times_need_it(of_answers: str, of_times: str) -> bool:
    return of_answers != "needed" and of_times != "not needed"


def map_is_the_times_alone(idata: xr.DataTree) -> bool:
    """Tell whether a shared map is needed for the times, and not clearly for the answers."""
    if "time_evidence" not in idata.children or ItemFit(idata).form.separate_maps:
        return False
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        answers, times = evidence(idata).by_outcome
    return _only_times_need_it(answers.verdict, times.verdict)


def _tail_gain(fit: ItemFit) -> float:
    """Give what Student's t in place of the normal would add to the log likelihood of the times."""
    design = fit.design
    predictor = fit.predictor(100)
    eta = predictor.over_cells(lambda item, eta: eta.mean(axis=0, keepdims=True))[0]
    residuals = (design.y - eta) / predictor.inputs["residual_sd"].mean(axis=0)[design.item]
    residuals = residuals[design.y > predictor.inputs["floor"][0][design.item]]
    some = residuals[:: 1 + len(residuals) // 20_000]
    heavy = stats.t.logpdf(residuals, *stats.t.fit(some, 8))
    return float(np.sum(heavy - stats.norm.logpdf(residuals, *stats.norm.fit(some))))


def _saved_curve(idata: xr.DataTree) -> Curve | Peak:
    saved = group_of(idata, "evidence")
    priors = ItemFit(idata).form.priors
    if "peak" in saved:
        mean, sd, mass, error = saved["peak"].values.tolist()
        return Peak(mean, sd, mass, error, priors)
    level = Level(*saved["level"].values.tolist()) if "level" in saved else None
    grid = tuple(tuple(saved[name].values) for name in ("grid", "slope", "slope_mcse"))
    return _curve(grid, priors, level, float(saved.get("both_signs", 1.0)))


@lru_cache(maxsize=4)
def _curve(
    grid: tuple[tuple[float, ...], ...], priors: Priors, level: Level | None, both_signs: float
) -> Curve:
    """Share one curve between the tables and figures of a fit, as its errors are slow to find."""
    gamma, slope, error = map(np.array, grid)
    return Curve(gamma, slope, error, priors, level, both_signs)


def verdict_of(curve: Curve | Peak, design: Design) -> tuple[str, str]:
    """Give the verdict on a curve, and the reason for it."""
    persons = len(design.answering)
    items = int(design.fitted.sum())
    if persons < FEWEST_PERSONS or items < FEWEST_ITEMS:
        return "unclear", (
            f"a table of {persons} persons by {items} items is too small to tell; that takes at "
            f"least {FEWEST_PERSONS} by {FEWEST_ITEMS}"
        )
    if len(curve.verdicts) > 1:
        return "unclear", "the Monte Carlo error of the Bayes factor spans a cut-off"
    (verdict,) = curve.verdicts
    where = {"needed": "above 10", "not needed": "below 1/3", "unclear": "between 1/3 and 10"}
    return verdict, f"the Bayes factor against gamma = 0 is {where[verdict]}"


@dataclass(frozen=True, repr=False, eq=False)
class Evidence(Printed):
    """The evidence for a map.

    Attributes
    ----------
    verdict : {"needed", "not needed", "unclear"}
    reason : str
    log_bayes_factor, log_bayes_factor_mcse : float
        Of the slab against gamma = 0, in natural logs.
    inclusion_probability, mcse : float
        The posterior probability of the slab, and its Monte Carlo error.
    gamma : tuple of float
        The posterior mean of gamma and its 90% interval.
    curve : DataFrame
        ``log_likelihood``, which is log p(y | gamma) - log p(y | 0), and its ``mcse`` by ``gamma``.
    grid : DataFrame
        The same at the values of gamma where chains ran, with the ``slope`` they measured. If
        it is empty, the map is so clear that the curve is known only about its peak.
    cautions : tuple of str
        Other explanations of a map, such as reverse-keyed items.
    meaning : str
        What the verdict does and does not show.
    outcome : {"", "answers", "times"}
        What the verdict is about, if there are two.
    times : Evidence or None
        For `lsirm_rt`, the same for the response times. Their curve is for the size of gamma.
    unit : str
        That of gamma.
    """

    verdict: str
    reason: str
    log_bayes_factor: float
    log_bayes_factor_mcse: float
    inclusion_probability: float
    mcse: float
    gamma: tuple[float, ...]
    curve: pd.DataFrame
    grid: pd.DataFrame
    suspect_reversed: tuple[str, ...]
    cautions: tuple[str, ...]
    meaning: str
    outcome: str = ""
    times: Evidence | None = None
    unit: str = "logits"

    @property
    def headline(self) -> str:
        """The verdict as a sentence."""
        for_what = f" for the {self.outcome}" if self.outcome else ""
        if self.verdict == "unclear":
            return f"It is unclear whether the map is needed{for_what}: {self.reason}."
        return f"The map is {self.verdict}{for_what}: {self.reason}."

    @property
    def by_outcome(self) -> list[Evidence]:
        """This, and then that of any times."""
        return [self] if self.times is None else [self, self.times]

    def on_map(self, form: ItemForm | None) -> list[Evidence]:
        """List the verdicts that bear on the main map of a model with this form."""
        return [self] if form and form.separate_maps else self.by_outcome

    @property
    def figures(self) -> list[str]:
        """The figures behind the verdict, each with what it is."""
        mean, lower, upper = self.gamma
        return [
            f"The Bayes factor is {_spelled(self.log_bayes_factor)}; its natural log is "
            f"{self.log_bayes_factor:.1f} (Monte Carlo error {self.log_bayes_factor_mcse:.1f}).",
            f"Gamma, the map's weight in {self.unit}, is {mean:z.2f} ({CI_PROB:.0%} interval "
            f"{lower:z.2f} to {upper:z.2f}).",
            f"The inclusion probability is {self.inclusion_probability:.3f} (Monte Carlo error "
            f"{self.mcse:.3f}). It sets a large gamma against a small one, and not against none, "
            "so the verdict does not use it.",
        ]

    @property
    def details(self) -> list[str]:
        """What the verdict means, the figures behind it, and the cautions."""
        return [*filter(None, [self.meaning]), *self.figures, *self.cautions]

    def blocks(self) -> Sequence[Block]:
        return ["\n".join("\n  ".join([one.headline, *one.details]) for one in self.by_outcome)]


def _spelled(log_factor: float) -> str:
    """Write a Bayes factor to two digits, or as a power of ten."""
    power = log_factor / np.log(10)
    if abs(power) >= 6:
        return f"about 10^{power:.0f}"
    return np.format_float_positional(10**power, 2, fractional=False, trim="-")


def _meaning(fit: ItemFit, verdict: str) -> str:
    """Say in plain words what a needed map shows, and how guessing was ruled out."""
    if fit.form.is_of_times:
        pace = "longer" if fit["gamma"].mean() > 0 else "less time"
        meaning = f"One speed is not enough: persons take {pace} on the items far from them."
        return meaning if verdict == "needed" else ""
    declared = fit.traits or fit.form.formula
    text = []
    if verdict == "needed":
        text.append(
            f"That means {'the declared structure' if declared else 'one trait'} is not enough for "
            "these answers. Several traits or testlets cause that too, and the map does not tell "
            "which."
        )
        if fit.form.has_classes:
            text.append("So do items that differ between the groups or waves.")
    if found := saved_analysis(fit.idata).get("guessing"):
        gain = f"it adds {found.gain:.1f} (SE {found.se:.1f}) to the 2PL's log predictive density"
        if found.matters:
            text.append(f"The model allows for guessing, since {gain}.")
        elif verdict == "needed":
            beside = "" if found.map_gain is None else f", and a map {found.map_gain:.1f}"
            text.append(f"Guessing does not explain it: {gain}{beside}.")
    elif fit.form.guessing == "estimated":
        text.append("The model allows for guessing.")
    if fit.form.trait_shape == "estimated":
        text.append(f"The model allows for {RIVALS['trait_shape']}.")
    return " ".join(text)


def _cautions(fit: ItemFit, verdict: str) -> list[str]:
    cautions = []
    form = fit.form
    if suspects := fit.data.suspect_reversed:
        cautions.append(
            f"Probably reverse-keyed, which alone makes a map: {listing(suspects, 30)}."
        )
    if miskeyed := better_keys(fit.data):
        cautions.append(
            f"Probably a wrong key, which alone makes a map and distorts the other items' figures: "
            f"{listing(miskeyed, 30)}. Mend the key or leave the item out, and fit again."
        )
    if not form.slopes and verdict == "needed":
        cautions.append(
            "A 1PL map also absorbs unequal slopes; ask lsirm2pl about local dependence."
        )
    unmodelled = form.guessing is None and can_be_guessed(form.families)
    tested = "guessing" in saved_analysis(fit.idata) or "guessing" in _rival_gains(fit.idata)
    if unmodelled and not tested and verdict == "needed":
        cautions.append(
            'If answers can be guessed, that alone makes a map. Fit with guessing="estimated", or '
            "use analyse, which tests for it."
        )
    return cautions


def evidence(idata: xr.DataTree) -> Evidence:
    """Say whether the data need a map.

    The verdict is "needed" if the Bayes factor of the slab against gamma = 0 is above 10, and "not
    needed" if it is below 1/3. It is "unclear" in between, when two Monte Carlo errors reach across
    a cut-off, and for fewer than 50 persons or 5 items. With many persons, guessing or a trait that
    is not normal makes a map by itself. So an approximate fit that integrates the persons out
    measures both, and says "unclear" if one explains half as much as the map.

    A fit of `lsirm_rt` has a second verdict, under ``times``. Each allows for the other's gamma.
    That on the times is "unclear" if heavy tails would explain ten times as much as the map.

    Parameters
    ----------
    idata : DataTree
        A fit of a model with ``gamma="spike_slab"``.

    Returns
    -------
    Evidence

    References
    ----------
    Gelman and Meng (1998). Simulating normalizing constants: from importance sampling to bridge
    sampling to path sampling. Statistical Science, 13, 163-185.

    Examples
    --------
    >>> found = lp.evidence(lp.fit(lp.lsirm2pl(lp.example().data, gamma="spike_slab")))
    >>> found.verdict, found.log_bayes_factor
    """
    fit = ItemFit(idata, mode=None).exact("evidence")
    if "evidence" not in idata.children:
        raise ValueError(
            "evidence needs a spike-and-slab fit, with gamma left free: "
            'lp.fit(lp.lsirm2pl(data, gamma="spike_slab")).'
        )
    curve = _saved_curve(idata)
    verdict, reason = verdict_of(curve, fit.design)
    if verdict != "not needed" and (rivals := rivals_of(idata)):
        verdict = "unclear"
        reason = (
            f"{RIVALS[rivals[0]]} explains at least half as much as the map. Fit with "
            f'{rivals[0]}="estimated", as analyse would'
        )
    can_be_tails = verdict == "needed" and fit.form.is_of_times
    if can_be_tails and curve.log_bayes_factor[0] < _TAIL_SHARE * _tail_gain(fit):
        verdict = "unclear"
        reason = (
            "outlying times can make so faint a map. Blank the rapid guesses and long pauses, and "
            "fit again"
        )
    outcome = "answers" if fit.form.times else ""
    if fit.form.is_of_times:
        outcome = "times"
    meaning = _meaning(fit, verdict)
    times = evidence(outcome_part(idata, "times")) if "time_evidence" in idata.children else None
    is_shared = fit.form.times and not fit.form.separate_maps
    if is_shared and times and _only_times_need_it(verdict, times.verdict):
        meaning += (
            " That is the map which they share with the times. To see whether they need one of "
            'their own, fit with maps="separate".'
        )

    def table(at: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(
            {"gamma": at, "log_likelihood": curve.at(at), "mcse": curve.error_at(at)}
        )

    grid = table(np.zeros(0)).assign(slope=0.0, slope_mcse=0.0)
    if isinstance(curve, Curve):
        grid = table(curve.gamma).assign(slope=curve.slope, slope_mcse=curve.error)
    return Evidence(
        verdict,
        reason,
        *curve.log_bayes_factor,
        *curve.inclusion,
        tuple(map(float, interval(fit["gamma"], "gamma").values())),
        table(np.linspace(curve.extent[0], curve.extent[1], 201)),
        grid,
        fit.data.suspect_reversed,
        tuple(_cautions(fit, verdict)),
        meaning.strip(),
        outcome,
        times,
        fit.form.unit,
    )
