"""Right or wrong."""

from typing import Any

import numpy as np

from lsirm_pymc.families.base import Family, Items, Tensor
from lsirm_pymc.internals.lanes import Lanes, decay, if_above, inlined


@inlined
def log_sigmoid(x: Lanes, y: Lanes, above: float) -> tuple[Lanes, Lanes, Lanes]:
    """Give log sigmoid(x) as (linear, factor, slope) where y > `above`, and nothing elsewhere."""
    small = decay(abs(x))
    factor = 1.0 + small
    slope = if_above(x, 0.0, small, 1.0) / factor
    return (
        if_above(y, above, if_above(x, 0.0, 0.0, x), 0.0),
        if_above(y, above, factor, 1.0),
        if_above(y, above, slope, 0.0),
    )


@inlined
def _cell(
    y: Lanes, eta: Lanes, own: np.ndarray, first: int, last: int, gradient: np.ndarray
) -> tuple[Lanes, Lanes, Lanes]:
    sign = if_above(y, 0.5, 1.0, -1.0)
    linear, factor, slope = log_sigmoid(sign * eta, y, -0.5)
    return linear, factor, sign * slope


class Binary(Family):
    """Bernoulli responses with a logit link."""

    name = "binary"
    equation = "logit P(y = 1) = eta"
    cell = staticmethod(_cell)

    def log_density(self, xp: Any, y: Tensor, eta: Tensor, items: Items) -> Tensor:
        return -xp.softplus((1.0 - 2.0 * y) * eta)

    def at_least(self, xp: Any, eta: Tensor, items: Items) -> Tensor:
        return xp.sigmoid(eta)[..., None]
