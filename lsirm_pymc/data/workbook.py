"""From a sheet of an Excel workbook to a grid of cells, header rows and all."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
from openpyxl.worksheet._read_only import ReadOnlyWorksheet

from lsirm_pymc.core.aliases import Cell
from lsirm_pymc.data.limits import check_memory, check_shape, check_size
from lsirm_pymc.errors import DataError


def _filled_rows(sheet: ReadOnlyWorksheet) -> Iterator[dict[int, Cell]]:
    """Give the cells that hold something, so that a stray one far away costs nothing."""
    sheet.reset_dimensions()
    walked = 0
    for row in sheet.iter_rows(values_only=True):
        if not row:
            continue
        walked += len(row)
        check_size("cells", walked, "Delete the stray cells to the right of the table.")
        if row.count(None) < len(row):
            cells = {k: x for k, x in enumerate(row) if x is not None and str(x).strip()}
            if cells:
                yield cells


def sheet_grid(path: Path, sheet: str | None) -> pd.DataFrame:
    """Read the named sheet, or the only one with data, less its empty rows and columns."""
    from openpyxl import load_workbook

    with ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_size("bytes in a file", unpacked)
    check_memory(0, unpacked)
    with closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
        filled = [one.title for one in book.worksheets if next(_filled_rows(one), None)]
        if not filled:
            raise DataError(f"{path.name} is empty. Export the table again.")
        if sheet not in filled and (sheet is not None or len(filled) > 1):
            raise DataError(f"{path.name} has data in the sheets {filled}. Choose one with sheet=.")
        rows = []
        used = set[int]()
        for cells in _filled_rows(book[sheet or filled[0]]):
            rows.append(cells)
            used.update(cells)
            check_shape(len(rows), len(used))
    check_memory(len(rows) * len(used))
    place = {column: k for k, column in enumerate(sorted(used))}
    grid = np.full((len(rows), len(place)), np.nan, object)
    for number, cells in enumerate(rows):
        for column, value in cells.items():
            grid[number, place[column]] = value
    return pd.DataFrame(grid, dtype=object)
