"""From delimited text to a grid of cells, header rows and all."""

import csv
import gzip
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from lsirm_pymc.data.answers import parse
from lsirm_pymc.data.limits import check_memory, check_shape, check_size
from lsirm_pymc.errors import DataError

_HEAD_LINES = 50  # from which the separator is told
_HEAD_CHARACTERS = 20_000_000
_BLOCK = 2**20  # bytes
_TITLE_LINES = 5


class _Record(NamedTuple):
    line: int
    length: int
    filled: bool


def _bytes(path: Path) -> io.BufferedReader | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _text(path: Path, encoding: str | None) -> IO[str]:
    """Open a file as UTF-8, or as the Unicode that its byte-order mark names."""
    stream = _bytes(path)
    if encoding is None or encoding.lower() in ("utf-8", "utf8"):
        encoding = json.detect_encoding(stream.peek(4)[:4])
    return io.TextIOWrapper(stream, encoding)


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _usual_width(head: list[str], separator: str) -> tuple[int, int]:
    """Give the commonest number of fields above one, and how many rows have it."""
    widths: Counter[int] = Counter()
    try:
        for row in _rows(head, separator):
            widths[len(row)] += len(row) > 1
    except csv.Error:  # one endless field
        pass
    return max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _check_extent(path: Path, width: int, long: bool) -> None:
    """Count bytes and lines without keeping them, since a small .gz can hold any number."""
    size = lines = unbroken = 0
    with _bytes(path) as stream:
        while block := stream.read(_BLOCK):
            size += len(block)
            lines += int(np.count_nonzero(np.frombuffer(block, "uint8") == ord("\n")))
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
            check_size("bytes in a line", unbroken, "Check that this file is a table.")
            check_size("bytes in a file", size)
            check_shape(max(lines - _HEAD_LINES, 0), width, long)
            check_memory(lines * width, size)


def _records(file: IO[str], separator: str, width: int, name: str) -> Iterator[_Record]:
    """Measure each record, and refuse a quote that swallows rows."""
    between_cells = re.compile(re.escape(separator) + r"(?! [^\W\d]{2})")  # and not in prose
    lines: list[str] = []

    def watched() -> Iterator[str]:
        for line in file:
            lines.append(line)
            if len(lines) > 1 and looks_like_a_row(line) and looks_like_a_row(lines[0]):
                raise DataError(
                    f"A quote opens in line {first} of {name} and is not closed there, so the "
                    "rows below it would become one cell. Remove the quote, or close it."
                )
            yield line

    def looks_like_a_row(line: str) -> bool:
        return len(between_cells.findall(line)) >= width - 1 > 0

    first = 1
    for row in _rows(watched(), separator):
        yield _Record(first, len(row), any(map(str.strip, row)))
        first += len(lines)
        lines.clear()


def _refuse_if_ragged(row: pd.Series, line: int, length: int, width: int, name: str) -> None:
    """Let a short heading pass, and a long row whose further cells are blank."""
    is_data = line > _TITLE_LINES or any(isinstance(parse(cell), float) for cell in row)
    if (length < width and is_data) or row.iloc[width:].notna().any():
        raise DataError(
            f"Row {line} of {name} has {length} fields where the others have {width}. "
            "Look there for a stray separator or quote, or a cut-off line."
        )


def _grid(path: Path, encoding: str | None, long: bool, one_column: bool) -> pd.DataFrame:
    with _text(path, encoding) as file:
        text = file.read(_HEAD_CHARACTERS)
    head = list(islice(filter(str.strip, text.split("\n", 100 * _HEAD_LINES)[:-1]), _HEAD_LINES))
    head = head or [text]
    separator = max("\t;|,", key=lambda separator: _usual_width(head, separator)[1])
    width, rows_alike = _usual_width(head, separator)
    names = {name.strip('" ').casefold() for line in head[:5] for name in line.split(separator)}
    _check_extent(path, width, long or {"item", "resp"} <= names)
    if not text.strip():
        raise DataError(f"{path.name} is empty. Export the table again.")
    if not rows_alike and not one_column:
        raise DataError(
            f"{path.name} has only one column. Separate columns by commas, semicolons or tabs."
        )

    with _text(path, encoding) as file:
        numbers = np.fromiter(chain.from_iterable(_records(file, separator, width, path.name)), int)
    lines, lengths, has_text = numbers.reshape(-1, 3).T
    filled = np.flatnonzero(has_text)
    if not len(filled):
        raise DataError(f"{path.name} is empty. Export the table again.")
    width = int(np.bincount(lengths[filled]).argmax())
    check_shape(len(lengths), int(lengths.max()))
    check_memory(len(lengths) * int(lengths.max()))
    with _text(path, encoding) as file:
        grid = pd.read_csv(
            file,
            sep=separator,
            names=range(lengths.max()),
            dtype=object,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            index_col=False,
        )
    top = filled[np.argmax(lengths[filled] >= max(width - 1, 2))]
    fences = [k for k in filled[lengths[filled] == 1] if grid.iloc[k, 0].startswith("```")]
    for k in np.setdiff1d(filled[(filled > top) & (lengths[filled] != width)], fences):
        _refuse_if_ragged(grid.iloc[k], lines[k], lengths[k], width, path.name)
    if lengths[top] == width - 1 and grid.iloc[:, width - 1].notna().any():
        grid.iloc[top] = grid.iloc[top].shift(1)  # R's write.table names no column of row names
    return grid.drop(index=fences) if fences else grid


def text_grid(
    path: Path, encoding: str | None, long: bool, one_column: bool = False
) -> pd.DataFrame:
    """Read every cell as text. If the table may be `long`, its rows need not be persons."""
    try:
        return _grid(path, encoding, long, one_column)
    except UnicodeError as error:
        raise DataError(
            f"{path.name} is not {encoding or 'utf-8'} text. Save it as CSV UTF-8, or name its "
            "encoding, as in encoding='cp1252'."
        ) from error
