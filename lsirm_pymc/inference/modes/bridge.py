"""Bridge sampling: a density's integral, from its own draws and those of a fitted normal."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.modes.standardise import Standardiser
from lsirm_pymc.kernel.marginal.quadrature import evenly_spaced
from lsirm_pymc.results.record import Estimate


def solve_bridge(own: Array, fitted: Array) -> Estimate:
    """Estimate the log integral by the optimal bridge of Meng and Wong (1996).

    Both arrays hold log(density / fitted density): `own` at the density's draws, as (fold, draw)
    in the order drawn, and `fitted` at the fitted normal's. An own draw at -inf lies outside the
    set that is being weighed, and is left out.
    """
    inside = own[np.isfinite(own)]
    possible = fitted[np.isfinite(fitted)]
    if not len(inside) or not len(possible):
        return Estimate(-math.inf, 0.0)  # the set lies elsewhere than these draws
    log_share = math.log(len(inside) / len(fitted))

    def sides(log_integral: float) -> tuple[Array, Array]:
        """Give each draw's probability of having come from the other side."""
        return expit(log_integral - inside - log_share), expit(fitted - log_integral + log_share)

    def imbalance(log_integral: float) -> float:
        from_own, from_fitted = sides(log_integral)
        return from_fitted.sum() - from_own.sum()

    finite = np.concatenate([inside, possible])
    value = brentq(imbalance, finite.min() - 50, finite.max() + 50)
    both = np.concatenate(sides(value))
    overlap = (both * (1 - both)).sum()
    if overlap < 1:
        # The two sides never meet. The integral is midway if their spreads are alike.
        low = float(np.median(possible))
        high = float(np.median(inside))
        return Estimate((low + high) / 2, max((high - low) / 10, 1.5))
    independent = max(1 / overlap - 1 / len(inside) - 1 / len(fitted), 0)
    # Half of that variance comes from the density's own draws, which are correlated.
    effective = array_stats.ess(np.maximum(own, inside.min()), chain_axis=0, draw_axis=1)
    return Estimate(value, math.sqrt(independent * (1 + max(own.size / effective, 1)) / 2))


class Bridge:
    """Estimates the log integral of `log_density`, more precisely each time it is asked.

    Each of the `folds` of its draws is set against the normal of a standardiser that was fitted
    without it, since one fitted to the same draws would flatter them.
    """

    def __init__(
        self,
        log_density: Callable[[Array], Array],
        folds: Array,
        standardisers: Sequence[Standardiser],
    ) -> None:
        self._log_density = log_density
        self._folds = folds
        self._standardisers = standardisers
        self._own = np.full(folds.shape[:2], np.nan)
        self._fitted = np.empty(0)

    @property
    def used(self) -> int:
        """The number of draws on either side so far."""
        return len(self._fitted)

    @property
    def exhausted(self) -> bool:
        """Whether every draw has been used."""
        return self.used == self._own.size

    def estimate(self, count: int, rng: np.random.Generator) -> Estimate:
        """Bring each side to `count` draws, evenly spaced, or to all there are."""
        folds, _, size = self._folds.shape
        unused = np.flatnonzero(np.isnan(self._own[0]))
        more = min(-(-(count - self.used) // folds), len(unused))
        at = unused[evenly_spaced(len(unused), more)]
        points = []
        log_normal = []
        for fold, standardiser in zip(self._folds, self._standardisers, strict=True):
            standard = np.vstack(
                [standardiser.to_standard(fold[at]), rng.normal(size=(more, size))]
            )
            wide, log_jacobian = standardiser.from_standard(standard)
            points.append(wide)
            exponent = (standard**2).sum(axis=1) + size * math.log(math.tau)
            log_normal.append(-exponent / 2 - log_jacobian)
        ratios = self._log_density(np.concatenate(points)).reshape(folds, -1) - log_normal
        self._own[:, at] = ratios[:, :more]
        self._fitted = np.append(self._fitted, ratios[:, more:])
        return solve_bridge(self._own[:, ~np.isnan(self._own[0])], self._fitted)
