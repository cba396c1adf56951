"""The way from a model of many persons to its approximate posterior.

The model without a map is climbed first, as its pair scores tell how strong a map is. A clear map
is then found and sampled about its peaks, and a faint one about that plain model.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.evidence.peak import Peak
from lsirm_pymc.inference.marginal import starts
from lsirm_pymc.inference.marginal.climb import Foothold, from_afar, on_all, roughly_on_all
from lsirm_pymc.inference.marginal.dealing import Dealt, deal
from lsirm_pymc.inference.marginal.drawing import (
    Drawn,
    NotWorthSteering,
    about_peak,
    mass_of,
    rough_mass,
)
from lsirm_pymc.inference.marginal.faint import FaintMap
from lsirm_pymc.inference.marginal.model import MarginalModel
from lsirm_pymc.inference.marginal.persons import summarise
from lsirm_pymc.inference.marginal.relatives import carried_over, rival_gains, without_map
from lsirm_pymc.inference.marginal.table import FEWEST_PERSONS
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.modes.orientation import aligned_to_mean
from lsirm_pymc.inference.modes.weigh import dropped_masses, kept_by_mass
from lsirm_pymc.inference.sampled import Sampled
from lsirm_pymc.kernel.marginal.quadrature import evenly_spaced
from lsirm_pymc.memory import give_back_freed
from lsirm_pymc.pools import open_pool
from lsirm_pymc.results.intervals import affordable
from lsirm_pymc.results.items.summaries import PersonSummary
from lsirm_pymc.results.record import Search

_MOST_PARAMETERS = 1500
_FAINT_STARTS = 4
# Gains in log likelihood, in units of a clear map's.
_SHOWS_IN_SEARCH = 2.2  # on the few persons who are searched, at which a map is surely found there
_CLIMBABLE = 12.0  # on the persons from whom a weak map is first climbed
_NEARLY_BEST = 0.9  # the share of the best gain for which a peak is followed
_FAR_AHEAD = 2000.0  # in log density, where importance weights would not matter to the verdict
_CLEAR_FACTOR = 8.0  # the log Bayes factor from which the spike is negligible


def obstacle(target: ItemTarget) -> str | None:
    """Say why a model cannot be fitted on the marginal likelihood, if it cannot."""
    design = target.design
    n_persons = np.count_nonzero(design.data.n_answers)
    if target.n_shared > _MOST_PARAMETERS:
        return f"it has over {_MOST_PARAMETERS:,} parameters beside the persons' own"
    if n_persons < FEWEST_PERSONS * target.n_shared:
        return f"it has under {FEWEST_PERSONS} persons for each of its {target.n_shared} parameters"
    if not design.has_kernel_cells or target.backend != "numba":
        return "it runs on the plain graph"
    if target.form.has_population:
        return "it has groups, waves or covariates of the position"
    if target.form.has_outcomes:
        return "it models response times or skips"
    if target.normal_persons is None or "extra" in target.inputs:
        return "its persons cannot be integrated out"
    if "answer_effects" in target.inputs:
        return "it has covariates that vary from answer to answer"
    has_effects = "theta_mean" in target.normal_persons.trait_prior or target.form.formula
    if has_effects and not target.can_rebuild:
        return "its persons have effects that are not a factory's own"
    if target.form.ndim and not target.can_weigh:
        return "its map does not turn freely"
    return None


class _Route:
    """One fit."""

    def __init__(self, model: MarginalModel, dealt: Dealt, settings: Settings) -> None:
        self._model = model
        self._target = model.target
        self._dealt = dealt
        self._table = dealt.table
        self._settings = settings
        # The gain in log likelihood of a clear map. Chance gives 0.75 for each coordinate.
        self._clear = 1.3 * math.prod(model.target.shapes.get("w", ())) + 15

    def _first_peak(self, model: MarginalModel) -> Foothold:
        self._settings.bar.set_description_str("Climbing the marginal likelihood")
        some = self._table.first(self._table.fewest(self._model.size))
        return from_afar(model, some, model.origin, self._settings)

    def _on_all(self, footholds: list[Foothold]) -> list[Foothold]:
        self._settings.bar.set_description_str("Climbing the marginal likelihood")
        return on_all(footholds, self._table, self._settings)

    def sampled(self) -> Sampled | None:
        """Fit the model; None if the map is too faint for a peak, and has no other surrogate."""
        target = self._target
        settings = self._settings
        if not target.form.ndim:
            (top,) = self._on_all([self._first_peak(self._model)])
            return self._with_persons({"posterior": about_peak(top, settings)}, [1.0])
        if not target.can_rebuild:
            return self._clear_map(starts.at_random(self._model, self._table, settings), None)

        plain = self._first_peak(without_map(target))
        may_be_faint = target.is_free("gamma") and self._model.is_short
        if may_be_faint:
            ((gain, _),) = FaintMap(self._model, plain, settings.rng).peaks(1)
            share = starts.searched_persons(self._table) / plain.table.n_persons
            if gain * min(share, 1) < _SHOWS_IN_SEARCH * self._clear:
                return self._weak_map(self._on_all([plain])[0])
        source = plain.approximation.model.target
        rest = carried_over(plain.peak, source, target, self._model.origin)
        found = starts.by_langevin(self._model, self._table, rest, settings)
        return self._clear_map(
            found, roughly_on_all(plain, self._table) if target.spike_slab else None
        )

    def _weak_map(self, plain: Foothold) -> Sampled:
        """Fit a map that a few thousand persons do not show."""
        settings = self._settings
        table = self._table
        faint = FaintMap(self._model, plain, settings.rng)
        peaks = faint.peaks(_FAINT_STARTS)
        best = peaks[0][0]
        if best > self._clear:
            some = table.first(max(_CLIMBABLE * self._clear / best, 1 / 5) * table.n_persons)
            points = [point for gain, point in peaks if gain > _NEARLY_BEST * best]
            points += starts.given_starts(self._model, points[0], settings)
            footholds = [from_afar(self._model, some, point, settings) for point in points]
            if sampled := self._clear_map(starts.Found(footholds, _FAINT_STARTS, True), plain):
                return sampled
        return self._faint_map(faint, plain)

    def _faint_map(self, faint: FaintMap, plain: Foothold) -> Sampled:
        if not self._target.spike_slab:
            return self._with_persons({"posterior": faint.sample(self._settings)}, [1.0])
        curve, sides = faint.spike_and_slab(self._settings)
        weight = curve.weight_above(curve.cut())
        sampled = self._with_persons(sides, [weight, 1 - weight] if "spike" in sides else [1.0])
        return self._with_rivals(replace(sampled, curve=curve), plain)

    def _clear_map(self, found: starts.Found, plain: Foothold | None) -> Sampled | None:
        """Sample and weigh the peaks that count, and set them against any `plain` model."""
        settings = self._settings
        tops = self._on_all(found.footholds)
        is_close = plain is not None and tops[0].height < plain.height + plain.rise + _FAR_AHEAD
        modes = [
            about_peak(top, settings.with_share(1 / (len(tops) - k)), is_close or len(tops) > 1)
            for k, top in enumerate(tops)
        ]
        masses = [mass_of(mode, settings) for mode in modes]
        dropped = dropped_masses(masses, errors=0)
        modes = kept_by_mass(modes, masses, errors=0)
        masses = kept_by_mass(masses, masses, errors=0)
        values = [mass.value for mass in masses]
        peak = None
        if self._target.spike_slab and plain:
            without = rough_mass(plain, settings)
            level = float(logsumexp(values)) - without.value
            error = math.hypot(masses[0].error, without.error)
            log_gamma = self._target.view(modes[0].points, "gamma")
            peak = Peak(log_gamma.mean(), log_gamma.std(), level, error, self._target.form.priors)
            if level < _CLEAR_FACTOR:
                return None

        names = [f"mode_{k}" for k in range(len(modes))] if len(modes) > 1 else ["posterior"]
        sampled = self._with_persons(dict(zip(names, modes, strict=True)), softmax(values).tolist())
        search = Search(found.starts, found.complete, masses, dropped)
        sampled = replace(sampled, search=search, curve=peak)
        return self._with_rivals(sampled, plain) if plain else sampled

    def _with_rivals(self, sampled: Sampled, plain: Foothold) -> Sampled:
        if sampled.curve is None or sampled.curve.verdicts == {"not needed"}:
            return sampled
        self._settings.bar.set_description_str("Trying the map's rivals")
        gain = max(sampled.curve.log_bayes_factor[0], 1.0)
        return replace(
            sampled, rivals=rival_gains(self._target, plain, self._table, gain, self._settings)
        )

    def _with_persons(self, drawn: Mapping[str, Drawn], weights: list[float]) -> Sampled:
        """Gather the runs, and summarise the persons in each mode."""
        self._settings.bar.set_description_str("Placing the persons")
        first = next(iter(drawn.values()))
        if "spike" in drawn:
            both = np.average(
                [side.prediction() for side in drawn.values()], axis=0, weights=weights
            )
            persons = [self._summary(first, both)]
        else:
            persons = [self._summary(mode, mode.prediction()) for mode in drawn.values()]
        return Sampled(
            {name: one.run for name, one in drawn.items()},
            weights,
            accuracy=first.accuracy,
            persons=persons,
            everyone=self._dealt.everyone,
        )

    def _summary(self, drawn: Drawn, prediction: Array) -> PersonSummary:
        points = drawn.points
        w = np.zeros((len(points), len(self._target.design.fitted), 0))
        if self._target.form.ndim:
            w = self._target.view(points, "w")
            w[:] = aligned_to_mean(w)
        some = points[evenly_spaced(len(points), affordable(self._table.n_cells, 2.5e7, 1, 16))]
        order = np.argsort(self._dealt.place)
        *moments, log_likelihood = (x[order] for x in summarise(self._model, drawn.table, some))
        # Each person has next to no influence on the items, so all bear the cost of it evenly.
        total, effective = prediction
        elpd = log_likelihood + (total - log_likelihood.sum()) / len(order)
        return PersonSummary._make([*moments, elpd, effective, w.mean(axis=0)])


def sample_on_marginal(target: ItemTarget, settings: Settings) -> Sampled | None:
    """Fit a model that has no `obstacle`; None if the checks leave no surrogate that serves."""
    model = MarginalModel(target)
    give_back_freed()
    sampled = None
    with open_pool(settings.cores, settings.scheduler) as pool, suppress(NotWorthSteering):
        sampled = _Route(model, deal(model, pool, settings.rng), settings).sampled()
    give_back_freed()
    return sampled
