"""A matrix product that compiles quickly.

PyTensor's own spares a copy for every layout of its operands, which takes seconds to compile for
each. Our matrices are small or narrow, so the copies cost next to nothing.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.math import Dot


class Product(Op):
    """The product of two float64 matrices, for graphs whose gradient is already taken."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.dot(*inputs).type()])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        output_storage[0][0] = inputs[0] @ inputs[1]


@register_funcify_default_op_cache_key(Product)
def _compile(op: Product, **options: Any) -> Any:
    @numba_njit
    def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.dot(np.ascontiguousarray(left), np.ascontiguousarray(right))

    return product, 1


@node_rewriter([Dot])
def _as_product(graph: Any, node: Apply) -> Any:
    plain = all(x.type.dtype == "float64" and x.type.ndim == 2 for x in node.inputs)
    return [Product()(*node.inputs)] if plain else None


PLAIN_PRODUCTS = dfs_rewriter(_as_product)
