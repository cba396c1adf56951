"""The key of multiple-choice items, from a file or from a row of the table."""

import os
from collections.abc import Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeGuard, cast

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Cell, FilePath, Key
from lsirm_pymc.data.answers import parse, show
from lsirm_pymc.data.codes import find_codes
from lsirm_pymc.data.files import has_names, read_grid, read_table
from lsirm_pymc.data.ids import as_text
from lsirm_pymc.data.relations import Column
from lsirm_pymc.data.scoring import Scoring
from lsirm_pymc.data.shapes import Layout, Table, long_columns, long_items, row_labels, select
from lsirm_pymc.errors import DataError, listing

_FILES = (".csv", ".tsv", ".txt", ".xlsx", ".key")
_FEW_PERFECT = 3


def is_key_file(key: object) -> TypeGuard[FilePath]:
    """Tell a path from a string of options."""
    if isinstance(key, str) and len(key) < 250:
        return key.lower().endswith(_FILES) or os.path.isfile(key)
    return isinstance(key, os.PathLike)


def _by_item(
    rows: pd.DataFrame, column: Hashable, items: Collection[str], source: str
) -> dict[str, object]:
    """Read a table with a row for each item, whose name is in `column`."""
    names = rows[column].map(as_text)
    known = names.isin(items)
    others = rows.drop(columns=column)
    rows = others[known]
    strays = others[~known].iloc[int(not known.iloc[0]) :]
    # A column that is alike for these items may tell them from another test's.
    tests = [name for name in rows if rows[name].nunique() == 1 and rows.shape[1] > 1]
    for name in tests:
        strays = strays[strays[name] == rows[name].dropna().iloc[0]]
    if len(strays):
        raise DataError(
            f"{source} has keys for {listing(names[strays.index])}, which the table lacks. "
            "Correct those names, or delete their rows."
        )
    candidates = [name for name in rows if name not in tests] or tests
    longest = {name: rows[name].dropna().map(as_text).str.len().max() for name in candidates}
    short = [name for name in candidates if longest[name] == min(longest.values())]
    if len(short) != 1 or not names[known].is_unique:
        raise DataError(
            f"{source} must give each item one key. Keep two columns, the item and its right "
            "option, and one row for each item."
        )
    return dict(zip(names[known], rows[short[0]], strict=True))


class KeyFile(NamedTuple):
    """The name of a file of keys, and its cells."""

    name: str
    cells: list[list[Cell]]

    @classmethod
    def read(cls, path: FilePath) -> KeyFile:
        """Read all its rows, any header too."""
        if not has_names(path):
            return cls(Path(path).name, read_grid(path, one_column=True).to_numpy().tolist())
        table = read_table(path)
        return cls(Path(path).name, [list(table.columns), *table.to_numpy(object).tolist()])


def _from_file(file: KeyFile, items: Collection[str]) -> dict[str, object] | Sequence[Cell]:
    """Read a row or a column of keys, beside the items' names or in their order."""
    source = file.name
    grid = pd.DataFrame(file.cells, dtype=object)
    if min(grid.shape) == 1:
        cells = list(map(as_text, grid.to_numpy().ravel()))
        return cells if len(cells) > 1 else "".join(cells[0].split())
    is_item = grid.map(lambda cell: as_text(cell) in items)
    if not is_item.any(axis=None):
        raise DataError(
            f"{source} names none of the columns {listing(items)}. Give it two columns, the item "
            "and its right option."
        )
    if is_item.sum(axis=1).max() > is_item.sum(axis=0).max():
        grid = grid.T.reset_index(drop=True)
        is_item = is_item.T.reset_index(drop=True)
    key = _by_item(grid, is_item.sum().idxmax(), items, source)
    return {item: option for item, option in key.items() if parse(option) is not None}


def _from_row(row: pd.Series, others: pd.DataFrame) -> dict[str, object]:
    """Take a row's cells as the key of each column in which persons gave that answer too."""
    key = {}
    for name, option in row.items():
        given = set(map(as_text, others[name].dropna().unique()))
        is_option = as_text(option).casefold() in {answer.casefold() for answer in given}
        if parse(option) is not None and (is_option or len(as_text(option)) == 1):
            key[str(name)] = option
    return key


def resolved(
    key: Key | FilePath | KeyFile, frame: pd.DataFrame, layout: Layout
) -> tuple[Key, pd.DataFrame, str | None]:
    """Read a key that is a file or a row's id. Give it, the table less that row, and the id."""
    if is_key_file(key):
        key = KeyFile.read(key)
    if not isinstance(key, str | KeyFile):
        return cast(Key, key), frame, None
    roles = long_columns(frame, layout.person, layout.long)
    if isinstance(key, KeyFile):
        items = long_items(frame, roles[1], layout.labels) if roles else frame.columns
        return _from_file(key, pd.Index(items).unique()), frame, None
    text = as_text(key)
    id_name, labels = (roles[0], frame[roles[0]]) if roles else row_labels(frame, layout)
    is_key = (labels.map(as_text).str.casefold() == text.casefold()).to_numpy()
    n_items = frame[roles[1]].nunique() if roles else frame.shape[1]
    # A string of digits as long as the test is a key, though some person may have it for an id.
    if not is_key.any() or (text.isdecimal() and len(text) > max(2, n_items - 3)):
        return "".join(text.split()), frame, None
    if roles:
        found = frame[is_key]
        return dict(zip(found[roles[1]], found[roles[2]], strict=True)), frame[~is_key], text
    row = frame[is_key].iloc[0].drop(id_name or [])
    if layout.items is not None:
        row = row[select(layout.items, list(row.index))]
    return _from_row(row, frame[~is_key]), frame[~is_key], text


def _is_double_mark(value: Cell, others: Iterable[Cell]) -> bool:
    """Tell whether text such as "AB" or "A,B" names several options that also occur alone."""
    if not isinstance(value, str):
        return False
    letters = [sign for sign in value.casefold() if sign.isalnum()]
    return len(letters) > 1 and set(letters) <= {str(other).casefold() for other in others}


def scoring_notes(
    table: Table, scoring: Scoring, scores: Sequence[np.ndarray], seek_key: bool
) -> list[str]:
    """Name marks that a key scored as wrong though they are no option, and rows like the key."""
    keyed = [k for k, x in enumerate(table.columns) if scoring.of("key", x.name) is not None]
    columns = [table.columns[k] for k in keyed]
    notes = []
    numeric = {x.name: Column(x.rows, x.numbers) for x in columns if np.isfinite(x.numbers).all()}
    marks: list[Cell] = list(find_codes(numeric, {x: set() for x in numeric}, ordered=False))
    for answers in columns:
        for value in answers.distinct:
            is_sign = isinstance(value, str) and not any(map(str.isalnum, value))
            is_number_among_letters = answers.is_text and value in (0, 8, 9, 99, -1, -9, -99)
            if is_sign or is_number_among_letters or _is_double_mark(value, answers.distinct):
                marks.append(value)
    if marks:
        written = ", ".join(dict.fromkeys(map(show, marks)))
        notes.append(
            f"Marks that seem to be no option were scored as wrong: {written}. To make them gaps, "
            f"pass missing=[{written}]."
        )
    if seek_key and keyed and not table.left_out:
        right = np.zeros(len(table.persons))
        for k in keyed:
            right[table.columns[k].rows] += scores[k]
        perfect = table.persons[right == len(keyed)]
        named = [x for x in perfect if not any(map(str.isdigit, str(x)))]
        if 0 < len(named) <= _FEW_PERFECT:
            notes.append(
                f"Every answer is right for {listing(named)}. If that row is the key and no "
                "person, leave it out with exclude=."
            )
    return notes
