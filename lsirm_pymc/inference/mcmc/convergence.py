"""The convergence rule, on quantities that rotation leaves alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri

from lsirm_pymc.models.components.parts import is_population

type Array = np.ndarray

ITEM_SHARE = 0.99
MOST_DISTANCES = 2000
DIVERGENT_SHARE = 0.005
_AT_ONCE = 200
_MOST_EFFECTS = 30  # more in one vector are judged as item parameters are


class Rule(NamedTuple):
    """The largest R-hat and smallest ESS of a scalar, and the largest R-hat of most of the rest."""

    rhat: float
    ess: int
    item_rhat: float


RULES = {"nuts": Rule(1.01, 400, 1.02), "approximate": Rule(1.15, 20, 1.3)}


def some_pairs(n_items: int) -> tuple[Array, Array]:
    """Choose all pairs of items, or a seeded `MOST_DISTANCES` of them."""
    total = n_items * (n_items - 1) // 2
    chosen = np.sort(np.random.default_rng(0).choice(total, min(total, MOST_DISTANCES), False))
    second = ((1 + np.sqrt(1 + 8 * chosen)) // 2).astype(int)
    return chosen - second * (second - 1) // 2, second


def scaled_distances(draws: Mapping[str, Array], pairs: tuple[Array, Array]) -> Array:
    """Compute gamma times the distance of each pair of items, in every draw."""
    return Geometry().between(draws, pairs)


class Geometry(NamedTuple):
    """What stays the same when a map is turned: distances, or inner products, between points.

    `left` and `right` name the variables that hold the points, and `weight` a scalar factor.
    """

    left: str = "w"
    right: str = "w"
    weight: str = "gamma"
    inner: bool = False
    noun: str = "item"

    def pairs(self, draws: Mapping[str, Array]) -> tuple[Array, Array]:
        """Choose the pairs of points to look at."""
        rows, columns = (draws[name].shape[-2] for name in (self.left, self.right))
        if self.left == self.right:
            return some_pairs(rows)
        return np.divmod(
            np.random.default_rng(0).permutation(rows * columns)[:MOST_DISTANCES], columns
        )

    def between(self, draws: Mapping[str, Array], pairs: tuple[Array, Array]) -> Array:
        """Measure each pair in every draw."""
        total = np.zeros(())
        for axis in range(draws[self.left].shape[-1]):
            a = draws[self.left][..., pairs[0], axis]
            b = draws[self.right][..., pairs[1], axis]
            total = total + (a * b if self.inner else (a - b) ** 2)
        weight = draws[self.weight][..., None] if self.weight else 1
        return weight * (total if self.inner else np.sqrt(total))


def rank_rhat(draws: Array) -> Array:
    """Compute the rank-normalised, folded split R-hat of (chain, draw, quantity), all at once.

    It is ArviZ's default R-hat for draws without ties, at a fraction of the time.
    """
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1)
    pooled = split.reshape(len(split), -1)
    scores = ndtri((np.arange(pooled.shape[1]) + 5 / 8) / (pooled.shape[1] + 1 / 4))

    def rhat(values: Array) -> Array:
        normal = np.empty(values.shape)
        np.put_along_axis(normal, np.argsort(values, axis=1), scores, axis=1)
        normal = normal.reshape(split.shape)
        between = normal.mean(axis=2).var(axis=1, ddof=1)
        within = normal.var(axis=2, ddof=1)
        return np.sqrt((half - 1) / half + between / within.mean(axis=1))

    return np.maximum(rhat(pooled), rhat(np.abs(pooled - np.median(pooled, axis=1)[:, None])))


def smallest_ess(draws: Array) -> float:
    """Estimate the ESS of the slowest few of (chain, draw, quantity), from means of half-chains."""
    halves = np.concatenate(np.array_split(draws[:, : draws.shape[1] // 2 * 2], 2, axis=1))
    between = halves.mean(axis=1).var(axis=0, ddof=1) / (draws.var(axis=(0, 1)) + 1e-12)
    return len(halves) / max(float(np.quantile(between, 0.95)), 1e-6)


@dataclass(frozen=True)
class Mixing:
    """R-hat and bulk ESS of each scalar, and R-hat of item parameters and of distances."""

    rhat: dict[str, float]
    ess: dict[str, float]
    items: Array
    distances: Array
    noun: str = "item"

    def shortfall(self, rule: Rule) -> float:
        """Estimate by what factor the chains must grow; ESS and 1 / (R-hat^2 - 1) grow alike."""
        factors = [rule.ess / ess for ess in self.ess.values()]
        if len(self.distances):
            factors.append(
                (np.quantile(self.distances, ITEM_SHARE) ** 2 - 1) / (rule.item_rhat**2 - 1)
            )
        return max(factors, default=0.0)

    def problems(self, rule: Rule = RULES["nuts"]) -> list[str]:
        """Say in which ways the rule fails."""
        found = [
            f"R-hat of {name} is {value:.3f}, above {rule.rhat}"
            for name, value in self.rhat.items()
            if not value <= rule.rhat
        ] + [
            f"the effective sample size of {name} is {value:.0f}, below {rule.ess}"
            for name, value in self.ess.items()
            if not value >= rule.ess
        ]
        for what, rhat in (("parameters", self.items), ("distances", self.distances)):
            if len(rhat) and (share := np.mean(rhat <= rule.item_rhat)) < ITEM_SHARE:
                found.append(
                    f"{1 - share:.1%} of the {self.noun} {what} have an R-hat above "
                    f"{rule.item_rhat}"
                )
        return found


def _varying(x: Array) -> Array:
    """Flatten to (chain, draw, quantity), leaving out what is constant but for rounding."""
    x = x.reshape(*x.shape[:2], -1)
    return x[..., np.ptp(x, axis=(0, 1)) > 1e-12 * np.abs(x[0, 0])]


def mixing(
    draws: Mapping[str, Array], geometry: Geometry | None = None, stop_at: Rule | None = None
) -> Mixing:
    """Measure the mixing of (chain, draw, ...) arrays, of which only `geometry` names positions.

    With `stop_at`, stop at the first kind of quantity that fails that rule.
    """
    geometry = geometry or Geometry()
    scalars = {}
    vectors = []
    for name, x in draws.items():
        if name not in geometry[:2] and (flat := _varying(x)).size:
            if x.ndim == 2 or (is_population(name) and flat.shape[2] <= _MOST_EFFECTS):
                scalars[name] = flat
            else:
                vectors.append(flat)
    if not scalars and vectors:
        scalars = {f"the mean {geometry.noun} parameter": vectors[0].mean(axis=-1, keepdims=True)}
    rhat = {name: float(rank_rhat(x).max()) for name, x in scalars.items()}
    ess = {
        name: float(array_stats.ess(x, chain_axis=0, draw_axis=1).min())
        for name, x in scalars.items()
    }
    items = [np.empty(0)]
    distances = [np.empty(0)]

    def so_far() -> Mixing:
        return Mixing(rhat, ess, np.concatenate(items), np.concatenate(distances), geometry.noun)

    if stop_at and so_far().problems(stop_at):
        return so_far()
    for x in vectors:
        items += [rank_rhat(x[..., k : k + _AT_ONCE]) for k in range(0, x.shape[-1], _AT_ONCE)]
    if geometry.left in draws:
        a, b = geometry.pairs(draws)
        for k in range(0, len(a), _AT_ONCE):
            block = _varying(geometry.between(draws, (a[k : k + _AT_ONCE], b[k : k + _AT_ONCE])))
            distances += [rank_rhat(block)] if block.size else []
    return so_far()
