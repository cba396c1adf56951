"""Procrustes alignment: one rotation or reflection about the origin for each draw."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import ortho_group

from lsirm_pymc.inference.compile.target import Target

type Array = np.ndarray

_ROUNDS = 4
_NUMBERS_AT_ONCE = 500_000


def best_rotation(cross: Array) -> Array:
    """Find the orthogonal R that brings X R closest to Y, given X'Y; also for stacks of them."""
    left, _, right = np.linalg.svd(cross)
    return left @ right


def _to_own_mean(sets: Sequence[Array]) -> tuple[Array, Array]:
    """Rotate (chain, draw) configurations towards their own mean, and give its last set.

    The sets of points count equally, however many there are in each.
    """
    reference = [x[0, -1] for x in sets]
    for _ in range(_ROUNDS):
        pairs = zip(sets, reference, strict=True)
        turns = best_rotation(np.sum([x.swapaxes(-1, -2) @ to / len(to) for x, to in pairs], 0))
        reference = [np.zeros(x.shape[2:]) for x in sets]
        for x, total in zip(sets, reference, strict=True):
            for at in _blocks(x):
                total += (x[at] @ turns[at]).sum(axis=0) / turns[..., 0, 0].size
    return turns, reference[-1]


def _blocks(x: Array) -> list[tuple[int, slice]]:
    step = 1 + _NUMBERS_AT_ONCE // x[0, 0].size
    return [
        (chain, slice(k, k + step)) for chain in range(len(x)) for k in range(0, x.shape[1], step)
    ]


def canonical(w: Array) -> Array:
    """Find the rotation to the items' principal axes, each pointing along its longer tail."""
    centred = w - w.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    return axes * np.where(((centred @ axes) ** 3).sum(axis=0) < 0, -1, 1)


def rotations(sets: Sequence[Array], mode: Array) -> Array:
    """Find the rotation of each draw of some (chain, draw, point, axis) arrays.

    Chains of one mode share a reference. Mode 0 ends with its last set in the canonical
    orientation, and the others as near to it as a rotation brings them.
    """
    main = None
    result = np.empty((*sets[0].shape[:2], *sets[0].shape[3:] * 2))
    for number in np.unique(mode):
        # Indexing copies, so the usual case of one mode is spared it.
        turns, mean = _to_own_mean([x[mode == number] if mode.any() else x for x in sets])
        last = canonical(mean) if main is None else best_rotation(mean.T @ main)
        main = mean @ last if main is None else main
        result[mode == number] = turns @ last
    return result


def rotate(x: Array, turns: Array) -> None:
    """Apply each draw's rotation in place."""
    for at in _blocks(x):
        x[at] = x[at] @ turns[at]


def rotation_is_free(target: Target, x: Array) -> bool:
    """Tell whether turning the map leaves the posterior alone, as it does unless a user pins it."""
    if not {"z", "w"} <= set(target.shapes):
        return False
    if not target.altered:
        return True
    ndim = target.shapes["w"][1]
    before = target.density(x)[0]
    for turn in (-np.eye(ndim), *(ortho_group.rvs(ndim, 3, random_state=0) if ndim > 1 else ())):
        turned = x.copy()
        for name in "zw":
            target.view(turned, name)[:] = target.view(x, name) @ turn
        if abs(target.density(turned)[0] - before) > 0.01 + 1e-7 * abs(before):
            return False
    return True
