"""A PyTensor graph as a C function that sampler threads can call without Python."""

import ctypes
import math
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from inspect import signature
from types import FunctionType
from typing import cast

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from pytensor.compile.mode import NUMBA, Mode
from pytensor.graph import graph_replace, rewrite_graph
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.internals.products import PLAIN_PRODUCTS

type _Intrinsic = tuple[Signature, Callable[..., ir.Value]]

_VECTOR = types.CPointer(types.float64)
_SIGNATURE = types.float64(types.int64, _VECTOR, _VECTOR, types.CPointer(types.int64))
# PyTensor gives no variable a name that begins with two underscores.
_SOURCE = """
def value_and_gradient(__size, __point, __out, __table):
{inputs}
{statements}
    __value, __gradient = {outputs}
    for __k in range(__size):
        __out[__k] = __gradient[__k]
    return __value.item()
"""
_compiled: dict[str, CompileResult] = {}


def _intrinsic[R](result: type[R]) -> Callable[[Callable[..., _Intrinsic]], Callable[..., R]]:
    """Give Numba's decorator for code that emits instructions, typed as its callers see it."""
    return intrinsic  # type: ignore[return-value]


@_intrinsic(ctypes.c_void_p)
def pointer(typing_context: Context, address: types.Type) -> _Intrinsic:
    """Turn an integer address into a pointer, in compiled code."""
    return types.voidptr(address), lambda c, b, s, values: b.inttoptr(values[0], cgutils.voidptr_t)


@_intrinsic(float)
def call_native(
    typing_context: Context,
    address: types.Type,
    point: types.Type,
    out: types.Type,
    table: types.Type,
) -> _Intrinsic:
    """Call the `NativeFunction` at `address` on two float arrays, in compiled code."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, call: Signature, values: Sequence[ir.Value]
    ) -> ir.Value:
        kind = ir.FunctionType(ir.DoubleType(), map(context.get_value_type, _SIGNATURE.args))
        x, gradient = (
            context.make_array(call.args[k])(context, builder, values[k]) for k in (1, 2)
        )
        arguments = [x.nitems, x.data, gradient.data, builder.inttoptr(values[3], kind.args[3])]
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.float64(address, point, out, table), emit


@_intrinsic(float)
def _call_graph(typing_context: Context, address: types.Type, arguments: types.Type) -> _Intrinsic:
    """Call what `_compile` made. That returns a status, which is not 0 if a check has failed."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, call: Signature, values: Sequence[ir.Value]
    ) -> ir.Value:
        convention = context.call_conv  # type: ignore[attr-defined]
        kind = convention.get_function_type(types.float64, _SIGNATURE.args)
        function = builder.inttoptr(values[0], kind.as_pointer())
        result = cgutils.alloca_once(builder, ir.DoubleType())
        error = cgutils.alloca_once(builder, kind.args[1].pointee)
        status = builder.call(function, [result, error, *cgutils.unpack_tuple(builder, values[1])])
        is_fine = cgutils.is_null(builder, status)
        return builder.select(is_fine, builder.load(result), ir.DoubleType()(math.nan))

    return types.float64(address, arguments), emit


def _entry(size: int, point: Array, out: Array, table: Array) -> float:
    return _call_graph(table[0], (size, point, out, table))


@cache
def _entry_point() -> CFunc:
    """Compile the one C function, which runs the graph whose address heads its table."""
    return numba.cfunc(_SIGNATURE, cache=True)(_entry)


@cache
def _rewrite_only() -> Mode:
    query = NUMBA.provided_optimizer.including("local_check_parameter_to_ninf_switch")
    return Mode(NUMBA.linker, query).register((PLAIN_PRODUCTS, 48.6))  # before the in-place ones


def _compile(graph: FunctionType, views: list[str], key: str | None) -> CompileResult:
    """Compile the statements that PyTensor wrote for a graph.

    They are copied into `_SOURCE`, since Numba would compile all of a called function again.
    """
    names = signature(graph).parameters
    _, *statements, last = graph.__source__.splitlines()  # type: ignore[attr-defined]
    source = _SOURCE.format(
        inputs="\n".join(f"    {name} = {view}" for name, view in zip(names, views, strict=True)),
        statements="\n".join(statements),
        outputs=last.strip().removeprefix("return "),
    )
    ours = {"__carray": numba.carray, "__pointer": pointer, "__np": np, "__name__": __name__}
    function = compile_numba_function_src(
        source, "value_and_gradient", graph.__globals__ | ours, cache_key=key
    )
    # Code that calls LAPACK or holds a large constant cannot be kept on disk. That costs only
    # time, and a user can do nothing about it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Cannot cache compiled", numba.NumbaWarning)
        compiled = numba_njit(_SIGNATURE, cache=bool(key))(function)
    (code,) = compiled.overloads.values()
    return code


class NativeFunction:
    """A scalar function of one vector, with its gradient.

    Shared variables are read through a table of addresses and shapes, so graphs that differ only in
    their data use the same machine code, which PyTensor's cache keeps between runs.
    """

    # With fast math, code that was just compiled rounds otherwise than code read from the cache, so
    # a seed's first run would differ from its later ones.
    @pytensor.config.change_flags(numba__fastmath=False)
    def __init__(
        self, point: TensorVariable, value: TensorVariable, gradient: TensorVariable
    ) -> None:
        function = pytensor.function([point], [value, gradient], mode=_rewrite_only())
        self._arrays = [np.array(shared.get_value(), order="C") for shared in function.get_shared()]
        table: list[int] = []
        views = ["__carray(__point, (__size,))"]
        for array in self._arrays:
            at = 1 + len(table)
            shape = "".join(f"__table[{at + 1 + k}], " for k in range(array.ndim))
            views.append(f"__carray(__pointer(__table[{at}]), ({shape}), __np.{array.dtype})")
            table += [array.ctypes.data, *array.shape]

        graph, graph_key = numba_funcify_and_cache_key(function.maker.fgraph)
        # Cached code imports this module by name.
        key = graph_key and sha256(f"{graph_key} {views} {_SOURCE} {__name__}".encode()).hexdigest()
        self.code = _compiled.get(key or "") or _compile(graph.py_func, views, key)  # type: ignore[attr-defined]
        if key:
            _compiled[key] = self.code
        start = self.code.library.get_pointer_to_function(self.code.fndesc.llvm_func_name)  # type: ignore[attr-defined]
        self._table = np.array([start, *table], "int64")
        self.address = cast(int, _entry_point().address)
        self.table_address = self._table.ctypes.data
        arguments = [ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
        self._call = ctypes.CFUNCTYPE(ctypes.c_double, *arguments)(self.address)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        point = np.ascontiguousarray(point, float)
        gradient = np.empty(len(point))
        value = self._call(len(point), point.ctypes.data, gradient.ctypes.data, self.table_address)
        return value, gradient


def native_function(
    values: Sequence[TensorVariable], shapes: Sequence[tuple[int, ...]], total: TensorVariable
) -> NativeFunction:
    """Compile a scalar and its gradient, for `values` of these shapes that lie end to end.

    The gradient in a discrete value is 0.
    """
    total = cast(TensorVariable, rewrite_graph(total, include=("canonicalize", "stabilize")))
    point = pt.dvector("point")
    pieces = {}
    end = 0
    for value, shape in zip(values, shapes, strict=True):
        start = pytensor.shared(end)
        stop = pytensor.shared(end + math.prod(shape))
        piece = point[start:stop] if value.ndim else point[start]
        if value.ndim > 1:
            piece = piece.reshape([pytensor.shared(length) for length in shape])
        pieces[value] = value.type.filter_variable(piece.astype(value.dtype))
        end += math.prod(shape)
    continuous = [value for value in values if value.dtype.startswith("float")]
    parts = dict(
        zip(continuous, cast(list[TensorVariable], pt.grad(total, continuous)), strict=True)
    )
    gradient = pt.concatenate([parts.get(value, 0.0 * value).ravel() for value in values])
    return NativeFunction(
        point, *cast(list[TensorVariable], graph_replace([total, gradient], pieces.items()))
    )
