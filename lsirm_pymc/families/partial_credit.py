"""Ordered categories with adjacent-category logits."""

from typing import Any

import numpy as np

from lsirm_pymc.families.base import Family, Items, Tensor
from lsirm_pymc.internals.lanes import Lanes, add_to, decay, fill, if_above, if_equal, inlined


@inlined
def _cell(
    y: Lanes, eta: Lanes, own: np.ndarray, first: int, last: int, gradient: np.ndarray
) -> tuple[Lanes, Lanes, Lanes]:
    logit = peak = chosen = slope = fill(y, 0.0)
    for k in range(last - first):
        logit += eta + own[first + k]
        peak = if_above(logit, peak, logit, peak)
        chosen = if_equal(y, k + 1, logit, chosen)
    total = decay(peak)
    falling = logit
    for k in range(last - 1, first - 1, -1):
        total += decay(abs(peak - falling))
        falling -= eta + own[k]
    share = if_above(y, -0.5, 1.0 / total, 0.0)
    at_least = fill(y, 0.0)
    for k in range(last - first - 1, -1, -1):
        at_least += share * decay(abs(peak - logit))
        logit -= eta + own[first + k]
        residual = if_above(y, k, 1.0, 0.0) - at_least
        add_to(gradient, first + k, residual)
        slope += residual
    return if_above(y, -0.5, chosen - peak, 0.0), if_above(y, -0.5, total, 1.0), slope


def _log_probabilities(xp: Any, eta: Tensor, items: Items) -> Tensor:
    rising = xp.cumsum(eta[..., None] + items.per_cell(), axis=-1)
    logits = xp.concatenate([0 * rising[..., :1], rising], axis=-1)
    return logits - xp.logsumexp(logits, axis=-1, keepdims=True)


class PartialCredit(Family):
    """The partial credit model; an item's own parameters are its thresholds less beta."""

    name = "partial_credit"
    equation = "log P(y = k) / P(y = k - 1) = eta, with threshold_ik in place of beta_i"
    thresholds = True
    cell = staticmethod(_cell)

    def log_density(self, xp: Any, y: Tensor, eta: Tensor, items: Items) -> Tensor:
        cells = np.arange(len(items.row))
        return _log_probabilities(xp, eta, items)[..., cells, y.astype("int64")]

    def at_least(self, xp: Any, eta: Tensor, items: Items) -> Tensor:
        highest_first = xp.exp(_log_probabilities(xp, eta, items))[..., :0:-1]
        return xp.cumsum(highest_first, axis=-1)[..., ::-1]
