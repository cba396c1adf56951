"""Ordered categories with adjacent-category logits."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import NUMPY, Functions, Tensor
from lsirm_pymc.core.declarations import declare_prior
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.core.scales import normal_text
from lsirm_pymc.families.base import Auxiliary, KernelCell
from lsirm_pymc.families.thresholds import WithThresholds
from lsirm_pymc.internals.lanes import Lanes, add_to, decay, fill, if_above, if_equal, inlined


@inlined
def _cell(
    y: Lanes, eta: Lanes, steps: Array, first: int, last: int, gradient: Array
) -> tuple[Lanes, Lanes, Lanes]:
    logit = peak = chosen = slope = fill(y, 0.0)
    for k in range(last - first):
        logit += eta + steps[first + k]
        peak = if_above(logit, peak, logit, peak)
        chosen = if_equal(y, k + 1, logit, chosen)
    total = decay(peak)
    falling = logit
    for k in range(last - 1, first - 1, -1):
        total += decay(abs(peak - falling))
        falling -= eta + steps[k]
    share = if_above(y, -0.5, 1.0 / total, 0.0)
    at_least = fill(y, 0.0)
    for k in range(last - first - 1, -1, -1):
        at_least += share * decay(abs(peak - logit))
        logit -= eta + steps[first + k]
        residual = if_above(y, k, 1.0, 0.0) - at_least
        add_to(gradient, first + k, residual)
        slope += residual
    return if_above(y, -0.5, chosen - peak, 0.0), if_above(y, -0.5, total, 1.0), slope


def _log_probabilities(xp: Functions, eta: Tensor, auxiliary: Auxiliary) -> Tensor:
    rising = xp.cumsum(eta[..., None] + auxiliary.per_cell(), axis=-1)
    logits = xp.concatenate([0 * rising[..., :1], rising], axis=-1)
    return logits - xp.logsumexp(logits, axis=-1, keepdims=True)


@dataclass(frozen=True)
class PartialCredit(WithThresholds):
    """The partial credit model."""

    name = "partial_credit"
    equation = "log P(y = k) / P(y = k - 1) = eta, with threshold_ik in place of beta_i"
    ordered = False
    gap_name = "step"
    kernel = KernelCell(_cell)

    def add_gaps(self, dim: str, priors: Priors) -> TensorVariable:
        declare_prior(f"gaps between partial credit thresholds ~ {normal_text(priors.step)}")
        return pm.Normal(self.gap_name, *priors.step, dims=dim)

    def log_density(self, xp: Functions, y: Tensor, eta: Tensor, auxiliary: Auxiliary) -> Tensor:
        cells = xp.index(np.arange(len(auxiliary.row)))
        return _log_probabilities(xp, eta, auxiliary)[..., cells, y.astype("int64")]

    def at_least(self, eta: Array, auxiliary: Auxiliary) -> Array:
        highest_first = NUMPY.exp(_log_probabilities(NUMPY, eta, auxiliary))[..., :0:-1]
        return np.cumsum(highest_first, axis=-1)[..., ::-1]
