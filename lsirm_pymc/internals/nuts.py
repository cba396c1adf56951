"""One chain of nutpie's NUTS on a C function of ours, and the means to move it from outside.

nutpie has no way to set a running chain's position, which a step between its iterations needs. So
the density is read at nutpie's position plus an offset, and a move changes the offset. nutpie also
remembers the density and gradient where it stands. To refresh those it spends one iteration, which
is not a draw:

1. Its first leapfrog step, wherever that goes, is told the density and gradient of the
   destination. The density is lifted by a constant so large that the step is accepted.
2. Its second step is told of a divergence, which ends the iteration at the first.
3. The offset is set so that this point stands for the destination.
"""

import ctypes
from collections.abc import Callable, Sequence
from types import SimpleNamespace

import numpy as np
import nutpie
from numba import types
from numba.core.ccallback import CFunc
from nutpie.compile_pymc import CompiledPyMCModel

from lsirm_pymc.core.aliases import Array

# The density that nutpie calls takes the size, the point, the gradient, the value and our data.
_VECTOR = types.CPointer(types.float64)
DENSITY_SIGNATURE = types.int64(types.uint64, _VECTOR, _VECTOR, _VECTOR, types.voidptr)
type Density = CFunc
FINE = 0  # what it returns
DIVERGED = 4

# The phases of a move.
SAMPLING = 0
LEAVING = 1
LANDED = 2

# nutpie calls this after each iteration, with two sizes, the point, its output and our data.
_DOUBLES = ctypes.POINTER(ctypes.c_double)
_EXPAND = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_uint64, ctypes.c_uint64, _DOUBLES, _DOUBLES, ctypes.c_void_p
)
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "mean_tree_accept",
    "reached_max_treedepth": "maxdepth_reached",
}


class BackgroundChain:
    """A chain on nutpie's own thread, which hands every iteration's position to `receive`.

    The chain stands still until `receive` returns. `density` gets the array `data`.
    """

    def __init__(
        self,
        density: Density,
        data: Array,
        size: int,
        initial_point: Callable[[int], Array],
        receive: Callable[[Array], None],
        **settings: float,
    ) -> None:
        def expand(size: int, _: int, point: Array, out: Array, data: int) -> int:
            out[0] = 0.0
            receive(np.ctypeslib.as_array(point, (size,)))
            return FINE

        self._expand = _EXPAND(expand)
        address = ctypes.cast(self._expand, ctypes.c_void_p).value
        model = CompiledPyMCModel(
            compiled_logp_func=density,
            compiled_expand_func=SimpleNamespace(address=address),
            initial_point_func=initial_point,
            user_data=data,
            n_expanded=1,
            shape_info=(["unused"], [slice(0, 1)], [()]),
            _n_dim=size,
            _shapes={},
            _coords={},
            dims={},
            shared_data={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )
        self._sampler = nutpie.sample(
            model,
            chains=1,
            cores=1,
            blocking=False,
            progress_bar=False,
            return_raw_trace=True,
            **settings,
        )

    def check_running(self) -> None:
        """Raise nutpie's own error, if the chain has ended."""
        try:
            self._sampler.wait(timeout=0.001)
        except TimeoutError:
            return
        raise RuntimeError("The sampler stopped early.")

    def stop(self) -> dict[str, Array]:
        """End the chain, and give its statistics by iteration, under ArviZ's names.

        An iteration's are recorded only after `receive` has returned.
        """
        _, (stats,) = self._sampler.abort().get_arrow_trace()
        return {ours: stats.column(theirs).to_numpy() for ours, theirs in _STATS.items()}


class Steering:
    """The offset and the phase of one chain, which its density reads after the other `arrays`."""

    def __init__(self, arrays: Sequence[Array], size: int) -> None:
        self._offset = np.zeros(size)
        self._state = np.zeros(2)  # the phase, and the lift
        self._arrays = (*arrays, self._offset, self._state)
        self._left = np.empty(size)

    def addresses(self) -> Array:
        """List the address and length of each array."""
        return np.array([(x.ctypes.data, len(x)) for x in self._arrays], "int64")

    @property
    def moving(self) -> bool:
        """Whether nutpie's current iteration serves a move."""
        return self._state[0] != SAMPLING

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
        self._state[0] = LEAVING
        self._state[1] += 1000 + len(position)  # far more than energies differ by

    def land(self, position: Array) -> None:
        """End the move, at the position where nutpie's iteration ended."""
        arrived = self._state[0] == LANDED and not np.array_equal(position, self._left)
        self._offset -= position
        self._state[0] = SAMPLING
        if not arrived:
            raise RuntimeError("nutpie did not follow a move between its iterations.")
