"""The bend that guessing puts into the likelihood.

An item's floor, easiness and slope can change together and leave its curve almost as it was. That
ridge is bent, but the likelihood is nearly quadratic in the curve itself. So whatever a step does
not predict of the curve's change is turned into a further step, by weighted least squares.
"""

import numpy as np
from scipy.special import expit

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.kernel.marginal.item_side import ItemSide

_TRAIT, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_DAMPING = np.diag([1e-6, 1e-4, 2e-3, 2e-3])  # keeps out of directions that the answers do not see


class Asymptotes:
    """The curves of some `items`, whose floors and ceilings are the auxiliary array of this number.

    Each is a function of four numbers: the mean eta, the slope, the floor and the ceiling. Methods
    take stacks of item sides and of their mean etas.
    """

    def __init__(
        self, centre: ItemSide, mean: Array, variance: Array, items: Array, number: int
    ) -> None:
        self._items = items
        self._number = number
        slopes = centre.slopes[items]
        length = np.linalg.norm(slopes, axis=1, keepdims=True)
        self._direction = slopes / length
        self._of_the_map = np.maximum(variance[items, None] - length**2, 0)
        self._centre = self._numbers(centre.from_flat(centre.flat()[None]), mean[None])
        (self._curve,), (self._slopes,) = self._curves(self._centre)
        precision = _WEIGHTS / _WEIGHTS.sum() / np.maximum(self._curve * (1 - self._curve), 1e-4)
        weighted = self._slopes * precision[:, None]
        self._fit = np.linalg.solve(weighted @ self._slopes.swapaxes(1, 2) + _DAMPING, weighted)

    def _numbers(self, sides: ItemSide, mean: Array) -> Array:
        slopes = sides.slopes[:, self._items, : self._direction.shape[1]]
        asymptotes = sides.auxiliary[self._number].reshape(len(mean), -1, 2)
        return np.dstack([mean[:, self._items], (slopes * self._direction).sum(axis=2), asymptotes])

    def _curves(self, numbers: Array) -> tuple[Array, Array]:
        """Give the curves as (side, item, trait), and slopes as (side, item, number, trait)."""
        mean, slope, low, high = np.moveaxis(numbers[..., None], 2, 0)
        spread = np.sqrt(slope**2 + self._of_the_map)
        rising = expit(mean + spread * _TRAIT)
        of_eta = (high - low) * rising * (1 - rising)
        slopes = [of_eta, of_eta * _TRAIT * slope / spread, 1 - rising, rising]
        return low + (high - low) * rising, np.stack(slopes, axis=2)

    def add_steps(self, sides: ItemSide, mean: Array, steps: ItemSide) -> None:
        """Add the further steps to `steps`."""
        numbers = self._numbers(sides, mean)
        predicted = np.einsum("sin,int->sit", numbers - self._centre, self._slopes)
        unpredicted = self._curves(numbers)[0] - self._curve - predicted
        further = np.einsum("int,sit->sin", self._fit, unpredicted)
        steps.beta[:, self._items] += further[..., 0]
        steps.slopes[:, self._items] += further[..., [1]] * self._direction
        steps.auxiliary[self._number][:] += further[..., 2:].reshape(len(mean), -1)

    def add_gradient(
        self, sides: ItemSide, mean: Array, of_steps: ItemSide, total: ItemSide, of_mean: Array
    ) -> None:
        """Add to `total` and `of_mean` what the gradient in the steps gives by way of those."""
        of_curve = np.einsum("sin,int->sit", self._numbers(of_steps, of_steps.beta), self._fit)
        change = self._curves(self._numbers(sides, mean))[1] - self._slopes
        gradient = np.einsum("sit,sint->sin", of_curve, change)
        of_mean[:, self._items] += gradient[..., 0]
        n_slopes = self._direction.shape[1]
        total.slopes[:, self._items, :n_slopes] += gradient[..., [1]] * self._direction
        total.auxiliary[self._number][:] += gradient[..., 2:].reshape(len(mean), -1)
