"""Procrustes alignment: one rotation or reflection about the origin for each draw.

Sets of points are shaped (chain, draw, point, axis), and turns (chain, draw, axis, axis).
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space

from lsirm_pymc.core.aliases import Array

_ROUNDS = 4
_NUMBERS_AT_ONCE = 500_000
_PINNED = 0.9  # the length of a point's mean unit vector, from which its direction is held
_MOST_POINTS = 2000  # of a set, that are searched for pins
_MOST_DRAWS = 100  # of a chain


def best_rotation(cross: Array) -> Array:
    """Find the orthogonal R that brings X R closest to Y, given X'Y; also for stacks of them."""
    left, _, right = np.linalg.svd(cross)
    return left @ right


def _blocks(points: Array) -> list[tuple[int, slice]]:
    """Cut the draws into stretches that are quick to copy."""
    chains, draws = points.shape[:2]
    step = 1 + _NUMBERS_AT_ONCE // points[0, 0].size
    return [(chain, slice(k, k + step)) for chain in range(chains) for k in range(0, draws, step)]


def _turned_mean(points: Array, turns: Array) -> Array:
    count = turns.shape[0] * turns.shape[1]
    mean = np.zeros(points.shape[2:])
    for block in _blocks(points):
        mean += (points[block] @ turns[block]).sum(axis=0) / count
    return mean


def _to_own_mean(sets: Sequence[Array]) -> tuple[Array, Array]:
    """Find the turns towards the draws' own mean, and give the mean of the last set.

    The sets of points count equally, however many there are in each.
    """
    references = [points[0, -1] for points in sets]
    for _ in range(_ROUNDS):
        crosses = [
            points.swapaxes(-1, -2) @ reference / len(reference)
            for points, reference in zip(sets, references, strict=True)
        ]
        turns = best_rotation(np.sum(crosses, axis=0))
        references = [_turned_mean(points, turns) for points in sets]
    return turns, references[-1]


def canonical(points: Array) -> Array:
    """Find the rotation to some points' principal axes, each pointing along its longer tail."""
    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    skew = ((centred @ axes) ** 3).sum(axis=0)
    return axes * np.where(skew < 0, -1, 1)


def rotations(sets: Sequence[Array], mode: Array, towards: Array | None = None) -> Array:
    """Find the turn of each draw, given the `mode` of each chain.

    Chains of one mode share a reference. The last set ends as near as a rotation brings it to the
    points `towards`. Without those, mode 0 takes the canonical orientation and the rest follow it.
    """
    chains, draws, _, ndim = sets[0].shape
    result = np.empty((chains, draws, ndim, ndim))
    for number in np.unique(mode):
        # Indexing copies, so the usual case of one mode is spared it.
        of_mode = [points[mode == number] for points in sets] if mode.any() else sets
        turns, mean = _to_own_mean(of_mode)
        if towards is None:
            last_turn = canonical(mean)
            towards = mean @ last_turn
        else:
            last_turn = best_rotation(mean.T @ towards)
        result[mode == number] = turns @ last_turn
    return result


def rotate(points: Array, turns: Array) -> None:
    """Apply each draw's turn in place."""
    for block in _blocks(points):
        points[block] = points[block] @ turns[block]


def _free_axes(sets: Sequence[Array]) -> Array:
    """Give a basis, as columns, of the directions along which no point is pinned."""
    every = 1 + sets[0].shape[1] // _MOST_DRAWS
    some = np.concatenate([points[:, ::every, :_MOST_POINTS] for points in sets], axis=2)
    basis = np.eye(some.shape[-1])
    while basis.shape[1]:
        within = some @ basis
        directions = within / (np.linalg.norm(within, axis=-1, keepdims=True) + 1e-9)
        means = directions.mean(axis=(0, 1))
        lengths = np.linalg.norm(means, axis=1)
        if lengths.max() < _PINNED:
            break
        basis = basis @ null_space(means[[lengths.argmax()]])
    return basis


def rotations_about_pins(sets: Sequence[Array], mode: Array) -> Array | None:
    """Find turns that keep every direction on which the draws agree; None if they agree on all."""
    basis = _free_axes(sets)
    if not basis.shape[1]:
        return None
    projected = [points @ basis for points in sets]
    # Towards the mean as sampled, so that a point which its prior keeps on one side stays there.
    within = rotations(projected, mode, towards=projected[-1].mean(axis=(0, 1)))
    return np.eye(len(basis)) - basis @ basis.T + basis @ within @ basis.T
