"""The log likelihood of one family and all its gradients, in a single pass over the tiles.

The predictor is  eta = beta_i + u_j . v_i - gamma ||z_j - w_i||,  with person features u and
item features v: (theta, 1) in the 1PL and (theta, alpha) in the 2PL. A shifted kernel adds a number
of its own to each cell.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import TINY
from lsirm_pymc.internals.lanes import (
    WIDTH,
    add_to,
    exponent,
    fill,
    load,
    significand,
    sqrt,
    store,
    without_reference_counts,
    zero_rows,
)
from lsirm_pymc.kernel.cells import CELLS
from lsirm_pymc.kernel.fused.tiles import LONGEST_RUN

_compiled = njit(error_model="numpy")
_LOG_2 = math.log(2)


@_compiled
def _like(values: Array, like: Array) -> Array:
    """Copy a vector into the precision of `like`; this compiles faster than `astype`."""
    copy = np.zeros(len(values), like.dtype)
    for k in range(len(values)):
        copy[k] = values[k]
    return copy


@_compiled
def _row_sum(rows: Array, row: int) -> float:
    total = 0.0
    for lane in range(WIDTH):
        total += rows[np.uint64(row * WIDTH + lane)]
    return total


class Variant(NamedTuple):
    """What a kernel is compiled for."""

    cell: str  # a key of `CELLS`
    features: int  # the length of u and v
    ndim: int
    shifted: bool
    by_person: bool


@cache
def kernel(variant: Variant) -> Callable[..., tuple[Array, ...]]:
    """Compile the kernel for one family and one shape of predictor.

    Its precision is that of the tiles. It returns the log likelihood and its gradients in gamma,
    beta, u, v, z, w, the auxiliary parameters and the cells' shifts. The log likelihood is a
    vector of one entry, or else of one for each person, without the terms that are free of eta.
    """
    key, features, ndim, shifted, by_person = variant
    cell, item_term, _ = CELLS[key]
    columns = features + ndim  # of a person; an item has beta after them

    @without_reference_counts()
    def sweep(
        gamma: float,
        persons: Array,
        items: Array,
        auxiliary: Array,
        y: Array,
        tile_item: Array,
        run_start: Array,
        run_block: Array,
        auxiliary_start: Array,
        d_persons: Array,
        d_items: Array,
        d_auxiliary: Array,
        sums: Array,
        slopes: Array,
        distances: Array,
        factors: Array,
        shifts: Array,
        by_place: Array,
    ) -> tuple[float, float]:
        total = d_gamma = 0.0
        zero = fill(load(sums, 0), 0.0)
        product = zero + 1.0
        for run in range(len(run_block)):
            p = run_block[run] * columns
            start = run_start[run]
            length = run_start[run + 1] - start
            # Short loops keep their values in registers, and the processor overlaps their steps.
            for t in range(length):
                i = tile_item[np.uint64(start + t)] * (columns + 1)
                eta = fill(zero, items[np.uint64(i + columns)])
                for k in range(features):
                    eta += load(persons, p + k) * items[np.uint64(i + k)]
                if ndim:
                    square = zero + TINY
                    for k in range(features, columns):
                        apart = load(persons, p + k) - items[np.uint64(i + k)]
                        square += apart * apart
                    distance = sqrt(square)
                    store(distances, t, distance)
                    eta -= gamma * distance
                if shifted:
                    eta += load(shifts, start + t)
                store(slopes, t, eta)

            linear_sum = powers = slope_by_distance = zero
            for t in range(length):
                item = tile_item[np.uint64(start + t)]
                first = auxiliary_start[np.uint64(item)]
                last = auxiliary_start[np.uint64(item + 1)]
                linear, factor, slope = cell(
                    load(y, start + t), load(slopes, t), auxiliary, first, last, d_auxiliary
                )
                store(slopes, t, slope)
                if shifted:
                    store(shifts, start + t, slope)
                linear_sum += linear
                store(factors, t, factor)

            # Factors are multiplied up and powers of two counted off, so no cell needs a log.
            for t in range(length):
                product *= load(factors, t)
                if t % 8 == 7 or t == length - 1:
                    powers += exponent(product)
                    product = significand(product)
                slope = load(slopes, t)
                i = tile_item[np.uint64(start + t)] * (columns + 1)
                add_to(d_items, i + columns, slope)
                if ndim:
                    slope_by_distance += slope * load(distances, t)
                    store(distances, t, slope / load(distances, t))

            for k in range(features):
                feature = load(persons, p + k)
                gradient = load(d_persons, p + k)
                for t in range(length):
                    i = tile_item[np.uint64(start + t)] * (columns + 1) + k
                    add_to(d_items, i, load(slopes, t) * feature)
                    gradient += load(slopes, t) * items[np.uint64(i)]
                store(d_persons, p + k, gradient)
            for k in range(features, columns):
                position = load(persons, p + k)
                gradient = load(d_persons, p + k)
                for t in range(length):
                    i = tile_item[np.uint64(start + t)] * (columns + 1) + k
                    along = load(distances, t) * (position - items[np.uint64(i)])
                    add_to(d_items, i, along)
                    gradient += along
                store(d_persons, p + k, gradient)

            store(sums, 0, linear_sum - _LOG_2 * powers)
            store(sums, 1, slope_by_distance)
            total += _row_sum(sums, 0)
            d_gamma -= _row_sum(sums, 1)
            if by_person:
                store(sums, 1, product)
                product = zero + 1.0
                for lane in range(WIDTH):
                    place = run_block[run] * WIDTH + lane
                    by_place[place] += sums[lane] - math.log(sums[WIDTH + lane])
        store(sums, 0, product)
        for lane in range(WIDTH):
            total -= math.log(sums[lane])
        return total, d_gamma

    @_compiled
    def log_likelihood(
        gamma: Array,
        beta: Array,
        u: Array,
        v: Array,
        z: Array,
        w: Array,
        auxiliary: Array,
        shift: Array,
        y: Array,
        tile_item: Array,
        run_start: Array,
        run_block: Array,
        order: Array,
        auxiliary_start: Array,
        counts: Array,
    ) -> tuple[Array, ...]:
        places = len(order)
        n_items = len(auxiliary_start) - 1
        weight = gamma.item()
        if len(beta) != n_items or len(auxiliary) != len(counts):
            raise ValueError("the parameters do not have the size of the data")
        blocks = (places + WIDTH - 1) // WIDTH
        persons = zero_rows(blocks * columns, y)
        d_persons = zero_rows(blocks * columns, y)
        for place in range(places):
            j = np.uint64(order[place])
            at = place // WIDTH * columns * WIDTH + place % WIDTH
            if j >= len(u):
                raise ValueError("the parameters do not have the size of the data")
            for k in range(features):
                persons[np.uint64(at + k * WIDTH)] = u[j, k]
            for k in range(ndim):
                persons[np.uint64(at + (features + k) * WIDTH)] = z[j, k]
        items = np.empty(n_items * (columns + 1), y.dtype)
        for i in range(n_items):
            items[i * (columns + 1) + columns] = beta[i]
            for k in range(features):
                items[i * (columns + 1) + k] = v[i, k]
            for k in range(ndim):
                items[i * (columns + 1) + features + k] = w[i, k]
        d_items = zero_rows(len(items), y)
        d_auxiliary_lanes = zero_rows(len(auxiliary), y)
        shifts = _like(shift, y)
        by_place = np.zeros(blocks * WIDTH if by_person else 0)

        total, d_gamma = sweep(
            weight,
            persons,
            items,
            _like(auxiliary, y),
            y,
            tile_item,
            run_start,
            run_block,
            auxiliary_start,
            d_persons,
            d_items,
            d_auxiliary_lanes,
            zero_rows(2, y),
            zero_rows(LONGEST_RUN, y),
            zero_rows(LONGEST_RUN, y),
            zero_rows(LONGEST_RUN, y),
            shifts,
            by_place,
        )

        d_u = np.zeros(u.shape)
        d_z = np.zeros(z.shape)
        totals = np.zeros(len(u) if by_person else 1)
        for place in range(places):
            j = np.uint64(order[place])
            at = place // WIDTH * columns * WIDTH + place % WIDTH
            for k in range(features):
                d_u[j, k] += d_persons[np.uint64(at + k * WIDTH)]
            for k in range(ndim):
                d_z[j, k] -= weight * d_persons[np.uint64(at + (features + k) * WIDTH)]
            if by_person:
                totals[j] += by_place[place]
        d_beta = np.empty(n_items)
        d_v = np.empty(v.shape)
        d_w = np.empty(w.shape)
        d_auxiliary = np.empty(len(auxiliary))
        for k in range(len(auxiliary)):
            d_auxiliary[k] = _row_sum(d_auxiliary_lanes, k)
        for i in range(n_items):
            d_beta[i] = _row_sum(d_items, i * (columns + 1) + columns)
            for k in range(features):
                d_v[i, k] = _row_sum(d_items, i * (columns + 1) + k)
            for k in range(ndim):
                d_w[i, k] = weight * _row_sum(d_items, i * (columns + 1) + features + k)
            first = auxiliary_start[i]
            last = auxiliary_start[i + 1]
            if last > first:
                total += item_term(
                    auxiliary[first:last], counts[first:last], d_auxiliary[first:last]
                )
        if not by_person:
            totals[0] = total
        return (
            totals,
            np.array(d_gamma),
            d_beta,
            d_u,
            d_v,
            d_z,
            d_w,
            d_auxiliary,
            _like(shifts, totals),
        )

    return log_likelihood
