"""Recognising counts, whose long tails are no missing codes and no sign of another instrument."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from scipy import stats

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data import names as naming
from lsirm_pymc.data.codes import CUSTOMARY
from lsirm_pymc.data.family_rule import MOST_GRADED
from lsirm_pymc.data.relations import Column

_TAILED_SHARE = 0.5  # of the columns that could be counts
_RARE = 0.03
_CLASSES = 5
_MOST_LOOKED_AT = 20_000  # answers to an item


def _plain(values: Array) -> Array:
    """Leave out what may be missing codes far from the scale."""
    return values[~np.isin(values, [code for code in CUSTOMARY if not 0 <= code < 60])]


def _could_be_counts(values: Array) -> bool:
    return len(values) > 0 and values.min() >= 0 and not (values % 1).any()


def _has_a_tail(values: Array) -> bool:
    """Tell whether values thin out upwards, where a rating scale has an end that is in use."""
    top = values.max()
    is_rare = np.count_nonzero(values == top) <= max(2, _RARE * len(values))
    return bool(is_rare and top > values.min() + 1 and stats.skew(values) > 0.5)


def count_columns(columns: Mapping[str, Column]) -> set[str]:
    """Name the skewed counts, with the whole numbers that are named as they are.

    Unlike ratings, counts end at another value in each column, and some go past any scale.
    """
    if all(column.values.max(initial=0) <= MOST_GRADED for column in columns.values()):
        return set()
    plain = {
        name: _plain(column.values[:: 1 + len(column.values) // _MOST_LOOKED_AT])
        for name, column in columns.items()
    }
    possible = [name for name, values in plain.items() if _could_be_counts(values)]
    tailed = [name for name in possible if _has_a_tail(plain[name])]
    tops = Counter(plain[name].max() for name in tailed)
    if len(tops) < 3 or max(tops) <= MOST_GRADED or max(tops.values()) > 0.5 * len(tailed):
        return set()
    numbered = naming.in_series(list(columns))
    if 2 * len(numbered.intersection(tailed)) > len(tailed):
        forms = set(map(naming.form, numbered.intersection(tailed)))
        alike = [name for name in possible if naming.form(name) in forms]
    else:
        alike = [name for name in possible if name in tailed or plain[name].min() == 0]
    return set(alike) if len(tailed) >= _TAILED_SHARE * len(alike) else set()


def codes_among_counts(values: Array) -> list[float]:
    """Find customary codes that are negative, far beyond the tail, or commoner than those near."""
    longest = _plain(values).max()
    found = []
    for code in CUSTOMARY.intersection(np.unique(values).tolist()):
        beside = np.count_nonzero(np.abs(values - code) == 1)
        is_spike = np.count_nonzero(values == code) > 2 * beside + 6
        if code < 0 or code > max(4 * longest, 90) or is_spike:
            found.append(float(code))
    return found


def as_ratings(column: Column) -> Column:
    """Put counts by their ranks on one short scale."""
    ranks = stats.rankdata(column.values, "min") - 1
    return Column(column.rows, np.ceil((_CLASSES - 1) * ranks / max(ranks.max(initial=0), 1)))
