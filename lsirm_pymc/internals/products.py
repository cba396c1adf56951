"""A matrix product that compiles quickly.

PyTensor's own spares a copy for every layout of its operands, which takes seconds to compile for
each. Our matrices are small or narrow, so the copies cost next to nothing.
"""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.op import OutputStorageType
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.tensor.math import Dot

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.internals.numba_ops import Compiled, compile_with


class Product(Op):
    """The product of two float64 matrices, for graphs whose gradient is already taken."""

    __props__ = ()

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [pt.dot(*inputs).type()])

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: OutputStorageType) -> None:
        outputs[0][0] = inputs[0] @ inputs[1]


def _code_of(op: Product) -> tuple[Compiled, int]:
    @numba_njit
    def product(left: Array, right: Array) -> Array:
        return np.dot(np.ascontiguousarray(left), np.ascontiguousarray(right))

    return product, 1


compile_with(Product, _code_of)


@node_rewriter([Dot])
def _as_product(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    if all(x.type.dtype == "float64" and x.type.ndim == 2 for x in node.inputs):
        return Product().make_node(*node.inputs).outputs
    return None


PLAIN_PRODUCTS = dfs_rewriter(_as_product)
