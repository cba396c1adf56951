"""The persons' prior, as the way from a standard normal x to their traits and position.

A respondent's x holds, wave after wave, one number for each trait and axis. Each coordinate is
first correlated over the waves. That gives each row a standard normal e, and

    (theta, z) = mean + sd (root e)

with the mean and SD of the row's group and wave. Without waves, each row is a respondent.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Tensor
from lsirm_pymc.core.trait_shape import shaped
from lsirm_pymc.kernel.predictor import STEP
from lsirm_pymc.kernel.structure import Structure

POPULATION_PRIOR = (
    "population_mean",
    "population_sd",
    "population_position",
    "position_slope",
    "wave_correlation",
    "position_stability",
)


def autoregression_root(correlation: Tensor, n_waves: int) -> Tensor:
    """Give the Cholesky root of a series in which each wave has this correlation with the last."""
    wave = np.arange(n_waves)
    lag = np.maximum(wave[:, None] - wave, 0)
    fresh = (wave == 0) + (wave > 0) * (1 - correlation**2) ** 0.5
    return np.tri(n_waves) * correlation**lag * fresh


def _over_waves(structure: Structure, prior: Mapping[str, Array]) -> Array:
    size = structure.n_traits + structure.ndim
    if structure.wave is None or "wave_correlation" not in prior:
        return np.eye(size)
    is_trait = np.arange(size) < structure.n_traits
    of_traits = np.linalg.cholesky(prior["wave_correlation"])
    of_axes = autoregression_root(prior.get("position_stability", np.zeros(())), len(of_traits))
    return np.kron(of_traits, np.diag(is_trait)) + np.kron(of_axes, np.diag(~is_trait))  # type: ignore[arg-type]


class Placing(NamedTuple):
    """One draw of that way.

    Attributes
    ----------
    mean, sd : ndarray
        By row and coordinate.
    root : ndarray
        Of the correlations between a row's coordinates.
    shape : ndarray or None
        That of a trait which is not normal.
    over_waves : ndarray
        Turns a respondent's x into their e at every wave, end to end.
    """

    mean: Array
    sd: Array
    root: Array
    shape: Array | None
    over_waves: Array

    @classmethod
    def of(cls, structure: Structure, prior: Mapping[str, Array], n_rows: int) -> Self:
        """Read it from what a draw has of `TRAIT_PRIOR` and `POPULATION_PRIOR`."""
        traits = slice(structure.n_traits)
        axes = slice(structure.n_traits, None)
        abilities = np.flatnonzero(structure.abilities)
        size = structure.n_traits + structure.ndim
        mean = np.zeros((n_rows, size))
        sd = np.ones((n_rows, size))
        root = np.eye(size)

        sd[:, traits] = prior.get("sigma_theta", 1.0)
        if "population_mean" in prior:
            mean[:, abilities] = prior["population_mean"][structure.classes].reshape(n_rows, -1)
            sd[:, abilities] = prior["population_sd"][structure.classes].reshape(n_rows, -1)
        if "theta_mean" in prior:
            mean[:, abilities] += prior["theta_mean"][:, None]
        if "population_position" in prior:
            mean[:, axes] = prior["population_position"][structure.classes]
        if "position_slope" in prior:
            mean[:, axes] += structure.position_covariates @ prior["position_slope"]
        if "trait_correlation" in prior:
            root[traits, traits] = np.linalg.cholesky(prior["trait_correlation"])
        return cls(mean, sd, root, prior.get("trait_shape"), _over_waves(structure, prior))

    @property
    def n_waves(self) -> int:
        """The number of waves that x has."""
        return len(self.over_waves) // len(self.root)

    def in_rows(self, x: Array, respondent: Array, wave: Array) -> Array:
        """Turn x, as (respondent, coordinate, node), into the e of some rows."""
        by_wave = self.over_waves.astype(x.dtype) @ x
        return by_wave.reshape(len(x), self.n_waves, len(self.root), -1)[respondent, wave]

    def values(self, e: Array, rows: Array | slice = slice(None)) -> Array:
        """Turn the e of some rows, as (row, coordinate, node), into their traits and position."""
        if self.shape is not None:
            e = np.concatenate([shaped(e[:, :1], self.shape), e[:, 1:]], axis=1, dtype=e.dtype)
        if np.tril(self.root, -1).any():
            e = self.root.astype(e.dtype) @ e
        mean, sd = (x[rows, :, None].astype(e.dtype) for x in (self.mean, self.sd))
        return mean + sd * e

    def chain_rule(self, e: Array, gradient: Array) -> Array:
        """Turn a gradient in all rows' `values` into one in their e, as (row, coordinate)."""
        gradient = (gradient * self.sd) @ self.root
        if self.shape is not None:
            rise = shaped(e[:, 0] + STEP, self.shape) - shaped(e[:, 0] - STEP, self.shape)
            gradient[:, 0] *= rise / (2 * STEP)
        return gradient
