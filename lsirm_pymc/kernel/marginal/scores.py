"""Each person's scores: the slopes of their log marginal likelihood, in the items and beyond.

Suppose that a little normal noise with covariance C is added to a person's etas. Their log
likelihood then changes by the sum of C_ik T_ik over all pairs i <= k, where

    T_ik = E[r_i r_k | y],    T_ii = E[r_i^2 + r_i' | y] / 2,

and r_i is the slope of an answer's log density in eta. These pair scores measure the evidence for
any faint dependence among the items.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.kernel.marginal.item_side import ItemSide
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood, Weighed
from lsirm_pymc.kernel.marginal.nodes import Nodes, resampled

_BENDING_NODES = 16  # r' varies little with x, so few nodes serve
_STEP = 0.05  # of eta


class Scores(NamedTuple):
    """Each person's log likelihood; and their scores as rows, or else one row with the sum.

    A row has the flat item side, and then any pairs.
    """

    log_likelihood: Array
    rows: Array


def _bends(found: Weighed, n_items: int, rng: np.random.Generator) -> Array:
    """Give E[r' | y] by person and item."""
    n_persons = len(found.weights)
    x = resampled(found.x, found.weights, _BENDING_NODES, rng.random(n_persons))
    weights = np.full((n_persons, _BENDING_NODES), 1 / _BENDING_NODES, "float32")
    bends = np.zeros((n_persons, n_items), "float32")
    for batch in found.batches:
        above, below = (batch.shifted(step).gradient(x, weights, False) for step in (_STEP, -_STEP))
        bends[batch.person, batch.cells.item] = (above.offset - below.offset) / (2 * _STEP)
    return bends


def _pair_scores(residuals: Array, bends: Array, by_person: bool) -> Array:
    n_items = bends.shape[1]
    products = residuals @ residuals.swapaxes(1, 2)
    if not by_person:
        products = products.sum(axis=0, keepdims=True)
        bends = bends.sum(axis=0)
    items = np.arange(n_items)
    products[:, items, items] = (products[:, items, items] + bends) / 2
    first, second = np.triu_indices(n_items)
    return products.reshape(len(products), -1).take(first * n_items + second, axis=1)


def _few_at_a_time(
    likelihood: MarginalLikelihood,
    side: ItemSide,
    nodes: Iterable[Nodes],
    by_person: bool,
    pairs: bool,
    rng: np.random.Generator,
) -> Iterator[Scores]:
    n_items = len(side.beta)
    for found in likelihood.weighed(side, nodes):
        n_persons, count = found.weights.shape
        residuals = np.zeros((n_persons, n_items, count), "float32") if pairs else None
        rows = likelihood.gradient(side, found, by_person, residuals).flat().astype("float32")
        if residuals is not None:
            of_pairs = _pair_scores(residuals, _bends(found, n_items, rng), by_person)
            rows = np.hstack([rows, of_pairs])
        yield Scores(found.log_total, rows)


def scores_of(
    likelihood: MarginalLikelihood,
    side: ItemSide,
    nodes: Iterable[Nodes],
    rng: np.random.Generator,
    *,
    by_person: bool,
    pairs: bool,
) -> Scores:
    """Compute the scores of the likelihood's persons."""
    parts = _few_at_a_time(likelihood, side, nodes, by_person, pairs, rng)
    log_likelihood, rows = map(np.concatenate, zip(*parts, strict=True))
    if not by_person:
        rows = rows.sum(axis=0, keepdims=True, dtype=float)
    terms, gradient = likelihood.free_of_eta(side, by_person)
    of_terms = gradient.flat()
    rows[:, : of_terms.shape[1]] += of_terms
    return Scores(log_likelihood + terms, rows)
