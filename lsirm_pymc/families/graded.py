"""Ordered categories with cumulative logits.

With a = eta + step[k] and b = eta + step[k + 1], the probability sigmoid(a) - sigmoid(b) equals
sigmoid(a) sigmoid(-b) (1 - exp(b - a)). The product subtracts nothing, so the tails stay exact,
and its last factor is free of eta.
"""

import math
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Functions, Tensor
from lsirm_pymc.core.declarations import declare_prior
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.core.scales import normal_text
from lsirm_pymc.families.base import Auxiliary, KernelCell
from lsirm_pymc.families.binary import log_sigmoid
from lsirm_pymc.families.thresholds import WithThresholds
from lsirm_pymc.internals.lanes import Lanes, add_to, fill, if_equal, inlined


@inlined
def _cell(
    y: Lanes, eta: Lanes, steps: Array, first: int, last: int, gradient: Array
) -> tuple[Lanes, Lanes, Lanes]:
    passed = failed = fill(y, 0.0)
    for k in range(last - first):
        passed = if_equal(y, k + 1, steps[first + k], passed)
        failed = if_equal(y, k, steps[first + k], failed)
    linear_a, factor_a, slope_a = log_sigmoid(eta + passed, y, 0.5)
    linear_b, factor_b, slope_b = log_sigmoid(-(eta + failed), (last - first) - y, 0.5)
    for k in range(last - first):
        add_to(gradient, first + k, if_equal(y, k + 1, slope_a, 0.0) - if_equal(y, k, slope_b, 0.0))
    return linear_a + linear_b, factor_a * factor_b, slope_a - slope_b


@inlined
def _item_term(steps: Array, counts: Array, gradient: Array) -> float:
    total = 0.0
    for k in range(1, len(steps)):
        gap = steps[k - 1] - steps[k]
        if gap <= 0:
            return -np.inf
        share = -math.expm1(-gap)
        total += counts[k] * math.log(share)
        slope = counts[k] * (1 - share) / share
        gradient[k - 1] += slope
        gradient[k] -= slope
    return total


@dataclass(frozen=True)
class Graded(WithThresholds):
    """The graded response model."""

    name = "graded"
    equation = "logit P(y >= k) = eta, with threshold_ik in place of beta_i"
    requirement = "Graded thresholds must decrease within each item."
    ordered = True
    gap_name = "gap"
    kernel = KernelCell(_cell, _item_term)

    def add_gaps(self, dim: str, priors: Priors) -> TensorVariable:
        declare_prior(f"log gaps between graded thresholds ~ {normal_text(priors.gap)}")
        return pm.LogNormal(self.gap_name, *priors.gap, dims=dim)

    def log_density(self, xp: Functions, y: Tensor, eta: Tensor, auxiliary: Auxiliary) -> Tensor:
        y = y.astype("int64")
        has_below = y > 0
        has_above = y < auxiliary.width
        is_inner = has_below & has_above
        passed = auxiliary.pick(xp.where(has_below, y - 1, y))
        failed = auxiliary.pick(xp.where(has_above, y, y - 1))
        gap = xp.where(is_inner, passed - failed, 1.0)
        return (
            is_inner * xp.log(-xp.expm1(-gap))
            - has_below * xp.softplus(-(eta + passed))
            - has_above * xp.softplus(eta + failed)
        )

    def log_probability(
        self, xp: Functions, answer: float, eta: Array, auxiliary: Auxiliary
    ) -> Tensor:
        # One cell's thresholds stand for all, so that the term of their gap is computed once.
        return self.log_density(
            xp, np.array([answer]), eta, auxiliary._replace(row=auxiliary.row[:1])
        )

    def at_least(self, eta: Array, auxiliary: Auxiliary) -> Array:
        # Each category's table lies together in memory, and all share one exponential of eta.
        of_steps = np.moveaxis(np.exp(-np.asarray(auxiliary.values)), -1, 0)
        if of_steps.shape[-1] > 1:
            of_steps = np.take(of_steps, auxiliary.row, axis=-1)
        far = 0.4 * math.log(np.finfo(eta.dtype).max)  # so that no product overflows
        of_eta = np.exp(-np.clip(eta, -far, far))
        inverse = np.array([of_eta * one for one in of_steps])
        inverse += 1
        return np.moveaxis(np.reciprocal(inverse, out=inverse), 0, -1)

    def counts(self, y: Array, width: int) -> Array:
        return np.bincount(y.astype(int), minlength=width)[:width]
