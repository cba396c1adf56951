"""The evidence for a map so clear that log p(y | gamma) matters only about its peak."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.inference.evidence.curve import log_prior, verdicts_near

_SHOWN = 4.0  # SDs on either side
_MEAN_ERROR = 0.1  # in SDs, at the fewest effective draws with which a fit has converged


@dataclass(frozen=True)
class Peak:
    """A posterior of log gamma that is normal, read as a `Curve` is.

    `level` is the log of the posterior's mass over p(y | gamma = 0), and `error` is its error.
    """

    mean: float
    sd: float
    level: float
    error: float
    priors: Priors

    @property
    def extent(self) -> Array:
        """The values of gamma between which the curve is known."""
        return np.exp(self.mean + _SHOWN * self.sd * np.array([-1, 1]))

    def at(self, gamma: Array) -> Array:
        """Give log p(y | gamma) - log p(y | 0)."""
        posterior = stats.norm.logpdf(np.log(gamma), self.mean, self.sd)
        return self.level + posterior - logsumexp(log_prior(self.priors, np.log(gamma)), axis=0)

    def error_at(self, gamma: Array) -> Array:
        """Give the error of `at`."""
        return np.full(len(gamma), self.error)

    @property
    def inclusion(self) -> tuple[float, float]:
        """The posterior probability of the slab, and its error."""
        points, weights = np.polynomial.hermite_e.hermegauss(20)
        means = self.mean + np.array([[0.0], [_MEAN_ERROR * self.sd]])
        spike, slab = log_prior(self.priors, means + self.sd * points)
        here, beside = np.average(expit(slab - spike), axis=1, weights=weights)
        return float(here), float(abs(beside - here))

    @property
    def log_bayes_factor(self) -> tuple[float, float]:
        """The slab against gamma = 0, and its error."""
        return self.level + float(np.log(self.inclusion[0] / self.priors.slab_weight)), self.error

    @property
    def verdicts(self) -> set[str]:
        """The verdicts within two errors of the log Bayes factor."""
        return verdicts_near(*self.log_bayes_factor)
