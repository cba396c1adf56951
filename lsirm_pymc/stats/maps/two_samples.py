"""Whether two samples' answers depend on one another differently, by permuting the persons.

A map shows as much of the dependence as its axes hold. Which part that is can change by chance from
one sample to the next, by more than either posterior allows. This test assumes no model.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.relations import standardised
from lsirm_pymc.data.responses import Responses

_PERMUTATIONS = 999
_MOST_CELLS = 3_000_000


def _residuals(data: Responses, items: pd.Index, rng: np.random.Generator) -> Array:
    """Standardise the answers, and take out each person's level. Gaps are NaN."""
    some = rng.permutation(len(data.persons))[: _MOST_CELLS // len(data.items)]
    table = data.of_persons(np.sort(some)).to_array()[:, data.items.get_indexer(items)]
    scores = standardised(table)
    seen = ~np.isnan(table)
    level = scores.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    residuals = standardised(np.where(seen, scores - level, np.nan))
    return np.where(seen, residuals, np.nan)


def loading_differences(
    samples: Sequence[Responses], items: pd.Index, ndim: int
) -> tuple[Array, Array]:
    """Give each item's squared difference in loadings, and the same as (item, permutation).

    An item's loadings are its covariances with the leading components of the other items'
    residuals. Both samples together set those components.
    """
    rng = np.random.default_rng(0)
    first, second = (_residuals(data, items, rng) for data in samples)
    residuals = np.vstack([first, second]).astype("f4")
    seen = ~np.isnan(residuals)
    residuals = np.nan_to_num(residuals)
    is_first = np.arange(len(residuals)) < len(first)
    labels = np.array([is_first, *(rng.permutation(is_first) for _ in range(_PERMUTATIONS))])

    squares = np.zeros((len(labels), len(items)))
    for component in np.linalg.eigh(residuals.T @ residuals)[1].T[-ndim:]:
        of_others = (residuals @ component)[:, None] - residuals * component
        products = standardised(np.where(seen, residuals * of_others, np.nan)).astype("f4")
        sums = np.vstack([part @ products for part in np.array_split(labels, 20)])
        squares += sums**2 / sums.var(axis=0).clip(1e-9)
    return squares[0], squares[1:].T
