"""The C function that nutpie calls, and the means to move one of its chains from outside.

nutpie has no way to set a running chain's position, which a step between its iterations needs. So
the density is read at nutpie's position plus an offset, and a move changes the offset. nutpie also
remembers the density and gradient where it stands. To refresh those it spends one iteration, which
is not a draw:

1. Its first leapfrog step, wherever that goes, is told the density and gradient of the
   destination. The density is lifted by a constant so large that the step is accepted.
2. Its second step is told of a divergence, which ends the iteration at the first.
3. The offset is set so that this point stands for the destination.
"""

import math
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import carray, types

from lsirm_pymc.inference.mcmc.coordinates import Packed, log_density
from lsirm_pymc.internals.native import pointer

type Array = np.ndarray

_SAMPLING = 0
_LEAVING = 1
_LANDED = 2
_FINE, _DIVERGED = 0, 4  # as nutpie reads them


def _entry(size: int, point: Any, gradient: Any, value: Any, data: Any) -> int:
    table = carray(data, (5, 2), np.int64)
    packed = Packed(
        carray(pointer(table[0, 0]), (table[0, 1],), np.int64),
        carray(pointer(table[1, 0]), (table[1, 1],), np.int64),
        carray(pointer(table[2, 0]), (table[2, 1],), np.float64),
    )
    offset = carray(pointer(table[3, 0]), (table[3, 1],), np.float64)
    state = carray(pointer(table[4, 0]), (table[4, 1],), np.float64)  # the phase, and the lift
    if state[0] == _LANDED:
        return _DIVERGED
    y = offset.copy()
    if state[0] == _LEAVING:
        state[0] = _LANDED
    else:
        position = carray(point, (size,))
        for k in range(len(y)):
            y[k] += position[k]
    value[0] = log_density(y, carray(gradient, (size,)), packed) + state[1]
    return _FINE if math.isfinite(value[0]) else _DIVERGED


@cache
def entry_point() -> Any:
    """Compile the C function, whose last argument is `Steering.addresses`."""
    vector = types.CPointer(types.float64)
    return numba.cfunc(
        types.int64(types.uint64, vector, vector, vector, types.voidptr), cache=True
    )(_entry)


class Steering:
    """What `entry_point` reads for one chain."""

    def __init__(self, packed: Packed, size: int) -> None:
        self._offset = np.zeros(size)
        self._state = np.zeros(2)
        self._arrays = (*packed, self._offset, self._state)
        self._left = np.empty(size)

    def addresses(self) -> Array:
        """List the address and length of each array."""
        return np.array([(x.ctypes.data, len(x)) for x in self._arrays], "int64")

    @property
    def moving(self) -> bool:
        """Whether nutpie's current iteration serves a move."""
        return self._state[0] != _SAMPLING

    @property
    def lift(self) -> float:
        """The constant that has been added to the log density."""
        return self._state[1]

    def read(self, position: Array) -> Array:
        """Give the sampler's vector for which nutpie's position stands."""
        return position + self._offset

    def leave(self, position: Array, destination: Array) -> None:
        """Begin a move, between two of nutpie's iterations."""
        self._left[:] = position
        self._offset[:] = destination
        self._state[0] = _LEAVING
        self._state[1] += 1000 + len(position)  # far more than energies differ by

    def land(self, position: Array) -> None:
        """End the move, at the position where nutpie's iteration ended."""
        arrived = self._state[0] == _LANDED and not np.array_equal(position, self._left)
        self._offset -= position
        self._state[0] = _SAMPLING
        if not arrived:
            raise RuntimeError("nutpie did not follow a move between its iterations.")
