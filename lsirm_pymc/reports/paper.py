"""Tables of results as text for a paper, with sensible digits."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lsirm_pymc.data.marks import labelled
from lsirm_pymc.errors import listing
from lsirm_pymc.results.intervals import level_of

MINUS = "\N{MINUS SIGN}"
_REMARKS = ("reversed", "diag_diff", "diag_elpd")  # columns that only `columns=` brings in
_PROBABILITIES = re.compile(r"(.*_)?(p|probability)")


def _decimals(sizes: pd.Series, digits: int | None) -> pd.Series:
    """Choose decimals by the typical size in a column, and more for a row that is far smaller."""
    if digits is not None:
        return pd.Series(digits, sizes.index)
    power = np.floor(np.log10(sizes.where(np.isfinite(sizes) & (sizes > 0))))
    typical = 2 if power.isna().all() else int(np.clip(2 - np.ceil(power.median()), 0, 2))
    return np.fmax(-power, typical).clip(upper=6).astype(int)


def _number(value: float, decimals: int) -> str:
    return "" if pd.isna(value) else f"{value:z,.{decimals}f}".replace("-", MINUS)


def _with_interval(columns: pd.DataFrame, digits: int | None) -> list[str]:
    """Write an estimate and its two ends, to digits that show the interval's width."""
    columns = columns.astype(float)
    decimals = _decimals(columns.iloc[:, 2] - columns.iloc[:, 1], digits)
    texts = []
    for row, count in zip(columns.to_numpy(), decimals, strict=True):
        estimate, lower, upper = (_number(value, count) for value in row)
        texts.append(f"{estimate} [{lower}, {upper}]" if row[1] < row[2] else estimate)
    return texts


def _as_text(column: pd.Series, digits: int | None) -> list[str]:
    column = column.infer_objects()
    if pd.api.types.is_bool_dtype(column):
        return column.map({True: "yes", False: "no"}).fillna("").tolist()
    if not pd.api.types.is_float_dtype(column):
        return list(map(str, column.astype(object).where(column.notna(), "")))
    if _PROBABILITIES.fullmatch(str(column.name)) and column.dropna().between(0, 1).all():
        texts = [_number(value, 3) for value in column]
        return [{"0.000": "< 0.001", "1.000": "> 0.999"}.get(text, text) for text in texts]
    is_whole = not (column.dropna() % 1).any()
    decimals = 0 if is_whole else int(_decimals(column.abs(), digits).median())
    return [_number(value, decimals) for value in column]


def _ends_of(name: str, table: pd.DataFrame) -> list[str]:
    """Name the two columns that hold an estimate's interval, if there are any."""
    candidates = [[f"{name}_lower", f"{name}_upper"]]
    if name == "mean":
        candidates += [["lower", "upper"], [other for other in table if other.endswith("%")]]
    return next((pair for pair in candidates if len(set(pair) & set(table)) == 2), [])


def paper_table(
    table: pd.DataFrame, columns: Sequence[str] | None = None, *, digits: int | None = None
) -> pd.DataFrame:
    """Write a table of results as text for a paper.

    Each estimate stands in one cell with its interval. Columns that are empty, or that repeat an
    earlier one, are left out.

    Parameters
    ----------
    table : DataFrame
        Such as that of `item_table`, `effect_table` or `compare`.
    columns : list of str, optional
        Those to keep, in this order. Naming an estimate brings its interval along.
    digits : int, optional
        The decimals of every estimate. By default there are two: fewer for large numbers, and more
        where an interval would vanish.

    Returns
    -------
    DataFrame
        Its ``attrs["intervals"]`` gives the level of any intervals.

    Examples
    --------
    >>> lp.paper_table(lp.item_table(idata), ["easiness", "discrimination"])
    """
    if not isinstance(table, pd.DataFrame):
        fields = getattr(table, "__dict__", {})
        held = [f".{name}" for name, x in fields.items() if isinstance(x, pd.DataFrame)]
        hint = f" Pass one of its tables: {listing(held)}." if held else ""
        raise TypeError(f"Expected a DataFrame, not {type(table).__name__}.{hint}")
    table = labelled(table).rename(columns=str)
    if unknown := [name for name in columns or () if name not in table]:
        raise ValueError(f"columns= names {unknown}; the table has {listing(table.columns, 60)}.")
    ends = {name: _ends_of(name, table) for name in table}
    left_out = {*_REMARKS, *(end for pair in ends.values() for end in pair)}
    texts: dict[str, list[str]] = {}
    kept: list[pd.Series] = []
    for name in columns or [name for name in table if name not in left_out]:
        column = table[name]
        is_twin = column.dtype.kind == "f" and any(map(column.equals, kept))
        if ends[name]:
            cells = _with_interval(table[[name, *ends[name]]], digits)
        else:
            cells = _as_text(column, digits)
        if columns or (any(cells) and not is_twin):
            texts[name] = cells
            kept.append(column)
    text = pd.DataFrame(texts, table.index).rename(columns=lambda name: name.replace("_", " "))
    levels = {level_of(table, ends[name][0]) for name in texts if ends[name]}
    if len(levels) == 1 and "" not in levels:  # all are known, and the same
        (level,) = levels
        text.attrs["intervals"] = f"Brackets hold {level} intervals."
    elif "intervals" in table.attrs:  # it was text already
        text.attrs["intervals"] = table.attrs["intervals"]
    return text
