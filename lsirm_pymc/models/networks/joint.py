"""The zoo's models that join item responses with ties, or that turn responses into ties."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.data.networks.reading import with_responses
from lsirm_pymc.data.responses import Responses, Scale
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.families.base import GRAPH, Tensor
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.plain import TINY, ItemResponse
from lsirm_pymc.models.description import variables_of
from lsirm_pymc.models.irt.build import observe, predictor_inputs, prepare
from lsirm_pymc.models.irt.factories import describe
from lsirm_pymc.models.networks import parts
from lsirm_pymc.models.networks.description import NetworkDescription
from lsirm_pymc.models.networks.logits import item_inputs, squares
from lsirm_pymc.models.networks.ties import equation, tie_model
from lsirm_pymc.priors import Priors, resolve_priors

MOST_PAIR_CELLS = 20_000_000


def binary_table(data: Responses, model: str) -> np.ndarray:
    """Give persons by items as 0, 1 and NaN, or say why `model` cannot take them."""
    if odd := [
        name for name, levels in zip(data.items, data.levels, strict=True) if len(levels) != 2
    ]:
        raise DataError(
            f"{model} takes items with exactly two answers, unlike {listing(odd)}. Join categories "
            "with recode=, or leave them out with items=."
        )
    table = data.to_array()
    return np.where(np.isnan(table), np.nan, table == [levels[1] for levels in data.levels])


def jlsm(
    network: Any,
    data: Any = None,
    *,
    ndim: int = 2,
    response: str = "squared",
    family: Any = None,
    covariates: Any = None,
    priors: Priors | None = None,
) -> pm.Model:
    r"""Build the joint latent space model, in which one position explains ties and answers.

    .. math::
        \operatorname{logit} P(x_{ab} = 1) = c_0 + b' h_{ab} - \lVert z_a - z_b \rVert^2, \quad
        \operatorname{logit} P(y_{ai} = 1) = c_1 - \lVert z_a - w_i \rVert^2

    Parameters
    ----------
    network, ndim, covariates, priors
        As for `latent_distance`.
    data : Responses or DataFrame
        Matched with the network by id.
    response : {"squared", "lsirm1pl", "lsirm2pl"}
        An LSIRM may stand for the responses' equation. It takes every `family`. Positions are then
        standard normal, and the ties' squared distance has a weight, ``tie_gamma``.
    family
        As for `lsirm1pl`.

    Returns
    -------
    pymc.Model
    """
    if response not in ("squared", "lsirm1pl", "lsirm2pl"):
        raise ValueError(f"response={response!r} must be 'squared', 'lsirm1pl' or 'lsirm2pl'.")
    network = with_responses(network, data)
    squared = response == "squared"
    data = network.responses
    ndim = parts.check_count("ndim", ndim)
    options = {"gamma": 2.0, "interaction": "inner"} if squared else {"gamma": "lognormal"}
    items = describe(data, family, priors, slopes=response == "lsirm2pl", ndim=ndim, **options)
    told = equation("- tie_gamma ||z_a - z_b||^2", covariates), *items.equations
    if squared:
        if set(items.families) != {"binary"}:
            raise DataError("Squared distance is for binary items. Pass response='lsirm1pl'.")
        told = (
            equation("- ||z_a - z_b||^2", covariates),
            "logit P(y_ai = 1) = response_intercept - ||z_a - w_i||^2",
        )
    form = NetworkDescription("jlsm", told, items.priors, ndim, squared, items)
    design, terms = prepare(data, items)
    with tie_model(network, covariates, form) as (model, inputs):
        model.add_coord("item", data.items)
        if squared:
            inputs["z"] = parts.positions("z", parts.spread("z", form.priors))
            w = parts.positions("w", parts.spread("w", form.priors), "item")
            level = pm.Normal("response_intercept", *form.priors.beta_mean)
            answers = item_inputs(GRAPH, {"z": inputs["z"], "w": w, "response_intercept": level})
        else:
            answers = predictor_inputs(design, items, terms)
            inputs |= {
                "z": answers["z"],
                "tie_gamma": pm.LogNormal("tie_gamma", *form.priors.gamma),
            }
        observe(design, None, answers)
    return model


def network_sem(
    network: Any,
    data: Any = None,
    *,
    traits: Any = None,
    family: Any = None,
    covariates: Any = None,
    priors: Priors | None = None,
) -> pm.Model:
    r"""Build a confirmatory factor model whose factor scores also explain a network.

    The items follow `irt2pl`, which for continuous items is linear factor analysis. With
    :math:`\Phi` the factors' correlations,

    .. math:: \operatorname{logit} P(x_{ab} = 1)
        = c + b' h_{ab} + \delta \sqrt{(\theta_a - \theta_b)' \Phi^{-1} (\theta_a - \theta_b)}

    Parameters
    ----------
    network, data, family, covariates, priors
        As for `jlsm`.
    traits : dict, Series or str, optional
        Each item's factor, as for `lsirm1pl`. By default ``item_info["trait"]``, or else one.

    Returns
    -------
    pymc.Model
        Its ``distance_effect`` is :math:`\delta`; below 0, like persons are tied more often.
    """
    network = with_responses(network, data)
    data = network.responses
    traits = "trait" if traits is None and "trait" in data.item_info else traits
    items = describe(data, family, priors, traits, slopes=True)
    if items.priors.alpha is not None:
        raise ValueError("network_sem fixes each factor's SD at 1. Leave the prior of alpha unset.")
    design, terms = prepare(data, items)
    told = equation("+ distance_effect Mahalanobis(theta_a, theta_b)", covariates), *items.equations
    form = NetworkDescription(
        "network_sem", told, items.priors, len(terms.traits) or 1, items=items
    )
    with tie_model(network, covariates, form) as (model, inputs):
        model.add_coord("item", data.items)
        answers = predictor_inputs(design, items, terms)
        whitened = model["theta_raw"] if terms.traits else answers["theta"][:, None]
        inputs["z"] = pm.Deterministic("z", 1.0 * whitened, dims=("person", "axis"))
        inputs["distance_effect"] = pm.Normal("distance_effect", 0, form.priors.effect)
        observe(design, None, answers)
    return model


def _rasch_design(table: np.ndarray) -> Design:
    """Lay out a table of 0, 1 and NaN for the binary likelihood."""
    item, person = np.nonzero(~np.isnan(table.T))
    persons, items = map(pd.RangeIndex, table.shape)
    scales = (Scale("binary", (0.0, 1.0)),) * len(items)
    info = (pd.DataFrame(), pd.DataFrame())
    data = Responses(persons, items, person, item, table[person, item], scales, *info)
    return Design(data, ["binary"] * len(items), True)


def _apart(points: Tensor, ndim: int, pairs: tuple[np.ndarray, ...]) -> Tensor:
    return pt.sqrt(squares(points, ndim)[pairs] + TINY)


def dlsjm(data: Any, *, ndim: int = 2, priors: Priors | None = None) -> pm.Model:
    r"""Build the doubly latent space joint model of binary responses, a pseudo-likelihood.

    .. math::
        \operatorname{logit} P(y_{ji} y_{ki} = 1) = \beta_i - \lVert z_j - z_k \rVert, \quad
        \operatorname{logit} P(y_{ji} y_{jh} = 1) = \theta_j - \lVert w_i - w_h \rVert

    Here w is the mean z of those who endorsed the item. Each response enters many products, so
    intervals are too narrow.

    Parameters
    ----------
    data : Responses, DataFrame or array
    ndim, priors
        As for `latent_distance`.

    Returns
    -------
    pymc.Model
    """
    data = as_responses(data)
    ndim = parts.check_count("ndim", ndim)
    priors = resolve_priors(priors)
    table = binary_table(data, "dlsjm")
    (n, m) = data.shape
    if n * m * (n + m) / 2 > MOST_PAIR_CELLS:
        raise DataError(
            f"All pairs of {n:,} persons and of {m:,} items are too many. Use lsirm2pl."
        )
    if len(unendorsed := data.items[np.nansum(table, axis=0) == 0]):
        raise DataError(
            f"Nobody endorsed {listing(unendorsed)}, so dlsjm has no place for it. Leave it out."
        )
    told = (
        "logit P(y_ji y_ki = 1) = beta_i - ||z_j - z_k||",
        "logit P(y_ji y_jh = 1) = theta_j - ||w_i - w_h||, with w the mean z of the endorsers",
    )
    (j, k) = np.triu_indices(n, 1)
    (i, h) = np.triu_indices(m, 1)
    with pm.Model(coords={"person": data.persons, "item": data.items}, model=None) as model:
        parts.numbered("axis", ndim)
        z = parts.positions("z", parts.spread("z", priors))
        shares = np.nan_to_num(table / np.nansum(table, axis=0))
        w = pm.Deterministic("w", shares.T @ z, dims=("item", "axis"))
        beta, theta = (
            pm.Normal(x, *priors.beta_mean, dims=dim)
            for x, dim in (("beta", "item"), ("theta", "person"))
        )
        # Each layer is a Rasch model, in which pairs stand for the persons or for the items.
        layers = {
            "item_pairs": (
                table[:, i] * table[:, h],
                {"theta": theta, "beta": -_apart(w, ndim, (i, h))},
            ),
            "person_pairs": (
                table[j] * table[k],
                {"theta": -_apart(z, ndim, (j, k)), "beta": beta},
            ),
        }
        form = NetworkDescription("dlsjm", told, priors, ndim)
        for name, (products, inputs) in layers.items():
            last = name == "person_pairs"
            design = _rasch_design(products)
            variable = ItemResponse.build(
                design, replace(form, variables=variables_of(model)) if last else None, inputs
            )
            variable.owner.op.data = data
            model.register_rv(variable, name, observed=design.y)
    return model
