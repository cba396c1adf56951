"""The persons' traits theta."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.core.scales import add_sd, normal_text, sd_text
from lsirm_pymc.core.trait_shape import N_RAMPS, shape_from, shaped
from lsirm_pymc.models.components.base import Building, Component, ItemTruth
from lsirm_pymc.models.components.correlations import correlation_root
from lsirm_pymc.models.components.effects import varying_effects_text
from lsirm_pymc.models.components.population import (
    Standard,
    add_standard_traits,
    add_trait_moments,
    located,
)
from lsirm_pymc.models.formula.terms import Terms

_STEEPNESS_SD = 1.0


class Traits(Component):
    """One normal trait, or several, about the mean of a person's group, wave and covariates."""

    provides = ("theta",)

    def add(self, building: Building) -> dict[str, TensorVariable]:
        priors = building.priors
        mean: TensorVariable | float = 0.0
        if (effects := building.effects_on("theta")) is not None:
            mean = pm.Deterministic("theta_mean", effects, dims="person")

        # Slopes with a learned mean carry the trait's spread, unless anchors have set their scale.
        form = building.form
        unit_sd = form.slopes and priors.alpha is None and not form.anchors
        if unit_sd:
            where = " in the average group" if form.groups else ""
            when = " at the first wave" if form.waves else ""
            declare_prior(f"theta ~ Normal(0, SD 1){where}{when}")
        else:
            centre = "about the cohort's mean" if form.anchors else "with mean 0"
            declare_prior(f"theta normal {centre}, and {sd_text('its SD', priors.sigma_theta)}")

        estimated = building.form.trait_shape == "estimated"
        if building.terms.traits and estimated:
            raise ValueError('trait_shape="estimated" is for a single trait. Leave it out.')
        if building.terms.traits:
            return {"theta": self._several(building, mean, unit_sd)}
        sd: TensorVariable | float = 1.0 if unit_sd else add_sd("sigma_theta", priors.sigma_theta)
        if estimated or form.has_classes:
            theta = mean + self._uncentred(building, sd)
            return {"theta": pm.Deterministic("theta", theta, dims="person")}
        theta = declare(pm.Normal("theta", mean, sd, dims="person"), "latent", sd="sigma_theta")
        building.standard_trait = (theta - mean) / sd
        return {"theta": theta}

    def _uncentred(self, building: Building, sd: TensorVariable | float) -> TensorVariable:
        """Add one trait by way of standard normals, which take a shape, or a group's moments."""
        standard = add_standard_traits(building, ())
        building.standard_trait = standard.rows
        if building.form.trait_shape == "estimated":
            standard = Standard(shaped(standard.rows, self._shape()))
        if not building.form.has_classes:
            return sd * standard.rows
        means, sds = add_trait_moments(building, sd, ())
        return located(building.terms.population, standard, 1, means, sds)[:, 0]

    def _shape(self) -> TensorVariable:
        """Add the shape of a trait with mean 0 and SD 1."""
        declare_prior(
            f"theta then bent by a rising curve of {N_RAMPS} ramps, each with a log steepness ~ "
            f"{normal_text((0, _STEEPNESS_SD))}"
        )
        pm.modelcontext(None).add_coord("ramp", range(1, N_RAMPS + 1))
        steepness = declare(pm.LogNormal("steepness", 0, _STEEPNESS_SD, dims="ramp"), "latent")
        return declare(pm.Deterministic("trait_shape", shape_from(steepness), dims="ramp"), "unit")

    def _several(
        self, building: Building, mean: TensorVariable | float, unit_sd: bool
    ) -> TensorVariable:
        terms = building.terms
        priors = building.priors
        names = [trait.name for trait in terms.traits]
        pm.modelcontext(None).add_coord("trait", names)
        theta = add_standard_traits(building, ("trait",)).rows
        if terms.correlated_traits:
            theta = theta @ correlation_root("trait", names, priors.correlation).T

        sds = None
        if not (terms.abilities.all() or building.form.own_slopes):
            sds = self._general_and_slope_sds(terms, unit_sd, priors)
        elif not unit_sd:
            sds = add_sd("sigma_theta", priors.sigma_theta, "trait")
        if building.form.has_classes:
            theta = self._by_class(building, theta, pt.ones(len(names)) if sds is None else sds)
        elif sds is not None:
            theta = theta * sds
        theta = theta + pt.atleast_1d(pt.as_tensor(mean))[:, None] * terms.abilities
        return pm.Deterministic("theta", theta, dims=("person", "trait"))

    def _by_class(
        self, building: Building, standard: TensorVariable, sds: TensorVariable
    ) -> TensorVariable:
        """Give each ability its mean and SD by group and wave. Testlets and slopes keep theirs."""
        abilities = building.terms.abilities
        if abilities.all():
            means, spreads = add_trait_moments(building, sds, ("trait",))
        else:
            mean, spread = add_trait_moments(building, sds[0], ())
            means = mean[..., None] * abilities
            spreads = pt.where(abilities, spread[..., None], sds)
        return located(
            building.terms.population, Standard(standard), len(abilities), means, spreads
        )

    def _general_and_slope_sds(self, terms: Terms, unit_sd: bool, priors: Priors) -> TensorVariable:
        """Add the SD of a general trait, and those of testlets or slopes on properties of items."""
        general = 1.0 if unit_sd else add_sd("theta_intercept_sd", priors.sigma_theta)
        declare_prior(varying_effects_text(priors))
        scales = [priors.effect_sd / trait.scale for trait in terms.traits[1:]]
        of_slopes = declare(pm.HalfNormal("theta_slope_sd", scales), "latent")
        sds = pt.concatenate([pt.as_tensor(general)[None], of_slopes])
        return declare(pm.Deterministic("sigma_theta", sds, dims="trait"), "population")

    def simulate(self, truth: ItemTruth) -> None:
        if truth.trait_of_item is None:
            sd = truth.take("sigma_theta", 1.0)
            truth.take("theta", sd * truth.rng.normal(size=truth.n_persons))
            return
        count = truth.trait_of_item.max() + 1
        correlation = truth.take("trait_correlation", np.full((count, count), 0.4))
        np.fill_diagonal(correlation, 1)
        standard = truth.rng.multivariate_normal(
            np.zeros(count), correlation, truth.n_persons, check_valid="raise"
        )
        truth.take("theta", standard * truth.take("sigma_theta", np.ones(count)))
