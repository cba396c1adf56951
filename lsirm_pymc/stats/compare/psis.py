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
    candidates = (np.sqrt(m / (np.arange(m) + 0.5)) - 1) / (3 * quartile) - 1 / excess[-1]
    shapes = np.array([_mean_log1p(candidate, excess) for candidate in candidates])
    profile = n * (np.log(candidates / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max())
    best = (weights * candidates).sum() / weights.sum()
    shape = np.log1p(best * excess).mean()
    # The shape is drawn towards 0.5 with the weight of ten draws.
    return (n * shape + 5) / (n + 10), shape / best


@njit(cache=True, nogil=True, error_model="numpy")
def _smooth(ratios: Array, tail: int) -> tuple[Array, Array]:
    """From rows with the largest ratios sorted at the end, find log E[1 / ratio] and the shape."""
    result = np.empty(len(ratios))
    shapes = np.empty(len(ratios))
    log_survival = np.log1p(-(np.arange(tail) + 0.5) / tail)
    for cell, row in enumerate(ratios):
        cutoff = row[-tail - 1]
        largest = row[-tail:]
        shapes[cell], scale = _fit_pareto(largest - cutoff)
        smoothed = largest
        if np.isfinite(shapes[cell]):
            rise = scale * np.expm1(-shapes[cell] * log_survival) / shapes[cell]
            smoothed = np.minimum(cutoff + rise, largest[-1])
        weighted = len(row) - tail + (smoothed / largest).sum()
        result[cell] = np.log(weighted / (row[:-tail].sum() + smoothed.sum()))
    return result, shapes


def leave_one_out(log_likelihood: Array, reff: float) -> tuple[Array, Array]:
    """Estimate each cell's leave-one-out log density and Pareto k, from (draw, cell)."""
    draws = len(log_likelihood)
    tail = int(3 * np.sqrt(draws / reff) if draws * reff > 225 else draws / 5)
    lowest = log_likelihood.min(axis=0)
    ratios = np.ascontiguousarray(np.exp(np.maximum(lowest - log_likelihood, -700)).T)
    ratios.partition(draws - tail - 1, axis=1)
    ratios[:, -tail:].sort(axis=1)
    relative, shapes = _smooth(ratios, tail)
    return lowest + relative, shapes
