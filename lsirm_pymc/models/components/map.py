"""The interaction map: the positions of persons and items, and their weight gamma."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.scales import normal_text
from lsirm_pymc.models.components.base import Building, Component, ItemTruth
from lsirm_pymc.models.components.population import add_moved_positions


class Map(Component):
    """Standard normal positions z and w, and gamma as the factory's option asks."""

    provides = ("gamma", "z", "w")

    def add(self, building: Building) -> dict[str, TensorVariable]:
        gamma = self.add_gamma(building)
        building.inputs["gamma"] = gamma
        z, w = self.add_positions(building)
        return {"gamma": gamma, "z": z, "w": w}

    def add_gamma(self, building: Building) -> TensorVariable:
        """Add gamma: log-normal, a mixture of a spike and a slab, or fixed."""
        priors = building.priors
        gamma = building.form.gamma
        slab = f"log gamma ~ {normal_text(priors.gamma)}"
        if gamma == "lognormal":
            declare_prior(slab)
            return declare(pm.LogNormal("gamma", *priors.gamma), "population")
        if gamma == "spike_slab":
            spike = normal_text(priors.spike)
            declare_prior(f"{slab} with probability {priors.slab_weight:g}, and otherwise {spike}")
            sides = pm.LogNormal.dist(*np.transpose([priors.spike, priors.gamma]))
            weights = [1 - priors.slab_weight, priors.slab_weight]
            return declare(pm.Mixture("gamma", weights, sides), "population")
        declare_prior(f"gamma fixed at {gamma}")
        return pm.Data("gamma", np.float64(gamma))

    def add_positions(self, building: Building) -> tuple[TensorVariable, TensorVariable]:
        """Add z and w."""
        declare_prior("standard normal positions")
        if building.form.moves_positions:
            z = add_moved_positions(building, building.inputs["gamma"])
        else:
            z = declare(pm.Normal("z", dims=("person", "axis")), "latent")
        w = declare(pm.Normal("w", dims=("item", "axis")), "latent")
        return z, w

    def simulate(self, truth: ItemTruth) -> None:
        truth.take("gamma", 0.8 if truth.inner else 1.5)
        truth.take("z", truth.rng.normal(size=(truth.n_persons, truth.ndim)))
        truth.take("w", truth.rng.normal(size=(truth.n_items, truth.ndim)))
