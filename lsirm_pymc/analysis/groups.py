"""`contrast_groups`: do groups of persons lie in different places on the map?"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.analysis.displacement import displacement
from lsirm_pymc.analysis.draws import CI_PROB, Fit, affordable, interval

type Array = np.ndarray

_MOST_GROUPS = 30
_PER_DRAW = 8  # draws of a group's mean for each draw of the fit
_POOLED = 10  # persons' worth of weight that the pooled scatter has in each group's


@dataclass(frozen=True, repr=False, eq=False)
class GroupContrast:
    """Mean positions of groups of persons.

    Attributes
    ----------
    positions : DataFrame
        Each group's size and mean position, with intervals.
    contrasts : DataFrame
        For each two groups, the ``shift`` between their means (gamma times distance) with its
        interval, and the ``probability`` of the largest credible region that excludes no shift.
    """

    positions: pd.DataFrame
    contrasts: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self.positions.round(2)}\n\n{self.contrasts.round(2)}"


def _cross(a: Array, b: Array) -> Array:
    """Average the outer products of (..., person, axis) over the persons."""
    return a.swapaxes(-1, -2) @ b / a.shape[-2]


def _group_means(latent: Array, members: Mapping[Any, Array]) -> dict[Any, Array]:
    """Draw each group's mean, given (draw, person, axis) of traits and positions under one prior.

    That prior shrinks a person's posterior mean m to R times their true place, plus noise, where R
    is the matrix of reliabilities. A group's average m is thus normal about R times its true mean,
    with the variance of a mean of so many persons. The prior of a true mean is that of a person.
    """
    rng = np.random.default_rng(0)
    latent = latent - latent.mean(axis=1, keepdims=True)
    means = latent.mean(axis=0)
    errors, prior = latent - means, np.linalg.inv(_cross(latent, latent))
    blur = _cross(errors, errors).mean(axis=0)
    reliability = _cross(means, latent) @ prior
    about_own = {name: means[rows] - means[rows].mean(axis=0) for name, rows in members.items()}
    squares = {name: x.T @ x for name, x in about_own.items()}
    pooled = sum(squares.values()) / (sum(map(len, members.values())) - len(members))

    found = {}
    for name, rows in members.items():
        n = len(rows)
        scatter = (squares[name] + _POOLED * pooled) / (n - 1 + _POOLED)
        # A group that gave fewer answers is shrunk further.
        own_blur = _cross(errors[:, rows], errors[:, rows]).mean(axis=0)
        own = reliability + (blur - own_blur) @ prior * n / (n + _POOLED)
        weighted = n * own.swapaxes(1, 2) @ np.linalg.inv(scatter)
        covariance = np.linalg.inv(weighted @ own + prior)
        centre = covariance @ weighted @ means[rows].mean(axis=0)
        noise = np.linalg.cholesky(covariance) @ rng.normal(size=(*centre.shape, _PER_DRAW))
        found[name] = (centre[..., None] + noise).swapaxes(1, 2).reshape(-1, centre.shape[1])
    return found


def contrast_groups(
    idata: xr.DataTree, by: Any, *, ci_prob: float = CI_PROB, mode: int = 0
) -> GroupContrast:
    """Contrast the mean positions of groups of persons within one fit.

    Each group gets its own mean of traits and position in the persons' prior. That latent
    regression is computed from the fit's draws, in a normal approximation. It undoes the pull of
    the common prior, and counts the sampling of persons, so it speaks of the groups' populations.

    Parameters
    ----------
    idata : DataTree
    by : str or Series
        A column of `person_info`, or each person's group.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    GroupContrast
    """
    fit = Fit.of_map(idata, mode).exact("contrast_groups")
    labels = fit.column("person", by).iloc[fit.placed_persons]
    members = labels.groupby(labels, observed=True).indices
    if not 2 <= len(members) <= min(_MOST_GROUPS, labels.count() // 2):
        raise ValueError(
            f"by= makes {len(members)} groups of {labels.count()} persons; give from 2 to "
            f"{_MOST_GROUPS}, with several persons in each."
        )
    inputs = fit.joint(affordable(len(labels), 2e6, 200), ("gamma", "theta", "z"))
    latent = np.dstack([inputs["z"], inputs["theta"]])[:, fit.placed_persons].astype(float)
    ndim, gamma = fit.description.ndim, np.repeat(inputs["gamma"], _PER_DRAW)[:, None]
    means = {name: x[:, :ndim] for name, x in _group_means(latent, members).items()}
    positions: dict[Any, Any] = {name: {"n": len(rows)} for name, rows in members.items()}
    for name, mean in means.items():
        for k, axis in enumerate(mean.T):
            positions[name] |= interval(axis, f"z{k + 1}", ci_prob)
    contrasts = {
        (a, b): displacement(gamma * (means[b] - means[a]), ci_prob)
        for a, b in combinations(means, 2)
    }
    return GroupContrast(
        pd.DataFrame.from_dict(positions, "index").rename_axis("group"),
        pd.DataFrame.from_dict(contrasts, "index").rename_axis(["group_a", "group_b"]),
    )
