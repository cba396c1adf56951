"""Models of binary ties.

    logit P(x_ab = 1) = c + b . h_ab + sender_a + receiver_b + closeness_ab

Each model states its closeness. All formulas here take leading axes of draws.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import expit

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import GRAPH, NUMPY, TINY, Functions, Inputs, Tensor
from lsirm_pymc.core.declarations import Symmetry, declare_geometry, declare_symmetry
from lsirm_pymc.core.geometry import Geometry
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.internals.distributions import Likelihood
from lsirm_pymc.models.blueprint import Blueprint, observe, variables_of
from lsirm_pymc.models.components.ties import (
    PersonEffects,
    TieBuilding,
    TieComponent,
    TieTruth,
    add_numbered,
)
from lsirm_pymc.models.forms import ItemForm, NetworkForm
from lsirm_pymc.models.networks.model import NetworkModel


def for_all_pairs(scalar: Tensor) -> Tensor:
    """Let a scalar broadcast to persons by persons."""
    return scalar[..., None, None]


def squared_distances(z: Tensor, ndim: int) -> Tensor:
    """Give the squared distance between each two points."""
    first, *others = ((z[..., :, None, k] - z[..., None, :, k]) ** 2 for k in range(ndim))
    return sum(others, first)


def distances(xp: Functions, z: Tensor, ndim: int) -> Tensor:
    """Give the distance between each two points."""
    return xp.sqrt(squared_distances(z, ndim) + TINY)


def inner_products(u: Tensor, v: Tensor) -> Tensor:
    """Give u_a . v_b for each pair."""
    return u @ v.swapaxes(-1, -2)


def given_reverse(
    xp: Functions, eta: Tensor, inputs: Inputs, reverse: Tensor, known: Array
) -> Tensor:
    """Give the logit of each tie, given the `reverse` tie where that is `known`.

    A pair has P(x_ab, x_ba) proportional to exp(eta_ab x_ab + eta_ba x_ba + reciprocity x_ab x_ba).
    """
    if "reciprocity" not in inputs:
        return eta
    reciprocity = for_all_pairs(inputs["reciprocity"])
    eta_back = eta.swapaxes(-1, -2)
    summed_out = xp.softplus(eta_back + reciprocity) - xp.softplus(eta_back)
    return eta + xp.where(known, reciprocity * reverse, summed_out)


def draw_ties(
    eta: Array, inputs: Draws, rng: np.random.Generator, known: Array | None = None
) -> Array:
    """Draw the ties above the diagonal, and then the others given them. `known` ties are kept."""
    if known is None:
        known = np.full(eta.shape[-2:], np.nan)
    is_known = ~np.isnan(known)
    uniform = rng.random(eta.shape)

    def drawn(reverse: Array, reverse_counts: Array) -> Array:
        probability = expit(given_reverse(NUMPY, eta, inputs, reverse, reverse_counts))
        return np.where(is_known, known == 1, uniform < probability)

    first = drawn(known.T == 1, is_known.T)
    below = np.tri(len(known), k=-1, dtype=bool)
    return drawn(first.swapaxes(-1, -2), below | is_known.T)


class TieModel(NetworkModel):
    """A model of ties. A subclass lists its components, and states its closeness."""

    geometry: ClassVar[Geometry] = Geometry("z", "z", weight="", noun="person")

    @abstractmethod
    def components(self, form: NetworkForm) -> list[TieComponent]:
        """List the parts of the model, but for the persons' effects."""

    @abstractmethod
    def closeness(self, xp: Functions, inputs: Inputs, ndim: int) -> Tensor:
        """Give the latent part of eta, as persons by persons."""

    @abstractmethod
    def closeness_text(self, form: NetworkForm) -> str:
        """Write that part as it ends the equation."""

    @abstractmethod
    def symmetries(self, form: NetworkForm) -> list[Symmetry]:
        """List the changes of the positions that leave the closeness alone."""

    def probabilities(self, inputs: Inputs) -> Tensor | None:
        """Give the probability of each tie, if that is quicker to compute than its logit."""
        return None

    def equation(self, form: NetworkForm, has_covariates: bool) -> str:
        """Write the probability of a tie."""
        terms = ["c"]
        if has_covariates:
            terms.append("b . h_ab")
        if form.person_effects:
            terms.append("sender_a + receiver_b" if form.directed else "sociality_a + sociality_b")
        return f"logit P(x_ab = 1) = {' + '.join(terms)} {self.closeness_text(form)}"

    def logits(
        self, xp: Functions, inputs: Inputs, ndim: int, covariates: Mapping[str, Array]
    ) -> Tensor:
        """Give eta for each ordered pair of persons."""
        eta = self.closeness(xp, inputs, ndim)
        if "effect" in inputs:
            eta = eta + for_all_pairs(inputs["effect"][..., 0])
        for k, table in enumerate(covariates.values(), 1):
            eta = eta + for_all_pairs(inputs["effect"][..., k]) * table
        if "sociality" in inputs:
            eta = eta + inputs["sociality"][..., :, None] + inputs["sociality"][..., None, :]
        if "sender" in inputs:
            eta = eta + inputs["sender"][..., :, None] + inputs["receiver"][..., None, :]
        return eta

    def _all_components(self, form: NetworkForm) -> list[TieComponent]:
        if form.person_effects:
            return [*self.components(form), PersonEffects()]
        return self.components(form)

    def build(
        self,
        network: Network,
        covariates: Mapping[str, Array],
        form: NetworkForm,
        items: ItemForm | None = None,
    ) -> pm.Model:
        """Make the PyMC model for options that have been made definite."""
        building = TieBuilding(network, covariates, form, items)
        with pm.Model(coords={"person": network.persons}, model=None) as model:
            if form.ndim:
                add_numbered("axis", form.ndim)
            declare_geometry(self.geometry)
            for symmetry in self.symmetries(form):
                declare_symmetry(symmetry)
            inputs: dict[str, TensorVariable] = {}
            for component in self._all_components(form):
                inputs |= component.add(building)

            dims = {name: tuple(model.named_vars_to_dims.get(name, ())) for name in inputs}
            likelihood = TieLikelihood(self, building, dims)
            description = self.describe(
                "ties", [self.equation(form, bool(covariates))], form, items
            )
            observe(
                "x", likelihood, inputs, "tie", Blueprint(description, network, variables_of(model))
            )
        return model

    def draw_data(
        self, truth: TieTruth, covariates: Mapping[str, Array], missing: float
    ) -> Network:
        for component in self._all_components(truth.form):
            component.simulate(truth)
        inputs = {name: np.asarray(value) for name, value in truth.items()}
        eta = np.asarray(self.logits(NUMPY, inputs, truth.form.ndim, covariates))
        drawn = draw_ties(eta, inputs, truth.rng)
        ties = np.where(truth.rng.random(eta.shape) < missing, np.nan, drawn)
        if not truth.form.directed:
            ties = np.triu(ties) + np.triu(ties).T
        np.fill_diagonal(ties, np.nan)
        persons = pd.RangeIndex(truth.n_persons, name="person")
        info = pd.DataFrame(index=persons)
        return Network(persons, ties, truth.form.directed, info, truth.responses, simulated=True)


class TieLikelihood(Likelihood):
    """The known ties of a network."""

    def __init__(
        self, model: TieModel, building: TieBuilding, stored: Mapping[str, tuple[str, ...]]
    ) -> None:
        self.model = model
        self.network = building.network
        self.covariates = building.covariates
        self.ndim = building.form.ndim
        self.y = self.network.ties[self.network.cells].astype("int64")
        self.stored = stored

    def log_density(self, y: Tensor, inputs: Inputs) -> Tensor:
        ties = self.network.ties
        a, b = map(GRAPH.index, self.network.cells)
        if (probabilities := self.model.probabilities(inputs)) is not None:
            return pt.log(1 - y + (2 * y - 1) * probabilities[a, b])
        eta = self.model.logits(GRAPH, inputs, self.ndim, self.covariates)
        # Of a pair's two ties, the one below the diagonal is taken given the other.
        is_second = np.tri(len(ties), k=-1, dtype=bool) & ~np.isnan(ties.T)
        reverse = pt.as_tensor(np.zeros(ties.shape))[b, a].set(y)  # folds to a constant
        eta = given_reverse(GRAPH, eta, inputs, reverse, is_second)
        return -pt.softplus((1.0 - 2.0 * y) * eta[a, b])

    def draw(self, rng: np.random.Generator, inputs: Draws) -> Array:
        eta = np.asarray(self.model.logits(NUMPY, inputs, self.ndim, self.covariates))
        return draw_ties(eta, inputs, rng)[self.network.cells]
