"""The zoo's models of ties alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.data.networks.covariates import pair_covariates
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.data.networks.reading import as_network
from lsirm_pymc.errors import DataError
from lsirm_pymc.families.base import Tensor
from lsirm_pymc.models.networks import parts
from lsirm_pymc.models.networks.description import NetworkDescription
from lsirm_pymc.models.networks.observed import observe_ties
from lsirm_pymc.priors import Priors, resolve_priors


@contextmanager
def tie_model(
    network: Network, covariates: Any, description: NetworkDescription
) -> Iterator[tuple[pm.Model, dict[str, Tensor]]]:
    """Open a model with an intercept and pair covariates; on leaving, observe the ties."""
    tables = pair_covariates(network, covariates)
    with pm.Model(coords={"person": network.persons}, model=None) as model:
        parts.numbered("axis", description.ndim)
        inputs = {"effect": parts.tie_effects(network, tables, description.priors)}
        yield model, inputs
        observe_ties(network, tables, description, inputs)


def equation(term: str, covariates: Any, effects: Network | None = None) -> str:
    """Write the logit of a tie, with the person effects of a network if one is given."""
    roles = (
        ""
        if not effects
        else " + sender_a + receiver_b"
        if effects.directed
        else " + sociality_a + sociality_b"
    )
    return f"logit P(x_ab = 1) = c{' + b . h_ab' * bool(covariates)}{roles} {term}"


def _describe(name: str, ndim: Any, priors: Priors | None, *equations: str) -> NetworkDescription:
    return NetworkDescription(
        name, equations, resolve_priors(priors), parts.check_count("ndim", ndim)
    )


def latent_distance(
    network: Any,
    *,
    ndim: int = 2,
    covariates: Any = None,
    sender_receiver: bool = False,
    clusters: int | None = None,
    priors: Priors | None = None,
) -> pm.Model:
    r"""Build the latent distance model of a network.

    .. math:: \operatorname{logit} P(x_{ab} = 1) = c + b' h_{ab} - \lVert z_a - z_b \rVert

    Parameters
    ----------
    network : Network, or anything that `network` takes
    ndim : int
    covariates : list of str, or dict, optional
        Of pairs: ``"same(col)"``, ``"difference(col)"``, ``"sum(col)"``, ``"sender(col)"`` or
        ``"receiver(col)"`` of a column of `person_info`; or a dict of such texts and of matrices.
    sender_receiver : bool
        Add correlated sender and receiver effects, or one sociality effect if undirected.
    clusters : int, optional
        Draw positions from a mixture of this many normals: the latent position cluster model.
    priors : Priors, optional

    Returns
    -------
    pymc.Model
    """
    network = as_network(network)
    told = [equation("- ||z_a - z_b||", covariates, network if sender_receiver else None)]
    told += [f"z from a mixture of {clusters} normals"] * (clusters is not None)
    form = _describe("latent_distance", ndim, priors, *told)
    with tie_model(network, covariates, form) as (model, inputs):
        if clusters is None:
            inputs["z"] = parts.positions("z", parts.spread("z", form.priors))
        else:
            inputs["z"] = parts.clustered_positions(
                parts.check_count("clusters", clusters, 2), ndim, form.priors
            )
        inputs |= parts.person_effects(network.directed, form.priors) if sender_receiver else {}
    return model


def latent_projection(
    network: Any, *, ndim: int = 2, covariates: Any = None, priors: Priors | None = None
) -> pm.Model:
    r"""Build the projection model of a directed network, in which length is a sender's activity.

    .. math:: \operatorname{logit} P(x_{ab} = 1) = c + b' h_{ab} + z_a' z_b / \lVert z_b \rVert

    Parameters
    ----------
    network, ndim, covariates, priors
        As for `latent_distance`; `ndim` is 2 or more.

    Returns
    -------
    pymc.Model
    """
    network = as_network(network)
    if not network.directed:
        raise DataError("The projection model is not symmetric. For undirected ties, use bilinear.")
    told = equation("+ z_a . z_b / ||z_b||", covariates)
    form = _describe("latent_projection", parts.check_count("ndim", ndim, 2), priors, told)
    with tie_model(network, covariates, form) as (model, inputs):
        inputs["z"] = parts.vectors(parts.spread("z", form.priors), ndim)
    return model


def bilinear(
    network: Any, *, ndim: int = 2, covariates: Any = None, priors: Priors | None = None
) -> pm.Model:
    r"""Build the bilinear model, with correlated sender and receiver effects s and r.

    .. math:: \operatorname{logit} P(x_{ab} = 1) = c + b' h_{ab} + s_a + r_b + z_a' z_b

    Parameters
    ----------
    network, ndim, covariates, priors
        As for `latent_distance`. If ties have no direction, s and r are one sociality effect.

    Returns
    -------
    pymc.Model
    """
    network = as_network(network)
    form = _describe("bilinear", ndim, priors, equation("+ z_a . z_b", covariates, network))
    with tie_model(network, covariates, form) as (model, inputs):
        inputs["z"] = parts.positions("z", parts.spread("z", form.priors))
        inputs |= parts.person_effects(network.directed, form.priors)
    return model


def ame(
    network: Any, *, ndim: int = 2, covariates: Any = None, priors: Priors | None = None
) -> pm.Model:
    r"""Build the additive and multiplicative effects model, with reciprocity.

    .. math:: \operatorname{logit} P(x_{ab} = 1 \mid x_{ba})
        = c + b' h_{ab} + s_a + r_b + u_a' v_b + \rho x_{ba}

    Without direction this is the eigenmodel: :math:`u = \Lambda v` for a diagonal
    :math:`\Lambda` of any signs, s and r are one sociality effect, and there is no :math:`\rho`.

    Parameters
    ----------
    network, ndim, covariates, priors
        As for `latent_distance`.

    Returns
    -------
    pymc.Model
    """
    network = as_network(network)
    last = " + reciprocity x_ba" if network.directed else ", with u = Lambda v"
    form = _describe("ame", ndim, priors, equation("+ u_a . v_b" + last, covariates, network))
    with tie_model(network, covariates, form) as (model, inputs):
        if network.directed:
            sd = parts.spread("uv", form.priors)
            inputs |= {name: parts.positions(name, sd) for name in "uv"}
            inputs["reciprocity"] = pm.Normal("reciprocity", 0, form.priors.effect)
        else:
            inputs["v"] = parts.positions("v", 1.0)
            weight = pm.Normal("lambda_raw", 0, form.priors.effect, dims="axis")
            inputs["u"] = pm.Deterministic("u", inputs["v"] * weight, dims=("person", "axis"))
        inputs |= parts.person_effects(network.directed, form.priors)
    return model


def blockmodel(network: Any, *, blocks: int = 3, priors: Priors | None = None) -> pm.Model:
    r"""Build the mixed-membership stochastic blockmodel, with each pair's blocks summed out.

    .. math:: P(x_{ab} = 1) = \sum_{g, h} \pi_{ag} B_{gh} \pi_{bh}

    Parameters
    ----------
    network, priors
        As for `latent_distance`.
    blocks : int

    Returns
    -------
    pymc.Model
    """
    network = as_network(network)
    blocks = parts.check_count("blocks", blocks, 2)
    told = ("P(x_ab = 1) = membership_a' block_probability membership_b",)
    form = NetworkDescription("blockmodel", told, resolve_priors(priors))
    slot = np.arange(blocks**2).reshape(blocks, blocks)
    used, slot = np.unique(
        slot if network.directed else np.minimum(slot, slot.T), return_inverse=True
    )
    with pm.Model(coords={"person": network.persons}, model=None) as model:
        parts.numbered("block", blocks)
        parts.numbered("to_block", blocks)
        concentration = pm.LogNormal("concentration", -1, 0.7)
        share = pm.Dirichlet(
            "membership_raw", concentration * np.ones(blocks), dims=("person", "block")
        )
        logit = pm.Normal("block_raw", *form.priors.beta_mean, shape=len(used))
        inputs = {
            "membership": pm.Deterministic("membership", 1.0 * share, dims=("person", "block")),
            "block_probability": pm.Deterministic(
                "block_probability", pt.sigmoid(logit)[slot], dims=("block", "to_block")
            ),
        }
        observe_ties(network, {}, form, inputs)
    return model
