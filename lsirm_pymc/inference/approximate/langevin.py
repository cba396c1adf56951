"""Underdamped Langevin dynamics without a Metropolis test, for exploring and approximating.

NUTS throws most of its gradients away. Here every gradient counts, at the price of a small bias.
The splitting is BAOAB (Leimkuhler and Matthews, 2013), which is exact for a normal posterior.
"""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
from numba import njit

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.mcmc.coordinates import Coordinates, Packed, log_density

STEPS = 10  # between draws
_STEP = 0.5  # in conditional posterior SDs
_KEPT_MOMENTUM = 0.95
_KEPT_AT_FIRST = 0.8
_LARGEST_KICK = 6.0
_SLOWEST_LEARNING = 0.01

_compiled = njit(cache=True, nogil=True, error_model="numpy")


@_compiled
def _move(x: Array, gradient: Array, state: Array, step: float, kept: float, key: int) -> None:
    """Take one step. The rows of `state` are momentum, scale and the last move."""
    momentum = state[0]
    scale = state[1]
    moved = state[2]
    fresh = math.sqrt(12 * (1 - kept * kept)) / 2**32
    key32 = np.uint32(key)
    for k in range(len(x)):
        # Uniform noise from a hash of the place: momentum sums so many that it is normal.
        bits = np.uint32(np.uint32(k) * np.uint32(0x9E3779B9) + key32)
        bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
        bits = np.uint32((bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
        noise = fresh * np.int32(bits ^ (bits >> np.uint32(16)))
        kick = min(max(gradient[k] * scale[k], -_LARGEST_KICK), _LARGEST_KICK)
        before = momentum[k] + step * kick
        momentum[k] = after = kept * before + noise
        moved[k] = move = 0.5 * step * scale[k] * (before + after)
        x[k] += move


@_compiled
def _learn(old: Array, new: Array, state: Array, rate: float, last: int) -> None:
    """Measure each coordinate's curvature as the change of its gradient over its own change."""
    scale = state[1]
    moved = state[2]
    gradient_changes = state[3]
    moves = state[4]
    for k in range(last):
        gradient_changes[k] += rate * ((new[k] - old[k]) ** 2 - gradient_changes[k])
        moves[k] += rate * (moved[k] ** 2 - moves[k])
        scale[k] = min(
            math.sqrt(math.sqrt(moves[k] / (gradient_changes[k] + 1e-30))), 1.0, 2 * scale[k]
        )


@_compiled
def _steps(
    x: Array,
    gradient: Array,
    state: Array,
    packed: Packed,
    keys: Array,
    step: float,
    kept: float,
    taken: int,
    learning: int,
) -> float:
    """Take a step for each random key, after `taken` earlier ones. Give the last log density.

    The coordinates before `learning` learn their scales.
    """
    new = np.empty(len(x))
    density = np.nan
    for number, key in enumerate(keys):
        _move(x, gradient, state, step, kept, key)
        density = log_density(x, new, packed)
        if not math.isfinite(density):
            for k in range(len(x)):
                x[k] -= state[2, k]
                state[0, k] = 0
                state[1, k] /= 2
            density = log_density(x, gradient, packed)
            continue
        rate = max(_SLOWEST_LEARNING, 3 / (10 + taken + number))
        _learn(gradient, new, state, rate, learning)
        for k in range(len(x)):
            gradient[k] = new[k]
    return density


class LangevinChain:
    """One chain, used as a `Chain` is. It takes `slowing` times as many and as short steps."""

    def __init__(
        self,
        coordinates: Coordinates,
        start: Array,
        keep: Callable[[int, Array, float], None],
        tune: int,
        seed: int,
        slowing: float = 1.0,
    ) -> None:
        self.tune = tune
        self.iterations = 0
        self._coordinates = coordinates
        self._keep = keep
        self._slowing = slowing
        self._packed = coordinates.packed
        self._rng = np.random.default_rng(seed)
        self._state = np.zeros((5, len(start)), "float32")
        self._state[1] = len(start) ** -0.5
        self._gradient = np.empty(len(start))
        self.move_to(start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    @property
    def draws(self) -> int:
        """The number of draws so far; negative during warm-up."""
        return self.iterations - self.tune

    def move_to(self, position: Array) -> None:
        """Go on from another of the target's vectors."""
        self.position = position
        self._y = self._coordinates.to_sampler(position)
        log_density(self._y, self._gradient, self._packed)

    def _iterate(self) -> float:
        target = self._coordinates.target
        steps = round(STEPS * self._slowing)
        kept = _KEPT_MOMENTUM if self.iterations > self.tune // 3 else _KEPT_AT_FIRST
        return _steps(
            self._y,
            self._gradient,
            self._state,
            self._packed,
            keys=self._rng.integers(2**32, size=steps),
            step=_STEP / self._slowing,
            kept=kept ** (1 / self._slowing),
            taken=steps * self.iterations,
            # Scales that went on following the persons would bias them all in the same direction.
            learning=target.n_shared if self.draws >= 0 else target.size,
        )

    def run_to(self, draws: int) -> None:
        """Run until the chain has this many draws."""
        while self.draws < draws:
            density = self._iterate()
            self.position = self._coordinates.to_target(self._y)
            if self.draws >= 0:
                self._keep(self.draws, self.position, density)
            self.iterations += 1

    def close(self) -> dict[str, Array]:
        """Give the statistics of the draws. Nothing is rejected, so nothing diverges."""
        return {"diverging": np.zeros(max(self.draws, 0), bool)}
