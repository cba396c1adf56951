"""Right or wrong, with a guessing floor and a ceiling: the 3PL and the 4PL."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lsirm_pymc.families.base import Family, Items, Tensor
from lsirm_pymc.internals.lanes import (
    Lanes,
    add_to,
    decay,
    exponent,
    if_above,
    inlined,
    significand,
)

_LOG_2 = math.log(2)


@inlined
def _cell(
    y: Lanes, eta: Lanes, own: np.ndarray, first: int, last: int, gradient: np.ndarray
) -> tuple[Lanes, Lanes, Lanes]:
    # The answer given has the probability low (1 - s) + high s, with s = sigmoid(x).
    sign = if_above(y, 0.5, 1.0, -1.0)
    x = sign * eta
    low = if_above(y, 0.5, own[first], 1 - own[first + 1])
    high = if_above(y, 0.5, own[first + 1], 1 - own[first])
    small = decay(abs(x))
    rise = if_above(x, 0.0, 1.0, small)
    fall = if_above(x, 0.0, small, 1.0)
    top = low * fall + high * rise
    share = if_above(y, -0.5, 1.0 / top, 0.0)
    add_to(gradient, first, share * if_above(y, 0.5, fall, -rise))
    add_to(gradient, first + 1, share * if_above(y, 0.5, rise, -fall))
    slope = sign * (high - low) * small * share / (1.0 + small)
    # Without a floor the tail is exp(x), which is taken out whole since `decay` has a cap.
    tail = if_above(low, 0.0, 0.0, if_above(x, 0.0, 0.0, x))
    top = if_above(low, 0.0, top, high)
    return (
        if_above(y, -0.5, tail + _LOG_2 * (exponent(top) + 1.0), 0.0),
        if_above(y, -0.5, 2.0 * (1.0 + small) / significand(top), 1.0),
        slope,
    )


class Bounded(Family):
    """Binary responses whose probability runs from an item's `guessing` to its `ceiling`."""

    name = "bounded"
    equation = "P(y = 1) = guessing_i + (ceiling_i - guessing_i) logistic(eta)"
    cell = staticmethod(_cell)

    def width(self, categories: int) -> int:
        return 2

    def parameters(self, xp: Any, inputs: Mapping[str, Tensor], part: Any) -> Tensor:
        low = inputs["guessing"][..., part.items]
        high = inputs["ceiling"][..., part.items] if "ceiling" in inputs else xp.ones_like(low)
        return xp.concatenate([low, high], axis=-1)[..., part.interleaved]

    def log_density(self, xp: Any, y: Tensor, eta: Tensor, items: Items) -> Tensor:
        low, high = (xp.where(y > 0.5, items.pick(k), 1 - items.pick(k)) for k in (0, 1))
        return xp.log(low * xp.sigmoid(-eta) + high * xp.sigmoid(eta))

    def at_least(self, xp: Any, eta: Tensor, items: Items) -> Tensor:
        return (items.pick(0) * xp.sigmoid(-eta) + items.pick(1) * xp.sigmoid(eta))[..., None]
