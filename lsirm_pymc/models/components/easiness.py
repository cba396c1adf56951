"""The items' easiness beta."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import shared
from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.geometry import mean_distance
from lsirm_pymc.core.priors import Pair
from lsirm_pymc.core.scales import hierarchy_text, normal_text
from lsirm_pymc.models.components.base import Building, Component, ItemTruth

type _Moment = TensorVariable | float


class Easiness(Component):
    """Normal easiness, which is sampled net of gamma times the item's mean distance.

    Under a map, beta must make up for the distance that every person has from the item. A prior on
    beta itself would therefore shrink gamma, or inflate it.
    """

    provides = ("beta",)

    def add(self, building: Building) -> dict[str, TensorVariable]:
        inputs = building.inputs
        offset: _Moment = 0.0
        what = "beta"
        if building.design.structure.n_distance_axes:
            offset = inputs["gamma"] * mean_distance(inputs["w"], building.ndim)
            what = "beta net of gamma times the item's mean distance"

        if building.priors.beta is None:
            centre, sd = self._learned_prior(building, what)
        else:
            mean, sd = self._fixed_prior(building, building.priors.beta)
            centre = mean - offset
        if (effects := building.effects_on("beta")) is not None:
            centre = centre + effects

        net = pm.Normal("beta_net", centre, sd, dims="item")
        declare(net, "latent", mean="beta_mean", sd="beta_sd")
        building.standard_easiness = (net - centre) / sd
        return {"beta": pm.Deterministic("beta", net + offset, dims="item")}

    def _fixed_prior(self, building: Building, prior: Pair) -> tuple[float, TensorVariable]:
        design = building.design
        mean, sd = prior
        what = "threshold" if len(design.cut_item) else "beta"
        declare_prior(f"each {what} ~ {normal_text(prior)}")
        # An item's beta is the mean of its thresholds, so its prior narrows with their number.
        n_cuts = np.maximum(np.bincount(design.cut_item, minlength=len(design.fitted)), 1)
        building.mean_easiness = mean
        return mean, shared("beta_sd", sd / np.sqrt(n_cuts))

    def _learned_prior(self, building: Building, what: str) -> tuple[_Moment, _Moment]:
        priors = building.priors
        families = building.design.families
        pooled = np.array([not family.centred for family in families])
        for name in dict.fromkeys(family.name for family in families if family.centred):
            declare_prior(f"for {name} items, {what} ~ {normal_text((0, priors.beta_sd))}")
        if not pooled.any():
            return 0.0, priors.beta_sd

        declare_prior(hierarchy_text(what, priors.beta_mean, priors.beta_sd))
        mean = declare(pm.Normal("beta_mean", *priors.beta_mean), "population")
        sd = declare(pm.HalfNormal("beta_sd", priors.beta_sd), "population")
        building.mean_easiness = mean
        if pooled.all():
            return mean, sd
        is_pooled = shared("pooled", pooled)
        return is_pooled * mean, pt.where(is_pooled, sd, priors.beta_sd)

    def simulate(self, truth: ItemTruth) -> None:
        beta = truth.rng.normal(truth.easiness, 1, truth.n_items)
        if truth.ndim and not truth.inner:
            beta += truth["gamma"] * mean_distance(truth["w"], truth.ndim)
        truth.take("beta", beta)
