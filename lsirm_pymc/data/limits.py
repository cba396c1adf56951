"""Limits on size, far above real use, so that a mistake is refused quickly."""

from lsirm_pymc.errors import DataError, MemoryLimitError
from lsirm_pymc.memory import free_bytes

LIMITS = {
    "persons": 20_000_000,
    "items": 100_000,
    "cells": 500_000_000,
    "bytes in a file": 4_000_000_000,
    "bytes in a line": 100_000_000,
    "categories in an item": 100,
}
OTHER_COLUMNS = 100  # allowed beside the items
_BYTES_PER_CELL = 24  # the least that reading takes


def check_size(
    what: str, count: int, remedy: str = "Split the table, or read a part of it."
) -> None:
    """Refuse a count that is past its limit."""
    if count > LIMITS[what]:
        raise DataError(
            f"There are at least {count:,} {what}; the limit is {LIMITS[what]:,}. {remedy}"
        )


def check_shape(rows: int, columns: int, long: bool = True) -> None:
    """Refuse a table before it is read. The rows of a `long` one are not persons."""
    if columns > LIMITS["items"] + OTHER_COLUMNS:
        check_size("items", columns)
    if not long:
        check_size("persons", rows)
    check_size("cells", rows * columns)


def check_memory(cells: int, text: int = 0) -> None:
    """Refuse a table that memory cannot hold, given its cells and its bytes of text."""
    needed = _BYTES_PER_CELL * cells + text
    free = free_bytes()
    if needed > free:
        raise MemoryLimitError(
            f"Reading {cells:,} cells takes at least {needed / 1e9:.1f} GB of memory, and the "
            f"limit here leaves {free / 1e9:.1f} GB. Read a part of the table, or allow more."
        )
