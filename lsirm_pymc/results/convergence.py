"""The convergence rule, on quantities that rotation leaves alone."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.geometry import Geometry
from lsirm_pymc.results.rhat import rank_rhat

ITEM_SHARE = 0.99
DIVERGENT_SHARE = 0.005
_AT_ONCE = 200
MOST_EFFECTS = 30  # more in one vector are judged as item parameters are


class Rule(NamedTuple):
    """The largest R-hat and smallest ESS of a scalar, and the largest R-hat of most of the rest."""

    rhat: float
    ess: int
    item_rhat: float


RULES = {"nuts": Rule(1.01, 400, 1.02), "approximate": Rule(1.05, 100, 1.1)}


def _scalar_rhat(draws: Array) -> Array:
    """Compute the R-hat that is reported, which is ArviZ's own; that has none for one chain."""
    if len(draws) == 1:
        return rank_rhat(draws)
    return array_stats.rhat(draws, chain_axis=0, draw_axis=1)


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
        # R-hat is rounded up, so that one just past the limit does not read as the limit.
        found = [
            f"R-hat of {name} is {np.ceil(1000 * value) / 1000:.3f}, above {rule.rhat}"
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


def _rhats(draws: Array) -> Iterator[Array]:
    for first in range(0, draws.shape[-1], _AT_ONCE):
        yield rank_rhat(draws[..., first : first + _AT_ONCE])


def mixing(
    draws: Draws, geometry: Geometry, population: Collection[str], stop_at: Rule | None = None
) -> Mixing:
    """Measure the mixing of (chain, draw, ...) arrays, of which only `geometry` names positions.

    Each entry of a short vector in `population` counts as a scalar. With `stop_at`, stop if the
    scalars fail that rule.
    """
    scalars = {}
    vectors = []
    for name, values in draws.items():
        if values.ndim == 4 and name in (geometry.left, geometry.right):
            continue
        flat = _varying(values)
        if not flat.size:
            continue
        if values.ndim == 2 or (name in population and flat.shape[2] <= MOST_EFFECTS):
            scalars[name] = flat
        else:
            vectors.append(flat)
    if not scalars and vectors:
        scalars = {f"the mean {geometry.noun} parameter": vectors[0].mean(axis=-1, keepdims=True)}
    rhat = {name: float(_scalar_rhat(x).max()) for name, x in scalars.items()}
    ess = {
        name: float(array_stats.ess(x, chain_axis=0, draw_axis=1).min())
        for name, x in scalars.items()
    }
    found = Mixing(rhat, ess, np.empty(0), np.empty(0), geometry.noun)
    if stop_at and found.problems(stop_at):
        return found

    of_items = [block for values in vectors for block in _rhats(values)]
    of_distances: list[Array] = []
    if geometry.applies_to(draws):
        a, b = geometry.pairs(draws)
        for k in range(0, len(a), _AT_ONCE):
            some = a[k : k + _AT_ONCE], b[k : k + _AT_ONCE]
            of_distances += _rhats(_varying(geometry.between(draws, some)))
    return replace(
        found,
        items=np.concatenate([found.items, *of_items]),
        distances=np.concatenate([found.distances, *of_distances]),
    )
