"""Telling persons from the other rows of a table: means, totals, keys and repeated headers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, Cell
from lsirm_pymc.data.answers import Answers, parse, token
from lsirm_pymc.data.family_rule import MOST_GRADED
from lsirm_pymc.data.ids import as_text
from lsirm_pymc.data.names import TOTAL, plain
from lsirm_pymc.errors import DataError, listing

_MOST_COLUMNS = 150  # that are looked at
_MOST_SUSPECTS = 300
_FEWEST_ROWS = 6
_TOP = 2  # rows at the top, and below at the bottom, where summaries mostly stand
_BOTTOM = 8
_MOSTLY = 0.75
_ON_THE_SCALE = "holds each column's lowest, highest or middle value, or its number of gaps"


def _number(value: Cell) -> float:
    """Read a number, also with a percent sign."""
    number = parse(value.removesuffix("%")) if isinstance(value, str) else value
    return number if isinstance(number, float) else np.nan


def _rounding(value: float) -> float:
    """Give half a unit of the last decimal shown."""
    decimals = len(np.format_float_positional(value, 6, trim="-").partition(".")[2])
    return 0.501 * 10.0**-decimals


class _Numbers:
    """One numeric column, with NaN for the rows that have no number."""

    def __init__(self, answers: Answers, n_rows: int) -> None:
        self.values = np.full(n_rows, np.nan, "float32" if n_rows > 100_000 else float)
        distinct = np.array(list(map(_number, answers.distinct)), float)
        self.values[answers.rows] = distinct[answers.codes]
        counts = np.bincount(answers.codes, minlength=len(distinct))
        self.common = distinct[counts > max(1, 0.02 * len(answers.rows))]
        self.whole = counts[distinct % 1 == 0].sum() >= _MOSTLY * len(answers.rows)
        on_few = counts[np.isin(distinct, self.common)].sum() >= _MOSTLY * len(answers.rows)
        self.coarse = on_few and len(self.common) <= MOST_GRADED


def _computed(persons: Array) -> list[float]:
    """Give the statistics of a column that are seldom an answer themselves."""
    mean = persons.mean()
    spreads = [persons.var(), persons.var(ddof=1)]
    shares = [100 * mean, 100 * mean / (persons.max() or 1), mean / (persons.max() or 1)]
    return [mean, persons.sum(), len(persons), *shares, *spreads, *np.sqrt(spreads)]


def _picked(persons: Array) -> list[float]:
    """Give the statistics of a column that are on its scale."""
    values, counts = np.unique(persons, return_counts=True)
    return [values[0], values[-1], np.median(persons), values[counts.argmax()], persons.mean()]


class _Rows:
    """The rows of a table, with the `labels` that name them."""

    def __init__(self, columns: Sequence[Answers], labels: pd.Series) -> None:
        self.labels = labels
        self.count = len(labels)
        self.columns = [answers for answers in columns if len(answers.rows)][:_MOST_COLUMNS]
        self.numbers = [_Numbers(x, self.count) for x in self.columns if not x.is_text]
        self.answered = np.zeros(self.count, int)
        for answers in columns:
            self.answered[answers.rows] += 1

    def oddly_named(self) -> Array:
        """Mark the few labels that are blank, or have no digit where the others have one."""
        if self.labels.dtype.kind in "iuf":
            odd = self.labels.isna().to_numpy()
        else:
            odd = ~self.labels.astype("string").str.contains(r"\d").to_numpy(bool, na_value=False)
        return odd if odd.sum() <= max(2, 0.3 * self.count) else self.labels.isna().to_numpy()

    def off_the_scale(self) -> Array:
        """Mark the rows that mostly hold fractions which others do not, or numbers among words."""
        strays, halves, filled = np.zeros((3, self.count), "int32")
        for column in self.numbers:
            if column.whole or column.coarse:
                filled += ~np.isnan(column.values)
                stray = (column.values % 1 > 0) & ~np.isin(column.values, column.common)
                strays += stray
                halves += stray & (column.values % 1 == 0.5)
        for answers in self.columns:
            if answers.is_text:
                is_number = ~np.isnan(list(map(_number, answers.distinct)))
                filled[answers.rows] += 1
                strays[answers.rows] += is_number[answers.codes]
        return (strays >= 2) & (2 * strays > filled) & (halves < strays)

    def largest(self) -> list[int]:
        """Find a row that is the largest in most columns, as a total is."""
        tops = Counter(int(np.nanargmax(column.values)) for column in self.numbers)
        return [row for row, count in tops.items() if count > max(1, len(self.numbers) / 2)]

    def summarises(self, row: int, persons: Array, on_the_scale: bool = False) -> bool:
        """Tell whether a row holds one statistic of the `persons`, in most of its columns."""
        matches = []
        telling = 0
        for column in self.numbers:
            value = float(column.values[row])
            others = column.values[persons].astype(float)
            others, gaps = others[~np.isnan(others)], np.isnan(others).sum()
            if np.isnan(value) or len(others) < 2:
                continue
            statistics = [*_picked(others), gaps] if on_the_scale else _computed(others)
            matches.append(np.abs(np.subtract(statistics, value)) <= _rounding(value))
            unusual = not column.coarse or not (others == value).any()
            telling += unusual and (value % 1 > 0 or value > others.max() or not column.coarse)
        if len(matches) < 2 or np.mean(matches, axis=0).max() < (1 if on_the_scale else _MOSTLY):
            return False
        return on_the_scale or telling >= max(2, len(matches) / 2)

    def holds(self, wanted: Mapping[str, set[Cell]]) -> Array:
        """Mark the rows that hold a wanted token in each of these columns."""
        hits = np.zeros(self.count, int)
        columns = [x for x in self.columns if x.name in wanted]
        for answers in columns:
            is_wanted = np.array([token(x) in wanted[answers.name] for x in answers.distinct])
            hits[answers.rows] += is_wanted[answers.codes]
        return (hits == len(columns)) & (len(columns) > 1)

    def at_the_top(self) -> Array:
        """Mark the rows that reach the highest value of every numeric column."""
        reach = [column.values == np.nanmax(column.values) for column in self.numbers]
        return np.all(reach, axis=0) if len(reach) > 2 else np.zeros(self.count, bool)

    def repeated_headers(self) -> Array:
        """Mark the rows that hold the column names again. Answers can be such names by chance."""
        found = self.holds({x.name: {token(x.name)} for x in self.columns})
        return found & all(len(x.name) > 1 and isinstance(token(x.name), str) for x in self.columns)

    def name(self, row: int) -> str:
        label = self.labels.iloc[row]
        return f"data row {row + 1}" if pd.isna(label) else repr(as_text(label))


def _summaries(rows: _Rows, suspects: Array) -> list[int]:
    """Find the rows that are computed from all persons, or from those since the last such row."""
    persons = ~suspects
    found = []
    start = 0
    places = np.arange(rows.count)
    for row in np.flatnonzero(suspects)[:_MOST_SUSPECTS].tolist():
        group = persons & (start <= places) & (places < row)
        if rows.summarises(row, persons) or rows.summarises(row, group):
            found.append(row)
        if row + 1 < rows.count and persons[row + 1]:
            start = row + 1
    for row in [*range(_TOP), *rows.largest()]:
        if persons[row] and rows.summarises(row, persons & (places != row)):
            found.append(row)
    for first in range(max(rows.count - _BOTTOM, rows.count // 2), rows.count):
        above = persons & (places < first)
        if persons[first] and rows.summarises(first, above):
            return found + [k for k in range(first, rows.count) if rows.summarises(k, above)]
    return found


def _case_of(label: str) -> tuple[bool, bool]:
    return label.isupper(), len(label.split()) > 1


def _is_word(label: Cell) -> bool:
    return isinstance(label, str) and not re.search(r"\d", label)


def _on_the_scale_beside(rows: _Rows, summaries: list[int], persons: Array) -> list[int]:
    """Find the medians, lowest and highest values that stand in one block with other summaries."""
    found = list[int]()
    edge = list(summaries)
    while edge:
        middle = edge.pop()
        for row in {max(middle - 1, 0), min(middle + 1, rows.count - 1)} - {*summaries, *found}:
            label = rows.labels.iloc[row]
            others = persons & (np.arange(rows.count) != row)
            if (_is_word(label) or pd.isna(label)) and rows.summarises(row, others, True):
                found.append(row)
                edge.append(row)
    return found


def _perfect_rows(rows: _Rows, is_key: Array) -> dict[int, str]:
    """Find rows, named by a word, that may be the key or the points possible."""
    ends = [row for row in (0, rows.count - 1) if _is_word(rows.labels.iloc[row])]
    if is_key[ends].any():
        alike = [row for row in np.flatnonzero(is_key).tolist() if _is_word(rows.labels.iloc[row])]
        return dict.fromkeys(alike, "holds the key")
    if is_key.any():  # amid names, a key stands out by how it is written, as KEY does
        styles = Counter(map(_case_of, map(str, rows.labels.iloc[:_MOST_SUSPECTS])))
        words = {x: rows.labels.iloc[x] for x in np.flatnonzero(is_key)[:_MOST_SUSPECTS].tolist()}
        odd = [x for x, word in words.items() if _is_word(word) and styles[_case_of(word)] <= 1]
        return dict.fromkeys(odd, "holds the key")
    at_the_top = rows.at_the_top()
    rare = at_the_top.sum() <= max(2, 0.05 * rows.count)
    return {row: "holds each column's highest value" for row in ends if at_the_top[row] and rare}


def not_persons(
    columns: Sequence[Answers], labels: pd.Series, key: Mapping[str, set[Cell]], vouched: bool
) -> dict[int, str]:
    """Find the rows that are plainly no persons, and say what each is.

    Rows that may be either are refused, unless the user has `vouched` for them.
    """
    if len(labels) < _FEWEST_ROWS:
        return {}
    rows = _Rows(columns, labels)
    odd = rows.oddly_named()
    off = rows.off_the_scale()
    headers = rows.repeated_headers()
    suspects = odd | off | headers
    is_key = rows.holds(key)
    if suspects.mean() > 0.5:
        return {}
    summaries = _summaries(rows, suspects)
    persons = ~suspects
    ends = (0, rows.count - 1)
    persons[summaries] = False
    found = dict.fromkeys(summaries, "a summary of the others")
    found |= dict.fromkeys(np.flatnonzero(headers).tolist(), "the column names again")
    if plain(str(labels.iloc[-1])) in TOTAL:
        found[rows.count - 1] = "a summary of the others"
    doubtful = {}
    for row in _on_the_scale_beside(rows, summaries, persons):
        if odd[row]:
            found[row] = "a summary of the others"
        else:
            doubtful[row] = _ON_THE_SCALE
    plain_persons = 0
    for row in np.flatnonzero(suspects)[:_MOST_SUSPECTS].tolist():
        if row in found:
            continue
        if not rows.answered[row]:
            found[row] = "a remark with no answers"
        elif odd[row] and is_key[row] and (odd & is_key).sum() == 1:
            found[row] = "the key"
        elif off[row]:
            doubtful[row] = "holds values that are off the scale"
        elif is_key[row] or rows.summarises(row, persons, on_the_scale=True):
            doubtful[row] = "holds the key" if is_key[row] else _ON_THE_SCALE
        elif row in ends and odd.sum() == 1 and str(labels.iloc[row]).replace(" ", "").isalpha():
            doubtful[row] = "has a word where the others have an id"
        else:
            plain_persons += _TOP <= row < rows.count - 2
    if plain_persons:  # then such names are in use, and tell nothing amid the others
        amid = range(_TOP, rows.count - _BOTTOM)
        doubtful = {row: why for row, why in doubtful.items() if off[row] or row not in amid}
    if "the key" not in found.values():
        doubtful |= {x: why for x, why in _perfect_rows(rows, is_key).items() if x not in found}
    if doubtful and not vouched:
        raise _in_doubt(rows, dict(sorted(doubtful.items())))
    return {row: f"{rows.name(row)} ({found[row]})" for row in sorted(found)}


def _in_doubt(rows: _Rows, doubtful: Mapping[int, str]) -> DataError:
    labels = rows.labels.iloc[list(doubtful)]
    remedy = f"Pass exclude={labels.tolist()}" if labels.notna().all() else "Delete them"
    return DataError(
        "These rows may be no persons: "
        f"{listing(f'{rows.name(row)} {why}' for row, why in doubtful.items())}. "
        f"{remedy} to leave them out, less any that are persons, or pass exclude=[] to keep them."
    )
