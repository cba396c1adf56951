"""A cheap stand-in for the log marginal likelihood of a large table.

With many persons, the log likelihood is nearly quadratic in the right features f of the items:

    log L = log L_0 + gradient . f - f' information f / 2.

The step in the parameters would do for a sharp map. But the answers chiefly tell the mean and the
covariance of a person's etas, and those bend as the parameters move, so that the posterior of a
faint map is a curved ridge. The features therefore also hold the part of the change in that mean
and covariance which the step does not predict. Their scores are the pair scores.

About a model without a map, the same features describe any map that is faint enough.
"""

import numpy as np
from scipy import sparse

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.families.bounded import Bounded
from lsirm_pymc.inference.marginal.asymptotes import Asymptotes
from lsirm_pymc.inference.marginal.model import MarginalModel
from lsirm_pymc.inference.marginal.moments import Moments
from lsirm_pymc.inference.marginal.table import Expansion
from lsirm_pymc.kernel.marginal.item_side import ItemSide

_NUDGE = 1e-5
_AT_ONCE = 16
_CHANCE = 2.0  # the most that chance makes of the pair scores' sums, as a root mean square of z


class Surrogate:
    """The surrogate about an `expansion`, for a model that may have a map which that lacks.

    Methods take stacks of the model's flat item sides.
    """

    def __init__(self, model: MarginalModel, expansion: Expansion) -> None:
        self.expansion = expansion
        self._example = model.compiled.example
        centre = expansion.side
        self.is_faint = centre.size < self._example.size
        # The log of a noisy likelihood is too low by half its variance.
        self.level = expansion.by_person.sum() + expansion.noise / 2
        self._centre = centre.flat()
        self._pairs = len(expansion.gradient) > len(self._centre)
        self._gradient = expansion.gradient.copy()
        if self._pairs and not self.is_faint:
            self._discount_misfit()

        position = self._example.from_flat(np.arange(len(self._example.flat())))
        self._expanded = position._replace(
            slopes=position.slopes[:, : centre.slopes.shape[1]],
            w=position.w[:, : centre.w.shape[1]],
        ).flat()

        parts = model.target.design.parts
        bounded = [k for k, part in enumerate(parts) if isinstance(part.family, Bounded)]
        # A floor can undo a change of the trait's slope, which then adds no covariance.
        of_traits = self._example.slopes.shape[1] - model.n_inner_axes
        self._left_out = of_traits if bounded else 0
        at_centre = self._moments_of(centre.from_flat(self._centre[None]))
        self._moments = at_centre.values()
        self._slopes = self._slopes_of_moments()
        self._transposed = self._slopes.T.tocsr()
        self._asymptotes = [
            Asymptotes(centre, at_centre.mean[0], at_centre.variance[0], parts[k].items, k)
            for k in bounded
        ]

    def _moments_of(self, sides: ItemSide) -> Moments:
        return Moments(sides, self._pairs, self._left_out)

    def _slopes_of_moments(self) -> sparse.csr_array:
        """Give the change in the moments that a step in each number of the item side predicts."""
        size = len(self._centre)
        rows = []
        for first in range(0, size, _AT_ONCE):
            steps = _NUDGE * np.eye(_AT_ONCE, size, first)
            above, below = (
                self._moments_of(self.expansion.side.from_flat(flats)).values()
                for flats in (self._centre + steps, self._centre - steps)
            )
            rows.append(sparse.csr_array(np.where(abs(above - below) > 1e-13, above - below, 0)))
        return sparse.vstack(rows, format="csr")[:size] / (2 * _NUDGE)

    def _discount_misfit(self) -> None:
        """Shrink the pair scores' sums if they show more dependence than the model can take up.

        Only other terms, which the features lack, would keep so large a misfit from bending the
        surrogate away from its peak.
        """
        of_pairs = self._gradient[len(self._centre) :]
        variances = self.expansion.information.diagonal()[len(self._centre) :]
        seen = variances > 0
        of_pairs *= min(1, _CHANCE**2 / np.mean(of_pairs[seen] ** 2 / variances[seen]))

    def _features(self, flats: Array) -> tuple[Array, Moments]:
        n_items = len(self._example.beta)
        sides = self._example.from_flat(flats)
        moments = self._moments_of(sides)
        step = flats[:, self._expanded] - self._centre
        unpredicted = moments.values() - self._moments - (self._transposed @ step.T).T
        step = np.ascontiguousarray(step)
        steps = self.expansion.side.from_flat(step)
        steps.beta[:] += unpredicted[:, :n_items]  # an eta's mean has the score of its beta
        for asymptotes in self._asymptotes:
            asymptotes.add_steps(sides, moments.mean, steps)
        return np.hstack([step, unpredicted[:, n_items:]]), moments

    def features(self, flats: Array) -> Array:
        """Compute the features."""
        few = np.array_split(flats, -(-len(flats) // _AT_ONCE))
        return np.vstack([self._features(some)[0] for some in few])

    def informed(self, features: Array) -> Array:
        """Multiply rows of features by the information."""
        return features.astype("float32") @ self.expansion.information

    def _values(self, features: Array, fall: Array) -> Array:
        return self.level + ((self._gradient - fall / 2) * features).sum(axis=1)

    def values(self, flats: Array) -> Array:
        """Give the log likelihood."""
        features = self.features(flats)
        return self._values(features, self.informed(features))

    def with_gradients(self, flats: Array) -> tuple[Array, Array]:
        """Give the log likelihood and its gradient."""
        features, moments = self._features(flats)
        fall = self.informed(features)
        of_step, of_pairs = np.hsplit(self._gradient - fall, [len(self._centre)])
        of_steps = self.expansion.side.from_flat(of_step)
        of_moments = np.hstack([of_steps.beta, of_pairs])

        gradients = np.zeros(flats.shape)
        gradients[:, self._expanded] = of_step - (self._slopes @ of_moments.T).T
        total = self._example.from_flat(gradients)
        for asymptotes in self._asymptotes:
            sides = self._example.from_flat(flats)
            asymptotes.add_gradient(sides, moments.mean, of_steps, total, of_moments)
        moments.add_gradient(of_moments, total)
        return self._values(features, fall), gradients
