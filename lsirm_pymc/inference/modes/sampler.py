"""NUTS within one mode, helped along its ridges by collapsed steps."""

from functools import partial

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.mcmc.coordinates import Coordinates, Limit
from lsirm_pymc.inference.mcmc.run import Sampler
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.mcmc.warmup import split_tune
from lsirm_pymc.inference.modes.collapsed import Reflections, collapsed_step
from lsirm_pymc.inference.modes.hamiltonian import NODES, Hamiltonian, held_by_persons
from lsirm_pymc.inference.modes.local import LocalPosterior
from lsirm_pymc.inference.modes.regions import Allows, features, lobes
from lsirm_pymc.inference.modes.search import Candidate
from lsirm_pymc.inference.modes.visits import Explorer
from lsirm_pymc.kernel.marginal.nodes import FEWEST_NODES
from lsirm_pymc.kernel.marginal.quadrature import evenly_spaced
from lsirm_pymc.results.convergence import smallest_ess
from lsirm_pymc.results.run import Run

_PILOT_WARM_UP = 30
_NEEDED_ESS = 300  # of the slowest distances, for the convergence rule to hold
_QUICK = 1500  # iterations, within which NUTS is left alone
_HOLD_PER_ITERATION = 10.0  # `held_by_persons` at which a step does the work of one iteration
_REDRAW_PERIOD = 40  # iterations


def _hamiltonian_cost(cells: int) -> float:
    """Estimate how many iterations of NUTS take as long as one Hamiltonian move.

    A count stands in for a clock, so that draws depend on the seed alone.
    """
    return 3.5 * (cells + 8e4) / (cells + 5e3)


class _Between:
    """What follows each iteration of one chain.

    A draw that leaves the mode's region is rejected, which keeps the posterior within the region
    exact. Now and then comes a collapsed step. At first that only redraws the persons, and the
    moves of the items join in when they are set. Waves get no such steps, which on few nodes would
    hardly move a respondent.
    """

    def __init__(
        self, local: LocalPosterior, allows: Allows, start: Array, rng: np.random.Generator
    ) -> None:
        self.local = local
        self.rejected = 0
        # On a small table, an iteration of NUTS is far quicker than the Python of a step.
        self._period = 4 + min(round(4e4 / len(local.posterior.target.y)), 16)
        self.reflections: Reflections | None = None
        self.hamiltonian: Hamiltonian | None = None
        self._allows = allows
        self._last = start
        self._rng = rng
        self._iterations = 0

    def __call__(self, position: Array) -> Array:
        if not self._allows(position):
            position = self._last
            self.rejected = self.rejected + 1
        self._last = position
        if self.local.posterior.target.form.waves:
            return position
        self._iterations += 1
        step = partial(collapsed_step, self.local, position, rng=self._rng)
        phase = self._iterations % self._period
        if self.reflections and phase == 0:
            position = step(self.reflections, self.reflections.count)
        elif self.hamiltonian and phase == self._period // 2:
            position = step(self.hamiltonian, NODES)
        elif self._iterations % _REDRAW_PERIOD == 0:
            position = step(None, FEWEST_NODES)
        self._last = position
        return position


class ModeSampler(Sampler):
    """A run of one candidate, whose shape is `local`, within its `region`.

    If it `may_part`, it stops when its draws fall into two lobes.
    """

    target: ItemTarget

    def __init__(
        self,
        explorer: Explorer,
        settings: Settings,
        candidate: Candidate,
        local: LocalPosterior,
        region: Allows,
        limit: Limit | None,
        may_part: bool,
    ) -> None:
        super().__init__(explorer.target, settings, limit, fitness=None)
        self.explorer = explorer
        self.candidate = candidate
        self.local = local
        self.region = region
        self.may_part = may_part
        self._steps: dict[int, _Between] = {}
        self._learned_at = 0

    def allows(self, points: Array) -> Array:
        """Tell which points lie in the region, which may have grown since the start."""
        return self.region(points)

    def between(self, number: int, position: Array) -> _Between:
        rng = self.settings.rng.spawn(1)[0]
        self._steps[number] = _Between(self.local, self.allows, position, rng)
        self._learned_at = 0
        return self._steps[number]

    def warm_up(self) -> bool:
        """Learn the coordinates from Langevin draws, which are far cheaper, and tune NUTS."""
        settings = self.settings
        limit = self.limit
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

    def modes_and_restarts(
        self, invariants: dict[str, Array], vectors: Array, after: int
    ) -> tuple[Array, dict[int, Array]]:
        """Number the chains apart only if each keeps to one lobe; a ridge has none."""
        upper = None if self.may_part else self._lobes(vectors[..., : self.target.n_shared])
        if upper is None or (np.abs(upper.mean(axis=1) - 0.5) < 0.45).any():
            return np.zeros(len(vectors), int), {}
        side = upper.mean(axis=1) > 0.5
        return (side != side[0]).astype(int), {}

    def has_parted(self) -> bool:
        return self.may_part and self._lobes(self.points()) is not None

    def parts(self, run: Run) -> list[Candidate]:
        """Make a candidate of each lobe of a run, if it has lobes."""
        if not self.may_part or run.stopped == "max_time":
            return []
        points = run.draws[..., : self.target.n_shared]
        if (upper := self._lobes(points)) is None:
            return []
        parts = []
        for lobe in (upper, ~upper):
            chain, draw = np.nonzero(lobe[:, :: run.every])
            some = evenly_spaced(len(chain), self.settings.chains)
            parts.append(
                Candidate(points[lobe], run.with_persons[chain[some], draw[some]].astype(float))
            )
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

    def _hamiltonian_pays(self, have: int) -> bool:
        form = self.target.form
        if form.has_population or form.has_outcomes or not self.target.design.has_kernel_cells:
            return False
        vectors = np.concatenate(self.store.with_persons.first(have))
        some = vectors[evenly_spaced(len(vectors), min(len(vectors), 200))].astype(float)
        cost = _hamiltonian_cost(len(self.target.y))
        return held_by_persons(self.local, some) > _HOLD_PER_ITERATION * cost

    def adapt(self, have: int) -> None:
        """If mixing is slow, learn the mode's shape anew and let the items move.

        Reflections come first, and Hamiltonian moves join them if that is not enough.
        """
        if have < 2 * self._learned_at or self.target.form.waves:
            return
        needed = have * _NEEDED_ESS / smallest_ess(features(self.target, self.points()))
        if needed < max(_QUICK, 2 * have):
            return
        still_slow = self._learned_at and have >= self.schedule.modes_after and needed > 4 * have
        rng = self.settings.rng
        self._learned_at = have
        self.local = LocalPosterior(self.local.posterior, self._known(), rng)
        reflections = Reflections(self.local, self.allows, rng)
        hamiltonian_pays = still_slow and self._hamiltonian_pays(have)
        if hamiltonian_pays:
            _ = self.local.posterior.compiled
        for between in self._steps.values():
            between.local = self.local
            between.reflections = reflections
            if between.hamiltonian:
                between.hamiltonian.local = self.local
            elif hamiltonian_pays:
                between.hamiltonian = Hamiltonian(self.local, self.allows)
