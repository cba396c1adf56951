"""Response times and skips: a trait for each that correlates with the ability, and its items.

-log t_ji ~ Normal(time_alpha_i speed_j + time_beta_i - time_gamma d_ji, time_sigma_i)
logit P(answered_ji) = answering_alpha_i answering_j + answering_beta_i
"""

from collections.abc import Sequence

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import shared
from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.geometry import mean_distance
from lsirm_pymc.core.priors import Pair, Priors
from lsirm_pymc.core.scales import add_pooled, add_sd, hierarchy_text, normal_text, sd_text
from lsirm_pymc.families.log_speed import add_residual_sd
from lsirm_pymc.kernel.outcomes import Outcome
from lsirm_pymc.kernel.plain import ItemLikelihood
from lsirm_pymc.models.blueprint import observe
from lsirm_pymc.models.components.base import Building
from lsirm_pymc.models.components.correlations import correlation_root, one_correlation
from lsirm_pymc.models.components.population import Standard, add_group_moments, located
from lsirm_pymc.models.outcomes import log_speed_floors, outcomes_of

_LOG_TIME_SLOPE = (-1.2, 1.0)
_LOG_TIME_SD = 1.0  # of the items' mean log time about the table's, and between items


def _add_traits(building: Building, outcomes: Sequence[Outcome]) -> None:
    """Add each outcome's trait. Slopes carry its spread; without them it has an SD."""
    if building.standard_trait is None:
        raise ValueError(
            "Times and skips need the normal ability of Traits. Build the model on it."
        )
    priors = building.priors
    names = [outcome.trait for outcome in outcomes]
    pm.modelcontext(None).add_coord("outcome", names)
    root = correlation_root("outcome", ["ability", *names], priors.correlation)
    own = declare(pm.Normal("outcome_raw", dims=("person", "outcome")), "latent")
    for k, outcome in enumerate(outcomes, 1):
        name = outcome.trait
        standard = root[k, 0] * building.standard_trait + (own * root[k, 1:]).sum(axis=1)
        sd: TensorVariable | float = 1.0
        if "alpha" in outcome.variables:
            declare_prior(f"{name} ~ Normal(0, SD 1)")
        else:
            declare_prior(f"{name} normal with mean 0, and {sd_text('its SD', priors.sigma_theta)}")
            sd = add_sd(f"{name}_sd", priors.sigma_theta)
        trait = sd * standard
        if building.form.groups:
            means, sds = add_group_moments(building, name, sd)
            trait = located(building.terms.population, Standard(standard), 1, means, sds)[:, 0]
        declare(pm.Deterministic(name, trait, dims="person"), "latent")


def _add_slopes(name: str, mean_prior: Pair, priors: Priors) -> None:
    declare_prior(hierarchy_text(f"log {name}", mean_prior, priors.alpha_sd))
    logs = add_pooled(name, "log", mean_prior, priors.alpha_sd, "item")
    declare(pm.Deterministic(name, pt.exp(logs), dims="item"), "unit")


def _add_time_map(building: Building) -> TensorVariable:
    """Add the times' gamma and any positions of their own. Give gamma times the mean distance."""
    sd = building.priors.time_gamma
    declare_prior(f"time_gamma ~ {normal_text((0, sd))}")
    gamma = declare(pm.Normal("time_gamma", 0, sd), "population", scale="in log time")
    if not building.form.separate_maps:
        return gamma * mean_distance(building.inputs["w"], building.ndim)
    declare(pm.Normal("time_z", dims=("person", "axis")), "latent")
    w = declare(pm.Normal("time_w", dims=("item", "axis")), "latent")
    # Convergence is judged on what rotation leaves alone.
    apart = pt.sqrt(((w - pt.concatenate([w[1:], w[:1]])) ** 2).sum(axis=1))
    declare(pm.Deterministic("time_spacing", gamma * apart, dims="item"), "unit")
    return gamma * mean_distance(w, building.ndim)


def _add_time_items(building: Building, outcome: Outcome) -> None:
    """Add the items' side of the times. It lies about their mean log, so the unit has no effect."""
    priors = building.priors
    offset = _add_time_map(building) if building.ndim else 0.0
    what = "time_beta less the table's mean and net of any map"
    declare_prior(hierarchy_text(what, (0, _LOG_TIME_SD), _LOG_TIME_SD))
    mean = declare(pm.Normal("time_beta_mean", 0, _LOG_TIME_SD), "nuisance")
    sd = declare(pm.HalfNormal("time_beta_sd", _LOG_TIME_SD), "population", scale="in log time")
    # An item that is both hard and slow is low in both betas.
    correlation = one_correlation("difficulty_time", priors.correlation)
    mean = mean + sd * correlation * building.standard_easiness
    net = pm.Normal("time_beta_net", mean, sd * pt.sqrt(1 - correlation**2), dims="item")
    declare(net, "latent", mean="time_beta_mean", sd="time_beta_sd")
    beta = shared("mean_log_speed", outcome.design.y.mean()) + net + offset
    declare(pm.Deterministic("time_beta", beta, dims="item"), "unit")

    _add_slopes("time_alpha", _LOG_TIME_SLOPE, priors)
    declare(pm.Deterministic("time_sigma", add_residual_sd("time_sigma"), dims="item"), "unit")
    floors = shared("time_floor", log_speed_floors(building.data))
    declare(pm.Deterministic("time_floor", floors, dims="item"), "latent")


def _add_answering_items(building: Building, outcome: Outcome) -> None:
    priors = building.priors
    declare_prior(hierarchy_text("answering_beta", priors.beta_mean, priors.beta_sd))
    mean = declare(pm.Normal("answering_beta_mean", *priors.beta_mean), "population")
    sd = declare(pm.HalfNormal("answering_beta_sd", priors.beta_sd), "population")
    beta = pm.Normal("answering_beta", mean, sd, dims="item")
    declare(beta, "unit", mean="answering_beta_mean", sd="answering_beta_sd")
    if "alpha" in outcome.variables:
        _add_slopes("answering_alpha", priors.alpha_mean, priors)


def add_outcomes(building: Building) -> None:
    """Add and observe the times and skips that the form asks for, after the answers' inputs."""
    outcomes = outcomes_of(building.data, building.form)
    if not outcomes:
        return
    _add_traits(building, outcomes)
    for outcome in outcomes:
        add_items = _add_time_items if outcome.name == "time" else _add_answering_items
        add_items(building, outcome)
        inputs = outcome.inputs(pm.modelcontext(None).named_vars)
        likelihood = ItemLikelihood(outcome.design, store=False)
        observe(outcome.observed, likelihood, inputs, f"{outcome.name}_cell")
