"""A Parquet file that is too large to hold: a random sample of its rows, and where the rest lie."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lsirm_pymc.data.limits import LIMITS
from lsirm_pymc.errors import DataError, listing

SAMPLE = 100_000  # rows
CELLS_IN_A_PART = 1_000_000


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


class _Column:
    """The values that a column has shown: all while they are few, and then the extremes."""

    def __init__(self) -> None:
        self._few: set[object] | None = set()
        self._lowest = np.inf
        self._highest = -np.inf

    def news_in(self, column: pd.Series) -> list[int]:
        """Find the first rows that show something new."""
        distinct = column.reset_index(drop=True).dropna().drop_duplicates()
        if self._few is not None:
            fresh = distinct[~distinct.isin(self._few)]
            if len(self._few) + len(fresh) <= LIMITS["categories in an item"]:
                self._few |= set(fresh)
                return list(fresh.index)
            self._few = None
        if not len(distinct) or not pd.api.types.is_numeric_dtype(distinct):
            return []
        rows = [distinct.idxmin()] if distinct.min() < self._lowest else []
        rows += [distinct.idxmax()] if distinct.max() > self._highest else []
        self._lowest = min(self._lowest, distinct.min())
        self._highest = max(self._highest, distinct.max())
        return rows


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
    columns = defaultdict[int, _Column](_Column)
    kept = []
    parts = []
    first = 0
    for group in range(meta.num_row_groups):
        for number, batch in enumerate(_batches(path, group, size)):
            table = _numbered(batch, first)
            chosen = rng.random(len(table)) < SAMPLE / meta.num_rows
            for k in range(table.shape[1]):
                chosen[columns[k].news_in(table.iloc[:, k])] = True
            kept.append(table[chosen])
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
