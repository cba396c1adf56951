"""The parts that every model is put together from. Each runs inside a model's context."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from lsirm_pymc.families.base import Tensor
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.priors import SIGMA_LOG_SD, Pair, Priors

# The mean and SD of each hierarchical block, for the sampler to take into account.
HIERARCHIES = {
    "theta": ("", "sigma_theta"),
    "alpha": ("alpha_mean", "alpha_sd"),
    "beta_net": ("beta_mean", "beta_sd"),
}


def shared(name: str, value: Any) -> Tensor:
    """Hold an array outside the graph's constants, so that compiled code fits any table."""
    return pytensor.shared(np.asarray(value), name=f"_{name}")


def scale(name: str, prior: float | Pair, dims: str | None = None) -> Tensor:
    """Add an SD that is half-normal, or whose square is inverse gamma if `prior` is a pair."""
    if not isinstance(prior, tuple):
        return pm.HalfNormal(name, prior, dims=dims)
    variance = pm.InverseGamma(f"{name}_squared", *prior, dims=dims)
    return pm.Deterministic(name, pt.sqrt(variance), dims=dims)


def is_population(name: str) -> bool:
    """Tell whether a variable holds effects, SDs or correlations that describe the population."""
    spread = name.startswith("sigma_") and not name.endswith(("_share", "_squared"))
    return spread or name == "effect" or name.endswith("_correlation")


def mean_distance(w: Tensor, ndim: int) -> Tensor:
    """Approximate each item's mean distance from standard normal persons."""
    mean_radius = math.sqrt(2) * math.exp(math.lgamma((ndim + 1) / 2) - math.lgamma(ndim / 2))
    return (mean_radius**2 + (w**2).sum(axis=-1)) ** 0.5


def interaction(gamma: str | float, priors: Priors) -> dict[str, Tensor]:
    """Add gamma and the positions."""
    if gamma == "lognormal":
        weight = pm.LogNormal("gamma", *priors.gamma)
    elif gamma == "spike_slab":
        sides = pm.LogNormal.dist(*np.transpose([priors.spike, priors.gamma]))
        weight = pm.Mixture("gamma", [1 - priors.slab_weight, priors.slab_weight], sides)
    else:
        weight = pm.Data("gamma", np.float64(gamma))
    z = pm.Normal("z", dims=("person", "axis"))
    w = pm.Normal("w", dims=("item", "axis"))
    return {"gamma": weight, "z": z, "w": w}


def easiness(design: Design, offset: Tensor, shift: Tensor, priors: Priors) -> tuple[Tensor, ...]:
    """Add beta, sampled net of `offset`, which is gamma times the item's mean distance.

    `shift` is what covariates add to its mean. Return beta, its mean without that, and beta
    standardised by its prior.
    """
    if priors.beta is not None:
        # An item's beta is the mean of its thresholds, so its prior narrows with their number.
        cuts = np.maximum(np.bincount(design.cut_item, minlength=len(design.fitted)), 1)
        mean = priors.beta[0]
        spread = shared("beta_sd", priors.beta[1] / np.sqrt(cuts))
        centre = mean - offset
    elif not design.discrete.any():
        mean = 0.0
        centre = 0.0
        spread = priors.beta_sd
    else:
        mean = centre = pm.Normal("beta_mean", *priors.beta_mean)
        spread = pm.HalfNormal("beta_sd", priors.beta_sd)
        if not design.discrete.all():
            # Continuous items are centred, so they say nothing about the spread of easiness.
            discrete = shared("discrete", design.discrete)
            centre = discrete * centre
            spread = pt.where(discrete, spread, priors.beta_sd)
    centre = centre if shift is None else centre + shift
    net = pm.Normal("beta_net", centre, spread, dims="item")
    return pm.Deterministic("beta", net + offset, dims="item"), mean, (net - centre) / spread


def asymptote(name: str, given: str | tuple[float, ...], priors: Priors) -> Tensor:
    """Add `guessing` or `ceiling`: fixed, or logit-normal with a learned mean and SD."""
    if given != "estimated":
        return pm.Deterministic(name, shared(name, given), dims="item")
    centre = pm.Normal(f"{name}_mean", *getattr(priors, f"{name}_mean"))
    spread = pm.HalfNormal(f"{name}_sd", priors.asymptote_sd)
    logit = centre + spread * pm.Normal(f"{name}_raw", dims="item")
    return pm.Deterministic(name, pt.sigmoid(logit), dims="item")


def _about_item_mean(values: Tensor, item: Tensor, size: Tensor) -> Tensor:
    totals = pt.zeros_like(size, dtype="float64")[item].inc(values)
    return values - (totals / size)[item]


def _steps(gaps: Tensor, follows: Tensor, item: Tensor, size: Tensor) -> Tensor:
    """Turn gaps into thresholds that have mean zero within each item."""
    falls = pt.zeros_like(item, dtype="float64")[follows].set(gaps)
    return _about_item_mean(-pt.cumsum(falls), item, size)


def _gaps_of_normals(name: str, layout: tuple[np.ndarray, ...], sd: float, ordered: bool) -> Tensor:
    """Add the gaps between thresholds that are independent normals, sorted if `ordered`."""
    follows, item, size = layout
    log_constant = (
        -0.5 * np.log(size) - (size - 1) * np.log(sd * math.sqrt(math.tau))
    ).sum() + ordered * sum(math.lgamma(count + 1) for count in size)

    def log_density(value: Tensor) -> Tensor:
        steps = _steps(value, *map(pt.as_tensor, layout))
        # The joint density is shared out evenly, since PyMC's log transform wants one per entry.
        return pt.full_like(value, (log_constant - 0.5 * pt.sqr(steps / sd).sum()) / len(follows))

    def draw(shape: Any) -> Tensor:
        values = pm.Normal.dist(0, sd, size=len(item))
        if ordered:
            values = values[pt.argsort(100 * sd * item - values)]
        return values[follows - 1] - values[follows]

    return pm.CustomDist(
        name,
        dist=draw,
        logp=log_density,
        support_point=lambda *_: pt.ones(len(follows)),
        default_transform=pm.distributions.transforms.log if ordered else None,
        dims=f"{name}_cut",
    )


def thresholds(design: Design, beta: Tensor, priors: Priors) -> Tensor:
    """Add every threshold, as the item's beta plus steps with mean zero."""
    model = pm.modelcontext(None)
    labels = np.array(design.cut_labels())
    model.add_coord("cut", labels)
    threshold = beta[shared("cut_item", design.cut_item)]
    for part in design.parts:
        _, item, size = np.unique(part.cut_item, return_inverse=True, return_counts=True)
        follows = np.flatnonzero(np.diff(item) == 0) + 1
        if not len(follows):
            continue
        ordered = part.family.ordered
        name = "gap" if ordered else "step"
        layout = (follows, item, size)
        model.add_coord(f"{name}_cut", labels[part.cuts[follows]])
        if priors.beta is not None:
            gaps = _gaps_of_normals(name, layout, priors.beta[1], ordered)
        elif ordered:
            gaps = pm.LogNormal(name, *priors.gap, dims=f"{name}_cut")
        else:
            gaps = pm.Normal(name, *priors.step, dims=f"{name}_cut")
        steps = _steps(gaps, *(shared(f"{name}_{k}", array) for k, array in enumerate(layout)))
        threshold = threshold[shared(f"{name}_cuts", part.cuts)].inc(steps)
    return pm.Deterministic("threshold", threshold, dims="cut")


def residual_sd(design: Design, priors: Priors) -> Tensor:
    """Add sigma, the residual SD of continuous items, in the user's units."""
    if not design.standardised:
        return scale("sigma", priors.sigma)
    items = design.fitted & ~design.discrete
    pm.modelcontext(None).add_coord("continuous_item", design.data.items[items])
    # A prior with mass near zero would let one item stand in for the trait, and stall the sampler.
    share = pm.LogNormal("sigma_share", np.log(priors.sigma), SIGMA_LOG_SD, dims="continuous_item")
    sigma = share * shared("unit", design.unit[items])
    return pm.Deterministic("sigma", sigma, dims="continuous_item")
