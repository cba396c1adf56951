"""`dependence_checks`: whether residuals go together within testlets, or at the end of a test."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from scipy.cluster.hierarchy import DisjointSet

from lsirm_pymc.core.aliases import Array, Seed
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.scoring import check_names
from lsirm_pymc.results.intervals import affordable
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.checks.pairs import q3_draws, to_check
from lsirm_pymc.stats.compare.saved import SavedDependence

_LEVEL = 0.01  # one-sided, for each check
_LEVEL_OF_PAIRS = 0.05  # for all pairs together
_LEAST_EXCESS = 0.02
_LEAST_Q3 = 0.08
_FEWEST_ITEMS = 10  # for fifths with a pair in them
_COLUMNS = ["q3", "against", "p", "flagged"]
_NOT_GROUPS = ("text", "value_labels")


@dataclass(frozen=True, repr=False, eq=False)
class DependenceChecks(Printed):
    """What a fit's residual correlations (Q3) show.

    Attributes
    ----------
    checks : DataFrame
        For ``speededness``, the mean ``q3`` in the last fifth of the items ``against`` that in the
        first. For ``testlets``, that within groups against that between them. Each has its ``p``,
        and is ``flagged`` if that is under 0.01 and the excess over 0.02. A check that the table
        does not allow is left out.
    pairs : DataFrame
        The pairs whose ``q3`` is over 0.08, and significant at 5% for all pairs together.
    groups : str or None
        The column that gave the testlets.
    """

    checks: pd.DataFrame
    pairs: pd.DataFrame
    groups: str | None

    def saved(self) -> SavedDependence:
        """Give the findings as JSON can hold them."""
        pairs = [(*names, q3) for names, q3 in self.pairs["q3"].items()]  # type: ignore[misc]
        return {"checks": self.checks.to_dict("index"), "pairs": pairs, "groups": self.groups}

    @classmethod
    def from_saved(cls, saved: SavedDependence) -> Self:
        """Read what `saved` gave."""
        checks = pd.DataFrame(saved["checks"].values(), list(saved["checks"]), _COLUMNS)
        pairs = pd.DataFrame(saved["pairs"], columns=["item_a", "item_b", "q3"])
        return cls(checks, pairs.set_index(["item_a", "item_b"]), saved["groups"])

    def describe(self) -> list[str]:
        """Tell the outcome of each check."""
        places = {
            "speededness": ("in the last fifth of the items", "in the first"),
            "testlets": (f"within the groups of {self.groups}", "between them"),
        }
        return [
            f"{str(name).capitalize()}: {'found' if row['flagged'] else 'no sign'}. Residuals "
            f"correlate {row['q3']:z.3f} {places[str(name)][0]}, and {row['against']:z.3f} "
            f"{places[str(name)][1]}."
            for name, row in self.checks.iterrows()
        ]

    def blocks(self) -> Sequence[Block]:
        lines = [*self.describe(), f"Pairs that clearly depend on each other: {len(self.pairs)}."]
        return ["\n".join(lines), self.pairs.head(10).round(2)]


def linked_sets(q3: pd.Series, items: pd.Index) -> list[tuple[list[str], pd.Series]]:
    """Join dependent pairs that share an item. Give each set with its pairs, strongest first."""
    linked = DisjointSet(items)
    for first, second in q3.index:
        linked.merge(first, second)
    sets = []
    for members in linked.subsets():
        if len(members) > 1:
            of_set = q3[q3.index.isin(members, level=0)]
            sets.append(([item for item in items if item in members], of_set))
    return sorted(sets, key=lambda one: -one[1].max())


def group_column(info: pd.DataFrame, wanted: str | None) -> str | None:
    """Find the column that groups the items: the one asked for, or the first that could."""
    if wanted is not None:
        return wanted if wanted in info else None
    fitting = [name for name in info if 2 <= info[name].nunique() <= len(info) / 2]
    return next((name for name in fitting if name not in _NOT_GROUPS), None)


def _excess(real: Array, replicated: Array, these: Array, those: Array) -> dict[str, float | bool]:
    """Set the mean Q3 of `these` pairs against that of `those`, and against 0."""
    here, there = (float(real[:, pairs].mean()) for pairs in (these, those))
    by_chance = replicated[:, these].mean(axis=1) - replicated[:, those].mean(axis=1)
    p = float(stats.norm.sf(here - there, by_chance.mean(), by_chance.std()))
    flagged = p < _LEVEL and here - there > _LEAST_EXCESS and here > 0
    return {"q3": here, "against": there, "p": p, "flagged": flagged}


def dependence_of(
    fit: ItemFit, groups: str | None = None, persons: int | None = None, random_seed: Seed = 0
) -> DependenceChecks:
    """Compute what `dependence_checks` gives. A column `groups` that is absent is passed over."""
    rng = np.random.default_rng(random_seed)
    some, _ = to_check(fit, persons, 60, rng)
    real, replicated = q3_draws(some, affordable(len(some.design.y), 1e7, 60, 300), rng)
    replicated = np.nan_to_num(replicated)
    items = fit.data.items
    a, b = np.triu_indices(len(items), 1)
    known = np.isfinite(real).all(axis=0) & some.data.informative[a] & some.data.informative[b]

    column = group_column(fit.data.item_info, groups)
    within = np.zeros(len(a), bool)
    if column:
        group = pd.factorize(fit.data.item_info[column])[0]
        within = (group[a] == group[b]) & (group[a] >= 0)
    fifth = len(items) // 5 if len(items) >= _FEWEST_ITEMS else 0
    # A testlet at the end is no speededness.
    sides = {
        "speededness": ((a >= len(items) - fifth) & ~within, (b < fifth) & ~within),
        "testlets": (within, ~within),
    }
    rows = {
        name: _excess(real, replicated, these & known, those & known)
        for name, (these, those) in sides.items()
        if (these & known).any() and (those & known).any()
    }
    checks = pd.DataFrame(rows.values(), list(rows), _COLUMNS)

    q3 = real.mean(axis=0)
    least_z = stats.norm.isf(_LEVEL_OF_PAIRS / max(int(known.sum()), 1))
    is_clear = q3 - replicated.mean(axis=0) > least_z * replicated.std(axis=0)
    names = pd.MultiIndex.from_tuples(combinations(items, 2), names=["item_a", "item_b"])
    pairs = pd.DataFrame({"q3": q3}, names, dtype=float)[known & is_clear & (q3 > _LEAST_Q3)]
    return DependenceChecks(checks, pairs.sort_values("q3", ascending=False), column)


def dependence_checks(
    idata: xr.DataTree,
    groups: str | None = None,
    *,
    persons: int | None = None,
    random_seed: Seed = 0,
) -> DependenceChecks:
    """Look for speededness, testlets and dependent pairs in a fit's residuals.

    Pass a fit without a map, since a map takes these up. Items count in their order in the table.

    Parameters
    ----------
    idata : DataTree
    groups : str, optional
        The column of `item_info` with the testlets; by default the first that puts items in groups.
    persons, random_seed
        As for `q3`.

    Returns
    -------
    DependenceChecks

    Examples
    --------
    >>> print(lp.dependence_checks(lp.fit(lp.irt2pl(data))))
    """
    fit = ItemFit(idata, mode=None).exact("dependence_checks")
    if groups is not None:
        check_names("groups", [groups], fit.data.item_info.columns, "columns of item_info")
    return dependence_of(fit, groups, persons, random_seed)
