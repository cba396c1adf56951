"""One family's log likelihood at every node of every person, and its weighted gradient.

At a node x, whose last `ndim` coordinates are the position z, a cell has the predictor

    eta = offset + x . slopes_i - gamma ||z - w_i||.

Each cell has an offset of its own. The lanes run over nodes, so gaps in the table cost nothing.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numba.extending import overload

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import TINY
from lsirm_pymc.internals.lanes import (
    WIDTH,
    add_to,
    exponent,
    fill,
    load,
    log,
    significand,
    sqrt,
    store,
    without_reference_counts,
)
from lsirm_pymc.kernel.cells import CELLS, source_version

_LOG_2 = math.log(2)


def call_cell(key, y, eta, auxiliary, first, last, gradient):  # type: ignore[no-untyped-def]
    """Call the `cell` under this key. Numba can cache code that holds only keys."""
    raise TypeError("call_cell works only in compiled code")


@overload(call_cell, prefer_literal=True, jit_options={"forceinline": True})
def _cell_under_key(key, y, eta, auxiliary, first, last, gradient):  # type: ignore[no-untyped-def]
    cell = CELLS[key.literal_value].cell
    return lambda key, y, eta, auxiliary, first, last, gradient: cell(
        y, eta, auxiliary, first, last, gradient
    )


def _item_term(key, auxiliary, counts, gradient):  # type: ignore[no-untyped-def]
    """Call the `item_term` under this key."""
    raise TypeError("_item_term works only in compiled code")


@overload(_item_term, prefer_literal=True)
def _item_term_under_key(key, auxiliary, counts, gradient):  # type: ignore[no-untyped-def]
    item_term = CELLS[key.literal_value].item_term
    return lambda key, auxiliary, counts, gradient: item_term(auxiliary, counts, gradient)


class Cells(NamedTuple):
    """The answers of some persons to one family's items, sorted by person."""

    start: Array  # each person's first cell, then the end of the last person's
    item: Array
    y: Array
    auxiliary_start: Array  # where each item's auxiliary parameters begin


class Parameters(NamedTuple):
    """The predictor's parts and the auxiliary parameters, or else their gradients."""

    offset: Array
    slopes: Array
    gamma: Array
    w: Array
    auxiliary: Array


@cache
def sweep(key: str, size: int, linear: int, ndim: int, gradient: bool) -> Callable[..., int]:
    """Compile a pass over nodes of `size` coordinates, of which the first `linear` have slopes.

    Without `gradient` it adds each node's log likelihood to `by_node`, leaving out the terms that
    are free of eta. With it, `by_node` holds weights, and it adds the weighted gradients to `sums`,
    lane by lane, and `by_person` if so asked. Any `residuals`, as (person, item, node), get the
    slope in eta times the root of the weight.
    """
    first_axis = size - ndim
    version = source_version()

    @without_reference_counts(cache=True, nogil=True)
    def run(
        x: Array,
        by_node: Array,
        cells: Cells,
        given: Parameters,
        sums: Parameters,
        by_person: bool,
        residuals: Array | None,
        scratch: Array,
    ) -> int:
        n_items = len(given.w)
        blocks = by_node.shape[1] // WIDTH
        zero = fill(load(scratch, 0), 0.0)
        gamma = given.gamma[0]
        for j in range(len(by_node)):
            owner = j if by_person else 0
            for block in range(blocks):
                row = j * size * blocks + block  # of the first coordinate; the next is `blocks` on
                total = zero
                product = zero + 1.0
                weight = load(by_node, j * blocks + block)
                root_of_weight = sqrt(weight)
                for c in range(np.uint64(cells.start[j]), np.uint64(cells.start[j + 1])):
                    i = np.uint64(cells.item[c])
                    eta = fill(zero, given.offset[c])
                    for k in range(linear):
                        eta += load(x, row + k * blocks) * given.slopes[i, k]
                    square = zero + TINY
                    for k in range(ndim):
                        apart = load(x, row + (first_axis + k) * blocks) - given.w[i, k]
                        square += apart * apart
                    distance = sqrt(square)
                    if ndim:
                        eta -= gamma * distance
                    y = fill(zero, cells.y[c])
                    first = cells.auxiliary_start[i]
                    last = cells.auxiliary_start[i + np.uint64(1)]

                    if not gradient:
                        term, factor, _ = call_cell(key, y, eta, given.auxiliary, first, last, None)
                        total += term
                        product *= factor
                        if c % np.uint64(8) == 0:
                            total -= _LOG_2 * exponent(product)
                            product = significand(product)
                        continue

                    of_eta = call_cell(key, y, eta, given.auxiliary, first, last, scratch)[2]
                    slope = weight * of_eta
                    if residuals is not None:
                        place = (j * n_items + np.int64(i)) * blocks + block
                        store(residuals, place, root_of_weight * of_eta)
                    for k in range(first, last):
                        of_auxiliary = weight * load(scratch, k)
                        add_to(sums.auxiliary, owner * len(given.auxiliary) + k, of_auxiliary)
                        store(scratch, k, zero)
                    add_to(sums.offset, np.int64(c), slope)
                    item = owner * n_items + np.int64(i)
                    for k in range(linear):
                        add_to(sums.slopes, item * linear + k, slope * load(x, row + k * blocks))
                    along_distance = gamma * slope / distance
                    for k in range(ndim):
                        apart = load(x, row + (first_axis + k) * blocks) - given.w[i, k]
                        add_to(sums.w, item * ndim + k, along_distance * apart)
                    total -= slope * distance
                if gradient:
                    add_to(sums.gamma, owner, total)
                else:
                    add_to(by_node, j * blocks + block, total - log(product))
        return version  # part of Numba's cache key, which otherwise ignores the families' source

    return run


@cache
def item_terms(key: str) -> Callable[..., tuple[Array, tuple[Array, Array, Array], int]]:
    """Compile the terms that are free of eta, which are linear in the family's counts.

    It gives what one of each count adds, and the gradients of that as compressed sparse rows.
    """
    version = source_version()

    @njit(cache=True, nogil=True, error_model="numpy")
    def run(auxiliary: Array, start: Array) -> tuple[Array, tuple[Array, Array, Array], int]:
        each = np.zeros(len(auxiliary))
        gradients = np.zeros((np.diff(start) ** 2).sum())
        columns = np.zeros(len(gradients), np.int64)
        rows = np.zeros(len(auxiliary) + 1, np.int64)
        single = np.zeros(len(auxiliary))
        for i in range(len(start) - 1):
            at = slice(start[i], start[i + 1])
            for k in range(at.start, at.stop):
                rows[k + 1] = rows[k] + at.stop - at.start
                columns[rows[k] : rows[k + 1]] = np.arange(at.start, at.stop)
                gradient = gradients[rows[k] : rows[k + 1]]
                single[k] = 1
                each[k] = _item_term(key, auxiliary[at], single[at], gradient)
                single[k] = 0
        return each, (gradients, columns, rows), version

    return run
