"""Taking the turning of the map out of an integral over the item positions w.

Every w is one rotation or reflection of a w that is aligned to a reference, and the aligned ones
fill part of a linear subspace. The integral becomes one over that part, in which each point counts
with the volume of its orbit. A normal variable stands in for each direction that leaves the
subspace, so that a "wide" point has as many numbers as w.
"""

import math
from itertools import combinations

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.procrustes import best_rotation
from lsirm_pymc.inference.compile.items import ItemTarget


def aligned_to_mean(w: Array) -> Array:
    """Turn each of some (draw, item, axis) positions towards their own mean."""
    mean = w[-1]
    for _ in range(3):
        w = w @ best_rotation(w.swapaxes(1, 2) @ mean)
        mean = w.mean(axis=0)
    return w


def align_points(target: ItemTarget, points: Array) -> None:
    """Do that in place to each map in some of a target's points, and to what follows it."""
    for name, followers in target.maps.items():
        w = target.view(points, name)
        aligned = aligned_to_mean(w)
        if followers:
            target.turn(points, best_rotation(w.swapaxes(1, 2) @ aligned), followers)
        w[:] = aligned


def _log_group_volume(ndim: int) -> float:
    """Measure all rotations and reflections, as the product of the areas of spheres."""
    return sum(
        math.log(2) + k / 2 * math.log(math.pi) - math.lgamma(k / 2) for k in range(1, ndim + 1)
    )


class Orientation:
    """The alignment to the mean of some (draw, item, axis) positions."""

    def __init__(self, w: Array) -> None:
        w = aligned_to_mean(w)
        ndim = w.shape[-1]
        self.reference = w.mean(axis=0)
        self._sd = float(np.sqrt(w.var(axis=0).mean()))
        self._pairs = np.array(list(combinations(range(ndim), 2)), int).reshape(-1, 2).T
        turns = np.zeros((self._pairs.shape[1], ndim, ndim))
        turns[np.arange(len(turns)), *self._pairs] = 1
        ways_out = self.reference @ (turns - turns.swapaxes(1, 2))
        self._ways_out = np.linalg.qr(ways_out.reshape(len(turns), w[0].size).T)[0].T
        self._log_constant = _log_group_volume(ndim) - self._log_orbit(self.reference[None])[0] / 2
        self._log_constant -= len(turns) * math.log(self._sd * math.sqrt(math.tau))

    def turn(self, w: Array) -> Array:
        """Find the rotation that aligns w, or each of a stack."""
        return best_rotation(w.swapaxes(-1, -2) @ self.reference)

    def _log_orbit(self, aligned: Array) -> Array:
        """Sum log(a + b) over pairs of eigenvalues of reference' w; -inf if one is negative."""
        values = np.linalg.eigvalsh(self.reference.T @ aligned)
        sums = np.abs(values[:, self._pairs[0]] + values[:, self._pairs[1]])
        return np.where(values[:, 0] >= 0, np.log(sums).sum(axis=1), -np.inf)

    def widened(self, w: Array, rng: np.random.Generator) -> Array:
        """Align each of a stack, and add the normal variables."""
        noise = rng.normal(0, self._sd, (len(w), len(self._ways_out)))
        return w @ self.turn(w) + (noise @ self._ways_out).reshape(w.shape)

    def narrowed(self, wide: Array) -> tuple[Array, Array]:
        """Give the aligned w of each wide point, and the log of the factor on its density."""
        noise = wide.reshape(len(wide), -1) @ self._ways_out.T
        w = wide - (noise @ self._ways_out).reshape(wide.shape)
        exponent = -0.5 * ((noise / self._sd) ** 2).sum(axis=1)
        return w, self._log_constant + self._log_orbit(w) + exponent

    def chain_rule(self, wide: Array, w: Array, gradient: Array) -> Array:
        """Give the gradient at one wide point, factor included, from that at its aligned w."""
        values, vectors = np.linalg.eigh(self.reference.T @ w)
        by_pair = 1 / (values[self._pairs[0]] + values[self._pairs[1]])
        by_value = np.bincount(self._pairs.ravel(), np.tile(by_pair, 2), len(values))
        gradient = (gradient + self.reference @ (vectors * by_value) @ vectors.T).ravel()
        outward = self._ways_out @ (gradient + wide.ravel() / self._sd**2)
        return (gradient - outward @ self._ways_out).reshape(w.shape)
