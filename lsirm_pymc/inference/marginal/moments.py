"""The mean and covariance of the etas over persons, with their gradient."""

from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.kernel.marginal.item_side import ItemSide

_PLACES = 256


@cache
def _normal_places(ndim: int) -> Array:
    """Spread places evenly over the standard normal, with exactly its mean and covariance."""
    half = ndtri(qmc.Sobol(ndim, rng=0).random(_PLACES // 2))
    places = np.vstack([half, -half])
    return places @ np.linalg.inv(np.linalg.cholesky(places.T @ places / _PLACES)).T


@cache
def _pairs(n_items: int) -> tuple[Array, ...]:
    return np.triu_indices(n_items)


class Moments:
    """Those of a stack of item sides.

    The covariance is there only with `pairs`, and leaves out the first so many slopes.
    """

    def __init__(self, sides: ItemSide, pairs: bool, left_out: int) -> None:
        self._sides = sides
        self._pairs = pairs
        self._left_out = left_out
        self._gamma = sides.gamma[:, None, None]
        self._distance = np.zeros((*sides.beta.shape, 1))
        if ndim := sides.w.shape[2]:
            self._places = _normal_places(ndim)
            squares = (sides.w**2).sum(axis=2, keepdims=True) - 2 * sides.w @ self._places.T
            self._distance = np.sqrt(np.abs(squares + (self._places**2).sum(axis=1)))
        mean_distance = self._distance.mean(axis=2, keepdims=True)
        self._deviation = self._distance - mean_distance
        self.mean = sides.beta - (self._gamma * mean_distance)[..., 0]

    @property
    def variance(self) -> Array:
        """Each eta's variance, with all slopes."""
        of_distance = ((self._gamma * self._deviation) ** 2).mean(axis=2)
        return (self._sides.slopes**2).sum(axis=2) + of_distance

    def values(self) -> Array:
        """Give the means, and then the covariance of each pair i <= k."""
        if not self._pairs:
            return self.mean
        slopes = self._sides.slopes[..., self._left_out :]
        of_distances = self._deviation @ self._deviation.swapaxes(1, 2) / _PLACES
        covariance = slopes @ slopes.swapaxes(1, 2) + self._gamma**2 * of_distances
        return np.hstack([self.mean, covariance[:, *_pairs(self.mean.shape[1])]])

    def add_gradient(self, of_values: Array, total: ItemSide) -> None:
        """Add to `total` the gradient in the item sides, from that in the `values`."""
        sides = self._sides
        count, n_items = sides.beta.shape
        total.beta[:] += of_values[:, :n_items]
        of_penalty = np.zeros(self._distance.shape)  # which is gamma times the distance
        if self._pairs:
            of_covariance = np.zeros((count, n_items, n_items))
            rows, columns = _pairs(n_items)
            of_covariance[:, rows, columns] = of_values[:, n_items:]
            of_covariance = of_covariance + of_covariance.swapaxes(1, 2)
            first = self._left_out
            total.slopes[..., first:] += of_covariance @ sides.slopes[..., first:]
            of_penalty = (self._gamma * of_covariance) @ self._deviation
        of_penalty -= of_values[:, :n_items, None]
        if sides.w.shape[2]:
            total.gamma[:] += np.einsum("sip,sip->s", of_penalty, self._distance) / _PLACES
            pull = of_penalty / self._distance
            along = pull.sum(axis=2, keepdims=True) * sides.w - pull @ self._places
            total.w[:] += self._gamma * along / _PLACES
