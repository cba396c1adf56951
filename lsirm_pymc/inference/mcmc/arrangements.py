"""Telling which chains sit in different arrangements of the items, and which are far worse.

This serves models whose modes cannot be weighed, such as networks.
"""

from collections.abc import Callable, Mapping
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import Geometry
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.results.convergence import ITEM_SHARE

_APART = 1.5  # posterior SDs by which two arrangements must differ in some distances
_STEADY = 2.0  # how much more two chains must differ than the halves of either one
_COMPARED = 8  # draws of each arrangement
_MOST_DRAWS = 300


class Fitness(NamedTuple):
    """Scores one of the target's vectors, on the scale of log density.

    An arrangement is clearly worse when it is behind by `margin`, beyond two standard errors.
    """

    score: Callable[[Array, np.random.Generator], float]
    margin: float


def _separation(a: Array, b: Array) -> float:
    spread = np.sqrt((a.var(axis=0) + b.var(axis=0)) / 2) + 1e-12
    return float(np.quantile(np.abs(a.mean(axis=0) - b.mean(axis=0)) / spread, ITEM_SHARE))


def arrangements(draws: Mapping[str, Array], geometry: Geometry, long: bool = False) -> Array:
    """Number the chains alike where their distances agree.

    Short chains get the benefit of the doubt while they drift. Among `long` ones, a chain that has
    moved from one arrangement to another does not join the two.
    """
    chains, length = next(iter(draws.values())).shape[:2]
    if not geometry.applies_to(draws) or length < 20 or chains < 2:
        return np.zeros(chains, int)
    thinned = {name: x[:, :: 1 + length // _MOST_DRAWS] for name, x in draws.items()}
    distances = geometry.between(thinned, geometry.pairs(draws))
    drift = [0 if long else _separation(*np.array_split(chain, 2)) for chain in distances]
    apart = [
        _separation(distances[a], distances[b]) / max(_APART, _STEADY * min(drift[a], drift[b]))
        for a, b in zip(*np.triu_indices(chains, 1), strict=True)
    ]
    tree = linkage(apart, "complete" if long else "single")
    return pd.factorize(fcluster(tree, 1, "distance"))[0]


def rank_modes(
    fitness: Fitness, draws: Array, arrangement: Array, settings: Settings
) -> tuple[Array, Array]:
    """Renumber arrangements from the best, and give each chain's clear deficit in log density.

    The deficit is 0 for a chain whose arrangement is not clearly worse than the best.
    """
    if not arrangement.any():
        return arrangement, np.zeros(len(draws))
    late = np.linspace(draws.shape[1] // 2, draws.shape[1] - 1, _COMPARED).astype(int)
    cases = [
        draws[chain, k]
        for chains in (np.flatnonzero(arrangement == a) for a in np.unique(arrangement))
        for chain, k in zip(cycle(chains), late)
    ]
    fits = np.reshape(settings.map(fitness.score, cases), (-1, _COMPARED))
    mean = fits.mean(axis=1)
    error = np.sqrt(2 * fits.var(axis=1, ddof=1).mean() / _COMPARED)
    deficit = mean.max() - mean
    deficit[deficit <= fitness.margin + 2 * error] = 0
    return np.argsort(np.argsort(-mean))[arrangement], deficit[arrangement]
