"""Marking reversed items, whose names would otherwise read backwards in tables and figures."""

from collections.abc import Collection

import pandas as pd

from lsirm_pymc.data.responses import Responses

MARK = " (rev.)"
_REVERSED = "lsirm_reversed"  # the key of `DataFrame.attrs` that lists them
_COLUMNS = {"item": "reversed", "item_a": "reversed_a", "item_b": "reversed_b"}


def reversed_items(data: Responses) -> list[str]:
    """List the items whose answers were reversed."""
    return list(data.recoded.get("reverse", {}))


def with_marks(table: pd.DataFrame, turned: Collection[str], columns: bool = True) -> pd.DataFrame:
    """Note the `turned` items on a table and, with `columns`, beside each index of items."""
    if not turned:
        return table
    table = table.copy()
    for level, column in _COLUMNS.items():
        if columns and level in table.index.names:
            table[column] = table.index.get_level_values(level).isin(turned)
    table.attrs[_REVERSED] = list(turned)
    return table


def label(name: str, turned: Collection[str]) -> str:
    """Write an item's name as it is shown."""
    return name + MARK if name in turned else name


def labelled(table: pd.DataFrame) -> pd.DataFrame:
    """Write the names of a table's reversed items as they are shown."""
    shown = {name: name + MARK for name in table.attrs.get(_REVERSED, ())}
    by_column = table.columns.name == "item"
    return table.rename(index=shown, columns=shown if by_column else {})
