"""Telling whether the items that a person got depended on their answers, as in an adaptive test.

Sum scores and rest scores then say little of ability, though a fit is still right.
"""

import numpy as np

from lsirm_pymc.data.relations import Column, sampled_table, standardised
from lsirm_pymc.data.responses import Responses

_MOST_ITEMS = 2000
_STRONG = 0.25  # the correlation of an answer with getting some other item
_CLEAR = 5.0  # standard errors
_STEERING = 0.2  # the share of the items that have such a correlation


def is_adaptive(data: Responses) -> bool:
    """Tell whether many items' answers foretell which other items were given."""
    if not data.missing_share or len(data.items) > _MOST_ITEMS:
        return False
    cells = map(data.cells_of, range(len(data.items)))
    table = sampled_table([Column(data.person[at], data.value[at]) for at in cells])
    seen = (~np.isnan(table)).astype(float)
    both = seen.T @ seen
    n = np.maximum(both.diagonal(), 1)[:, None]
    z = np.abs(standardised(table).T @ seen) / np.sqrt(np.maximum(both * (1 - both / n), 1))
    steers = ((z > _CLEAR) & (z > _STRONG * np.sqrt(n))).any(axis=1)
    return bool(steers.mean() >= _STEERING)
