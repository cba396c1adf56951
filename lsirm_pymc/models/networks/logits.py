"""The logits of ties, written once for PyTensor and for NumPy draws on leading axes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lsirm_pymc.families.base import Tensor
from lsirm_pymc.kernel.plain import TINY

type Values = Mapping[str, Tensor]


def _scalar(x: Tensor) -> Tensor:
    return x[..., None, None]


def squares(z: Tensor, ndim: int) -> Tensor:
    """Give the squared distance between each two points."""
    return sum((z[..., :, None, k] - z[..., None, :, k]) ** 2 for k in range(ndim))


def _products(u: Tensor, v: Tensor) -> Tensor:
    return u @ v.swapaxes(-1, -2)


def block_chances(values: Values) -> Tensor:
    """Give the probability of each tie under a blockmodel."""
    return _products(values["membership"] @ values["block_probability"], values["membership"])


def _blocks(xp: Any, values: Values, ndim: int) -> Tensor:
    chance = block_chances(values)
    return xp.log(chance) - xp.log(1 - chance)


def _projection(xp: Any, values: Values, ndim: int) -> Tensor:
    z = values["z"]
    return _products(z, z / xp.sqrt((z**2).sum(axis=-1, keepdims=True) + TINY))


def _joint(xp: Any, values: Values, ndim: int) -> Tensor:
    weight = _scalar(values["tie_gamma"]) if "tie_gamma" in values else 1
    return -weight * squares(values["z"], ndim)


def _distance(xp: Any, values: Values, ndim: int) -> Tensor:
    weight = _scalar(values["distance_effect"]) if "distance_effect" in values else -1
    return weight * xp.sqrt(squares(values["z"], ndim) + TINY)


LATENT: dict[str, Callable[[Any, Values, int], Tensor]] = {
    "latent_distance": _distance,
    "jlsm": _joint,
    "latent_projection": _projection,
    "bilinear": lambda xp, values, ndim: _products(values["z"], values["z"]),
    "ame": lambda xp, values, ndim: _products(values["u"], values["v"]),
    "network_sem": _distance,
    "blockmodel": _blocks,
}

# The inputs of `logits`, as a posterior names them. `reciprocity` enters through `given_reverse`.
TIE_DIMS = {
    "effect": ("term",),
    "z": ("person", "axis"),
    "u": ("person", "axis"),
    "v": ("person", "axis"),
    "sender": ("person",),
    "receiver": ("person",),
    "sociality": ("person",),
    "reciprocity": (),
    "tie_gamma": (),
    "distance_effect": (),
    "membership": ("person", "block"),
    "block_probability": ("block", "to_block"),
}


def logits(
    xp: Any, name: str, ndim: int, values: Values, covariates: Mapping[str, np.ndarray]
) -> Tensor:
    """Give eta for each ordered pair of persons."""
    eta = LATENT[name](xp, values, ndim)
    for k, table in enumerate([1.0, *covariates.values()] if "effect" in values else ()):
        eta = eta + _scalar(values["effect"][..., k]) * table
    sender, receiver = (
        values.get(role, values.get("sociality")) for role in ("sender", "receiver")
    )
    return (
        eta
        if sender is None or receiver is None
        else eta + sender[..., :, None] + receiver[..., None, :]
    )


def given_reverse(
    xp: Any, eta: Tensor, values: Values, reverse: Tensor, known: np.ndarray
) -> Tensor:
    """Give the logit of each tie, given the `reverse` tie where that is `known`.

    A pair has P(x_ab, x_ba) proportional to exp(eta_ab x_ab + eta_ba x_ba + reciprocity x_ab x_ba).
    """
    if "reciprocity" not in values:
        return eta
    extra = _scalar(values["reciprocity"])
    back = eta.swapaxes(-1, -2)
    return eta + xp.where(known, extra * reverse, xp.softplus(back + extra) - xp.softplus(back))


def draw_ties(xp: Any, eta: Tensor, values: Values, u: Tensor, n: int) -> Tensor:
    """Turn uniform numbers into ties: those above the diagonal, and then the others given them."""
    below = np.tri(n, k=-1, dtype=bool)
    first = u < xp.sigmoid(given_reverse(xp, eta, values, 0, np.zeros_like(below)))
    return u < xp.sigmoid(given_reverse(xp, eta, values, first.swapaxes(-1, -2), below))


def item_inputs(xp: Any, values: Values) -> dict[str, Tensor]:
    """Write c1 - ||z - w||^2 as an item response predictor with an inner product."""
    z = values["z"]
    w = values["w"]
    level = values["response_intercept"]
    terms = {"theta": -(z**2).sum(axis=-1), "beta": level[..., None] - (w**2).sum(axis=-1)}
    return terms | {"gamma": 2 * xp.ones_like(level), "z": z, "w": w}
