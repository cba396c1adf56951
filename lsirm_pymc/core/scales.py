"""The prior of an SD, and priors in words."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.declarations import declare
from lsirm_pymc.core.priors import Pair


def add_sd(name: str, prior: float | Pair, dims: str | None = None) -> TensorVariable:
    """Add an SD that is half-normal, or whose square is inverse gamma if `prior` is a pair."""
    if not isinstance(prior, tuple):
        return declare(pm.HalfNormal(name, prior, dims=dims), "population")
    variance = declare(pm.InverseGamma(f"{name}_squared", *prior, dims=dims), "latent")
    return declare(pm.Deterministic(name, pt.sqrt(variance), dims=dims), "population")


def add_pooled(name: str, link: str, mean_prior: Pair, sd_prior: float, dim: str) -> TensorVariable:
    """Add the `link` of a parameter of items, as normal with a learned mean and SD."""
    scale = f"of {link} {name}"
    mean = declare(pm.Normal(f"{name}_mean", *mean_prior), "population", scale=scale)
    sd = declare(pm.HalfNormal(f"{name}_sd", sd_prior), "population", scale=scale)
    values = pm.Normal(f"{name}_{link}", mean, sd, dims=dim)
    return declare(values, "latent", mean=f"{name}_mean", sd=f"{name}_sd")


def sd_text(what: str, prior: float | Pair) -> str:
    """State the prior that `add_sd` gives."""
    if isinstance(prior, tuple):
        return f"the square of {what} ~ InverseGamma({prior[0]:g}, {prior[1]:g})"
    return f"{what} ~ HalfNormal({prior:g})"


def normal_text(prior: Pair) -> str:
    """State a normal prior."""
    return f"Normal({prior[0]:g}, SD {prior[1]:g})"


def hierarchy_text(what: str, mean: Pair, sd: float) -> str:
    """State a normal prior whose mean and SD are learned."""
    return f"{what} normal, with mean ~ {normal_text(mean)} and {sd_text('SD', sd)}"
