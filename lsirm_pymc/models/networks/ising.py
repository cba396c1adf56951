"""The Ising model of binary items."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import Inputs, Tensor
from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.priors import Priors, resolve_priors
from lsirm_pymc.core.scales import normal_text
from lsirm_pymc.data.responses import AnswerTable, Responses, Scale
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.internals.distributions import Likelihood
from lsirm_pymc.models.blueprint import Blueprint, observe, variables_of
from lsirm_pymc.models.components.ties import TieTruth
from lsirm_pymc.models.forms import NetworkForm
from lsirm_pymc.models.networks.item_networks import (
    EDGE_DIMS,
    ItemNetworkModel,
    chain_of_items,
    item_network_model,
)
from lsirm_pymc.models.networks.model import binary_table
from lsirm_pymc.models.simulation import complete_responses

_SWEEPS = 30  # of Gibbs sampling, from the observed table to a replicate
_SWEEPS_FROM_NOISE = 200


def gibbs(start: Array, level: Array, edge: Array, sweeps: int, rng: np.random.Generator) -> Array:
    """Draw a table from an Ising model."""
    table = start.astype(float)
    for item in np.tile(np.arange(len(level)), sweeps):
        table[:, item] = rng.logistic(size=len(table)) < level[item] + table @ edge[item]
    return table


class Conditionals(Likelihood):
    """Each answer given the same person's others, to the power of one half."""

    def __init__(self, table: Array) -> None:
        self.table = table
        self.y = table.ravel().astype("int64")

    def _eta(self, y: Tensor, inputs: Inputs) -> Tensor:
        table = y.reshape(self.table.shape).astype("float64")
        return (inputs["level"] + table @ inputs["edge"]).ravel()

    def log_density(self, y: Tensor, inputs: Inputs) -> Tensor:
        return -0.5 * pt.softplus((1.0 - 2.0 * y) * self._eta(y, inputs))

    def draw(self, rng: np.random.Generator, inputs: Draws) -> Array:
        return rng.logistic(size=len(self.y)) < self._eta(self.y, inputs)


class Ising(ItemNetworkModel):
    """An edge is the log odds ratio of two answers, given all the others."""

    name = "ising"
    title = "Ising model"
    pseudo = True

    def table(self, data: Responses) -> Array:
        return binary_table(data, self.name)

    def build(self, data: Responses, form: NetworkForm) -> pm.Model:
        priors = form.priors
        n_items = len(data.items)
        above = np.triu_indices(n_items, 1)
        with item_network_model(data) as model:
            table = self._complete_table(data)
            declare_prior(f"edges ~ {normal_text((0, priors.effect_sd))}")
            edges = declare(
                pm.Normal("edge_raw", 0, priors.effect_sd, shape=len(above[0])), "latent"
            )
            half = pt.zeros((n_items, n_items))[above].set(edges)
            edge = declare(pm.Deterministic("edge", half + half.T, dims=EDGE_DIMS), "unit")
            declare_prior(
                f"each item's logit at the mean answers ~ {normal_text(priors.beta_mean)}"
            )
            at_mean = declare(pm.Normal("level_raw", *priors.beta_mean, dims="item"), "latent")
            level = pm.Deterministic("level", at_mean - table.mean(axis=0) @ edge, dims="item")
            inputs = {"edge": edge, "level": declare(level, "unit")}

            equation = "logit P(y_i = 1 | rest) = level_i + sum_h edge_ih y_h"
            description = self.describe("answer_network", [equation], form)
            blueprint = Blueprint(description, data, variables_of(model))
            observe("y", Conditionals(table), inputs, "cell", blueprint)
        return model

    def _complete_table(self, data: Responses) -> Array:
        table = self.table(data)
        has_gaps = np.isnan(table).any(axis=1)
        if has_gaps.any():
            raise DataError(
                f"ising predicts each answer from all the others, and "
                f"{listing(data.persons[has_gaps])} have gaps. Pass data.to_frame().dropna(), or a "
                "table filled by lp.predict(..., draws=1)."
            )
        return table

    def replicate(self, table: Array, draw: Draws, rng: np.random.Generator) -> Array:
        return gibbs(table, draw["level"], draw["edge"], _SWEEPS, rng)

    def draw_data(
        self, truth: TieTruth, covariates: Mapping[str, Array], missing: float
    ) -> Responses:
        rng = truth.rng
        edge = truth.take("edge", 1.2 * chain_of_items(truth.n_items))
        level = truth.take("level", rng.normal(0, 0.3, truth.n_items) - edge.sum(axis=0) / 2)
        noise = rng.integers(2, size=(truth.n_persons, truth.n_items))
        table = gibbs(noise, level, edge, _SWEEPS_FROM_NOISE, rng)
        return complete_responses(table, Scale("binary", (0.0, 1.0)))


def ising(data: AnswerTable, *, priors: Priors | None = None) -> pm.Model:
    r"""Build the Ising model of binary items, as a pseudo-likelihood.

    .. math:: \operatorname{logit} P(y_{ji} = 1 \mid \text{rest})
        = \text{level}_i + \sum_h \text{edge}_{ih} y_{jh}

    The product of these conditionals meets each edge twice, so its square root is used.

    Parameters
    ----------
    data : Responses, DataFrame or array
        Without gaps.
    priors : Priors, optional
        Edges are normal, with `effect_sd` as their SD.

    Returns
    -------
    pymc.Model
    """
    return Ising().build(as_responses(data), NetworkForm(resolve_priors(priors)))
