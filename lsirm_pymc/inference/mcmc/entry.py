"""The C function through which nutpie reads the density. `internals.nuts` explains its phases."""

import math
from ctypes import c_void_p
from functools import cache

import numba
import numpy as np
from numba import carray

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.mcmc.coordinates import Packed, log_density
from lsirm_pymc.internals.native import pointer
from lsirm_pymc.internals.nuts import DENSITY_SIGNATURE, DIVERGED, FINE, LANDED, LEAVING, Density


def _entry(size: int, point: c_void_p, gradient: c_void_p, value: Array, data: c_void_p) -> int:
    table = carray(data, (5, 2), np.int64)
    packed = Packed(
        carray(pointer(table[0, 0]), (table[0, 1],), np.int64),
        carray(pointer(table[1, 0]), (table[1, 1],), np.int64),
        carray(pointer(table[2, 0]), (table[2, 1],), np.float64),
    )
    offset = carray(pointer(table[3, 0]), (table[3, 1],), np.float64)
    state = carray(pointer(table[4, 0]), (table[4, 1],), np.float64)  # the phase, and the lift
    if state[0] == LANDED:
        return DIVERGED
    y = offset.copy()
    if state[0] == LEAVING:
        state[0] = LANDED
    else:
        position = carray(point, (size,), np.float64)
        for k in range(len(y)):
            y[k] += position[k]
    value[0] = log_density(y, carray(gradient, (size,), np.float64), packed) + state[1]
    return FINE if math.isfinite(value[0]) else DIVERGED


@cache
def entry_point() -> Density:
    """Compile the C function, whose last argument is `Steering.addresses`."""
    return numba.cfunc(DENSITY_SIGNATURE, cache=True)(_entry)
