"""One run of the approximate method: short Langevin chains on all parameters and responses."""

from dataclasses import replace
from functools import partial

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.approximate.langevin import LangevinChain
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.mcmc.coordinates import Coordinates
from lsirm_pymc.inference.mcmc.run import Sampler, Schedule
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.mcmc.warmup import starting_points
from lsirm_pymc.results.run import Run

TUNE = 60
LARGE = 100_000  # parameters, from which a part of the persons is fitted first, and two chains run
_SETTLE = 4


class ApproximateSampler(Sampler):
    """A run of Langevin chains.

    They take `starts` in turn, if given. Starts that hold only the item parameters, as from a fit
    to some of the persons, are held still while the persons settle.
    """

    def __init__(self, target: Target, settings: Settings, starts: Array | None = None) -> None:
        super().__init__(target, settings, None, fitness=None)
        _ = target.density  # compiled now, before threads ask for it
        self.tune = settings.tune
        self.settle = 0
        self._starts = starts
        self.schedule = Schedule(40, 100, 600, 200, 600)
        if target.size > LARGE:
            self.schedule = Schedule(100, 100, 100, 100, 100)
        plain = Coordinates.plain(target)
        self.coordinates = replace(plain, blocks=plain.blocks[:0], weights=plain.weights[:0])

    def start(self, number: int, position: Array) -> LangevinChain:
        keep = partial(self.store.keep, number)
        seed = self.settings.seed()
        return LangevinChain(self.coordinates, position, keep, self.tune, seed, self.settle)

    def warm_up(self) -> bool:
        starts = starting_points(self.target, self.settings)
        if self._starts is not None:
            given = self._starts.shape[1]
            starts[:, :given] = np.resize(self._starts, (len(starts), given))
            if given < self.target.size:
                self.settle = min(_SETTLE, self.tune // 4)
        self.chains = [self.start(k, x) for k, x in enumerate(starts)]
        return self.settings.advance(self.chains, 0, "Warming up")

    def retune(self, run: Run) -> bool:
        return False
