"""Telling modes apart, by the distances between items."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import some_pairs
from lsirm_pymc.inference.compile.items import ItemTarget

type Allows = Callable[[Array], Array]  # tells which points, along the last axis, lie in a set

APART = 4.0  # SDs between distinct modes

_PAIRS = 600
_SMALLEST_LOBE = 0.04
_FEWEST_IN_A_LOBE = 60


@cache
def _pairs(n_items: int) -> tuple[Array, Array]:
    first, second = some_pairs(n_items)
    every = -(-len(first) // _PAIRS)
    return first[::every], second[::every]


def _distances(w: Array) -> Array:
    first, second = _pairs(w.shape[-2])
    return np.linalg.norm(w[..., first, :] - w[..., second, :], axis=-1)


def features(target: ItemTarget, points: Array) -> Array:
    """Give gamma times some of the item distances, for points along the last axis.

    Those of any times follow, with the sign of their gamma.
    """
    found = distances = _distances(target.view(points, "w"))
    if target.is_free("gamma"):
        found = distances * np.exp(target.view(points, "gamma"))[..., None]
    if target.has_time_map:
        distances = _distances(target.view(points, "time_w"))
    if "time_gamma" in target.slices:
        of_times = distances * target.view(points, "time_gamma")[..., None]
        found = np.concatenate([found, of_times], axis=-1)
    return found.astype("float32")


def separation(a: Array, b: Array) -> float:
    """Measure how many SDs apart two sets of features lie, along the line that parts them.

    The line is chosen from their first halves and measured on the second, so noise parts nothing.
    """
    (a_first, a_second) = np.array_split(a, 2)
    (b_first, b_second) = np.array_split(b, 2)
    line = (a_first.mean(axis=0) - b_first.mean(axis=0)) / (a.var(axis=0) + b.var(axis=0) + 1e-12)
    a_along = a_second @ line
    b_along = b_second @ line
    spread = np.sqrt((a_along.var() + b_along.var()) / 2) + 1e-12
    return float((a_along.mean() - b_along.mean()) / spread)


def leading_scores(found: Array, count: int) -> Array:
    """Give the scores of some draws' features on their first principal components, by draw."""
    standard = (found - found.mean(axis=0)) / (found.std(axis=0) + 1e-9)
    components = np.linalg.svd(standard[:: 1 + len(found) // 400], full_matrices=False)[2]
    return standard @ components[:count].T


def lobes(found: Array) -> Array | None:
    """Mark one of two lobes, if features fall into two along one of their leading components."""
    fewest = max(_SMALLEST_LOBE * len(found), _FEWEST_IN_A_LOBE)
    for along in leading_scores(found, 2).T:
        upper = along > along.mean()
        for _ in range(20):
            if min(upper.sum(), (~upper).sum()) < fewest:
                break
            upper = along > (along[upper].mean() + along[~upper].mean()) / 2
        else:
            spread = np.sqrt((along[upper].var() + along[~upper].var()) / 2)
            if along[upper].mean() - along[~upper].mean() > APART * spread:
                return upper
    return None


def everywhere(points: Array) -> Array:
    """Allow all points."""
    return np.ones(points.shape[:-1], bool)


class Regions:
    """Shares out the points that are `allowed` among some modes, each to the one it is nearest.

    `draws` holds item parameters from each mode.
    """

    def __init__(self, target: ItemTarget, draws: Sequence[Array], allowed: Allows) -> None:
        self._target = target
        self._allowed = allowed
        self._count = len(draws)
        if len(draws) > 1:
            found = [features(target, points) for points in draws]
            self._scale = np.sqrt(np.mean([x.var(axis=0) for x in found], axis=0)) + 1e-9
            self._centres = np.array([x.mean(axis=0) for x in found]) / self._scale

    def holds(self, region: int, points: Array) -> Array:
        """Tell which points, along the last axis, lie in one mode's region."""
        if self._count == 1:
            return self._allowed(points)
        scaled = features(self._target, points) / self._scale
        nearest = ((scaled[..., None, :] - self._centres) ** 2).sum(axis=-1).argmin(axis=-1)
        return (nearest == region) & self._allowed(points)
