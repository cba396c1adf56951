"""The parts of network models. Each runs inside a model's context."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.families.base import Tensor
from lsirm_pymc.models.formula.covariates import typical_change
from lsirm_pymc.models.irt.options import MOST_DIMENSIONS
from lsirm_pymc.priors import Priors


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Refuse a number of dimensions, clusters or blocks that no model has."""
    if not isinstance(value, Integral) or not least <= int(value) <= MOST_DIMENSIONS:
        raise ValueError(
            f"{name}={value!r} must be a whole number from {least} to {MOST_DIMENSIONS}."
        )
    return int(value)


def numbered(dim: str, count: int) -> None:
    """Add a dimension whose labels count from 1."""
    pm.modelcontext(None).add_coord(dim, np.arange(1, count + 1))


def tie_effects(network: Network, covariates: Mapping[str, np.ndarray], priors: Priors) -> Tensor:
    """Add `effect`: the intercept, and the coefficient of each pair covariate."""
    pm.modelcontext(None).add_coord("term", ["Intercept", *covariates])
    effect = pm.Normal("tie_level", *priors.beta_mean)[None]
    if covariates:
        columns = np.array([table[network.cells] for table in covariates.values()])
        slopes = pm.Normal("effect_raw", 0, priors.effect, shape=len(columns))
        slopes = slopes / np.array(list(map(typical_change, columns)))
        effect = pt.concatenate([effect - (slopes * columns.mean(axis=1)).sum(), slopes])
    return pm.Deterministic("effect", effect, dims="term")


def spread(name: str, priors: Priors) -> Tensor:
    """Add the SD of positions, which plays the part that gamma has in an LSIRM."""
    return pm.LogNormal(f"sigma_{name}", *priors.gamma)


def positions(name: str, sd: Tensor, of: str = "person") -> Tensor:
    """Add normal positions."""
    return pm.Deterministic(
        name, sd * pm.Normal(f"{name}_raw", dims=(of, "axis")), dims=(of, "axis")
    )


def vectors(sd: Tensor, ndim: int) -> Tensor:
    """Add normal positions z as a length and a direction, so that a short one can still turn."""
    length = pm.ChiSquared("z_square", ndim, dims="person") ** 0.5
    pointer = pm.Normal("z_raw", dims=("person", "axis"))
    size = pt.sqrt((pointer**2).sum(axis=1))
    pm.Potential("z_raw_size", 8 * pt.log(size).sum())  # keeps it from 0, and favours no direction
    return pm.Deterministic("z", sd * (length / size)[:, None] * pointer, dims=("person", "axis"))


def clustered_positions(count: int, ndim: int, priors: Priors) -> Tensor:
    """Add positions z from a mixture of spherical normals."""
    numbered("cluster", count)
    weight = pm.Dirichlet("cluster_weight", np.full(count, 3.0), dims="cluster")
    centre = pm.Normal("cluster_centre", 0, spread("centres", priors), dims=("cluster", "axis"))
    sd = pm.LogNormal("cluster_sd", 0, 0.5, dims="cluster")

    def by_cluster(z: Tensor, weight: Tensor, centre: Tensor, sd: Tensor) -> Tensor:
        squares = ((z[:, None] - centre) ** 2).sum(axis=-1)
        return pt.log(weight) - ndim * pt.log(sd * np.sqrt(2 * np.pi)) - squares / (2 * sd**2)

    def log_density(z: Tensor, *parameters: Tensor) -> Tensor:
        return pt.logsumexp(by_cluster(z, *parameters), axis=1)

    def draw(weight: Tensor, centre: Tensor, sd: Tensor, size: Any) -> Tensor:
        own = pm.Categorical.dist(weight, size=size)
        return pm.Normal.dist(centre[own], sd[own][..., None])

    raw = pm.CustomDist(
        "z_raw", weight, centre, sd, dist=draw, logp=log_density, signature="(g),(g,d),(g)->(d)",
        support_point=lambda z, *_: pt.zeros_like(z), dims=("person", "axis"),
    )  # fmt: skip
    share = pt.special.softmax(by_cluster(raw, weight, centre, sd), axis=1)
    pm.Deterministic("cluster_probability", share, dims=("person", "cluster"))
    return pm.Deterministic("z", 1.0 * raw, dims=("person", "axis"))


def person_effects(directed: bool, priors: Priors) -> dict[str, Tensor]:
    """Add correlated sender and receiver effects or, without direction, one sociality effect."""
    roles = ("sender", "receiver") if directed else ("sociality",)
    unit = [pm.Normal(f"{role}_raw", dims="person") for role in roles]
    if directed:
        share = pm.Beta("sender_receiver_partial", priors.correlation, priors.correlation, shape=1)
        r = pm.Deterministic("sender_receiver_correlation", 2 * share[0] - 1)
        unit[1] = r * unit[0] + pt.sqrt(1 - r**2) * unit[1]
    return {
        role: pm.Deterministic(
            role, pm.HalfNormal(f"sigma_{role}", priors.effect_sd) * x, dims="person"
        )
        for role, x in zip(roles, unit, strict=True)
    }
