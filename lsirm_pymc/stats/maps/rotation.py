"""Varimax and oblimin rotation of item positions."""

import numpy as np
from scipy.optimize import minimize

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.procrustes import best_rotation


def _varimax(w: Array) -> Array:
    """Maximise the variance of the squared coordinates, from several starts."""

    def climb(turn: Array) -> Array:
        for _ in range(300):
            rotated = w @ turn
            turn = best_rotation(
                w.T @ (rotated**3 - rotated * (rotated**2).mean(axis=0)) + damping * turn
            )
        return turn

    # Without it the iteration can swing between two rotations for ever.
    damping = (w**4).sum() / w.shape[1]
    starts = best_rotation(np.random.default_rng(0).normal(size=(5, w.shape[1], w.shape[1])))
    return max(map(climb, starts), key=lambda turn: ((w @ turn) ** 2).var(axis=0).sum())


def _oblimin(w: Array) -> Array:
    """Minimise the products of squared coordinates (direct quartimin), starting from varimax."""
    ndim = w.shape[1]

    def transform(flat: Array) -> Array:
        axes = flat.reshape(ndim, ndim)
        return np.linalg.inv(axes / np.linalg.norm(axes, axis=0)).T

    def criterion(flat: Array) -> float:
        squares = (w @ transform(flat)) ** 2
        return (squares.sum(axis=1) ** 2).sum() - (squares**2).sum()

    return transform(minimize(criterion, _varimax(w).ravel()).x)


def rotation_matrix(w: Array, rotation: str) -> Array:
    """Find the matrix by which to multiply positions; axes go by size, and point to the items."""
    methods = {"varimax": _varimax, "oblimin": _oblimin}
    if rotation not in methods:
        raise ValueError(f"rotation={rotation!r} is unknown. Choose from {list(methods)}.")
    matrix = methods[rotation](w)
    matrix = matrix[:, np.argsort(-((w @ matrix) ** 2).sum(axis=0))]
    return matrix * np.where(((w @ matrix) ** 3).sum(axis=0) < 0, -1, 1)
