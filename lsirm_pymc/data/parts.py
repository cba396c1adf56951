"""A Parquet file that is too large to hold: a random sample of its rows, and where the rest lie."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lsirm_pymc.errors import DataError, listing

SAMPLE = 100_000  # rows
CELLS_IN_A_PART = 1_000_000

_MOST_VALUES = 1000  # of a column, that are each sure to be in the sample


class FilePart(NamedTuple):
    """Some rows of a file, with the options of `read_responses` that its record does not keep.

    They are the `number`-th batch of `size` rows in a row `group`, and begin at the file's row
    `first`.
    """

    path: Path
    group: int
    size: int
    number: int
    first: int
    options: Mapping[str, object]

    def read(self) -> pd.DataFrame:
        """Read the rows."""
        for number, table in enumerate(_batches(self.path, self.group, self.size, self.number)):
            if number == self.number:
                return _numbered(table, self.first)
        raise DataError(f"{self.path} has changed since it was read. Read it again.")


def _batches(path: Path, group: int, size: int, skipped: int = 0) -> Iterator[pd.DataFrame]:
    """Read a row group in batches, of which the first few may be left empty."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, buffer_size=2**16) as file:
        for number, batch in enumerate(file.iter_batches(size, [group], use_threads=False)):
            yield pd.DataFrame() if number < skipped else batch.to_pandas()


def _numbered(table: pd.DataFrame, first: int) -> pd.DataFrame:
    """Count rows that have no ids from the top of the file."""
    if isinstance(table.index, pd.RangeIndex):
        return table.set_axis(pd.RangeIndex(first, first + len(table), name=table.index.name))
    return table


def _with_news(table: pd.DataFrame, seen: dict[int, pd.Index]) -> np.ndarray:
    """Mark the first rows that show a value not `seen` before, or a new extreme of many values."""
    news = np.zeros(len(table), bool)
    for k in range(table.shape[1]):
        column = table.iloc[:, k].reset_index(drop=True).dropna()
        distinct = column.drop_duplicates()
        known = seen.setdefault(k, pd.Index([]))
        fresh = distinct[~distinct.isin(known)]
        if len(known) + len(fresh) <= _MOST_VALUES:
            news[fresh.index] = True
            seen[k] = known.append(pd.Index(fresh)) if len(known) else pd.Index(fresh)
        elif pd.api.types.is_numeric_dtype(column):
            news[[column.idxmin(), column.idxmax()]] = True
    return news


def sample_and_parts(
    path: Path, options: Mapping[str, object]
) -> tuple[pd.DataFrame, tuple[FilePart, ...], int]:
    """Go through a file once. Give the sample, the parts, and the number of rows.

    The sample also has a row for each rare value, so that it shows all categories and codes.
    """
    from pyarrow.parquet import read_metadata

    meta = read_metadata(path)
    size = max(CELLS_IN_A_PART // max(meta.num_columns, 1), 1)
    rng = np.random.default_rng(0)
    seen: dict[int, pd.Index] = {}
    kept = []
    parts = []
    first = 0
    for group in range(meta.num_row_groups):
        for number, batch in enumerate(_batches(path, group, size)):
            table = _numbered(batch, first)
            chosen = rng.random(len(table)) < SAMPLE / meta.num_rows
            kept.append(table[chosen | _with_news(table, seen)])
            parts.append(FilePart(path.resolve(), group, size, number, first, options))
            first += len(table)
    return pd.concat(kept), tuple(parts), first


def refuse_repeated_ids(ids: pd.Index) -> None:
    """Refuse ids that turn up in more than one part."""
    if ids.has_duplicates:
        raise DataError(
            f"The ids {listing(ids[ids.duplicated()].unique())} are in more than one row. Give "
            "each person one row."
        )
