"""Pareto-smoothed importance sampling for many cells at once.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry, with Zhang and Stephens's estimate of
the generalised Pareto distribution. ArviZ takes about a millisecond a cell, which for a large table
is longer than the fit.
"""

import numpy as np
from numba import njit

from lsirm_pymc.core.aliases import Array


@njit(cache=True)
def _mean_log1p(scale: float, x: Array) -> float:
    total = 0.0
    for first in range(0, len(x), 16):
        product = 1.0
        for value in x[first : first + 16]:
            product *= 1 + scale * value
        total += np.log(product)
    return total / len(x)


@njit(cache=True, error_model="numpy")
def _fit_pareto(excess: Array) -> tuple[float, float]:
    """Estimate the shape and scale from sorted excesses over a cut-off."""
    n = len(excess)
    quartile = excess[int(len(excess) / 4 + 0.5) - 1]
    if quartile <= excess[0]:
        return np.nan, np.nan
    m = 30 + int(np.sqrt(n))
    candidates = np.empty(m)
    profile = np.empty(m)
    for k in range(m):
        candidates[k] = (np.sqrt(m / (k + 0.5)) - 1) / (3 * quartile) - 1 / excess[-1]
        shape = _mean_log1p(candidates[k], excess)
        profile[k] = n * (np.log(candidates[k] / shape) - shape - 1)
    weights = np.exp(profile - profile.max())
    best = (weights * candidates).sum() / weights.sum()
    shape = _mean_log1p(best, excess)
    # The shape is drawn towards 0.5 with the weight of ten draws.
    return (n * shape + 5) / (n + 10), shape / best


@njit(cache=True, nogil=True, error_model="numpy")
def _smooth(tails: Array, body: Array, draws: int) -> tuple[Array, Array]:
    """Find each cell's log E[1 / ratio], and the shape.

    A row of `tails` is a cut-off and the sorted ratios above it. `body` sums all other ratios.
    """
    result = np.empty(len(tails))
    shapes = np.empty(len(tails))
    tail = tails.shape[1] - 1
    log_survival = np.log1p(-(np.arange(tail) + 0.5) / tail)
    for cell, row in enumerate(tails):
        cutoff = row[0]
        largest = row[1:]
        shapes[cell], scale = _fit_pareto(largest - cutoff)
        smoothed = largest
        if np.isfinite(shapes[cell]):
            rise = scale * np.expm1(-shapes[cell] * log_survival) / shapes[cell]
            smoothed = np.minimum(cutoff + rise, largest[-1])
        weighted = draws - tail + (smoothed / largest).sum()
        result[cell] = np.log(weighted / (body[cell] + smoothed.sum()))
    return result, shapes


def leave_one_out(log_likelihood: Array, reff: float) -> tuple[Array, Array]:
    """Estimate each cell's leave-one-out log density and Pareto k, from (draw, cell)."""
    draws = len(log_likelihood)
    tail = int(3 * np.sqrt(draws / reff) if draws * reff > 225 else draws / 5)
    lowest = log_likelihood.min(axis=0)
    floor = np.log(np.finfo(lowest.dtype).tiny)
    ratios = np.ascontiguousarray(np.exp(np.maximum(lowest - log_likelihood, floor)).T)
    ratios.partition(draws - tail - 1, axis=1)
    ratios[:, -tail:].sort(axis=1)
    body = ratios[:, :-tail].sum(axis=1, dtype=float)
    relative, shapes = _smooth(ratios[:, -tail - 1 :].astype(float, order="C"), body, draws)
    return lowest + relative, shapes
