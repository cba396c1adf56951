"""NUTS within one mode, helped along its ridges by collapsed steps."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lsirm_pymc.inference.collapsed import CollapsedStep, held_by_persons
from lsirm_pymc.inference.local import LocalPosterior
from lsirm_pymc.inference.modes.regions import Allows, features, lobes
from lsirm_pymc.inference.modes.search import Candidate
from lsirm_pymc.inference.modes.visits import Explorer
from lsirm_pymc.kernel.quadrature import evenly_spaced
from lsirm_pymc.sampling.convergence import smallest_ess
from lsirm_pymc.sampling.coordinates import Coordinates, Limit
from lsirm_pymc.sampling.items import ItemTarget
from lsirm_pymc.sampling.run import Sampler
from lsirm_pymc.sampling.settings import Settings
from lsirm_pymc.sampling.store import Run
from lsirm_pymc.sampling.warmup import split_tune

type Array = np.ndarray

_PILOT_WARM_UP = 30
_NEEDED_ESS = 300  # of the slowest distances, for the convergence rule to hold
_QUICK = 1500  # iterations, within which NUTS is left alone
_HOLD_PER_ITERATION = 10.0  # `held_by_persons` at which a step does the work of one iteration
_SMALLEST_USEFUL_STEP = 0.05


class _Pace(NamedTuple):
    """After how many iterations of NUTS a step comes, and whether it moves the items too."""

    period: int
    with_items: bool


def _step_cost(cells: int) -> float:
    """Estimate how many iterations of NUTS take as long as one collapsed step.

    A count stands in for a clock, so that draws depend on the seed alone.
    """
    return 3.5 * (cells + 8e4) / (cells + 5e3)


class _Between:
    """What follows each iteration of one chain.

    A draw that leaves the mode's region is rejected, which keeps the posterior within the region
    exact. Collapsed steps come at the given pace.
    """

    def __init__(self, allows: Allows, step: CollapsedStep, pace: _Pace, start: Array) -> None:
        self.step, self.pace = step, pace
        self.rejected = 0
        self._allows = allows
        self._last, self._since = start, 0

    def __call__(self, position: Array) -> Array:
        if not self._allows(position):
            position, self.rejected = self._last, self.rejected + 1
        self._since += 1
        if self._since >= self.pace.period:
            position, self._since = self.step(position, self.pace.with_items), 0
        self._last = position
        return position


class ModeSampler(Sampler):
    """A run of one candidate, whose shape is `local`, among the points that it `allows`.

    If it `may_part`, it stops when its draws fall into two lobes.
    """

    target: ItemTarget

    def __init__(
        self,
        explorer: Explorer,
        settings: Settings,
        candidate: Candidate,
        local: LocalPosterior,
        allows: Allows,
        limit: Limit | None,
        may_part: bool,
    ) -> None:
        super().__init__(explorer.target, settings, limit, fitness=None)
        self.explorer, self.candidate, self.local = explorer, candidate, local
        self.allows, self.may_part = allows, may_part
        self._steps: dict[int, _Between] = {}
        self._cost = _step_cost(len(explorer.target.y))
        self._light = _Pace(max(10, round(2 * self._cost)), with_items=False)
        self._pace, self._learned_at = self._light, 0

    def between(self, number: int, position: Array) -> _Between:
        step = CollapsedStep(self.local, self.allows, self.settings.rng.spawn(1)[0])
        self._steps[number] = _Between(self.allows, step, self._pace, position)
        return self._steps[number]

    def warm_up(self) -> bool:
        """Learn the coordinates from Langevin draws, which are far cheaper, and tune NUTS."""
        settings, limit = self.settings, self.limit
        starts = self.candidate.starts.copy()
        if limit:
            starts[~limit.allows(starts), limit.index] = limit.value + 0.1
        inside = starts[self.allows(starts)]
        starts = np.resize(inside if len(inside) else starts, (settings.chains, self.target.size))
        run = partial(self._pilot, length=split_tune(settings.tune)[1])
        draws = np.array(settings.map(run, starts))
        self.coordinates = Coordinates.plain(self.target, limit).learned(np.concatenate(draws))
        ends = draws[:, -1]
        return self.tuned(np.where(self.allows(ends)[:, None], ends, starts))

    def _pilot(self, start: Array, rng: np.random.Generator, length: int) -> Array:
        return self.explorer.run(start, _PILOT_WARM_UP, length, rng)

    def points(self) -> Array:
        """Give the item parameters of the draws so far, as (chain, draw, coordinate)."""
        have = max(min(chain.draws for chain in self.chains), 0)
        return self.store.draws.first(have)[..., : self.target.n_shared]

    def _lobes(self, points: Array) -> Array | None:
        upper = lobes(features(self.target, np.concatenate(points)))
        return None if upper is None else upper.reshape(points.shape[:2])

    def strays(
        self, invariants: dict[str, Array], whole: Array, after: int
    ) -> tuple[Array, dict[int, Array]]:
        """Number the chains apart only if each keeps to one lobe; a ridge has none."""
        upper = None if self.may_part else self._lobes(whole[..., : self.target.n_shared])
        if upper is None or (np.abs(upper.mean(axis=1) - 0.5) < 0.45).any():
            return np.zeros(len(whole), int), {}
        side = upper.mean(axis=1) > 0.5
        return (side != side[0]).astype(int), {}

    def has_parted(self) -> bool:
        return self.may_part and self._lobes(self.points()) is not None

    def parts(self, run: Run) -> list[Candidate]:
        """Make a candidate of each lobe of a run that did not converge, if it has lobes."""
        if not self.may_part or run.stopped in ("converged", "max_time"):
            return []
        points = run.draws[..., : self.target.n_shared]
        if (upper := self._lobes(points)) is None:
            return []
        parts = []
        for lobe in (upper, ~upper):
            chain, draw = np.nonzero(lobe[:, :: run.every])
            some = evenly_spaced(len(chain), self.settings.chains)
            parts.append(Candidate(points[lobe], run.whole[chain[some], draw[some]].astype(float)))
        return parts

    def crossings(self) -> float:
        """Give the share of iterations that were rejected for leaving the region."""
        rejected = sum(between.rejected for between in self._steps.values())
        return rejected / sum(max(chain.draws, 1) for chain in self.chains)

    def _known(self) -> Array:
        """Gather the item parameters drawn so far, with the search's own while those are few."""
        by_chain = list(self.points())
        if len(by_chain[0]) < self.schedule.first_check:
            shares = np.array_split(self.candidate.points, len(by_chain))
            by_chain = [np.concatenate(pair) for pair in zip(shares, by_chain, strict=True)]
        return np.concatenate(by_chain)

    def _items_should_move(self, have: int) -> bool:
        """Tell whether collapsed steps would save time, or are needed to converge at all."""
        needed = have * _NEEDED_ESS / smallest_ess(features(self.target, self.points()))
        if needed < _QUICK:
            return False
        if needed > self.schedule.most and have >= self.schedule.modes_after:
            return True
        whole = np.concatenate(self.store.whole.first(have))
        some = whole[evenly_spaced(len(whole), min(len(whole), 200))].astype(float)
        return held_by_persons(self.local, some) > _HOLD_PER_ITERATION * self._cost

    def adapt(self, have: int) -> None:
        """Let the steps move the items once NUTS alone proves slow, and learn their shape anew."""
        if not self._learned_at:
            if not self._items_should_move(have):
                return
            _ = self.local.posterior.compiled
            self._pace = _Pace(max(1, round(self._cost / 6)), with_items=True)
        elif np.mean([x.step.size for x in self._steps.values()]) < _SMALLEST_USEFUL_STEP:
            self._pace = self._light
        if self._pace.with_items and have >= 2 * self._learned_at:
            self.local = LocalPosterior(self.local.posterior, self._known(), self.settings.rng)
            self._learned_at = have
        for between in self._steps.values():
            between.pace, between.step.local = self._pace, self.local
