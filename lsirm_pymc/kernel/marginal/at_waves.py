"""One family's log likelihood at every node of every respondent, over all their waves.

A respondent's answers to one item share a lasting effect u, which is summed out on a few points:

    log p(y | x) = sum_i log sum_q weight_q prod_t p(y_ti | eta_ti(x) + u_q)
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import TINY
from lsirm_pymc.internals.lanes import (
    WIDTH,
    add_to,
    decay,
    fill,
    if_above,
    load,
    log,
    sqrt,
    store,
    without_reference_counts,
)
from lsirm_pymc.kernel.cells import source_version
from lsirm_pymc.kernel.marginal.at_nodes import Cells, Parameters, call_cell


class Meetings(NamedTuple):
    """An order of some `Cells` in which a respondent's answers to each item follow one another."""

    start: Array  # each respondent's first place in the order, then the end of the last one's
    cell: Array
    row: Array  # of each cell
    is_last: Array  # whether a place ends the answers to an item


@cache
def sweep_waves(key: str, size: int, linear: int, ndim: int) -> Callable[..., int]:
    """Compile a pass over each row's nodes, as `at_nodes.sweep` takes them.

    It adds to `by_node`, which is by respondent. `terms` and `factors` are scratch, with a row of
    lanes for each of the `effects`.
    """
    first_axis = size - ndim
    version = source_version()

    @without_reference_counts(cache=True, nogil=True)
    def run(
        x: Array,
        by_node: Array,
        cells: Cells,
        meetings: Meetings,
        given: Parameters,
        effects: Array,
        weights: Array,
        terms: Array,
        factors: Array,
    ) -> int:
        blocks = by_node.shape[1] // WIDTH
        zero = fill(load(terms, 0), 0.0)
        for q in range(len(effects)):
            store(factors, q, zero + 1.0)
        for j in range(len(by_node)):
            for block in range(blocks):
                total = zero
                for place in range(meetings.start[j], meetings.start[j + 1]):
                    c = np.uint64(meetings.cell[place])
                    i = np.uint64(cells.item[c])
                    row = meetings.row[c] * size * blocks + block
                    eta = fill(zero, given.offset[c])
                    for k in range(linear):
                        eta += load(x, row + k * blocks) * given.slopes[i, k]
                    square = zero + TINY
                    for k in range(ndim):
                        apart = load(x, row + (first_axis + k) * blocks) - given.w[i, k]
                        square += apart * apart
                    if ndim:
                        eta -= given.gamma[0] * sqrt(square)
                    y = fill(zero, cells.y[c])
                    first = cells.auxiliary_start[i]
                    last = cells.auxiliary_start[i + np.uint64(1)]
                    for q in range(len(effects)):
                        term, factor, _ = call_cell(
                            key, y, eta + effects[q], given.auxiliary, first, last, None
                        )
                        add_to(terms, q, term)
                        store(factors, q, load(factors, q) * factor)
                    if not meetings.is_last[place]:
                        continue

                    peak = load(terms, 0)
                    for q in range(1, len(effects)):
                        peak = if_above(load(terms, q), peak, load(terms, q), peak)
                    summed = zero
                    for q in range(len(effects)):
                        summed += weights[q] * decay(peak - load(terms, q)) / load(factors, q)
                        store(terms, q, zero)
                        store(factors, q, zero + 1.0)
                    total += peak + log(summed)
                add_to(by_node, j * blocks + block, total)
        return version  # part of Numba's cache key, which otherwise ignores the families' source

    return run
