"""The item networks of network psychometrics, in which items depend on each other directly."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.families.base import Tensor
from lsirm_pymc.models.components.effects import lkj_root
from lsirm_pymc.models.networks.description import NetworkDescription
from lsirm_pymc.models.networks.joint import binary_table
from lsirm_pymc.models.networks.logits import Values
from lsirm_pymc.models.networks.observed import observe_data
from lsirm_pymc.priors import Priors, resolve_priors

MOST_ITEMS = 150
EDGE_DIMS = {"edge": ("item", "other_item"), "level": ("item",), "precision": ("item",)}


def _open(data: Responses) -> pm.Model:
    if not 3 <= len(data.items) <= MOST_ITEMS:
        raise DataError(
            f"An item network takes 3 to {MOST_ITEMS} items, not {len(data.items):,}. Use items=."
        )
    if len(flat := data.items[data.item_notes != ""]):
        raise DataError(f"The answers to {listing(flat)} do not vary. Leave them out with items=.")
    return pm.Model(coords={"item": data.items, "other_item": data.items}, model=None)


def standardised(data: Responses) -> np.ndarray:
    """Give persons by items with mean 0 and SD 1, NaN where missing."""
    table = data.to_array()
    return (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0)


def ggm(data: Any, *, priors: Priors | None = None) -> pm.Model:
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
    data = as_responses(data)
    priors = resolve_priors(priors)
    model = _open(data)
    table = standardised(data)
    (n, m) = data.shape
    seen = np.nonzero(~np.isnan(table))
    gaps = np.nonzero(np.isnan(table))

    def log_density(y: Tensor, values: Values) -> Tensor:
        filled = pt.zeros((n, m))[seen].set(y)
        root = values["root"]
        each = pt.log(pt.diag(root)).sum() - m * np.log(2 * np.pi) / 2
        total = 0.0
        if len(gaps[0]):
            # The stand-ins for the gaps have a normal prior, which is taken out again here.
            filled = filled[gaps].set(values["gap"])
            total = -pm.logp(pm.Normal.dist(), values["gap"]).sum()
        total += n * each - 0.5 * (((filled - values["level"]) @ root) ** 2).sum()
        return pt.full(len(seen[0]), total / len(seen[0]))

    def draw(u: Tensor, values: Values) -> Tensor:
        return (
            values["level"] + np.sqrt(2) * pt.erfinv(2 * u - 1) @ pt.linalg.inv(values["root"])
        )[seen]

    with model:
        root = lkj_root("edge", m, priors.correlation)
        pm.Deterministic("edge", (np.eye(m) - 1) * (root @ root.T), dims=EDGE_DIMS["edge"])
        precision = pm.LogNormal("precision", 0.5, 1.5, dims="item")
        inputs = {
            "level": pm.Normal("level", dims="item"),
            "root": pt.sqrt(precision)[:, None] * root,
        }
        inputs |= {"gap": pm.Normal("gap", shape=len(gaps[0]))} if len(gaps[0]) else {}
        form = NetworkDescription(
            "ggm", ("answers are normal, and an edge is a partial correlation",), priors
        )
        observe_data(
            "y", "cell", table[seen], inputs, draw, (n, m), form, log_density=log_density, data=data
        )
    return model


def ising(data: Any, *, priors: Priors | None = None) -> pm.Model:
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
    data = as_responses(data)
    priors = resolve_priors(priors)
    model = _open(data)
    table = binary_table(data, "ising")
    (n, m) = data.shape
    if (gapped := np.isnan(table).any(axis=1)).any():
        raise DataError(
            f"ising predicts each answer from all the others, and {listing(data.persons[gapped])} "
            "have gaps. Pass data.to_frame().dropna(), or a table filled by "
            "lp.predict(..., draws=1)."
        )

    def eta(y: Tensor, values: Values) -> Tensor:
        return (values["level"] + y.reshape((n, m)).astype("float64") @ values["edge"]).ravel()

    def log_density(y: Tensor, values: Values) -> Tensor:
        return -0.5 * pt.softplus((1.0 - 2.0 * y) * eta(y, values))

    def draw(u: Tensor, values: Values) -> Tensor:
        return u < pt.sigmoid(eta(pt.as_tensor(table), values))

    with model:
        above = np.triu_indices(m, 1)
        half = pt.zeros((m, m))[above].set(
            pm.Normal("edge_raw", 0, priors.effect_sd, shape=len(above[0]))
        )
        edge = pm.Deterministic("edge", half + half.T, dims=EDGE_DIMS["edge"])
        average = pm.Normal("level_raw", *priors.beta_mean, dims="item")
        inputs = {
            "edge": edge,
            "level": pm.Deterministic("level", average - table.mean(axis=0) @ edge, dims="item"),
        }
        form = NetworkDescription(
            "ising", ("logit P(y_i = 1 | rest) = level_i + sum_h edge_ih y_h",), priors
        )
        observed = table.ravel().astype("int64")
        observe_data(
            "y", "cell", observed, inputs, draw, (n * m,), form, log_density=log_density, data=data
        )
    return model
