"""The fused kernel as a PyTensor Op, and a model's log likelihood built from it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import (
    numba_funcify_ensure_cache,
    numba_njit,
    register_funcify_default_op_cache_key,
)

from lsirm_pymc.families.base import GRAPH, NUMPY, Tensor
from lsirm_pymc.kernel.design import Design, Part
from lsirm_pymc.kernel.fused.sweep import kernel
from lsirm_pymc.kernel.fused.tiles import lay_out

_PARAMETERS = 8  # gamma, beta, u, v, z, w, own, shift; the tiles follow


class FusedLikelihood(Op):
    """Returns one family's log likelihood, then its gradient in each parameter."""

    __props__ = ("kind",)

    def __init__(self, *kind: Any) -> None:
        self.kind = kind  # the arguments of `kernel`

    def make_node(self, *inputs: Any) -> Apply:
        parameters = [pt.as_tensor(value).astype("float64") for value in inputs[:_PARAMETERS]]
        outputs = [pt.dvector(), *(parameter.type() for parameter in parameters)]
        return Apply(self, [*parameters, *inputs[_PARAMETERS:]], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        results = kernel(*self.kind)(*map(np.asarray, inputs))
        for storage, result in zip(output_storage, results, strict=True):
            storage[0] = result

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[2][:1] if self.kind[-1] else (1,), *shapes[:_PARAMETERS]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < _PARAMETERS] * len(node.outputs) for k in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if self.kind[-1] or any(
            not isinstance(other.type, DisconnectedType) for other in cotangents[1:]
        ):
            gradients = [grad_not_implemented(self, k, inputs[k]) for k in range(_PARAMETERS)]
        else:
            gradients = [cotangents[0][0] * gradient for gradient in outputs[1:]]
        return gradients + [DisconnectedType()() for _ in inputs[_PARAMETERS:]]


@cache
def source_version() -> int:
    """Hash the kernel's source, because PyTensor's and Numba's cache keys ignore it."""
    package = Path(__file__).parents[2]
    patterns = ("families/*.py", "kernel/fused/*.py", "internals/lanes.py")
    sources = [path for pattern in patterns for path in sorted(package.glob(pattern))]
    return int(sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:15], 16)


@register_funcify_default_op_cache_key(FusedLikelihood)
def _to_numba(op: FusedLikelihood, **kwargs: Any) -> tuple[Any, int]:
    return kernel(*op.kind), source_version()


def with_shared_indices(part: Part) -> Part:
    """Hold a part's indices outside the graph's constants, so that compiled code fits any table."""
    indices = ("items", "cuts", "cut_item", "unit", "interleaved")
    return replace(part, **{name: pytensor.shared(getattr(part, name)) for name in indices})


def fused_log_likelihood(
    design: Design, inputs: Mapping[str, Tensor], ndim: int, y: np.ndarray, dtype: str
) -> Tensor:
    """Build the summed log likelihood of the responses `y`, leaving out those that are NaN.

    Cells are computed in `dtype` and summed in double precision. The data enter as shared
    variables, so that one compiled graph serves every table.
    """
    structure = design.structure
    shifted = "extra" in inputs
    shared_inputs = structure.converted(pytensor.shared).kernel_inputs(GRAPH, inputs)
    answers = [np.count_nonzero(~np.isnan(y[design.cells_of(i)])) for i in range(len(design.unit))]
    total = pytensor.shared(np.array(-np.log(design.unit) @ answers))
    for part in design.parts:
        tiles = lay_out(design, part, y, dtype)
        shift = np.empty(0)
        if shifted:
            shift = inputs["extra"].ravel()[pytensor.shared(tiles.cells(len(design.unit)))]
        op: Any = FusedLikelihood(part.family.name, *structure.sizes(ndim), shifted, False)
        data = (pytensor.shared(array, borrow=True) for array in tiles)
        own = with_shared_indices(part).parameters(GRAPH, inputs)
        total += op(*shared_inputs, own, shift, *data)[0][0]
    return total


@cache
def _kernel_by_person(*kind: Any) -> Any:
    """Get the kernel through PyTensor's cache, which keeps its machine code between runs."""
    op = FusedLikelihood(*kind, True)
    node = op.make_node(*(pt.tensor(shape=(None,) * n) for n in (0, 1, 2, 2, 2, 2, 1, 1)))
    inner: Any = numba_funcify_ensure_cache(op, node)[0]
    return numba_njit(inner.py_func, cache=True, final_function=True, nogil=True)


class PersonLikelihood:
    """Each person's log likelihood, up to terms that do not depend on the person's parameters."""

    def __init__(self, design: Design, y: np.ndarray, ndim: int) -> None:
        self.design = design
        self.ndim = ndim
        self._tiles = [lay_out(design, part, y, "float32") for part in design.parts]

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
        """For one draw of the inputs, give it with its gradients in theta and z, side by side."""
        design = self.design
        structure = self.design.structure
        gamma, *arrays = structure.kernel_inputs(NUMPY, inputs)
        arrays = [np.array(gamma, float), *(np.ascontiguousarray(x, float) for x in arrays)]
        results = []
        for part, tiles in zip(design.parts, self._tiles, strict=True):
            shift = np.empty(0)
            if "extra" in inputs:
                shift = inputs["extra"].ravel()[tiles.cells(len(design.unit))].astype(float)
            own = np.ascontiguousarray(part.parameters(NUMPY, inputs), float)
            run = _kernel_by_person(
                part.family.name, *structure.sizes(self.ndim), "extra" in inputs
            )
            results.append(run(*arrays, own, shift, *tiles))
        total, d_u, d_z = (reduce(np.add, (result[k] for result in results)) for k in (0, 3, 5))
        d_z = d_u[:, d_u.shape[1] - self.ndim :] if structure.inner else d_z
        return total, np.hstack([d_u[:, : inputs["theta"][0].size], d_z])
