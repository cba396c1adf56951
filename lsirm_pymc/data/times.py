"""Reading ``time=`` and ``time_limit=``."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, Cell, InfoTable
from lsirm_pymc.data.answers import Answers, parse, show, token
from lsirm_pymc.data.cells import CellValues
from lsirm_pymc.data.scoring import Scoring, as_list, check_names
from lsirm_pymc.data.shapes import Layout, Table, long_columns, select
from lsirm_pymc.data.time_checks import LATE, refuse_thousands, refuse_time_codes
from lsirm_pymc.data.time_columns import times_by_item
from lsirm_pymc.errors import DataError, listing

type TimeChoice = str | Sequence[str] | InfoTable | np.ndarray
type TimeLimit = float | Mapping[str, float] | pd.Series | None


def _is_table(time: TimeChoice, frame: pd.DataFrame) -> bool:
    if isinstance(time, str):
        return time not in frame and (os.path.isfile(time) or os.sep in time)
    return isinstance(time, pd.DataFrame | os.PathLike) or np.ndim(time) == 2  # type: ignore[arg-type]


def with_time_columns(frame: pd.DataFrame, layout: Layout, time: TimeChoice) -> Layout:
    """Find the table's own columns of times, if ``time=`` names any."""
    if time is None or _is_table(time, frame):
        return layout
    names = list(frame.columns)
    asked = cast(str | Sequence[str], time)
    if long_columns(frame, layout.person, layout.long):
        check_names("time", as_list(asked), names, "columns")
        if len(as_list(asked)) != 1:
            raise DataError(f"time= must name one column of a long table, not {time!r}.")
        return replace(layout, time_columns=list(map(str, as_list(asked))))
    try:
        return replace(layout, time_columns=select(asked, names))
    except DataError as error:
        raise DataError(
            f"time={time!r} is neither a file nor among the columns {listing(names)}. Give a "
            'pattern such as "*_rt", or a second table.'
        ) from error


def _second_table(table: Table, time: TimeChoice) -> dict[str, pd.Series]:
    items = [answers.name for answers in table.columns]
    if isinstance(time, pd.DataFrame | os.PathLike | str):
        try:
            wide = table.joined_to(pd.DataFrame(index=table.persons), time)
        except DataError as error:
            message = str(error).replace("person_info", "time=")
            remedy = "Times in long form belong in a column of the answers' own table."
            raise DataError(f"{message} {remedy}" if "several" in message else message) from error
        return times_by_item(wide, items)
    shape = len(table.persons), len(items)
    if np.shape(time) != shape:  # type: ignore[arg-type]
        raise DataError(f"time= has the shape {np.shape(time)}, and the answers {shape}.")  # type: ignore[arg-type]
    return times_by_item(pd.DataFrame(time, columns=items), items)  # type: ignore[arg-type]


def _as_numbers(item: str, column: pd.Series, codes: set[Cell], persons: pd.Index) -> pd.Series:
    """Read an item's times, less blanks and any words among the missing `codes`."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "iuf":
        return column.astype(float).dropna()
    read = Answers.of(item, column, column.index.to_numpy())
    words = {code for code in codes if isinstance(code, str)}
    read = read.replaced([None if token(x) in words else x for x in read.distinct])
    if (is_text := np.isnan(read.numbers)).any():
        first = is_text.argmax()
        raise DataError(
            f"The time of person {persons[read.rows[first]]} on item {item!r} is "
            f"{show(read.distinct[read.codes[first]])}. Write times as plain numbers in one unit, "
            "or name what means no time in missing=."
        )
    return pd.Series(read.numbers, read.rows)


def _without_codes(times: CellValues, codes: set[Cell], by_name: set[Cell]) -> CellValues:
    """Drop missing codes. One that is meant for the answers counts only where no time could be."""
    is_code = np.isin(times.value, [x for x in codes if isinstance(x, float)])
    longest = times.value[~is_code].max(initial=0)
    is_code &= (times.value <= 0) | (times.value > longest)
    return times.where(
        ~is_code & ~np.isin(times.value, [x for x in by_name if isinstance(x, float)])
    )


def times_of(
    table: Table, time: TimeChoice, scoring: Scoring, items: pd.Index
) -> CellValues | None:
    """Give the times of a table that was taken apart, on these `items`."""
    if time is None and not table.times:
        return None
    by_name = {x for name in (*table.time_columns, "time") for x in scoring.missing_tokens(name)}
    codes = {x for answers in table.columns for x in scoring.missing_tokens(answers.name)}
    codes |= {token(x) for answers in table.columns for x in scoring.omitted_codes(answers.name)}
    if "missing" not in scoring.named():
        by_name = set()
    columns = {
        items.get_indexer([item])[0]: _as_numbers(item, column, codes | by_name, table.persons)
        for item, column in (table.times or _second_table(table, time)).items()
    }
    times = _without_codes(CellValues.by_item(columns), codes, by_name)
    impossible = times.where(~(np.isfinite(times.value) & (times.value > 0)))
    if len(impossible.value):
        person, item, value = (x[0] for x in impossible)
        raise DataError(
            f"A response time must be above zero, and {len(impossible.value):,} are not: the first "
            f"is {value:g}, of person {table.persons[person]} on item {items[item]!r}. Blank such "
            "times, or name their code in missing=. If they are logs, give the times themselves."
        )
    refuse_thousands(times)
    return times


def limits_of(limit: TimeLimit, times: CellValues | None, items: pd.Index) -> tuple[float, ...]:
    """Give each item's limit, which is infinite if it has none."""
    if times is None:
        if limit is not None:
            raise DataError("time_limit= needs the response times. Name them with time=.")
        return ()
    if not len(times.value):
        raise DataError("time= holds no time for any of the items. Check that column or table.")
    by_item = limit if isinstance(limit, Mapping | pd.Series) else dict.fromkeys(items, limit)
    given = {str(item): parse(value) for item, value in by_item.items()}
    check_names("time_limit", given, items)
    for value in given.values():
        if not (value is None or (isinstance(value, float) and value > 0)):
            raise DataError(f"time_limit={value!r} must be above 0, or a dict of such by item.")
    limits: Array = np.array([given.get(item) or np.inf for item in items], "float64")
    if (times.value > LATE * limits[times.item]).mean() > 0.5:
        raise DataError(
            f"Most times are above time_limit={limits.min():g}; their median is "
            f"{np.median(times.value):.4g}. Give the limit in the unit of the times."
        )
    refuse_time_codes(times.where(np.isinf(limits[times.item])))
    return tuple(limits.tolist())
