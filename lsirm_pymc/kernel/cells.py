"""The families' kernel cells, under keys by which compiled code can be cached."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType

from lsirm_pymc.families.base import Family, KernelCell

CELLS: dict[str, KernelCell] = {}


def _bytecode(compiled: Callable[..., object]) -> bytes:
    code: CodeType = compiled.py_func.__code__  # type: ignore[attr-defined]
    return code.co_code + repr((code.co_consts, code.co_names)).encode()


def cell_key(family: Family) -> str:
    """Enter a family's cell in `CELLS`, under a key that changes with its code."""
    if family.kernel is None:
        raise ValueError(f"The family {family.name!r} has no kernel cell.")
    compiled = family.kernel.cell, family.kernel.item_term
    digest = sha256(b"".join(map(_bytecode, compiled))).hexdigest()
    key = f"{family.name}-{digest[:12]}"
    CELLS[key] = family.kernel
    return key


@cache
def source_version() -> int:
    """Hash the source that kernels are compiled from, which PyTensor's and Numba's keys ignore."""
    package = Path(__file__).parents[1]
    patterns = ("families/*.py", "kernel/fused/sweep.py", "kernel/fused/tiles.py", "*/lanes.py")
    sources = [path for pattern in patterns for path in sorted(package.glob(pattern))]
    digest = sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return int(digest[:15], 16)
