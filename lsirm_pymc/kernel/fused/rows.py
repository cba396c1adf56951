"""Each row's traits or position from the standard normals behind them, in one compiled pass.

    value_j = mean_c + sd_c sum_s root_ts raw_sr

for the row j of respondent r, at wave t and in class c, which is a group at a wave. PyTensor's own
graph of this takes several passes, and as long as the likelihood of ten items.
"""

from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from numba import njit
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.op import OutputStorageType
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.internals.numba_ops import compile_with

_N_PARAMETERS = 4  # raw, root, mean and sd; each row's class, respondent and wave follow
_TALLIES = 4  # a class's sums are kept so many times, so that no row waits for the one before
_VERSION = int(sha256(Path(__file__).read_bytes()).hexdigest()[:15], 16)

_compiled = njit(error_model="numpy")


class RowsVariant(NamedTuple):
    """What a pass is compiled for: the length of a value, and whether there are waves and SDs."""

    width: int
    has_waves: bool
    has_sd: bool


@cache
def _passes(variant: RowsVariant) -> tuple[Callable[..., Array], Callable[..., tuple[Array, ...]]]:
    width, has_waves, has_sd = variant

    @njit(inline="always")
    def standard(raw: Array, root: Array, r: int | np.uint32, t: int, k: int) -> float:
        if not has_waves:
            return raw[0, r, k]
        total = 0.0
        for s in range(np.uint64(t + 1)):
            total += root[t, s] * raw[s, r, k]
        return total

    @_compiled
    def forward(
        raw: Array,
        root: Array,
        mean: Array,
        sd: Array,
        of_class: Array,
        respondent: Array,
        wave: Array,
    ) -> Array:
        values = np.empty((len(of_class), width))
        for j in range(len(of_class)):
            c = of_class[j]
            r = respondent[j] if has_waves else np.uint32(j)
            for k in range(width):
                e = standard(raw, root, r, wave[j], k)
                values[j, k] = mean[c, k] + (sd[c, k] * e if has_sd else e)
        return values

    @_compiled
    def backward(
        raw: Array,
        root: Array,
        mean: Array,
        sd: Array,
        of_class: Array,
        respondent: Array,
        wave: Array,
        d_values: Array,
    ) -> tuple[Array, ...]:
        d_raw = np.zeros(raw.shape) if has_waves else np.empty(raw.shape)
        d_root = np.zeros(root.shape)
        tallies = np.zeros((len(mean), _TALLIES, 2, width))
        for j in range(len(of_class)):
            c = of_class[j]
            r = respondent[j] if has_waves else np.uint32(j)
            t = wave[j]
            tally = np.uint32(j) % np.uint32(_TALLIES)
            for k in range(width):
                slope = d_values[j, k]
                tallies[c, tally, 0, k] += slope
                if has_sd:
                    tallies[c, tally, 1, k] += slope * standard(raw, root, r, t, k)
                    slope *= sd[c, k]
                if not has_waves:
                    d_raw[0, r, k] = slope
                    continue
                for s in range(np.uint64(t + 1)):
                    d_raw[s, r, k] += slope * root[t, s]
                    d_root[t, s] += slope * raw[s, r, k]
        d_mean = np.zeros(mean.shape)
        d_sd = np.zeros(sd.shape)
        for c in range(len(mean)):
            for one in range(_TALLIES):
                for k in range(width):
                    d_mean[c, k] += tallies[c, one, 0, k]
                    if has_sd:
                        d_sd[c, k] += tallies[c, one, 1, k]
        return d_raw, d_root, d_mean, d_sd

    return forward, backward


class _OfRows(Op):
    __props__ = ("kind",)

    def __init__(self, variant: RowsVariant) -> None:
        self.variant = variant
        self.kind = tuple(variant)


class InRows(_OfRows):
    """Gives the values by row and coordinate. The root must be lower triangular."""

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [pt.tensor(shape=(None, self.variant.width))])

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: OutputStorageType) -> None:
        outputs[0][0] = _passes(self.variant)[0](*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < _N_PARAMETERS] for k in range(len(node.inputs))]

    def pullback(  # type: ignore[override]
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[TensorVariable],
    ) -> list[Variable]:
        gradients = _GradientsInRows(self.variant).make_node(*inputs, *cotangents).outputs
        return [*gradients, *(DisconnectedType()() for _ in inputs[_N_PARAMETERS:])]


class _GradientsInRows(_OfRows):
    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [parameter.type() for parameter in inputs[:_N_PARAMETERS]])

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: OutputStorageType) -> None:
        for output, result in zip(outputs, _passes(self.variant)[1](*inputs), strict=True):
            output[0] = result


compile_with(InRows, lambda op: (_passes(op.variant)[0], _VERSION))
compile_with(_GradientsInRows, lambda op: (_passes(op.variant)[1], _VERSION))
