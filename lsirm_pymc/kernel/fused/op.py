"""The fused kernel as a PyTensor Op, and a model's log likelihood built from it."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.op import OutputStorageType
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import GRAPH, Inputs, Tensor
from lsirm_pymc.families.base import Auxiliary, Part
from lsirm_pymc.internals.numba_ops import compile_with
from lsirm_pymc.kernel.cells import cell_key, source_version
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.fused.shifts import Shifts, is_shifted
from lsirm_pymc.kernel.fused.sweep import Variant, kernel
from lsirm_pymc.kernel.fused.tiles import lay_out
from lsirm_pymc.kernel.plain import blocks_of_part
from lsirm_pymc.kernel.versions import versions_of

# The Op's first inputs, with their numbers of axes. The tiles follow them.
PARAMETERS = {"gamma": 0, "beta": 1, "u": 2, "v": 2, "z": 2, "w": 2, "auxiliary": 1, "shift": 1}
_COUNT = len(PARAMETERS)

type Shape = tuple[TensorVariable | int, ...]


class FusedLikelihood(Op):
    """Returns one family's log likelihood, then its gradient in each parameter."""

    __props__ = ("kind",)

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.kind = tuple(variant)

    def make_node(self, *inputs: Tensor) -> Apply:  # type: ignore[override]
        parameters = [pt.as_tensor(value).astype("float64") for value in inputs[:_COUNT]]
        outputs = [pt.dvector(), *(parameter.type() for parameter in parameters)]
        return Apply(self, [*parameters, *map(pt.as_tensor, inputs[_COUNT:])], outputs)

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: OutputStorageType) -> None:
        results = kernel(self.variant)(*map(np.asarray, inputs))
        for output, result in zip(outputs, results, strict=True):
            output[0] = result

    def infer_shape(self, node: Apply, shapes: Sequence[Shape]) -> list[Shape]:
        n_totals = shapes[2][0] if self.variant.by_person else 1
        return [(n_totals,), *shapes[:_COUNT]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < _COUNT for _ in node.outputs] for k in range(len(node.inputs))]

    def pullback(  # type: ignore[override]
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[TensorVariable],
    ) -> list[Variable]:
        of_total_alone = all(isinstance(x.type, DisconnectedType) for x in cotangents[1:])
        if of_total_alone and not self.variant.by_person:
            gradients = [cotangents[0][0] * gradient for gradient in outputs[1:]]
        else:
            gradients = [grad_not_implemented(self, k, inputs[k]) for k in range(_COUNT)]
        return gradients + [DisconnectedType()() for _ in inputs[_COUNT:]]


compile_with(FusedLikelihood, lambda op: (kernel(op.variant), source_version()))


def variant_for(design: Design, part: Part, inputs: Inputs, by_person: bool) -> Variant:
    """Choose the kernel for one family's items."""
    structure = design.structure
    return Variant(
        cell_key(part.family),
        structure.n_features,
        structure.n_distance_axes,
        shifted=is_shifted(inputs),
        by_person=by_person,
    )


def _on_the_plain_graph(design: Design, part: Part, inputs: Inputs, y: Array) -> TensorVariable:
    kept = ~np.isnan(y)
    scaled_y = pytensor.shared(design.scaled(np.where(kept, y, design.y)))
    totals = [
        (density * pytensor.shared(kept[cells])).sum()
        for cells, density in blocks_of_part(design, part, inputs, scaled_y)
    ]
    return pt.add(*totals)


def _answer_terms(design: Design, part: Part, inputs: Inputs, y: Array) -> TensorVariable | float:
    """Sum a family's `answer_term`, if it has one."""
    if part.family.kernel is None or part.family.kernel.answer_term is None:
        return 0.0
    answers = (y[design.cells_of(i)] for i in part.items)
    values, counts = zip(*(np.unique_counts(x[~np.isnan(x)]) for x in answers), strict=True)
    row = np.repeat(np.arange(len(values)), list(map(len, values)))
    width = part.start[-1] // len(part.items)
    by_item = part.with_shared_indices().auxiliary(GRAPH, inputs).reshape((-1, width))
    auxiliary = Auxiliary(by_item, pytensor.shared(row), width, GRAPH)
    terms = part.family.kernel.answer_term(
        GRAPH, pytensor.shared(np.concatenate(values)), auxiliary
    )
    return (terms * pytensor.shared(np.concatenate(counts).astype(float))).sum()


def fused_log_likelihood(design: Design, inputs: Inputs, y: Array, dtype: str) -> TensorVariable:
    """Build the summed log likelihood of the answers `y`, leaving out those that are NaN.

    Cells are computed in `dtype` and summed in double precision. The data enter as shared
    variables, so that one compiled graph serves every table. A family without a kernel cell gets
    the plain graph.
    """
    n_items = len(design.data.items)
    versions = versions_of(design).converted(pytensor.shared)
    structure = versions.design.structure.converted(pytensor.shared)
    regrouped = structure.kernel_inputs(GRAPH, versions.inputs(inputs))
    by_cell = design.structure.converted(pytensor.shared).by_cell(GRAPH, inputs)
    answers = [np.count_nonzero(~np.isnan(y[design.cells_of(i)])) for i in range(n_items)]
    total = pytensor.shared(np.array(-np.log(design.unit) @ answers))
    for part, of_versions in zip(design.parts, versions.design.parts, strict=True):
        if part.family.kernel is None:
            total += _on_the_plain_graph(design, part, inputs, y)
            continue
        tiles = lay_out(versions.design, of_versions, versions.answers(y), dtype)
        shift: Tensor = np.empty(0)
        if is_shifted(inputs):
            shift = Shifts.of(design, tiles).converted(pytensor.shared).values(by_cell, inputs)
        auxiliary = versions.auxiliary(GRAPH, part.with_shared_indices(), inputs)
        data = [pytensor.shared(array, borrow=True) for array in tiles]
        op = FusedLikelihood(variant_for(design, part, inputs, by_person=False))
        totals, *_ = cast(list[TensorVariable], op(*regrouped, auxiliary, shift, *data))
        total += totals[0] + _answer_terms(design, part, inputs, y)
    return total
