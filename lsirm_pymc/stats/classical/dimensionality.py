"""Tetrachoric correlations, and a test of unidimensionality by modified parallel analysis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, ndtri, softmax

from lsirm_pymc.core.aliases import Array, Seed
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.marks import reversed_items, with_marks
from lsirm_pymc.data.responses import AnswerTable, Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError, listing

MOST_ITEMS = 1000
FEWEST_TOGETHER = 20
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_GRID = np.linspace(-5, 5, 61)


def _split(data: Responses) -> tuple[pd.Index, Array, Array]:
    """Mark the high and the given answers to the items that vary, cutting each near its median."""
    if len(data.items) > MOST_ITEMS:
        raise DataError(
            f"All pairs of {len(data.items):,} items are too many; pass {MOST_ITEMS:,} at most."
        )
    varied = data.informative
    table = data.to_array()[:, varied]
    seen = ~np.isnan(table)
    for column, given in zip(table.T, seen.T, strict=True):
        values, counts = np.unique(column[given], return_counts=True)
        column[:] = column > values[np.abs(counts.cumsum()[:-1] - counts.sum() / 2).argmin()]
    return data.items[varied], table, seen.astype(float)


def _tetrachorics(high: Array, seen: Array) -> Array:
    """Find the normal correlation that gives each pair's fourfold table; NaN for few persons."""
    a, b = np.triu_indices(high.shape[1], 1)
    both = high.T @ high
    first = high.T @ seen
    n = (seen.T @ seen)[a, b]
    both = both[a, b]
    x = first[a, b]
    y = first[b, a]
    cells = np.array([both, x - both, y - both, n - x - y + both])
    known = (n >= FEWEST_TOGETHER) & (x * y * (n - x) * (n - y) > 0)
    cells = np.maximum(cells[:, known], 0.5)  # an empty cell would force a correlation of 1
    cells /= cells.sum(axis=0)
    x = cells[0] + cells[1]
    y = cells[0] + cells[2]
    squares = ndtri(x) ** 2 + ndtri(y) ** 2
    cross = 2 * ndtri(x) * ndtri(y)

    def rate(angle: Array) -> Array:
        """Give the derivative of P(both high) in arcsin of the correlation."""
        return np.exp((cross * np.sin(angle) - squares) / (2 * np.cos(angle) ** 2)) / (2 * np.pi)

    angle = np.zeros(len(x))
    low = np.full(len(x), -np.pi / 2)
    high_end = np.full(len(x), np.pi / 2)
    for _ in range(40):
        excess = x * y - cells[0] + angle / 2 * (_WEIGHTS @ rate(np.outer(_NODES + 1, angle / 2)))
        if np.abs(excess).max(initial=0) < 1e-9:
            break
        low = np.where(excess < 0, angle, low)
        high_end = np.where(excess < 0, high_end, angle)
        newton = angle - excess / (rate(angle) + 1e-300)
        angle = np.where((low <= newton) & (newton <= high_end), newton, (low + high_end) / 2)
    matrix = np.full((high.shape[1],) * 2, np.nan)
    matrix[a[known], b[known]] = matrix[b[known], a[known]] = np.sin(angle)
    np.fill_diagonal(matrix, 1)
    return matrix


def tetrachoric(data: AnswerTable) -> pd.DataFrame:
    """Estimate the correlations of the normal variables that lie behind binary items.

    Each pair uses the persons who answered both, and is NaN if there are fewer than 20. An empty
    cell of its fourfold table counts as half a person.

    Parameters
    ----------
    data : Responses, DataFrame or array

    Returns
    -------
    DataFrame
        Items by items.
    """
    data = as_responses(data)
    if wider := [name for name, lv in zip(data.items, data.levels, strict=True) if len(lv) > 2]:
        raise DataError(
            f"Tetrachoric correlations are for binary items, and {listing(wider)} have more "
            "answers. Join their categories with recode=, or leave them out with items=."
        )
    items, high, seen = _split(data)
    table = pd.DataFrame(_tetrachorics(high, seen), items, items).reindex(
        index=data.items, columns=data.items
    )
    return with_marks(table, reversed_items(data), columns=False)


def _two_parameter(high: Array, seen: Array) -> tuple[Array, Array]:
    """Fit a 2PL by EM on a grid. Give (easiness, slope) and each person's posterior on the grid."""
    basis = np.stack([np.ones(len(_GRID)), _GRID])
    prior = np.array([0.02, 0.1])
    items = np.tile([0.0, 1.0], (high.shape[1], 1))
    for _ in range(300):
        eta = items @ basis
        weights = softmax(high @ eta + seen @ log_expit(-eta) - _GRID**2 / 2, axis=1)
        right = high.T @ weights
        asked = seen.T @ weights
        chance = expit(eta)
        # A faint prior keeps an item that sorts the persons perfectly from running away.
        gradient = (right - asked * chance) @ basis.T - prior * (items - [0, 1])
        curvature = np.einsum("iq,aq,bq->iab", asked * chance * (1 - chance), basis, basis)
        step = np.linalg.solve(curvature + np.diag(prior), gradient[..., None])[..., 0]
        items += step.clip(-1, 1)
        if np.abs(step).max() < 1e-3:
            break
    return items, weights


def _eigenvalues(correlations: Array) -> Array:
    """Give the eigenvalues with communalities on the diagonal, from a one-factor fit.

    Pairs that were not observed get that fit's value, so they add nothing to later eigenvalues.
    """
    unknown = np.isnan(correlations) | np.eye(len(correlations), dtype=bool)
    matrix = np.where(unknown, np.abs(correlations[~unknown]).mean(), correlations)
    vector = np.linalg.eigh(matrix)[1][:, -1]
    for _ in range(30):
        vector = matrix @ vector
        size = np.linalg.norm(vector)
        vector /= size
        matrix[unknown] = (size * np.outer(vector, vector)).clip(-1, 1)[unknown]
    return np.linalg.eigvalsh(matrix)[::-1]


@dataclass(frozen=True, repr=False, eq=False)
class Unidimensionality(Printed):
    """The outcome of a modified parallel analysis.

    Attributes
    ----------
    p_value : float
        How often a unidimensional test has a second eigenvalue this large.
    eigenvalues : DataFrame
        The ``observed`` eigenvalues, and the ``simulated`` mean and 95th percentile (``upper``).
    """

    p_value: float
    eigenvalues: pd.DataFrame
    note: str

    @property
    def rejected(self) -> bool:
        """Whether unidimensionality is rejected at the 5% level."""
        return self.p_value <= 0.05

    def blocks(self) -> Sequence[Block]:
        second = self.eigenvalues.loc[2]
        return [
            (
                f"Unidimensionality is {'' if self.rejected else 'not '}rejected (p = "
                f"{self.p_value:.3f}): the second eigenvalue is {second['observed']:.2f}, against "
                f"{second['simulated']:.2f} on average for one trait. {self.note}"
            ).strip()
        ]


def unidimensionality(
    data: AnswerTable, replicates: int = 199, *, random_seed: Seed = 0
) -> Unidimensionality:
    """Test whether one trait is enough, by modified parallel analysis (Drasgow and Lissak, 1983).

    The second eigenvalue of the tetrachoric correlations is set against those of tables with the
    same gaps, simulated from a 2PL fitted to the data. Items with more than two answers are first
    cut near their median.

    Parameters
    ----------
    data : Responses, DataFrame or array
    replicates : int
    random_seed : int or Generator

    Returns
    -------
    Unidimensionality

    Examples
    --------
    >>> lp.unidimensionality(lp.example().data).p_value
    """
    data = as_responses(data)
    rng = np.random.default_rng(random_seed)
    if replicates < 19:
        raise ValueError(f"replicates={replicates} cannot reach p = 0.05; give 19 or more.")
    items, high, seen = _split(data)
    correlations = _tetrachorics(high, seen)
    if len(items) < 4 or np.isfinite(correlations).sum() < 3 * len(items):
        raise DataError(
            f"The test takes four or more items whose answers vary, with pairs that at least "
            f"{FEWEST_TOGETHER} persons answered. Add items or persons."
        )
    parameters, weights = _two_parameter(high, seen)
    easiness, slope = parameters.T
    # Who skips which items may depend on the trait, so persons with like gaps trade their traits.
    pattern = np.unique(seen, axis=0, return_inverse=True)[1]
    by_pattern = np.argsort(pattern, kind="stable")
    cumulative = weights.cumsum(axis=1)

    def replicate() -> Array:
        theta = _GRID[(cumulative[:, :-1] < rng.random((len(seen), 1))).sum(axis=1)]
        theta[by_pattern] = theta[np.lexsort((rng.random(len(theta)), pattern))]
        answers = seen * (rng.logistic(size=seen.shape) < easiness + np.outer(theta, slope))
        return _eigenvalues(_tetrachorics(answers, seen))

    observed = _eigenvalues(correlations)
    simulated = np.array([replicate() for _ in range(replicates)])
    columns = {
        "observed": observed,
        "simulated": simulated.mean(axis=0),
        "upper": np.quantile(simulated, 0.95, axis=0),
    }
    were_cut = any(len(levels) > 2 for levels in data.levels)
    return Unidimensionality(
        (1 + int((simulated[:, 1] >= observed[1]).sum())) / (1 + replicates),
        pd.DataFrame(columns, pd.RangeIndex(1, len(items) + 1, name="number")),
        "Items were cut near their medians." if were_cut else "",
    )
