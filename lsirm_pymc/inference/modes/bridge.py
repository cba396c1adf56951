"""Bridge sampling: a density's integral, from its own draws and those of a fitted normal."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit

from lsirm_pymc.inference.standardise import Standardiser
from lsirm_pymc.kernel.quadrature import evenly_spaced

type Array = np.ndarray


class Estimate(NamedTuple):
    """A value and its Monte Carlo error."""

    value: float
    error: float


def solve_bridge(own: Array, fitted: Array) -> Estimate:
    """Estimate the log integral by the optimal bridge of Meng and Wong (1996).

    Both arrays hold log(density / fitted density), equally many: `own` at the density's draws, as
    (fold, draw) in the order drawn, and `fitted` at the fitted normal's.
    """

    def imbalance(log_integral: float) -> float:
        return expit(fitted - log_integral).sum() - expit(log_integral - own).sum()

    finite = np.concatenate([own.ravel(), fitted[np.isfinite(fitted)]])
    value = brentq(imbalance, finite.min() - 50, finite.max() + 50)
    from_own, from_fitted = expit(value - own), expit(fitted - value)
    overlap = (from_own * (1 - from_own)).sum() + (from_fitted * (1 - from_fitted)).sum()
    if overlap < 1:
        # The two sides never meet. The integral is midway if their spreads are alike.
        low, high = float(np.median(fitted)), float(np.median(own))
        if not math.isfinite(low):
            return Estimate(value, math.inf)
        return Estimate((low + high) / 2, max((high - low) / 10, 1.5))
    independent = max(1 / overlap - 2 / own.size, 0)
    # Half of that variance comes from the density's own draws, which are correlated.
    correlation = max(own.size / array_stats.ess(own, chain_axis=0, draw_axis=1), 1)
    return Estimate(value, math.sqrt(independent * (1 + correlation) / 2))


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
        self._log_density, self._folds, self._standardisers = log_density, folds, standardisers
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
        points, log_normal = [], []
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
