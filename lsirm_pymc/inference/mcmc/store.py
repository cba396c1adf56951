"""Keeping draws in a fixed amount of memory."""

from dataclasses import dataclass, field

import numpy as np

from lsirm_pymc.errors import DataError
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.mcmc.convergence import Mixing
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.memory import free_bytes

type Array = np.ndarray

MOST_KEPT = 2000
FEWEST_KEPT = 500
KEPT_BYTES = 600e6
PERSON_BYTES = 1e9  # past this, person draws are thinned and kept in single precision
FEWEST_PERSON_DRAWS = {"nuts": 1000, "approximate": 100}  # of all chains, whatever they take


@dataclass
class Run:
    """Draws as (chain, draw, coordinate), and how they came about.

    `draws` may lack the persons' coordinates. `whole` has them, for one draw in `every`.
    """

    draws: Array
    whole: Array
    every: int
    stats: dict[str, Array]
    mode: Array
    thin: int
    stopped: str  # "converged", "draws", "modes", "stalled", "cap" or "max_time"
    restarts: list[dict[str, float]] = field(default_factory=list)
    mixing: Mixing | None = None

    @property
    def split(self) -> bool:
        """Whether the persons are kept apart."""
        return self.draws.shape[2] < self.whole.shape[2]


def rooms(target: Target, settings: Settings, copies: float = 1.5) -> tuple[int, int]:
    """Decide how many draws a chain may keep, and how many of persons if those are kept apart.

    A fit that memory cannot hold is refused.
    """

    def room(numbers: int) -> int:
        affordable = KEPT_BYTES / (8 * numbers * settings.chains * settings.runs) // 2 * 2
        return settings.draws or int(np.clip(affordable, FEWEST_KEPT, MOST_KEPT))

    shared = target.n_shared
    whole = target.stored_size
    chains = settings.chains
    kept = room(whole)
    apart = 0
    needed = 8 * whole * kept * chains
    if needed > PERSON_BYTES and whole > 2 * shared:
        fewest = -(-FEWEST_PERSON_DRAWS[settings.method] // chains)
        kept = room(shared)
        apart = min(kept, max(fewest, int(PERSON_BYTES / (4 * whole * chains))))
        needed = chains * (8 * shared * kept + 4 * whole * apart)
    if copies * needed > (free := free_bytes()):
        raise DataError(
            f"{chains} chains of {kept:,} draws of {whole:,} parameters need "
            f"{copies * needed / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB are free. Pass a "
            "smaller draws=, fewer chains, or method='approximate'."
        )
    return kept, apart


class _Shelf:
    """The first `size` numbers of each draw. When it fills, every second draw is dropped."""

    def __init__(self, chains: int, room: int, size: int, dtype: str = "float64") -> None:
        self.draws = np.empty((chains, room, size), dtype)
        self.thin = 1

    def keep(self, chain: int, draw: int, x: Array) -> None:
        if draw % self.thin == 0:
            self.draws[chain, draw // self.thin] = x[: self.draws.shape[2]]

    def make_room(self, have: int, want: int) -> None:
        while want > self.thin * self.draws.shape[1]:
            self.thin *= 2
            for k in range(1, -(-have // self.thin)):
                self.draws[:, k] = self.draws[:, 2 * k]

    def first(self, draws: int) -> Array:
        return self.draws[:, : -(-draws // self.thin)]


class Store:
    """The draws of a run's chains, with their log density."""

    def __init__(self, target: Target, settings: Settings) -> None:
        (kept, apart) = rooms(target, settings)
        chains = settings.chains
        self._target = target
        self.draws = _Shelf(chains, kept, target.n_shared if apart else target.size)
        self.whole = _Shelf(chains, apart, target.size, "float32") if apart else self.draws
        self._density = _Shelf(chains, kept, 1)

    def keep(self, chain: int, draw: int, x: Array, density: float | None = None) -> None:
        """Take one draw, unless thinning drops it."""
        if draw % self.draws.thin == 0:
            for shelf in {self.draws, self.whole}:
                shelf.keep(chain, draw, x)
            value = self._target.density(x)[0] if density is None else density
            self._density.keep(chain, draw, np.array([value]))

    def make_room(self, have: int, want: int) -> None:
        """Thin the `have` draws so far until `want` will fit."""
        for shelf in {self.draws, self.whole, self._density}:
            shelf.make_room(have, want)

    def log_joint(self, draws: int) -> Array:
        """Give the log joint density of the kept draws, on the variables' own scales."""
        jacobian = self._target.log_jacobian(self.draws.first(draws))
        return self._density.first(draws)[..., 0] - jacobian
