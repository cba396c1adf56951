"""From candidate modes to sampled modes with their masses."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.approximate.sampler import ApproximateSampler
from lsirm_pymc.inference.mcmc.coordinates import Limit
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.modes.local import LocalPosterior
from lsirm_pymc.inference.modes.mass import Mass
from lsirm_pymc.inference.modes.regions import Allows, Regions, everywhere
from lsirm_pymc.inference.modes.sampler import ModeSampler
from lsirm_pymc.inference.modes.search import Candidate
from lsirm_pymc.inference.modes.visits import Explorer
from lsirm_pymc.results.record import Estimate
from lsirm_pymc.results.run import Run

type _Shaped = tuple[Candidate, LocalPosterior]

NEGLIGIBLE = 0.05  # the lightest modes are dropped while together they hold less than this

_LANGEVIN_ERROR = 1.2  # what the bias of Langevin draws adds to the error of a log mass
_ROUGH_NOISE = 3.0
_FINE_NOISE = 1.5
_PRECISE = 0.4  # the error of a log mass, when modes share the posterior
_FAILED = 4.0  # the error of a log mass that is little more than a guess
_TRIAL_DRAWS = 200  # of each chain
_FEWEST_TO_WEIGH = 400  # draws of all chains
_LIGHT = 0.15
_LONGER_TRIAL_DRAWS = 500
_FLEETING = 0.03  # the share of iterations that leave a region, past which it holds no mode
_MOST_PARTINGS = 2


@dataclass(frozen=True, eq=False)
class Modes:
    """The sampled modes, heaviest first, with their log masses; and those of the dropped ones.

    `measures` can make the masses more precise.
    """

    runs: list[Run]
    measures: list[Mass]
    dropped: list[Estimate]

    @property
    def masses(self) -> list[Estimate]:
        """The log mass of each sampled mode."""
        return [measure.estimate for measure in self.measures]

    def total(self) -> Estimate:
        """Give the log mass of all modes together, the dropped ones too."""
        values, errors = np.transpose(self.masses + self.dropped)
        total = logsumexp(values)
        return Estimate(float(total), float(np.linalg.norm(np.exp(values - total) * errors)))


def _may_count(masses: Sequence[Estimate], errors: float) -> Array:
    """Tell which modes would not be negligible if this many errors went their way."""
    value, error = np.transpose(masses)
    best = value.argmax()
    hoped = np.minimum(value + errors * np.hypot(error, error[best]), value[best])
    lightest_first = np.argsort(value)
    counts = np.empty(len(value), bool)
    counts[lightest_first] = (
        np.cumsum(np.exp(hoped - logsumexp(value))[lightest_first]) >= NEGLIGIBLE
    )
    counts[best] = True
    return counts


def kept_by_mass[T](things: Sequence[T], masses: list[Estimate], errors: float) -> list[T]:
    """List, heaviest first, the things whose mass may count."""
    counts = _may_count(masses, errors)
    return [things[k] for k in np.argsort([-mass.value for mass in masses]) if counts[k]]


def dropped_masses(masses: list[Estimate], errors: float) -> list[Estimate]:
    """List the other masses."""
    return [
        mass for mass, stays in zip(masses, _may_count(masses, errors), strict=True) if not stays
    ]


def _mass(sampler: ModeSampler, points: Array, noise: float) -> Mass:
    """Weigh a mode by its draws from NUTS or, if those are too few, by its Langevin draws."""
    settings = sampler.settings
    draws = np.concatenate(points)
    if len(draws) < _FEWEST_TO_WEIGH:
        return Mass(sampler.local, sampler.allows, _ROUGH_NOISE, settings, _LANGEVIN_ERROR)
    posterior = sampler.local.posterior
    mass = Mass(LocalPosterior(posterior, draws, settings.rng), sampler.allows, noise, settings)
    if mass.estimate.error < _FAILED:
        return mass
    # A bridge whose sides never meet would lose the mode, so ask the search's draws too.
    local = LocalPosterior(posterior, sampler.candidate.points, settings.rng)
    other = Mass(local, sampler.allows, noise, settings, _LANGEVIN_ERROR)
    return min(mass, other, key=lambda measure: measure.estimate.error)


def _without_fleeting(samplers: list[ModeSampler], allowed: Allows) -> list[ModeSampler]:
    """If chains keep leaving a region, give it to the modes around it, of which it is a part."""
    fleeting = max(samplers, key=ModeSampler.crossings)
    if len(samplers) == 1 or fleeting.crossings() <= _FLEETING:
        return samplers
    lasting = [sampler for sampler in samplers if sampler is not fleeting]
    regions = Regions(lasting[0].target, [x.candidate.points for x in lasting], allowed)
    for k, sampler in enumerate(lasting):
        sampler.region = partial(regions.holds, k)
    return lasting


class _Weighing:
    """The modes sampled so far, and the masses of those that were dropped."""

    def __init__(self, explorer: Explorer, limit: Limit | None) -> None:
        self.explorer = explorer
        self.limit = limit
        self.sampled: list[tuple[Run, Mass]] = []
        self.dropped: list[Estimate] = []

    def without_hopeless(
        self, candidates: list[Candidate], allowed: Allows, settings: Settings
    ) -> list[_Shaped]:
        """Weigh candidates by their Langevin draws, and set aside those that are far behind."""
        posterior = self.explorer.posterior
        shaped = [(x, LocalPosterior(posterior, x.points, settings.rng)) for x in candidates]
        if len(shaped) == 1:
            return shaped
        measures = (Mass(x, allowed, _ROUGH_NOISE, settings, _LANGEVIN_ERROR) for _, x in shaped)
        masses = [measure.estimate for measure in measures]
        self.dropped += dropped_masses(masses, errors=2)
        return kept_by_mass(shaped, masses, errors=2)

    def without_negligible(self, samplers: list[ModeSampler]) -> tuple[list[ModeSampler], Array]:
        """Weigh modes by their trial draws, and give those that may count with their weights."""
        measures = [_mass(sampler, sampler.points(), _ROUGH_NOISE) for sampler in samplers]
        for _ in range(3):
            masses = [measure.estimate for measure in measures]
            in_doubt = _may_count(masses, 2) & ~_may_count(masses, -1)
            if in_doubt.any():
                in_doubt[np.argmax([mass.value for mass in masses])] = True
            for k in np.flatnonzero(in_doubt):
                measures[k].refine()
        masses = [measure.estimate for measure in measures]
        self.dropped += dropped_masses(masses, errors=0.5)
        weights = softmax([mass.value for mass in kept_by_mass(masses, masses, errors=0.5)])
        return kept_by_mass(samplers, masses, errors=0.5), weights

    def sample(
        self, shaped: list[_Shaped], allowed: Allows, settings: Settings, parted: int
    ) -> None:
        """Share out the allowed points among candidates, and sample those that count.

        These points come of parting a mode so many times.
        """
        regions = Regions(self.explorer.target, [x.points for x, _ in shaped], allowed)
        may_part = parted < _MOST_PARTINGS
        settings = replace(settings, runs=max(settings.runs, len(self.sampled) + len(shaped)))
        with ExitStack() as stack:
            samplers = []
            for k, (candidate, local) in enumerate(shaped):
                allows = partial(regions.holds, k)
                sampler = ModeSampler(
                    self.explorer, settings, candidate, local, allows, self.limit, may_part
                )
                samplers.append(stack.enter_context(sampler))
                sampler.begin(_TRIAL_DRAWS if len(shaped) > 1 else 0)

            samplers = _without_fleeting(samplers, allowed)
            weights = np.ones(1)
            if len(samplers) > 1:
                samplers, weights = self.without_negligible(samplers)
            for k, sampler in enumerate(samplers):
                sampler.settings = settings.with_share(1 / (len(samplers) - k))
                if weights[k] > _LIGHT or self._still_counts(sampler):
                    self._finish(sampler, parted)

    def _still_counts(self, sampler: ModeSampler) -> bool:
        """Give a light mode a longer trial, against the heavier ones that are finished."""
        if not self.sampled:
            return True
        sampler.go_on_to(_LONGER_TRIAL_DRAWS)
        measures = [measure for _, measure in self.sampled]
        measures.append(_mass(sampler, sampler.points(), _FINE_NOISE))
        for measure in measures:
            measure.refine_to(_PRECISE, sampler.settings.deadline)
        if _may_count([measure.estimate for measure in measures], errors=0)[-1]:
            return True
        self.dropped.append(measures[-1].estimate)
        return False

    def _finish(self, sampler: ModeSampler, parted: int) -> None:
        run = sampler.finish()
        settings = sampler.settings
        if parts := sampler.parts(run):
            posterior = self.explorer.posterior
            shaped = [(x, LocalPosterior(posterior, x.points, settings.rng)) for x in parts]
            self.sample(shaped, sampler.allows, settings, parted + 1)
        else:
            points = run.draws[..., : sampler.target.n_shared]
            self.sampled.append((run, _mass(sampler, points, _FINE_NOISE)))

    def modes(self, deadline: float) -> Modes:
        """Make the masses precise, and drop any mode that its full run shows to be negligible."""
        for _, measure in self.sampled:
            measure.refine_to(_PRECISE if len(self.sampled) > 1 else 1.0, deadline)
        masses = [measure.estimate for _, measure in self.sampled]
        runs, measures = zip(*kept_by_mass(self.sampled, masses, errors=0), strict=True)
        dropped = sorted(self.dropped + dropped_masses(masses, errors=0), reverse=True)
        return Modes(list(runs), list(measures), dropped)


def sample_modes(
    explorer: Explorer, candidates: list[Candidate], limit: Limit | None, settings: Settings
) -> Modes:
    """Drop the negligible candidates, sample the others by NUTS, and weigh them.

    Modes between which chains cross freely are joined, and one whose draws part is divided.
    """
    weighing = _Weighing(explorer, limit)
    allowed = limit.allows if limit else everywhere
    weighing.sample(weighing.without_hopeless(candidates, allowed, settings), allowed, settings, 0)
    return weighing.modes(settings.deadline)


def approximate_modes(
    explorer: Explorer, candidates: list[Candidate], limit: Limit | None, settings: Settings
) -> Modes:
    """Weigh the candidates by their Langevin draws, and go on with Langevin in those that count."""
    weighing = _Weighing(explorer, limit)
    allowed = limit.allows if limit else everywhere
    shaped = weighing.without_hopeless(candidates, allowed, settings)
    regions = Regions(explorer.target, [x.points for x, _ in shaped], allowed)
    for k, (candidate, local) in enumerate(shaped):
        share = settings.with_share(1 / (len(shaped) - k))
        with ApproximateSampler(explorer.target, share, limit, candidate.starts) as sampler:
            run = sampler.run()
        mass = Mass(local, partial(regions.holds, k), _ROUGH_NOISE, settings, _LANGEVIN_ERROR)
        weighing.sampled.append((run, mass))
    return weighing.modes(settings.deadline)
