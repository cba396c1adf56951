"""Posterior predictive checks of item pairs, of which Yen's Q3 is one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numba import njit

from lsirm_pymc.core.aliases import Array, Seed
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.checks import together
from lsirm_pymc.data.marks import labelled, reversed_items, with_marks
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.pools import on_threads
from lsirm_pymc.results.intervals import interval
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.redrawing import with_person_draws

LEVEL = 0.05  # two-sided, for a flag
MOST_ITEMS = 1000
_BLOCK = 1_000_000  # numbers
_CHECKED_CELLS = 250_000  # of a fit whose persons were integrated out


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _correlations(values: Array, item: Array, starts: Array, n_items: int) -> Array:
    """Correlate each pair of items over the persons who answered both; cells are by person."""
    sums = np.zeros((n_items, n_items, 6))
    for person in range(len(starts) - 1):
        for a in range(starts[person], starts[person + 1]):
            x = values[a]
            row = sums[item[a]]
            for b in range(a + 1, starts[person + 1]):
                y = values[b]
                other = item[b]
                for k, term in enumerate((1.0, x, y, x * x, y * y, x * y)):
                    row[other, k] += term
    result = np.full(n_items * (n_items - 1) // 2, np.nan)
    pair = 0
    for a in range(n_items):
        for b in range(a + 1, n_items):
            n, x, y, xx, yy, xy = sums[a, b]
            spread = (n * xx - x * x) * (n * yy - y * y)
            if n > 2 and spread > 1e-12 * n * n * xx * yy:
                result[pair] = (n * xy - x * y) / np.sqrt(spread)
            pair += 1
    return result


class Correlator:
    """Correlations of all item pairs, for any numbers in the observed cells."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.n_items = len(design.data.items)
        if self.n_items > MOST_ITEMS:
            raise ValueError(
                f"Checks of all item pairs take at most {MOST_ITEMS:,} items, and this fit has "
                f"{self.n_items:,}. Fit a part of the items."
            )
        self._order = np.argsort(design.person, kind="stable")
        self._starts = np.searchsorted(
            design.person[self._order], np.arange(design.data.shape[0] + 1)
        )
        self._item = design.item[self._order]

    def __call__(self, values: Array) -> Array:
        """Correlate (draw, cell) values, giving (draw, pair)."""
        rows = values[:, self._order].astype(float)
        return np.array(
            [_correlations(row, self._item, self._starts, self.n_items) for row in rows], "f4"
        )

    def table(self, observed: Array, replicated: Array, name: str) -> pd.DataFrame:
        """Set observed correlations against replicated ones, pair by pair."""
        data = self.design.data
        (a, b) = np.triu_indices(self.n_items, 1)
        index = pd.MultiIndex.from_arrays(
            [data.items[a], data.items[b]], names=["item_a", "item_b"]
        )
        known = np.isfinite(observed).all(axis=0)
        checked = check_table(
            observed[:, known], np.nan_to_num(replicated[:, known]), index[known], name
        )
        table = checked.reindex(index).assign(n=together(data, a, b))
        return with_marks(table.assign(flagged=table["flagged"].eq(True)), reversed_items(data))


def check_table(
    observed: Array, replicated: Array, index: pd.Index, name: str = "observed"
) -> pd.DataFrame:
    """Set a statistic against its replicates; both have draws on the first axis."""
    p = (replicated > observed).mean(axis=0) + (replicated == observed).mean(axis=0) / 2
    columns = {name: observed.mean(axis=0)} | interval(replicated, "replicated", 1 - LEVEL)
    return pd.DataFrame(columns | {"p": p, "flagged": np.minimum(p, 1 - p) < LEVEL / 2}, index)


def flagged_share(pairs: pd.DataFrame) -> float:
    """Give the share of flagged pairs among those that could be checked."""
    return float(pairs["flagged"][pairs["p"].notna()].mean())


def to_check(
    fit: ItemFit, persons: int | None, draws: int, rng: np.random.Generator
) -> tuple[ItemFit, str]:
    """Give a fit with draws of the persons to check, and a note if those are not all."""
    if draws < 1:
        raise ValueError(f"draws={draws} must be 1 or more.")
    if not fit.summarised:
        return fit, ""
    if persons is None:
        persons = _CHECKED_CELLS * len(fit.data.persons) // len(fit.data.value)
    if persons < 3:
        raise ValueError(f"persons={persons} must be 3 or more.")
    some = with_person_draws(fit, persons, draws, rng)
    if fit.everyone is None and persons >= len(fit.placed_persons):
        return some, ""
    return some, f"A random {len(some.data.persons):,} of the persons were checked."


def over_draws(
    compute: Callable[[Predictor, np.random.Generator], tuple[Array, ...]],
    fit: ItemFit,
    draws: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Compute statistics for `draws` posterior draws, a few at a time to bound memory."""
    inputs = fit.sampled(min(draws, fit.n_joint), rng).inputs
    size = max(1, _BLOCK // len(fit.design.y))
    firsts = range(0, len(inputs["beta"]), size)

    def batch(first: int, own_rng: np.random.Generator) -> tuple[Array, ...]:
        some = {name: x[first : first + size] for name, x in inputs.items()}
        return compute(Predictor(fit.design, some), own_rng)

    batches = on_threads(batch, firsts, rng.spawn(len(firsts)))
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


@dataclass(frozen=True, repr=False, eq=False)
class Q3(Printed):
    """Yen's Q3 with its posterior predictive reference.

    Attributes
    ----------
    pairs : DataFrame
        For each pair of items: ``q3``, its ``replicated`` mean and 95% interval, the probability
        ``p`` that a replicate is higher, whether it is ``flagged`` (p outside 0.025 to 0.975), and
        the number ``n`` of persons who answered both. A pair with under three of them is NaN.
    flagged_share, mean_abs : float
        The share of flagged pairs and the mean of abs(q3), over the pairs that are not NaN.
    note : str
        How many persons were checked, if not all.
    """

    pairs: pd.DataFrame
    flagged_share: float
    mean_abs: float
    note: str = ""

    @property
    def matrix(self) -> pd.DataFrame:
        """Q3 as a symmetric item-by-item table."""
        return square(self.pairs["q3"])

    def blocks(self) -> Sequence[Block]:
        worst = labelled(self.pairs).sort_values("q3", key=abs, ascending=False).head(5)
        head = (
            f"Q3: {self.flagged_share:.1%} of {self.pairs['q3'].count():,} item pairs are flagged, "
            f"where a model that fits gives up to {LEVEL:.0%}; mean |Q3| is {self.mean_abs:.3f}."
        )
        return [f"{head} {self.note}".rstrip(), worst[["q3", "p", "n"]].round(3)]


def square(by_pair: pd.Series, diagonal: float = np.nan) -> pd.DataFrame:
    """Lay out a value for each pair of items as a symmetric table."""
    first, second = (by_pair.index.get_level_values(level) for level in (0, 1))
    items = first.append(second).unique().rename("item")
    table = np.full((len(items), len(items)), diagonal)
    a = items.get_indexer(first)
    b = items.get_indexer(second)
    table[a, b] = table[b, a] = by_pair.to_numpy(float)
    return pd.DataFrame(table, items, items)


def q3_draws(fit: ItemFit, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Correlate the residuals of the data and of a replicate, each as (draw, pair)."""
    correlate = Correlator(fit.design)
    observed = fit.data.value[fit.design.in_data]

    def batch(predictor: Predictor, rng: np.random.Generator) -> tuple[Array, Array]:
        expected = predictor.over_cells(predictor.expected)
        replicated = fit.design.values(predictor.replicate(rng))
        return correlate(observed - expected), correlate(replicated - expected)

    real, replicated = over_draws(batch, fit, draws, rng)
    return real, replicated


def q3(
    idata: xr.DataTree, *, draws: int = 300, persons: int | None = None, random_seed: Seed = 0
) -> Q3:
    """Check for local dependence with Yen's Q3, the correlation of two items' residuals.

    Residuals are taken under each posterior draw, for the data and for a table replicated from that
    draw. So Q3 centres on 0, without the negative bias that point estimates give it.

    Parameters
    ----------
    idata : DataTree
        Any fit.
    draws : int
    persons : int, optional
        If the fit integrated its persons out, so many random ones are checked; by default those
        behind 250,000 answers. More persons show smaller misfits.
    random_seed : int or Generator

    Returns
    -------
    Q3

    References
    ----------
    Yen (1984). Effects of local item dependence on the fit and equating performance of the
    three-parameter logistic model. Applied Psychological Measurement, 8, 125-145.

    Examples
    --------
    >>> lp.q3(idata).pairs.query("flagged")
    """
    rng = np.random.default_rng(random_seed)
    fit, note = to_check(ItemFit(idata, mode=None).exact("q3"), persons, draws, rng)
    pairs = Correlator(fit.design).table(*q3_draws(fit, draws, rng), "q3")
    return Q3(pairs, flagged_share(pairs), float(pairs["q3"].abs().mean()), note)
