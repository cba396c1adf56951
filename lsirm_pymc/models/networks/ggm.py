"""The Gaussian graphical model."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import Inputs, Tensor
from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.priors import Priors, resolve_priors
from lsirm_pymc.data.responses import AnswerTable, Responses, Scale
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.internals.distributions import Likelihood
from lsirm_pymc.models.blueprint import Blueprint, observe, variables_of
from lsirm_pymc.models.components.correlations import lkj_root
from lsirm_pymc.models.components.ties import TieTruth
from lsirm_pymc.models.forms import NetworkForm
from lsirm_pymc.models.networks.item_networks import (
    EDGE_DIMS,
    ItemNetworkModel,
    chain_of_items,
    item_network_model,
)
from lsirm_pymc.models.simulation import complete_responses


class GaussianRows(Likelihood):
    """Rows that are normal about `level`, with the precision root root'. `gap` fills the gaps."""

    def __init__(self, table: Array) -> None:
        self.shape = table.shape
        self.seen = np.nonzero(~np.isnan(table))
        self.gaps = np.nonzero(np.isnan(table))
        self.y = table[self.seen]

    def log_density(self, y: Tensor, inputs: Inputs) -> Tensor:
        n_persons, n_items = self.shape
        root = inputs["root"]
        table = pt.zeros(self.shape)[self.seen].set(y)
        total = n_persons * (pt.log(pt.diag(root)).sum() - n_items * np.log(2 * np.pi) / 2)
        if "gap" in inputs:
            table = table[self.gaps].set(inputs["gap"])
            # The stand-ins for the gaps have a normal prior, which is taken out again here.
            total -= pm.logp(pm.Normal.dist(), inputs["gap"]).sum()
        total -= 0.5 * (((table - inputs["level"]) @ root) ** 2).sum()
        return pt.full(len(self.y), total / len(self.y))

    def draw(self, rng: np.random.Generator, inputs: Draws) -> Array:
        table = inputs["level"] + rng.normal(size=self.shape) @ np.linalg.inv(inputs["root"])
        return table[self.seen]


def _normal_rows(level: Array, edge: Array, count: int, rng: np.random.Generator) -> Array:
    return rng.multivariate_normal(level, np.linalg.inv(np.eye(len(edge)) - edge), count)


class Ggm(ItemNetworkModel):
    """The answers are jointly normal, and an edge is a partial correlation."""

    name = "ggm"
    title = "Gaussian graphical model"

    def table(self, data: Responses) -> Array:
        table = data.to_array()
        return (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0)

    def build(self, data: Responses, form: NetworkForm) -> pm.Model:
        priors = form.priors
        n_items = len(data.items)
        with item_network_model(data) as model:
            likelihood = GaussianRows(self.table(data))
            declare_prior(f"the scaled precision matrix ~ LKJ({priors.correlation:g})")
            root = lkj_root("edge", n_items, priors.correlation)
            edge = (np.eye(n_items) - 1) * (root @ root.T)
            declare(pm.Deterministic("edge", edge, dims=EDGE_DIMS), "unit")
            declare_prior("log precisions ~ Normal(0.5, SD 1.5), and means ~ Normal(0, SD 1)")
            precision = declare(pm.LogNormal("precision", 0.5, 1.5, dims="item"), "unit")
            level = declare(pm.Normal("level", dims="item"), "unit")
            inputs = {"level": level, "root": pt.sqrt(precision)[:, None] * root}
            if n_gaps := len(likelihood.gaps[0]):
                inputs["gap"] = declare(pm.Normal("gap", shape=n_gaps), "latent")

            equation = "answers are normal, and an edge is a partial correlation"
            description = self.describe("answer_network", [equation], form)
            observe(
                "y", likelihood, inputs, "cell", Blueprint(description, data, variables_of(model))
            )
        return model

    def replicate(self, table: Array, draw: Draws, rng: np.random.Generator) -> Array:
        return _normal_rows(draw["level"], draw["edge"], len(table), rng)

    def draw_data(
        self, truth: TieTruth, covariates: Mapping[str, Array], missing: float
    ) -> Responses:
        edge = truth.take("edge", 0.35 * chain_of_items(truth.n_items))
        table = _normal_rows(np.zeros(truth.n_items), edge, truth.n_persons, truth.rng)
        return complete_responses(table, Scale("continuous"))


def ggm(data: AnswerTable, *, priors: Priors | None = None) -> pm.Model:
    r"""Build the Gaussian graphical model, whose edges are partial correlations.

    .. math:: y_j \sim N(\mu, \Omega^{-1}), \quad
        \text{edge}_{ih} = -\Omega_{ih} / \sqrt{\Omega_{ii} \Omega_{hh}}

    Parameters
    ----------
    data : Responses, DataFrame or array
        Answers are standardised and taken as continuous. Gaps are integrated out.
    priors : Priors, optional
        `correlation` is the LKJ shape of the scaled precision matrix.

    Returns
    -------
    pymc.Model
    """
    return Ggm().build(as_responses(data), NetworkForm(resolve_priors(priors)))
