"""The components that models of ties share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.core.scales import normal_text, sd_text
from lsirm_pymc.core.truth import Truth
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.models.components.correlations import one_correlation
from lsirm_pymc.models.components.effects import fixed_effects_text
from lsirm_pymc.models.forms import ItemForm, NetworkForm
from lsirm_pymc.models.formula.covariates import typical_change


@dataclass(frozen=True, eq=False)
class TieBuilding:
    """A model of ties in the making. `items` is the form of any responses that are joined to it."""

    network: Network
    covariates: Mapping[str, Array]
    form: NetworkForm
    items: ItemForm | None


@dataclass(eq=False)
class TieTruth(Truth):
    """The truth behind a simulated network, and any `responses` that were drawn on the way."""

    form: NetworkForm
    n_covariates: int = 0
    responses: Responses | None = None


class TieComponent(ABC):
    """A part of a model of ties."""

    @abstractmethod
    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        """Add and declare variables, and return those on which the ties depend, by their names."""

    @abstractmethod
    def simulate(self, truth: TieTruth) -> None:
        """Put true values of those into `truth`."""


def add_numbered(dim: str, count: int) -> None:
    """Add a dimension whose labels count from 1."""
    pm.modelcontext(None).add_coord(dim, np.arange(1, count + 1))


def add_spread(name: str, priors: Priors) -> TensorVariable:
    """Add the SD of positions, which plays the part that gamma has in an LSIRM."""
    declare_prior(f"the log SD of {name} ~ {normal_text(priors.gamma)}")
    return declare(pm.LogNormal(f"sigma_{name}", *priors.gamma), "population")


def add_positions(name: str, sd: TensorVariable | float, of: str = "person") -> TensorVariable:
    """Add normal positions."""
    declare_prior(f"normal positions {name}")
    standard = declare(pm.Normal(f"{name}_raw", dims=(of, "axis")), "latent")
    return pm.Deterministic(name, sd * standard, dims=(of, "axis"))


@dataclass(frozen=True)
class PairEffects(TieComponent):
    """The intercept c, and the coefficient of each covariate of pairs."""

    simulated_intercept: float = -1.5

    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        priors = building.form.priors
        covariates = building.covariates
        declare_prior(f"the ties' intercept, at mean covariates, ~ {normal_text(priors.beta_mean)}")
        effect = declare(pm.Normal("tie_level", *priors.beta_mean), "nuisance")[None]
        if covariates:
            declare_prior(fixed_effects_text(priors))
            columns = np.array([table[building.network.cells] for table in covariates.values()])
            standard = declare(
                pm.Normal("effect_raw", 0, priors.effect, shape=len(columns)), "latent"
            )
            slopes = standard / np.array([typical_change(column) for column in columns])
            intercept = effect - (slopes * columns.mean(axis=1)).sum()
            effect = pt.concatenate([intercept, slopes])
        pm.modelcontext(None).add_coord("term", ["Intercept", *covariates])
        return {"effect": declare(pm.Deterministic("effect", effect, dims="term"), "population")}

    def simulate(self, truth: TieTruth) -> None:
        truth.take("effect", np.append(self.simulated_intercept, np.ones(truth.n_covariates)))


@dataclass(frozen=True)
class Positions(TieComponent):
    """Normal positions z, with a learned SD."""

    simulated_sd: float = 2.0

    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        return {"z": add_positions("z", add_spread("z", building.form.priors))}

    def simulate(self, truth: TieTruth) -> None:
        form = truth.form
        z = self.simulated_sd * truth.rng.normal(size=(truth.n_persons, form.ndim))
        if form.groups:
            cluster = truth.take("cluster", np.arange(truth.n_persons) % form.groups + 1)
            angle = 2 * np.pi * cluster / form.groups
            on_circle = np.column_stack([np.cos(angle), np.sin(angle)])
            z = 0.3 * z
            z[:, :2] += 2.5 * on_circle[:, : form.ndim]
        truth.take("z", z)


def _person_roles(directed: bool) -> tuple[str, ...]:
    return ("sender", "receiver") if directed else ("sociality",)


class PersonEffects(TieComponent):
    """Correlated sender and receiver effects or, without direction, one sociality effect."""

    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        priors = building.form.priors
        declare_prior(f"the persons' effects normal, with {sd_text('SD', priors.effect_sd)}")
        standard = {
            role: declare(pm.Normal(f"{role}_raw", dims="person"), "latent")
            for role in _person_roles(building.form.directed)
        }
        if building.form.directed:
            r = one_correlation("sender_receiver", priors.correlation)
            standard["receiver"] = r * standard["sender"] + pt.sqrt(1 - r**2) * standard["receiver"]
        effects = {}
        for role, values in standard.items():
            sd = declare(pm.HalfNormal(f"sigma_{role}", priors.effect_sd), "population")
            effects[role] = declare(pm.Deterministic(role, sd * values, dims="person"), "unit")
        return effects

    def simulate(self, truth: TieTruth) -> None:
        drawn = truth.rng.multivariate_normal([0, 0], [[0.5, 0.25], [0.25, 0.5]], truth.n_persons)
        for role, values in zip(_person_roles(truth.form.directed), drawn.T, strict=False):
            truth.take(role, values)
