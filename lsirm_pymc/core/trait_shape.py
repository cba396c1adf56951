"""A trait that is not normal, as a rising curve of a standard normal x.

The curve is a sum of five smooth ramps, each with a steepness of its own. Equal steepness gives x
itself. Other choices skew the trait, or make its tails heavier or lighter.
"""

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Tensor

_KNOTS = (-1.5, -0.5, 0.5, 1.5)
_SOFTNESS = 0.6
N_RAMPS = len(_KNOTS) + 1


def _ramps[T: Tensor](x: T) -> list[T]:
    hinges = [x] + [(x - knot + ((x - knot) ** 2 + _SOFTNESS**2) ** 0.5) / 2 for knot in _KNOTS]
    return [hinges[k] - hinges[k + 1] for k in range(len(_KNOTS))] + [hinges[-1]]


def _moments_of_ramps() -> tuple[Array, Array]:
    x, weights = np.polynomial.hermite_e.hermegauss(150)
    ramps = np.array(_ramps(x))
    return np.average(ramps, axis=1, weights=weights), np.cov(ramps, aweights=weights, ddof=0)


_MEANS, _COVARIANCE = _moments_of_ramps()
_ROOT = np.linalg.cholesky(_COVARIANCE)
_WHITENING = np.linalg.inv(_ROOT)


def basis[T: Tensor](x: T) -> list[T]:
    """Give combinations of the ramps that have mean 0 and variance 1, and are uncorrelated."""
    centred = [ramp - mean for ramp, mean in zip(_ramps(x), _MEANS.tolist(), strict=True)]
    return [
        sum(weight * ramp for weight, ramp in zip(row, centred, strict=True))  # type: ignore[misc]
        for row in _WHITENING.tolist()
    ]


def shape_from[T: Tensor](steepness: T) -> T:
    """Give the weights on the `basis` for ramps of this steepness. The trait then has SD 1."""
    weights = (steepness[:, None] * _ROOT).sum(axis=0)
    return weights / (weights**2).sum() ** 0.5


def shaped[T: Tensor](x: T, shape: Tensor) -> T:
    """Turn x into the trait, given the weights on the `basis`."""
    return sum(shape[k] * function for k, function in enumerate(basis(x)))  # type: ignore[return-value]
