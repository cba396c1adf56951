"""Finding the column names in a grid. A heading is a row that does not fit the rows below it."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Cell
from lsirm_pymc.data.answers import parse, token
from lsirm_pymc.data.family_rule import MOST_GRADED
from lsirm_pymc.data.ids import shape_of
from lsirm_pymc.errors import DataError, listing

type Row = list[Cell]  # of tokens, with None for a blank

_HEAD_ROWS = 200  # that are looked at
_MOST_COLUMNS = 300
_MOST_HEADINGS = 4


class Header(NamedTuple):
    """The names, each column's longer text, and the rows before and up to the first person."""

    names: list[str]
    text: dict[str, str]
    skipped: int
    headings: int
    first_person: int


class _Column:
    """What the persons' cells of one column are like."""

    def __init__(self, cells: Row) -> None:
        filled = [cell for cell in cells if cell is not None]
        numbers = [cell for cell in filled if isinstance(cell, float)]
        self.seen = set(filled)
        self.complete = len(filled) == len(cells)
        self.numeric = 2 * len(numbers) > len(filled)
        self.repeating = 2 * len(self.seen) <= len(filled)
        self.low = min(numbers, default=0.0)
        self.high = max(numbers, default=0.0)
        shapes = Counter(map(shape_of, filled)).most_common(1)
        usual = shapes and shapes[0][1] >= 0.8 * len(filled) and "9" in shapes[0][0]
        self.id_shape = shapes[0][0] if usual and len(self.seen) == len(filled) else None

    def is_foreign(self, cell: Cell) -> bool:
        """Tell whether a cell is a word that no person has here."""
        return isinstance(cell, str) and cell not in self.seen

    def holds(self, cell: Cell) -> bool:
        """Tell whether a person could have given this cell."""
        if self.numeric and isinstance(cell, float):
            margin = max(self.high - self.low, 1)
            return self.low - margin <= cell <= self.high + margin
        return cell in self.seen or shape_of(cell) == self.id_shape


def _judged(row: Row, columns: list[_Column]) -> list[tuple[Cell, _Column]]:
    """Pair a row's filled cells with their columns, where those hold answers."""
    pairs = zip(row, columns, strict=True)
    return [
        (x, column) for x, column in pairs if x is not None and (column.numeric or column.repeating)
    ]


def _is_heading(row: Row, columns: list[_Column], missing: Collection[Cell]) -> bool:
    """Tell a heading from a person, who has an id like the others or one word all along."""
    judged = _judged(row, columns)
    words = [x for x, column in judged if column.is_foreign(x) and x not in missing]
    if 2 * len(words) <= len(judged):
        return False
    first = columns[0]
    if row[0] is None and first.complete and len(first.seen) > MOST_GRADED:
        return True  # it has no id
    if row[0] is not None and shape_of(row[0]) == first.id_shape:
        return False
    return len(words) > 1 and len(set(words)) > len(words) / 2


def _counts_up(cells: Row) -> bool:
    """Tell whether cells run 1, 2, 3 or A, B, C, as names do and answers hardly ever."""
    places = [ord(x) if isinstance(x, str) and len(x) == 1 else x for x in cells]
    numbers = [x for x in places if isinstance(x, int | float)]
    steps = [after - before for before, after in pairwise(numbers)]
    return len(steps) > 1 and all(step == 1 for step in steps)


def _is_person(row: Row, columns: list[_Column]) -> bool:
    judged = _judged(row, columns)
    fitting = sum(column.holds(cell) for cell, column in judged)
    if fitting <= len(judged) / 2 or _counts_up([cell for cell, _ in judged]):
        return False
    return not (columns[0].id_shape and row[0] is not None and not columns[0].holds(row[0]))


def _as_names(row: pd.Series) -> list[str]:
    def name(cell: Cell) -> str:
        whole = isinstance(cell, float) and cell.is_integer()
        return str(int(cast(float, cell)) if whole else cell).strip()

    return ["" if pd.isna(cell) else name(cell) for cell in row]


def _merged(upper: list[str], lower: list[str]) -> list[str]:
    """Name columns from two rows, in which a title above spans the names below it."""
    names = []
    titles = []
    title = ""
    for k, (above, below) in enumerate(zip(upper, lower, strict=True)):
        spans_next = k + 1 < len(upper) and not upper[k + 1] and lower[k + 1]
        title = above or title
        names.append(below if below and (spans_next or not above) else above)
        titles.append(title)
    uses = Counter(names)
    return [
        f"{title}: {name}" if name and uses[name] > 1 and title != name else name
        for title, name in zip(titles, names, strict=True)
    ]


def _names(grid: pd.DataFrame, zone: range) -> tuple[int, list[str]]:
    """Take the fullest row of the zone for names, and fill its gaps from a row beside it."""
    rows = {k: _as_names(grid.iloc[k]) for k in range(max(zone.start - 1, 0), zone.stop)}
    best = max(zone, key=lambda k: sum(map(bool, rows[k])))
    for other in (best - 1, best + 1):
        beside = rows.get(other, [])
        fills_a_gap = any(b and not a for a, b in zip(rows[best], beside, strict=False))
        if fills_a_gap and (other > best or sum(map(bool, beside)) > 1):
            upper, lower = sorted((best, other))
            return lower, _merged(rows[upper], rows[lower])
    return best, rows[best]


def find_header(
    grid: pd.DataFrame, header: bool | None, missing: Collection[Cell]
) -> Header | None:
    """Find the names in a grid without empty rows; None if it starts with a person.

    If `header` is true, the first wide row holds names whatever it looks like.
    """
    head = grid.iloc[:_HEAD_ROWS]
    widths = head.notna().sum(axis=1).to_numpy()
    top = int(np.argmax(widths >= max(min(2, grid.shape[1]), np.quantile(widths, 0.75) / 2)))
    rows = [list(map(token, row)) for row in head.iloc[:, :_MOST_COLUMNS].to_numpy().tolist()]
    body = rows[top + 1 + min(_MOST_HEADINGS, (len(rows) - top - 1) // 2) :]
    in_words = not any(isinstance(cell, float) for cell in rows[top])
    repeats = rows[top] if in_words and len(set(rows[top])) == len(rows[top]) > 2 else None
    persons = [row for row in body if row != repeats]  # as when files are joined
    columns = [_Column(list(cells)) for cells in zip(*persons, strict=True)]
    if not header and columns and _is_person(rows[top], columns):
        sparse_names = top and all(isinstance(parse(x), str) for x in grid.iloc[top - 1].dropna())
        if not (sparse_names and widths[top - 1] > 1):
            return None
        top -= 1
    end = top + 1
    while end < len(rows) - len(body) and _is_heading(rows[end], columns, missing):
        end += 1
    named_at, names = _names(grid, range(top, end))
    text = {}
    if named_at + 1 < end:
        text = dict(zip(names, _as_names(grid.iloc[named_at + 1]), strict=True))
    return Header(names, text, named_at, end - named_at - 1, end)


def lacks_header(name: str, grid: pd.DataFrame) -> DataError:
    """Make the refusal of a file whose first row looks like the others."""
    return DataError(
        f"{name} seems to have no header: its first row ({listing(grid.iloc[0].dropna())}) looks "
        "like answers. Add a row of column names, or pass header=False to keep it as a person, or "
        "header=True if those are names."
    )
