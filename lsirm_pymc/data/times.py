"""Reading ``time=`` and ``time_limit=``."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
from scipy import stats

from lsirm_pymc.core.aliases import Array, Cell, InfoTable
from lsirm_pymc.data.answers import Answers, parse, show, token
from lsirm_pymc.data.cells import CellValues
from lsirm_pymc.data.codes import CUSTOMARY
from lsirm_pymc.data.gaps import lowest_scores, solving_times
from lsirm_pymc.data.responses import AT_LIMIT, Responses
from lsirm_pymc.data.scoring import Scoring, as_list, check_names
from lsirm_pymc.data.shapes import Layout, Table, long_columns, select
from lsirm_pymc.data.time_columns import times_by_item
from lsirm_pymc.errors import DataError, listing

type TimeChoice = str | Sequence[str] | InfoTable | np.ndarray
type TimeLimit = float | Mapping[str, float] | pd.Series | None

_LATE = 1.1  # times the limit, beyond which a time is more than a slow clock's
_PILED = 0.01  # the share of all times at the longest that suggests a limit
_FEWEST_PILED = 10
_FAR = 3.0  # times the longest other time
_OUTLYING = 5.0  # robust SDs of an item's log times
_OTHER_UNIT = 20.0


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


def _refuse_thousands(times: CellValues) -> None:
    """Refuse times such as 473 beside 1,280 or 1.280, where the latter was read as a fraction."""
    is_whole = times.value % 1 == 0
    hundreds = np.unique(times.value[is_whole & (times.value >= 100)])
    fractions = times.value[~is_whole]
    if len(hundreds) < 3 or len(fractions) < 3 or hundreds.max() >= 1000:
        return
    if fractions.min() > 1 and len(hundreds) > 3 * np.sum(fractions > 100):
        raise DataError(
            f"Times such as {hundreds[0]:g} stand beside ones such as {fractions[0]:.3f}, in which "
            "the mark may part thousands. Save the times without such marks."
        )


def _refuse_codes(times: CellValues) -> None:
    """Refuse a customary code that recurs far above all other times."""
    is_customary = np.isin(times.value, list(CUSTOMARY))
    far = times.value[times.value > _FAR * times.value[~is_customary].max(initial=0)]
    if len(far) > 1 and not is_customary.all():
        code = far.max()
        raise DataError(
            f"{len(far):,} times such as {code:g} lie far above all others, and look like missing "
            f"codes. Pass missing={{'time': [{code:g}]}}, or time_limit= if items closed then."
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
    _refuse_thousands(times)
    return times


def refuse_other_unit(new: CellValues, known: CellValues) -> None:
    """Refuse new times that are far from the `known` ones of the same items."""
    typical = pd.Series(known.value).groupby(known.item).median()
    ratio = (pd.Series(new.value, new.item) / typical.reindex(new.item)).median()
    if ratio > _OTHER_UNIT or ratio < 1 / _OTHER_UNIT:
        raise DataError(
            f"The new times are about {ratio:.3g} times the fit's, whose median is "
            f"{np.median(known.value):,.6g}. Give them in the same unit."
        )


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
    if (times.value > _LATE * limits[times.item]).mean() > 0.5:
        raise DataError(
            f"Most times are above time_limit={limits.min():g}; their median is "
            f"{np.median(times.value):.4g}. Give the limit in the unit of the times."
        )
    _refuse_codes(times.where(np.isinf(limits[times.item])))
    return tuple(limits.tolist())


def _untimed_wrong(data: Responses) -> CellValues | None:
    """Find the answers without a time, if they are far too often wrong to be like the others."""
    untimed = data.cells.where(~data.cells.among(cast(CellValues, data.times)))
    lowest = lowest_scores(data)
    is_wrong = data.value <= lowest[data.item]
    shares = pd.Series(is_wrong).groupby(data.item).mean().reindex(untimed.item)
    wrong = np.count_nonzero(untimed.value <= lowest[untimed.item])
    if not wrong or wrong < 0.9 * len(untimed.item):
        return None
    by_chance = stats.binom.sf(wrong - 1, len(untimed.item), shares.mean())
    has_times = np.isin(untimed.item, cast(CellValues, data.times).item)
    return untimed.where(has_times) if by_chance < 1e-4 else None


def with_blank_time_outs(data: Responses) -> Responses:
    """Take wrong answers that have no time to have reached any limit, and note that."""
    if data.times is None or (untimed := _untimed_wrong(data)) is None or not len(untimed.item):
        return data
    limits = np.array(data.time_limits)[untimed.item]
    found = f"{len(limits):,} answers have no time, and nearly all are wrong"
    if not np.isfinite(limits).all():
        return replace(data, notes=(*data.notes, f"{found}. If time ran out, pass time_limit=."))
    note = f"{found}. They are taken to have reached the time limit."
    times = data.times.beside(untimed._replace(value=limits))
    return replace(data, times=times, notes=(*data.notes, note))


def _outlier_note(data: Responses) -> list[str]:
    times = solving_times(data)
    logs = pd.Series(np.log(times.value))
    apart = (logs - logs.groupby(times.item).transform("median")).abs()
    sd = apart.median() / stats.norm.ppf(0.75)
    if not sd or not (count := int((apart > _OUTLYING * sd).sum())):
        return []
    person, item, value = (x[apart.argmax()] for x in times)
    return [
        f"{count:,} of the times are far from their item's others, such as {value:g} of person "
        f"{data.persons[person]} on item {data.items[item]!r}. Blank any that are no true times."
    ]


def time_notes(data: Responses) -> list[str]:
    """Note outlying times, those that pile up at the longest, and those far beyond the limit."""
    if data.times is None:
        return []
    notes = _outlier_note(data)
    limit = np.array(data.time_limits)[data.times.item]
    below = data.times.value[data.times.value < AT_LIMIT * limit]
    longest = below.max(initial=0)
    piled = int(np.sum(below == longest))
    just_below = int(np.sum(below == below[below < longest].max(initial=0)))
    if piled >= max(_FEWEST_PILED, _PILED * len(below), 2 * just_below):
        notes.append(
            f"{piled:,} times are exactly {longest:g}, the longest. If items closed then, pass "
            f"time_limit={longest:g}."
        )
    if np.isfinite(limit).any() and len(below) == len(limit) < np.prod(data.shape) - data.n_skipped:
        notes.append(
            "No time is at the limit. If time-outs are blank, give them the limit as time."
        )
    if late := np.count_nonzero(data.times.value > _LATE * limit):
        notes.append(f"{late:,} times are well above the limit, and count as having reached it.")
    return notes
