"""How well the other columns predict a column, which tells an item from a stranger."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array

_MOST_PERSONS = 3000


class Column(NamedTuple):
    """The persons who have a value, and their values."""

    rows: Array
    values: Array


def sampled_table(columns: Sequence[Column]) -> Array:
    """Give persons by columns for an even sample of the persons, with NaN for gaps."""
    persons = 1 + max(column.rows.max(initial=0) for column in columns)
    every = -(-persons // _MOST_PERSONS)
    table = np.full((-(-persons // every), len(columns)), np.nan)
    for k, (rows, values) in enumerate(columns):
        shown = rows % every == 0
        table[rows[shown] // every, k] = values[shown]
    return table


def standardised(table: Array) -> Array:
    """Standardise each column, rein in outliers, and put 0 for gaps."""
    seen = ~np.isnan(table)
    counts = np.maximum(seen.sum(axis=0), 1)
    centred = np.where(seen, table - np.nansum(table, axis=0) / counts, 0)
    spread = np.sqrt((centred**2).sum(axis=0) / counts)
    return np.clip(centred / np.where(spread > 0, spread, np.inf), -4, 4)


def predicted(scores: Array, column: int, others: Array) -> Array:
    """Predict a column of standardised scores from the `others`, weighted by their covariance.

    Each person's own product is left out of the weights, so that noise predicts nothing.
    """
    own = scores[:, column]
    rest = scores[:, others[others != column]]
    return rest @ (own @ rest) - own * (rest**2).sum(axis=1)


def relation(scores: Array, seen: Array, column: int, others: Array) -> float:
    """Correlate a column with its prediction, over the persons for whom it is `seen`."""
    own = scores[seen[:, column], column]
    guess = predicted(scores, column, others)[seen[:, column]]
    if len(own) < 3 or not own.std() or not guess.std():
        return 0.0
    return float(np.corrcoef(own, guess)[0, 1])
