"""Measurements with normal errors.

An item's own parameters are (a, b), such that a y - b eta is standard normal. Here y is already
standardised by the item's fixed centre and unit.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lsirm_pymc.families.base import Family, Items, Tensor
from lsirm_pymc.internals.lanes import Lanes, add_to, fill, if_equal, inlined

LOGISTIC_SD = math.pi / math.sqrt(3)
_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


@inlined
def _cell(
    y: Lanes, eta: Lanes, own: np.ndarray, first: int, last: int, gradient: np.ndarray
) -> tuple[Lanes, Lanes, Lanes]:
    residual = if_equal(y, y, own[first] * y - own[first + 1] * eta, 0.0)
    add_to(gradient, first, if_equal(y, y, -residual * y, 0.0))
    add_to(gradient, first + 1, residual * eta)
    return -0.5 * residual * residual, fill(y, 1.0), own[first + 1] * residual


@inlined
def _item_term(own: np.ndarray, counts: np.ndarray, gradient: np.ndarray) -> float:
    gradient[0] += counts[0] / own[0]
    return counts[0] * (np.log(own[0]) - _LOG_ROOT_TAU)


class Continuous(Family):
    """Normal responses; `sigma` is the residual SD in the user's units."""

    name = "continuous"
    equation = "y = c_i + s_i (eta + e), with e normal"
    discrete = False
    cell = staticmethod(_cell)
    item_term = staticmethod(_item_term)

    def width(self, categories: int) -> int:
        return 2

    def counts(self, y: np.ndarray, width: int) -> np.ndarray:
        return np.full(width, len(y))

    def parameters(self, xp: Any, inputs: Mapping[str, Tensor], part: Any) -> Tensor:
        if part.standardised:
            a = part.unit / inputs["sigma"]
            b = xp.ones_like(a) / LOGISTIC_SD
        else:
            a = b = part.unit / inputs["sigma"][..., None]
        return xp.concatenate([a, b], axis=-1)[..., part.interleaved]

    def log_density(self, xp: Any, y: Tensor, eta: Tensor, items: Items) -> Tensor:
        a = items.pick(0)
        b = items.pick(1)
        return xp.log(a) - _LOG_ROOT_TAU - 0.5 * (a * y - b * eta) ** 2

    def quantile(self, xp: Any, u: Tensor, eta: Tensor, items: Items) -> Tensor:
        return (items.pick(1) * eta + math.sqrt(2) * xp.erfinv(2 * u - 1)) / items.pick(0)
