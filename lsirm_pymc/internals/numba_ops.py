"""Giving PyTensor's Numba backend the code of our own Ops."""

import warnings
from collections.abc import Callable
from zlib import crc32

from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    numba_funcify_ensure_cache,
    numba_njit,
    register_funcify_and_cache_key,
    register_funcify_default_op_cache_key,
)

from lsirm_pymc.core.aliases import Array

type Compiled = Callable[..., Array | tuple[Array, ...]]


def compile_with[T: Op](op_type: type[T], code_of: Callable[[T], tuple[Compiled, int]]) -> None:
    """Let an Op run compiled code. `code_of` gives that, and a version for the cache's key."""

    @register_funcify_default_op_cache_key(op_type)
    def funcify(op: T, **options: object) -> tuple[Compiled, int]:
        code, version = code_of(op)
        # Cached code imports its module by name, so code from another module must not be found.
        return code, crc32(f"{code.__module__} {version}".encode())


def run_in_python(op_type: type[Op]) -> None:
    """Let compiled graphs call an Op's `perform`, without a warning that they do."""

    @register_funcify_and_cache_key(op_type)
    def funcify(op: Op, node: Apply, **options: object) -> tuple[Compiled, None]:
        with warnings.catch_warnings(action="ignore"):
            return generate_fallback_impl(op, node), None


def cached_on_disk(node: Apply) -> Callable[..., tuple[Array, ...]]:
    """Give a node's code as a function for Python, whose machine code is kept between runs."""
    inner = numba_funcify_ensure_cache(node.op, node)[0]
    return numba_njit(inner.py_func, cache=True, final_function=True, nogil=True)  # type: ignore[attr-defined]
