"""`compare_maps`: did any item move between the maps of two fits?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.distance import pdist

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import scaled_distances
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.core.procrustes import best_rotation
from lsirm_pymc.data.marks import labelled, reversed_items, with_marks
from lsirm_pymc.results.intervals import CI_PROB, affordable, interval, noting_ci_prob
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.maps.displacement import displacement, squared_radii
from lsirm_pymc.stats.maps.distances import MOST_ROWS, map_draws
from lsirm_pymc.stats.maps.two_samples import loading_differences

LEVEL = 0.05  # for all the items together


@dataclass(frozen=True, repr=False, eq=False)
class MapComparison(Printed):
    """Two maps compared on gamma times distance, over the items they share.

    Attributes
    ----------
    items : DataFrame
        How far each item moved (``shift``, in logits) with its interval, and the ``probability`` of
        the largest credible region that excludes no move, or one less its permutation p-value if
        that is lower. ``moved`` allows for the number of items.
    pairs : DataFrame
        Each pair's distance in the ``first`` and ``second`` map, and the ``difference`` with its
        interval.
    correlation : float
        Of the two maps' distances.
    p_value : float
        Of the test that no item moved: from the largest shift and from the sum of all, each set
        against the maps' own uncertainty and against permutations of the persons.
    modes : (int, int)
        The modes that were compared. Of those that hold 5% or more, they agree best.
    """

    items: pd.DataFrame
    pairs: pd.DataFrame
    correlation: float
    p_value: float
    modes: tuple[int, int]

    @property
    def differ(self) -> bool:
        """Whether the maps differ by more than chance."""
        return self.p_value < LEVEL

    @property
    def headline(self) -> str:
        """The outcome of the test, as a sentence."""
        p = "p < 0.005" if self.p_value < 0.005 else f"p = {self.p_value:.3f}"
        if not self.differ:
            return f"Nothing moved by more than chance ({p})."
        if self.items["moved"].any():
            return f"The maps differ ({p})."
        return f"The maps differ ({p}). No single item stands out."

    def blocks(self) -> Sequence[Block]:
        text = f"{self.headline} Their distances correlate {self.correlation:.2f}."
        if any(self.modes):
            text += " Modes {} and {} were compared, as they agree best.".format(*self.modes)
        moved = labelled(self.items).query("moved").sort_values("shift", ascending=False)
        if len(moved):
            text += " Items that moved:"
        return [text, moved[["shift", "shift_lower", "shift_upper", "probability"]].round(2)]


def _overall(observed: Array, by_chance: Array) -> tuple[float, Array]:
    """Give the p-value that nothing moved, and each item's, from (item) and (item, replicate)."""
    by_item = (by_chance.max(axis=0) >= observed[:, None]).mean(axis=1)
    by_sum = np.mean(by_chance.sum(axis=0) >= observed.sum())
    return min(1.0, 2 * float(min(by_item.min(), by_sum))), by_item


def _tested(items: pd.DataFrame, shifts: Array, fits: list[ItemFit]) -> tuple[pd.DataFrame, float]:
    """Count a move only if the posteriors show it, and a permutation of the persons does too."""
    radii = [squared_radii(of_item) for of_item in shifts.swapaxes(0, 1)]
    of_zero = np.array([zero for zero, _ in radii])
    of_draws = np.array([draws for _, draws in radii])
    by_model, by_item = _overall(of_zero, of_draws)
    samples = [fit.data for fit in fits]
    observed, permuted = loading_differences(samples, items.index, shifts.shape[2])
    p_value = max(by_model, _overall(observed, permuted)[0])
    probability = np.minimum(items["probability"], (permuted < observed[:, None]).mean(axis=1))
    moved = (p_value < LEVEL) & (by_item < LEVEL) & (probability > 1 - LEVEL)
    return items.assign(probability=probability, moved=moved), p_value


def _closest_modes(first: ItemFit, second: ItemFit, shared: pd.Index) -> tuple[ItemFit, ...]:
    """Choose a mode of each fit, since chance can decide which of two rivals is the heavier."""

    def distances(fit: ItemFit) -> Array:
        return abs(fit["gamma"].mean()) * pdist(fit["w"].mean(axis=0)[fit.locate("item", shared)])

    sides = [[ItemFit.of_map(fit.idata, k) for k in fit.modes_to_draw] for fit in (first, second)]
    return min(product(*sides), key=lambda x: np.abs(distances(x[0]) - distances(x[1])).sum())


def _superimposed(points: Array, reference: Array, weights: Array) -> Array:
    """Shift and rotate (draw, item, axis) points onto a reference, by weighted least squares."""
    weights = weights[:, None] / weights.sum()
    centre = (weights * reference).sum(axis=0)
    centred = points - (weights * points).sum(axis=-2, keepdims=True)
    return (
        centred @ best_rotation(centred.swapaxes(-1, -2) @ (weights * (reference - centre)))
        + centre
    )


@noting_ci_prob
def compare_maps(
    first: xr.DataTree, second: xr.DataTree, *, ci_prob: float = CI_PROB
) -> MapComparison:
    """Compare the maps of two independent fits, such as two groups or two occasions.

    Positions are multiplied by gamma, and superimposed by a shift and a rotation in which items
    that moved far count less, so that they do not drag the others along.

    Parameters
    ----------
    first, second : DataTree
    ci_prob : float

    Returns
    -------
    MapComparison

    Examples
    --------
    >>> answers = lp.example().data.to_frame()
    >>> first, second = (lp.fit(lp.lsirm2pl(x)) for x in (answers[:200], answers[200:]))
    >>> print(lp.compare_maps(first, second))
    """
    fits = [ItemFit.of_map(idata).exact("compare_maps") for idata in (first, second)]
    of_first, of_second = (fit.data.items[fit.placed_items] for fit in fits)
    shared = of_first.intersection(of_second, sort=False)
    if not 3 <= len(shared) <= (2 * MOST_ROWS) ** 0.5:
        raise ValueError(
            f"The maps share {len(shared)} items; comparing them takes from 3 to 2,000."
        )
    fits = list(_closest_modes(fits[0], fits[1], shared))
    sides = [map_draws(fit, affordable(len(shared) ** 2, 2e7, 200, 2000)) for fit in fits]
    count = min(len(side["w"]) for side in sides)
    ndim = max(side["w"].shape[2] for side in sides)
    for fit, side in zip(fits, sides, strict=True):
        w = side["w"][:, fit.locate("item", shared)]
        chosen = np.random.default_rng(fits.index(fit)).permutation(len(w))[:count]
        side.update(
            gamma=side["gamma"][chosen],
            w=np.pad(w[chosen], [(0, 0), (0, 0), (0, ndim - w.shape[2])]),
        )

    a, b = (side["gamma"][:, None, None] * side["w"] for side in sides)
    reference = a.mean(axis=0)
    weights = np.ones(len(shared))
    for _ in range(20):
        moved = np.linalg.norm(
            _superimposed(b.mean(axis=0), reference, weights) - reference, axis=1
        )
        weights = 1 / (1 + (moved / (2 * np.median(moved) + 1e-9)) ** 2)
    shifts = _superimposed(b, reference, weights) - _superimposed(a, reference, weights)
    items = pd.DataFrame([displacement(shift, ci_prob) for shift in shifts.swapaxes(0, 1)], shared)
    items, p_value = _tested(items, shifts, fits)
    items.loc[items["probability"] < ci_prob, "shift_lower"] = 0.0

    rows = []
    for k in range(len(shared) - 1):
        later = np.arange(k + 1, len(shared))
        before, after = (scaled_distances(side, (np.full(len(later), k), later)) for side in sides)
        means = {"first": before.mean(axis=0), "second": after.mean(axis=0)}
        rows.append(
            pd.DataFrame(means | interval(after - before, "difference", ci_prob), shared[later])
        )
    pairs = pd.concat(rows, keys=shared[:-1], names=["item_a", "item_b"])
    turned = sorted({name for fit in fits for name in reversed_items(fit.data)})
    return MapComparison(
        with_marks(items, turned),
        with_marks(pairs, turned),
        float(pairs["first"].corr(pairs["second"])),
        p_value,
        (fits[0].mode or 0, fits[1].mode or 0),
    )
