"""Telling which column of times belongs to which item."""

import re
from collections.abc import Sequence

import pandas as pd

from lsirm_pymc.errors import DataError, listing


def _numbers_in(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", name)))


def _columns_for(items: Sequence[str], names: Sequence[str]) -> list[str]:
    """Match by name; or by the name with a common beginning or end; or by the numbers in it."""
    additions = [name.partition(items[0])[::2] for name in names if items[0] in name]
    fitting = [[before + item + after for item in items] for before, after in additions]
    fitting = [columns for columns in fitting if set(columns) <= set(names)]
    if list(items) in fitting:
        return list(items)
    if len(fitting) == 1:
        return fitting[0]
    by_number = [[x for x in names if _numbers_in(x) == _numbers_in(item)] for item in items]
    columns = [found[0] for found in by_number if len(found) == 1]
    if len(set(columns)) == len(items) and all(map(_numbers_in, items)):
        return columns
    absent = [item for item in items if not any(item in name for name in names)]
    raise DataError(
        f"time= has no one column for {listing(absent or items)}; it has {listing(names)}. Give "
        "each item a column of its name, perhaps with a common addition such as _rt."
    )


def times_by_item(wide: pd.DataFrame, items: Sequence[str]) -> dict[str, pd.Series]:
    """Give each item its column of a table of times, by the persons' positions."""
    if not items:
        return {}
    wide = wide.reset_index(drop=True)
    columns = _columns_for(items, list(wide.columns))
    return {item: wide[name] for item, name in zip(items, columns, strict=True)}
