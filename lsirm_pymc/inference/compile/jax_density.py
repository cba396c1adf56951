"""A log density computed by JAX, on whatever device JAX has, behind the samplers' C interface."""

import ctypes
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import clone_replace
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array

_VECTOR = ctypes.POINTER(ctypes.c_double)
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, _VECTOR, _VECTOR, ctypes.c_void_p)


class JaxFunction:
    """Stands in for a `NativeFunction`. `values` of the given `shapes` lie end to end."""

    table_address = 0

    def __init__(
        self,
        values: Sequence[TensorVariable],
        shapes: Sequence[tuple[int, ...]],
        total: TensorVariable,
    ) -> None:
        try:
            import jax
        except ImportError as error:
            raise ImportError(
                'backend="jax" needs JAX. In a clone of lsirm_pymc, run: pip install ".[jax]"'
            ) from error
        from pymc.sampling.jax import get_jaxified_graph

        # JAX must know every shape before it runs.
        sized = [pt.tensor(shape=shape) for shape in shapes]
        pairs = list(zip(values, sized, strict=True))
        graph = get_jaxified_graph(sized, [clone_replace(total, pairs, rebuild_strict=False)])
        ends = np.cumsum([int(np.prod(shape)) for shape in shapes])[:-1].tolist()

        def density(point: jax.Array) -> jax.Array:
            pieces = zip(jax.numpy.split(point, ends), shapes, strict=True)
            return graph(*(piece.reshape(shape) for piece, shape in pieces))[0]

        self.on_device = jax.jit(jax.value_and_grad(density))
        self._callback = _CALLBACK(self._from_c)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value

    def _from_c(self, size: int, point: Array, out: Array, table: int) -> float:
        value, gradient = self(np.ctypeslib.as_array(point, (size,)))
        np.ctypeslib.as_array(out, (size,))[:] = gradient
        return value

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.on_device(np.array(point, float))
        return float(value), np.array(gradient)
