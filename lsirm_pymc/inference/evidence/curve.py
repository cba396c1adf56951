"""The curve log p(y | gamma) from its slopes on a grid, and what follows from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.special import expit, logit, logsumexp

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.priors import Priors

NEEDED = np.log(10)
NOT_NEEDED = np.log(1 / 3)
_REPLICATES = 200
_NEGLIGIBLE = 1e-4  # posterior mass that would not earn one draw


def log_prior(priors: Priors, log_gamma: Array | float) -> Array:
    """Give the weighted log densities of the spike and of the slab, along a new first axis."""
    return np.array(
        [
            np.log1p(-priors.slab_weight) + stats.norm.logpdf(log_gamma, *priors.spike),
            np.log(priors.slab_weight) + stats.norm.logpdf(log_gamma, *priors.gamma),
        ]
    )


def prior_slope(priors: Priors, log_gamma: float) -> float:
    """Give the derivative of the mixture's log density in log gamma."""
    (means, sds) = np.transpose([priors.spike, priors.gamma])
    sides = log_prior(priors, log_gamma)
    return float(np.exp(sides - logsumexp(sides)) @ ((means - log_gamma) / sds**2))


def priors_cross(priors: Priors) -> float:
    """Find the log gamma above the spike's centre from which the slab's prior is the larger."""
    means, sds = np.transpose([priors.spike, priors.gamma])
    grid = np.linspace(priors.spike[0], (means + 6 * sds).max(), 4000)
    spike, slab = log_prior(priors, grid)
    return float(grid[(slab > spike).argmax()] if (slab > spike).any() else means.mean())


def verdicts_near(log_bayes_factor: float, error: float) -> set[str]:
    """Give the verdicts within two errors of a log Bayes factor."""
    return {
        "needed" if end > NEEDED else "not needed" if end < NOT_NEEDED else "unclear"
        for end in (log_bayes_factor - 2 * error, log_bayes_factor + 2 * error)
    }


class Level(NamedTuple):
    """The log of the posterior's mass above `log_gamma` over p(y | gamma = 0), and its error."""

    log_gamma: float
    value: float
    error: float


@dataclass(frozen=True)
class Curve:
    """Slopes of log p(y | gamma), with their Monte Carlo errors, at increasing `gamma` from 0.

    With a `level`, the slopes between its gamma and the posterior's peak give way so that the curve
    meets it. That is where the map changes from one arrangement to another, and chains can lag.

    If gamma has a sign, the curve is for one, and `both_signs` is the Bayes factor of the two
    together over that of this one.
    """

    gamma: Array
    slope: Array
    error: Array
    priors: Priors
    level: Level | None = None
    both_signs: float = 1.0

    def _mass_above(self, log_gamma: float, slopes: Array, method: type = CubicSpline) -> Array:
        """Give the log of the posterior's mass above a point, over p(y | gamma = 0)."""
        prior = logsumexp(log_prior(self.priors, self.log_gamma), axis=0)
        above = self.log_gamma >= log_gamma
        curve = self._integral(np.exp(self.log_gamma[above]), slopes, method)
        return logsumexp(curve + prior[above] - logsumexp(prior), axis=-1)

    def level_at(self, log_gamma: float) -> Level:
        """Give the level that the slopes imply."""
        value = self._mass_above(log_gamma, self._slopes)
        error = self._mass_above(log_gamma, self._replicates).std()
        return Level(log_gamma, float(value), float(error))

    def _levelled(self, slopes: Array, errors: Array | float, method: type = CubicSpline) -> Array:
        """Make slopes meet the level, shifted by so many of its errors."""
        if self.level is None:
            return slopes
        beyond = self.gamma >= np.exp(self.level.log_gamma)
        height = np.where(beyond, self._integral(self.gamma, self.slope), -np.inf)
        peak = max(int(height.argmax()), 1)
        first = min(int(beyond.argmax()), peak - 1)
        give = np.zeros(len(self.gamma))
        give[first:peak] = self.error[first:peak] / self.error[first:peak].max()
        wanted = self.level.value + self.level.error * errors
        for _ in range(4):
            now, moved = (
                self._mass_above(self.level.log_gamma, x, method) for x in (slopes, slopes + give)
            )
            slopes = slopes + ((wanted - now) / (moved - now))[..., None] * give
        return slopes

    @cached_property
    def _slopes(self) -> Array:
        return self._levelled(self.slope, 0.0)

    def _integral(self, gamma: Array, slopes: Array, method: type = CubicSpline) -> Array:
        inside = method(self.gamma, slopes, axis=-1).antiderivative()(
            np.minimum(gamma, self.gamma[-1])
        )
        return inside + np.minimum(slopes[..., -1:], 0) * np.maximum(gamma - self.gamma[-1], 0)

    def at(self, gamma: Array) -> Array:
        """Give log p(y | gamma) - log p(y | 0); past the grid it runs straight, never upwards."""
        return self._integral(gamma, self._slopes)

    @cached_property
    def _replicates(self) -> Array:
        noise = np.random.default_rng(0).normal(size=(_REPLICATES, len(self.gamma) + 1))
        noise /= noise.std(axis=0)
        return self._levelled(self.slope + self.error * noise[:, 1:], noise[:, 0])

    def error_at(self, gamma: Array) -> Array:
        """Give the Monte Carlo error of `at`."""
        return self._integral(gamma, self._replicates).std(axis=0)

    @cached_property
    def log_gamma(self) -> Array:
        """A fine, even grid over all of the prior."""
        means, sds = np.transpose([self.priors.spike, self.priors.gamma])
        top = max((means + 6 * sds).max(), np.log(self.gamma[-1]))
        return np.linspace((means - 6 * sds).min(), top, 4000)

    @cached_property
    def log_posterior(self) -> Array:
        """The log posterior mass at each point of `log_gamma`."""
        joint = logsumexp(log_prior(self.priors, self.log_gamma), axis=0)
        joint += self.at(np.exp(self.log_gamma))
        return joint - logsumexp(joint)

    def _answers(self, slopes: Array, method: type = CubicSpline) -> Array:
        """Compute the slab's log Bayes factor against gamma = 0, and its posterior log odds."""
        curve = self._integral(np.exp(self.log_gamma), slopes, method)
        spike, slab = (
            logsumexp(curve + side - logsumexp(side), axis=-1)
            for side in log_prior(self.priors, self.log_gamma)
        )
        return np.array(
            [slab + np.log(self.both_signs), slab - spike + logit(self.priors.slab_weight)]
        )

    @cached_property
    def _summary(self) -> tuple[Array, Array, float]:
        answers = self._answers(self._slopes)
        replicates = self._answers(self._replicates)
        # A cruder way to interpolate shows how much the grid's coarseness matters.
        crude = self._levelled(self.slope, 0.0, PchipInterpolator)
        other = (answers + self._answers(crude, PchipInterpolator)) / 2
        error = np.hypot(replicates.std(axis=1), answers - other)
        on_probability = np.hypot(expit(replicates[1]).std(), expit(answers[1]) - expit(other[1]))
        return answers, error, float(on_probability)

    @property
    def log_bayes_factor(self) -> tuple[float, float]:
        """The slab against gamma = 0, and its error."""
        return float(self._summary[0][0]), float(self._summary[1][0])

    @property
    def inclusion(self) -> tuple[float, float]:
        """The posterior probability of the slab, and its error."""
        return float(expit(self._summary[0][1])), self._summary[2]

    @property
    def verdicts(self) -> set[str]:
        """The verdicts within two errors of the log Bayes factor."""
        return verdicts_near(*self.log_bayes_factor)

    @property
    def extent(self) -> Array:
        """The values of gamma between which the curve is known."""
        return self.gamma[[0, -1]]

    def cut(self) -> float:
        """Find the log gamma that parts spike from slab.

        That is the floor of the posterior's valley or, without one, where the two priors cross.
        """
        grid = self.log_gamma
        height = self.log_posterior
        cut = int(np.searchsorted(grid, priors_cross(self.priors)))
        rise = height[cut:] - np.minimum.accumulate(height[cut:])
        if rise.max() > 0:
            cut += int(height[cut : cut + int(rise.argmax())].argmin())
        return float(grid[cut])

    def weight_above(self, log_gamma: float) -> float:
        """Give the posterior probability that log gamma lies above a value."""
        return float(np.exp(logsumexp(self.log_posterior[self.log_gamma >= log_gamma])))

    def is_negligible_below(self, log_gamma: float) -> bool:
        """Tell whether the posterior below a value is not worth sampling."""
        return self.weight_above(log_gamma) > 1 - _NEGLIGIBLE
