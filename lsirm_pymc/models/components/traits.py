"""The persons' traits and the items' slopes on them. Each runs inside a model's context."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.families.base import Tensor
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.models.components.effects import correlation_root
from lsirm_pymc.models.components.parts import scale, shared
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.priors import Priors


def trait(terms: Terms, mean: Tensor, unit_scale: bool, priors: Priors) -> Tensor:
    """Add theta about `mean`. With `unit_scale` the slopes carry its spread, and its SD is 1."""
    mean = 0.0 if mean is None else pm.Deterministic("theta_mean", mean, dims="person")
    if not terms.traits:
        spread = 1.0 if unit_scale else scale("sigma_theta", priors.sigma_theta)
        return pm.Normal("theta", mean, spread, dims="person")

    names = [x.name for x in terms.traits]
    pm.modelcontext(None).add_coord("trait", names)
    whole = terms.whole_traits
    theta = pm.Normal("theta_raw", dims=("person", "trait"))
    if terms.correlated_traits:
        theta = theta @ correlation_root("trait", names, priors.correlation).T
    if whole.all() and not unit_scale:
        theta = theta * scale("sigma_theta", priors.sigma_theta, "trait")
    elif not whole.all():
        first: Tensor = 1.0 if unit_scale else scale("theta_intercept_sd", priors.sigma_theta)
        others = pm.HalfNormal(
            "theta_slope_sd", [priors.effect_sd / x.scale for x in terms.traits[1:]]
        )
        spread = pt.concatenate([pt.atleast_1d(first), others])
        theta = theta * pm.Deterministic("sigma_theta", spread, dims="trait")
    theta = theta + pt.atleast_1d(mean)[:, None] * whole
    return pm.Deterministic("theta", theta, dims=("person", "trait"))


def slopes(design: Design, priors: Priors, easiness: Tensor) -> Tensor:
    """Add alpha; it is correlated with `easiness`, which is beta standardised, if that is given."""
    if priors.alpha is None:
        centre = pm.Normal("alpha_mean", *priors.alpha_mean)
        spread = pm.HalfNormal("alpha_sd", priors.alpha_sd)
        if easiness is not None:
            share = pm.Beta("alpha_beta_partial", priors.correlation, priors.correlation, shape=1)
            r = pm.Deterministic("alpha_beta_correlation", 2 * share[0] - 1)
            centre = centre + spread * r * easiness
            spread = spread * pt.sqrt(1 - r**2)
        return pm.LogNormal("alpha", centre, spread, dims="item")

    # The first fitted item of each trait holds its scale.
    loadings = design.structure.loadings
    whole = loadings is not None and (loadings.sum(axis=1) == 1).all() and loadings[:, 0].min() < 1
    members = loadings > 0 if whole else np.ones((len(design.fitted), 1), bool)
    free = ~np.isin(np.arange(len(members)), (members & design.fitted[:, None]).argmax(axis=0))
    pm.modelcontext(None).add_coord("free_item", design.data.items[free])
    values = pt.concatenate(
        [pt.ones(1), pm.LogNormal("alpha_free", *priors.alpha, dims="free_item")]
    )
    return pm.Deterministic(
        "alpha", values[shared("alpha_order", free * free.cumsum())], dims="item"
    )
