"""Whether the 2PL's slopes have taken on the structure that belongs on the map."""

import numpy as np
from scipy.spatial import KDTree

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.errors import listing
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.maps.clusters import bearings

_NEIGHBOURS = 2
_FEWEST_ITEMS = 6
_PERMUTATIONS = 999
_LEVEL = 0.01
_SMALLEST_SD = 0.3  # of the part of the log slopes that neighbours share
_FEW = 3  # items
_FEW_CARRY = 5.0  # so few carry the trait if their slopes are so many times the median


def shared_by_neighbours(log_slopes: Array, positions: Array) -> tuple[float, float]:
    """Give the SD of what neighbouring items' log slopes share, and its permutation p-value."""
    neighbours = KDTree(positions).query(positions, _NEIGHBOURS + 1)[1][:, 1:]

    def covariance(values: Array) -> float:
        return float(np.mean(values[:, None] * values[neighbours]))

    centred = log_slopes - log_slopes.mean()
    rng = np.random.default_rng(0)
    observed = covariance(centred)
    by_chance = [covariance(rng.permutation(centred)) for _ in range(_PERMUTATIONS)]
    p_value = (1 + np.sum(np.greater_equal(by_chance, observed))) / (1 + _PERMUTATIONS)
    return float(np.sqrt(max(observed, 0))), float(p_value)


def slope_structure(fit: ItemFit) -> str | None:
    """Say so if slopes go by the items' places on the map, or a few items carry the trait."""
    placed = fit.placed_items
    if not fit.form.slopes or not fit.form.ndim or len(placed) < _FEWEST_ITEMS:
        return None
    log_slopes = np.log(fit["alpha"]).mean(axis=0)[placed]
    traits = np.array([fit.trait_of(item) for item in placed])
    for trait in np.unique(traits):  # declared traits may differ in their slopes
        log_slopes[traits == trait] -= log_slopes[traits == trait].mean()
    sd, p_value = shared_by_neighbours(log_slopes, bearings(fit["w"].mean(axis=0)[placed]))
    order = np.argsort(log_slopes)
    if sd >= _SMALLEST_SD and p_value <= _LEVEL:
        sign = "items that lie together on the map have alike slopes"
    elif log_slopes[order[-_FEW:]].mean() - np.median(log_slopes) > np.log(_FEW_CARRY):
        sign = "a few items carry the trait"
    else:
        return None
    steep, flat = (fit.data.items[np.sort(placed[x])] for x in (order[-_FEW:], order[:_FEW]))
    return (
        f"The slopes have taken on structure: {sign}. They are steepest "
        f"for {listing(steep)} and flattest for {listing(flat)}. So theta is less a trait "
        "that all items share than one more axis, which the map does not draw. The 1PL (lsirm1pl) "
        "keeps all such structure on the map."
    )
