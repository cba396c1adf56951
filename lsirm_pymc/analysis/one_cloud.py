"""Whether points fall into clusters more clearly than points from one normal cloud do."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import ward

type Array = np.ndarray

LEVEL = 0.05
_CLOUDS, _MOST_POINTS, _MOST_DRAWS = 399, 300, 50


def _scatter_left(points: Array, most: int) -> Array:
    """Give the log share of the sum of squares left within 2 to `most` of Ward's clusters."""
    within = np.cumsum(ward(points)[:, 2] ** 2)[::-1]
    return np.log(within[1:most] / within[0] + 1e-12)


def cloud_p_value(draws: Array, most: int, seen_as: Callable[[Array], Array]) -> float:
    """Test (draw, point, axis) against normal clouds of the same size, centre and covariance.

    The statistic is how tight the clusters are, at whichever number of them up to `most` that is
    most unusual. Draws are judged, and not their means, which shrinkage can crowd into lumps.
    `seen_as` turns positions into what is clustered.
    """
    rng = np.random.default_rng(0)
    some = rng.permutation(draws.shape[1])[:_MOST_POINTS]
    draws = draws[:: -(-len(draws) // _MOST_DRAWS), some].astype(float)
    observed = np.mean([_scatter_left(seen_as(points), most) for points in draws], axis=0)
    pooled = draws.reshape(-1, draws.shape[2])
    clouds = rng.multivariate_normal(
        pooled.mean(axis=0), np.atleast_2d(np.cov(pooled.T)), (_CLOUDS, len(some))
    )
    by_chance = np.array([_scatter_left(seen_as(points), most) for points in clouds])
    everything = np.vstack([observed, by_chance])
    tightest = ((everything - everything.mean(axis=0)) / everything.std(axis=0)).min(axis=1)
    return float(np.mean(tightest <= tightest[0]))
