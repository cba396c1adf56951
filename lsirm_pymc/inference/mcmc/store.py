"""Keeping draws in a fixed amount of memory."""

from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.errors import MemoryLimitError
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.memory import free_bytes

MOST_KEPT = 2000
FEWEST_KEPT = 500
KEPT_BYTES = 600e6
PERSON_BYTES = 1e9  # past this, person draws are thinned and kept in single precision
FEWEST_PERSON_DRAWS = {"nuts": 1000, "approximate": 100}  # of all chains, whatever they take


class Capacity(NamedTuple):
    """How many draws a chain may keep, and how many of persons if those are kept apart; else 0."""

    draws: int
    person_draws: int


def capacity(target: Target, settings: Settings, copies: float = 1.5) -> Capacity:
    """Decide how many draws to keep, and refuse a fit that memory cannot hold."""
    chains = settings.chains

    def affordable_draws(numbers: int) -> int:
        affordable = KEPT_BYTES / (8 * numbers * chains * settings.runs) // 2 * 2
        return settings.draws or int(np.clip(affordable, FEWEST_KEPT, MOST_KEPT))

    size = target.stored_size
    kept = Capacity(affordable_draws(size), 0)
    needed = 8 * size * kept.draws * chains
    if needed > PERSON_BYTES and size > 2 * target.n_shared and target.thinned:
        draws = affordable_draws(target.n_shared)
        fewest = -(-FEWEST_PERSON_DRAWS[settings.method] // chains)
        kept = Capacity(draws, min(draws, max(fewest, int(PERSON_BYTES / (4 * size * chains)))))
        needed = chains * (8 * target.n_shared * kept.draws + 4 * size * kept.person_draws)
    free = free_bytes()
    if copies * needed > free:
        raise MemoryLimitError(
            f"{chains} chains of {kept.draws:,} draws of {size:,} parameters need "
            f"{copies * needed / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB are free. Pass a "
            "smaller draws=, fewer chains, or method='approximate'."
        )
    return kept


class _Trace:
    """The first `size` numbers of each draw. When it fills, every second draw is dropped."""

    def __init__(self, chains: int, length: int, size: int, dtype: str = "float64") -> None:
        self.draws = np.empty((chains, length, size), dtype)
        self.thin = 1

    def keep(self, chain: int, draw: int, x: Array) -> None:
        if draw % self.thin == 0:
            self.draws[chain, draw // self.thin] = x[: self.draws.shape[2]]

    def thin_for(self, have: int, want: int) -> None:
        while want > self.thin * self.draws.shape[1]:
            self.thin *= 2
            for k in range(1, -(-have // self.thin)):
                self.draws[:, k] = self.draws[:, 2 * k]

    def first(self, draws: int) -> Array:
        return self.draws[:, : -(-draws // self.thin)]


class Store:
    """The draws of a run's chains, with their log density."""

    def __init__(self, target: Target, settings: Settings) -> None:
        kept = capacity(target, settings)
        chains = settings.chains
        self._target = target
        self._density = _Trace(chains, kept.draws, 1)
        if kept.person_draws:
            self.draws = _Trace(chains, kept.draws, target.n_shared)
            self.with_persons = _Trace(chains, kept.person_draws, target.size, "float32")
        else:
            self.draws = self.with_persons = _Trace(chains, kept.draws, target.size)

    def keep(self, chain: int, draw: int, x: Array, density: float | None = None) -> None:
        """Take one draw, unless thinning drops it."""
        if draw % self.draws.thin == 0:
            for trace in {self.draws, self.with_persons}:
                trace.keep(chain, draw, x)
            value = self._target.density(x)[0] if density is None else density
            self._density.keep(chain, draw, np.array([value]))

    def thin_for(self, have: int, want: int) -> None:
        """Thin the `have` draws so far until `want` will fit."""
        for trace in {self.draws, self.with_persons, self._density}:
            trace.thin_for(have, want)

    def log_joint(self, draws: int) -> Array:
        """Give the log joint density of the kept draws, on the variables' own scales."""
        jacobian = self._target.log_jacobian(self.draws.first(draws))
        return self._density.first(draws)[..., 0] - jacobian
