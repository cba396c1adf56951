"""Ordered categories with cumulative logits.

With a = eta + step[k] and b = eta + step[k + 1], the probability sigmoid(a) - sigmoid(b) equals
sigmoid(a) sigmoid(-b) (1 - exp(b - a)). The product subtracts nothing, so the tails stay exact,
and its last factor is free of eta.
"""

import math
from typing import Any

import numpy as np

from lsirm_pymc.families.base import Family, Items, Tensor
from lsirm_pymc.families.binary import log_sigmoid
from lsirm_pymc.internals.lanes import Lanes, add_to, fill, if_equal, inlined


@inlined
def _cell(
    y: Lanes, eta: Lanes, own: np.ndarray, first: int, last: int, gradient: np.ndarray
) -> tuple[Lanes, Lanes, Lanes]:
    passed = failed = fill(y, 0.0)
    for k in range(last - first):
        passed = if_equal(y, k + 1, own[first + k], passed)
        failed = if_equal(y, k, own[first + k], failed)
    linear_a, factor_a, slope_a = log_sigmoid(eta + passed, y, 0.5)
    linear_b, factor_b, slope_b = log_sigmoid(-(eta + failed), (last - first) - y, 0.5)
    for k in range(last - first):
        add_to(gradient, first + k, if_equal(y, k + 1, slope_a, 0.0) - if_equal(y, k, slope_b, 0.0))
    return linear_a + linear_b, factor_a * factor_b, slope_a - slope_b


@inlined
def _item_term(own: np.ndarray, counts: np.ndarray, gradient: np.ndarray) -> float:
    total = 0.0
    for k in range(1, len(own)):
        gap = own[k - 1] - own[k]
        if gap <= 0:
            return -np.inf
        share = -math.expm1(-gap)
        total += counts[k] * math.log(share)
        slope = counts[k] * (1 - share) / share
        gradient[k - 1] += slope
        gradient[k] -= slope
    return total


class Graded(Family):
    """The graded response model; an item's own parameters are its thresholds less beta."""

    name = "graded"
    equation = "logit P(y >= k) = eta, with threshold_ik in place of beta_i"
    thresholds = ordered = True
    cell = staticmethod(_cell)
    item_term = staticmethod(_item_term)

    def counts(self, y: np.ndarray, width: int) -> np.ndarray:
        return np.bincount(y.astype(int), minlength=width)[:width]

    def log_density(self, xp: Any, y: Tensor, eta: Tensor, items: Items) -> Tensor:
        y = y.astype("int64")
        has_below = y > 0
        has_above = y < items.width
        passed = items.pick(y - has_below)
        failed = items.pick(y - 1 + has_above)
        gap = xp.where(has_below & has_above, passed - failed, 1.0)
        return (
            (has_below & has_above) * xp.log(-xp.expm1(-gap))
            - has_below * xp.softplus(-(eta + passed))
            - has_above * xp.softplus(eta + failed)
        )

    def at_least(self, xp: Any, eta: Tensor, items: Items) -> Tensor:
        return xp.sigmoid(eta[..., None] + items.per_cell())
