"""Each group's mean position, when the persons' prior has a mean for each group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from lsirm_pymc.inference.fit import fit as sample
from lsirm_pymc.models.irt.build import build
from lsirm_pymc.models.procrustes import best_rotation
from lsirm_pymc.results.posterior import Fit, affordable

type Array = np.ndarray
type Members = Mapping[Any, Array]

_PER_DRAW = 8  # draws of a group's mean for each draw of the fit
_POOLED = 10  # persons' worth of weight that the pooled scatter has in each group's
_TRAIT_SPREAD = 5.0  # the prior SD of a group's mean trait, in SDs of the persons; 1 for positions
_MOST_ABSORBED = 0.05


def _cross(a: Array, b: Array) -> Array:
    """Average the outer products of (..., person, axis) over the persons."""
    return a.swapaxes(-1, -2) @ b / a.shape[-2]


def latent_regression(latent: Array, ndim: int, members: Members) -> dict[Any, Array]:
    """Draw each group's mean, given (draw, person, axis) of positions and traits under one prior.

    That prior shrinks a person's posterior mean m to R times their true place, plus noise, where R
    is the matrix of reliabilities. A group's average m is thus normal about R times its true mean,
    with the variance of a mean of so many persons.
    """
    rng = np.random.default_rng(0)
    latent = latent - latent.mean(axis=1, keepdims=True)
    means = latent.mean(axis=0)
    errors = latent - means
    precision = np.linalg.inv(_cross(latent, latent))
    blur = _cross(errors, errors).mean(axis=0)
    reliability = _cross(means, latent) @ precision
    spread = latent.std(axis=(0, 1)) * np.where(np.arange(means.shape[1]) < ndim, 1, _TRAIT_SPREAD)
    about_own = {name: means[rows] - means[rows].mean(axis=0) for name, rows in members.items()}
    squares = {name: x.T @ x for name, x in about_own.items()}
    pooled = sum(squares.values()) / (sum(map(len, members.values())) - len(members))

    found = {}
    for name, rows in members.items():
        n = len(rows)
        scatter = (squares[name] + _POOLED * pooled) / (n - 1 + _POOLED)
        # A group that gave fewer answers is shrunk further.
        own_blur = _cross(errors[:, rows], errors[:, rows]).mean(axis=0)
        own = reliability + (blur - own_blur) @ precision * n / (n + _POOLED)
        weighted = n * own.swapaxes(1, 2) @ np.linalg.inv(scatter)
        covariance = np.linalg.inv(weighted @ own + np.diag(spread**-2))
        centre = covariance @ weighted @ means[rows].mean(axis=0)
        noise = np.linalg.cholesky(covariance) @ rng.normal(size=(*centre.shape, _PER_DRAW))
        found[name] = (centre[..., None] + noise)[:, :ndim].swapaxes(1, 2).reshape(-1, ndim)
    return found


def _from_the_draws(fit: Fit, members: Members) -> tuple[Array, dict[Any, Array]]:
    most = affordable(len(fit.placed_persons), 2e6, 200)
    inputs = fit.joint(most, ("gamma", "theta", "theta_mean", "z"))
    theta = np.atleast_3d(inputs["theta"]).astype(float)
    if "theta_mean" in inputs:  # what a formula explains was not shrunk
        if fit.design.structure.has_general_trait:
            theta[..., 0] -= inputs["theta_mean"]
        else:
            theta -= inputs["theta_mean"][..., None]
    latent = np.dstack([inputs["z"], theta])[:, fit.placed_persons]
    means = latent_regression(latent, fit.description.ndim, members)
    return np.repeat(inputs["gamma"], _PER_DRAW), means


def _absorbed(fit: Fit, members: Members) -> float:
    """Give the largest share of a group's difference that the items' easiness could take up."""
    design = fit.design
    shares = []
    answers = np.bincount(design.item)
    for rows in members.values():
        own = np.isin(design.person, fit.placed_persons[rows])
        of_item = np.bincount(design.item, own, len(answers)) / np.maximum(answers, 1)
        shares.append(1 - (1 - of_item[design.item[own]]).mean() / (1 - own.mean()))
    return max(shares)


def _by_refitting(fit: Fit, members: Members, sampling: Any) -> tuple[Array, dict[Any, Array]]:
    """Fit again, with normal group means that are integrated out of the persons' prior."""
    if fit.record["altered"]:
        raise ValueError(
            "The groups answered different items, so the contrast takes a refit, and a model that "
            "was changed cannot be rebuilt. Fit a factory's model, or only the shared items."
        )
    gamma = "lognormal" if fit.description.gamma == "spike_slab" else fit.description.gamma
    sizes = np.array([[len(rows)] for rows in members.values()])
    averaging = np.zeros((len(members), len(fit.data.persons)))
    for k, rows in enumerate(members.values()):
        averaging[k, fit.placed_persons[rows]] = 1 / len(rows)
    averaging -= (sizes * averaging).sum(axis=0) / sizes.sum()

    def freed(standard: Any, spread: float) -> Any:
        """Give back the part of a standard normal prior that holds the groups' means together."""
        kept = 1 - 1 / (1 + sizes * spread**2)
        averages = (averaging[..., None] * standard).sum(axis=1)
        return (sizes * kept * averages**2).sum() / 2

    with build(fit.data, replace(fit.description, gamma=gamma)) as model:
        named = model.named_vars
        if (traits := named.get("theta_raw")) is None:
            about_mean = named["theta"] - named.get("theta_mean", 0)
            traits = (about_mean / named.get("sigma_theta", 1))[:, None]
        pm.Potential("group_means", freed(named["z"], 1) + freed(traits, _TRAIT_SPREAD))
    options = {"random_seed": 0, "progressbar": False} | sampling
    inputs = Fit(sample(model, **options)).joint(1000, ("gamma", "w", "z"))
    turn = best_rotation(inputs["w"].swapaxes(1, 2) @ fit["w"].mean(axis=0))
    kept = sizes / (sizes + 1)
    averages = np.repeat(kept * (averaging @ inputs["z"]) @ turn, _PER_DRAW, axis=0)
    means = np.random.default_rng(0).normal(averages, np.sqrt(kept / sizes)).swapaxes(0, 1)
    return np.repeat(inputs["gamma"], _PER_DRAW), dict(zip(members, means, strict=True))


def group_means(fit: Fit, members: Members, sampling: Any) -> tuple[Array, dict[Any, Array]]:
    """Give draws of gamma and of each group's mean. `members` count among the placed persons."""
    if _absorbed(fit, members) > _MOST_ABSORBED:
        return _by_refitting(fit, members, sampling)
    return _from_the_draws(fit, members)
