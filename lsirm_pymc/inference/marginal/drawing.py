"""From an approximation to checked draws, and to the mass of the posterior about them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.marginal.approximation import Approximation
from lsirm_pymc.inference.marginal.chains import Chains
from lsirm_pymc.inference.marginal.check import Check
from lsirm_pymc.inference.marginal.climb import SHORT_STEP, Foothold, climbed
from lsirm_pymc.inference.marginal.table import Table
from lsirm_pymc.inference.mcmc.coordinates import Limit
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.modes.bridge import Bridge
from lsirm_pymc.inference.modes.local import LocalShape
from lsirm_pymc.results.intervals import affordable
from lsirm_pymc.results.record import Accuracy, Estimate, Stop
from lsirm_pymc.results.run import Run

# Draws of all chains.
_FIRST_DRAWS = 1000
_MOST_DRAWS = 10_000
_FIRST_STEERED = 400
_MOST_STEERED = 2400
_STEERED_WARM_UP = 5  # of each chain
_FEWEST_TO_WEIGH = 600

# In posterior SDs, for the median parameter.
_LARGEST_SHIFT = 0.5  # past which the likelihood is expanded anew
_TRUSTED_SHIFT = 1.3
_TYPICAL_ERROR = 0.25
# The same for the worst that count.
_WORST_ERROR = 0.8
_PRECISE = 0.1  # the standard error of a shift, where passes over the table are cheap
_ROUGH = 0.25  # and at any cost

_SMALL = 160_000  # cells, over which a pass is so cheap that a smaller error is worth mending
_SHARE_IF_SMALL = 0.5
_LANGEVIN_IS_QUICKER = 400_000  # cells, up to which it samples a map sooner than steered chains
_VERY_MANY = 200_000  # persons
_MOST_EXPANSIONS = 4


class NotWorthSteering(Exception):
    """The surrogate is too rough, on a table that is small enough to sample with its persons."""


class Drawn(NamedTuple):
    """A run, with its approximation, a table whose nodes are in place for it, and its check."""

    run: Run
    approximation: Approximation
    table: Table
    check: Check
    steered: bool = False

    @property
    def points(self) -> Array:
        """The draws, chains end to end."""
        return np.concatenate(self.run.draws)

    @property
    def accuracy(self) -> Accuracy:
        """What the check found."""
        check = self.check
        return Accuracy(check.count, _typical(check.shifts), _typical(check.errors), self.steered)

    def prediction(self) -> Array:
        """Give the persons' total log predictive density, and the effective number of parameters.

        That number is the posterior variance of a person's log likelihood, summed over persons.
        """
        surrogate = self.approximation.surrogate
        # Corrected draws lie where the surrogate is too low, so it is asked at its own.
        points = self.check.draws
        flats = self.approximation.model.flats(points[:: 1 + len(points) // 800])[1]
        features = surrogate.features(flats)
        features -= features.mean(axis=0)
        effective = (surrogate.informed(features) * features).sum(axis=1).mean()
        return np.array([surrogate.values(flats).mean() - effective / 2, effective])


def _typical(values: Array) -> float:
    return float(np.median(np.abs(values[values != 0])))


def _worst_error(check: Check, target: ItemTarget) -> float:
    """Give the error of gamma, or that of all but a few parameters if it is larger.

    A category with two or three answers is never normal, and is not worth hundreds of passes.
    """
    of_gamma = target.view(check.errors, "gamma") if target.is_free("gamma") else 0
    return float(max(np.quantile(check.errors, 0.85), of_gamma))


def _as_run(approximation: Approximation, draws: Array, stopped: Stop) -> Run:
    densities = np.array(list(map(approximation.log_density, draws)))
    stats = {
        "lp": densities - approximation.model.target.log_jacobian(draws),
        "diverging": np.zeros(densities.shape, bool),
    }
    return Run(draws, draws, 1, stats, np.zeros(len(draws), int), 1, stopped, integrated=True)


def unchecked_run(
    approximation: Approximation, starts: Array, settings: Settings, limit: Limit | None = None
) -> tuple[Run, Chains]:
    """Sample an approximation as it is."""
    settings.bar.set_description_str("Sampling the items")
    chains = Chains(approximation, starts, settings.rng, limit)
    chains.warm_up(settings.tune)
    draws, stopped = chains.sample(chains.step, _FIRST_DRAWS, _MOST_DRAWS, settings)
    return _as_run(approximation, draws, stopped), chains


def checked(
    approximation: Approximation, table: Table, run: Run, settings: Settings, weigh: bool = True
) -> Check:
    """Check a run at as many draws as its table's size allows."""
    settings.bar.set_description_str("Checking the approximation")
    check = Check(approximation, table, np.concatenate(run.draws), weigh)
    check.extend_to(affordable(table.n_cells, 3e7, 3 if weigh else 2, 8))
    return check


def _is_too_rough(check: Check, target: ItemTarget, table: Table) -> bool:
    share = _SHARE_IF_SMALL if table.n_cells <= _SMALL else 1.0

    def seems_so() -> bool:
        most_are_off = _typical(check.errors) > share * _TYPICAL_ERROR
        return most_are_off or _worst_error(check, target) > share * _WORST_ERROR

    if seems_so():
        check.extend_to(12)  # a few draws can mislead
    return seems_so()


def about_peak(foothold: Foothold, settings: Settings, weigh: bool = False) -> Drawn:
    """Sample the mode of a foothold, and mend what the check finds, with weights if asked for."""
    model = foothold.approximation.model
    starts = np.tile(foothold.peak, (settings.chains, 1))
    for left in reversed(range(_MOST_EXPANSIONS)):
        approximation = foothold.approximation
        table = foothold.table
        run, chains = unchecked_run(approximation, starts, settings)
        # The nodes' bias does not fall with more persons, as the posterior SD does.
        finer = table.finer() if model.has_map and table.n_persons > _VERY_MANY else table
        check = checked(approximation, finer, run, settings, weigh)
        if _typical(check.shifts) < _LARGEST_SHIFT or not left or settings.out_of_time:
            break
        trust = min(1, _TRUSTED_SHIFT / _typical(check.shifts))
        middle = run.draws.mean(axis=(0, 1)) + trust * check.move
        foothold = Foothold(model, table, middle, foothold, fine=True)
        foothold = climbed(foothold, settings, SHORT_STEP)
        starts = np.tile(foothold.peak, (settings.chains, 1))

    if not settings.out_of_time and _is_too_rough(check, model.target, table):
        # Only this route reads a table in parts, and tries the map's rivals for a verdict.
        may_leave = not (model.target.design.data.parts or model.target.spike_slab)
        if model.has_map and may_leave and table.n_cells <= _LANGEVIN_IS_QUICKER:
            raise NotWorthSteering
        settings.bar.set_description_str("Sampling the items on all persons")
        step = chains.steered(check.missed_at, _worst_error(check, model.target))
        for _ in range(_STEERED_WARM_UP):
            step()
        draws, stopped = chains.sample(step, _FIRST_STEERED, _MOST_STEERED, settings)
        run = _as_run(approximation, draws, stopped)
        return Drawn(run, approximation, table, check, steered=True)

    if not settings.out_of_time:
        wanted = math.ceil((check.errors.max() / _PRECISE) ** 2)
        needed = math.ceil((_worst_error(check, model.target) / _ROUGH) ** 2)
        check.extend_to(max(min(wanted, affordable(table.n_cells, 1e8, 2, 40)), needed))
    return corrected(Drawn(run, approximation, table, check))


def corrected(drawn: Drawn) -> Drawn:
    """Move a run's draws as its check tells."""
    draws = drawn.check.corrected().reshape(drawn.run.draws.shape)
    return drawn._replace(run=_as_run(drawn.approximation, draws, drawn.run.stopped))


def _surrogate_mass(approximation: Approximation, points: Array, settings: Settings) -> Estimate:
    """Estimate the log of an approximation's mass by bridge sampling, given any of its draws."""
    if len(points) < _FEWEST_TO_WEIGH:
        enough = replace(settings, draws=-(-_FEWEST_TO_WEIGH // settings.chains), deadline=np.inf)
        starts = np.resize(points[::-1], (settings.chains, points.shape[1]))
        points = np.concatenate(unchecked_run(approximation, starts, enough)[0].draws)
    shape = LocalShape(approximation.model.posterior, points, settings.rng)

    def log_density(wide: Array) -> Array:
        narrow, log_factor = shape.narrowed(wide)
        with np.errstate(all="ignore"):
            return np.nan_to_num(log_factor + approximation.log_density(narrow), nan=-np.inf)

    value, error = Bridge(log_density, shape.folds, shape.standardisers).estimate(800, settings.rng)
    of_nodes = approximation.surrogate.expansion.noise  # whose bias is known only roughly
    return Estimate(value, math.hypot(error, math.sqrt(of_nodes), of_nodes / 8))


def _usual_spread(approximation: Approximation) -> float:
    """Give a generous SD of log importance weights, to stand in where none were measured."""
    return math.sqrt(approximation.model.size) / 2


def mass_of(drawn: Drawn, settings: Settings) -> Estimate:
    """Estimate the log of the posterior's mass about a peak."""
    mass = _surrogate_mass(drawn.approximation, drawn.check.draws, settings)
    weight = (
        drawn.check.log_weight
        if drawn.check.weighs
        else Estimate(0, _usual_spread(drawn.approximation))
    )
    return Estimate(mass.value + weight.value, math.hypot(mass.error, weight.error))


def rough_mass(foothold: Foothold, settings: Settings) -> Estimate:
    """Do the same without a check, for a model that is far behind another."""
    mass = _surrogate_mass(foothold.approximation, foothold.peak[None], settings)
    unchecked = foothold.shortfall * foothold.rise + _usual_spread(foothold.approximation)
    return Estimate(mass.value, math.hypot(mass.error, unchecked))
