"""From a file of any kind to a table with column names."""

import csv
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile
from zlib import error as ZlibError

import pandas as pd
from pyreadstat import metadata_container

from lsirm_pymc.core.aliases import Cell, FilePath
from lsirm_pymc.data.answers import token
from lsirm_pymc.data.delimited import text_grid
from lsirm_pymc.data.header import find_header, lacks_header
from lsirm_pymc.data.ids import has_ids_first
from lsirm_pymc.data.limits import check_memory, check_shape, check_size
from lsirm_pymc.data.parts import FilePart, sample_and_parts
from lsirm_pymc.data.workbook import sheet_grid
from lsirm_pymc.errors import DataError

# Keys of `DataFrame.attrs` by which a file's reader passes on what else it found.
VALUE_LABELS = "lsirm_value_labels"
COLUMN_TEXT = "lsirm_text"
READING_NOTES = "lsirm_notes"
USER_MISSING = "lsirm_user_missing"  # those that were kept, and their labels, by column
UNTYPED = "lsirm_untyped"  # the cells are as they were spelled

_LABELLED = (".sav", ".zsav", ".dta")
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm")
_NOT_READ = (".xls", ".ods", ".rds", ".rdata", ".sas7bdat", ".json", ".zip")
_DAMAGE = (ValueError, OSError, EOFError, LookupError, BadZipFile, ParseError, ZlibError, csv.Error)


@contextmanager
def _reading(given: FilePath, whole: bool = True) -> Iterator[Path]:
    """Check that a file can be read, and tell of any damage in it as a `DataError`."""
    path = Path(given).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}. Check the name and the folder.")
    if whole:
        check_size("bytes in a file", path.stat().st_size)
    if path.suffix.lower() in _NOT_READ:
        raise DataError(
            f"{path.suffix} files are not read. Save the table as CSV, xlsx, sav, dta or Parquet."
        )
    try:
        yield path
    except DataError:
        raise
    except _DAMAGE as error:
        raise DataError(f"{path.name} cannot be read ({error}). Export it again.") from error


def _check_stored(rows: int, names: list[str], long: bool) -> None:
    long = long or {"item", "resp"} <= {name.casefold() for name in names}
    check_shape(rows, len(names), long)
    check_memory(rows * len(names))


def _restore(
    table: pd.DataFrame, whole: pd.DataFrame, omitted: Collection[Cell]
) -> dict[str, list[Cell]]:
    """Put back the user-missing values that mean a skip, and list them with their labels."""
    restored = {}
    for name in table:
        labels = table.attrs[VALUE_LABELS].get(name, {})
        lost = whole[name][table[name].isna()].dropna().unique()
        if codes := [x for x in lost if token(x) in omitted or token(labels.get(x, x)) in omitted]:
            table[name] = table[name].mask(whole[name].isin(codes), whole[name])
            restored[name] = [*codes, *(labels[x] for x in codes if x in labels)]
    return restored


def _labelled(path: Path, long: bool, omitted: Collection[Cell]) -> pd.DataFrame:
    """Read an SPSS or Stata file. Its user-missing values become missing, unless `omitted`."""
    import pyreadstat

    read: Callable[..., tuple[pd.DataFrame, metadata_container]] = (
        pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    )
    try:
        meta = read(str(path), metadataonly=True)[1]
        _check_stored(meta.number_rows or 0, meta.column_names, long)
        table, meta = read(str(path))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from error
    text = {name: label for name, label in meta.column_names_to_labels.items() if label}
    table.attrs = {VALUE_LABELS: meta.variable_value_labels, COLUMN_TEXT: text}
    if any(code is not None for code in omitted):
        table.attrs[USER_MISSING] = _restore(table, read(str(path), user_missing=True)[0], omitted)
    return table


def _parquet(path: Path, long: bool) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    meta = read_metadata(path)
    _check_stored(meta.num_rows, meta.schema.names, long)
    return pd.read_parquet(path)


def is_parquet(path: FilePath) -> bool:
    """Tell whether a file is named as a Parquet file."""
    return Path(path).suffix.lower() in _PARQUET


def parquet_in_parts(
    path: FilePath, options: Mapping[str, object]
) -> tuple[pd.DataFrame, tuple[FilePart, ...], int]:
    """Do as `sample_and_parts`, and tell of any damage."""
    if not is_parquet(path):
        raise DataError(f"Only Parquet is read in parts, and not {Path(path).name}. Save it so.")
    with _reading(path, whole=False) as path:
        return sample_and_parts(path, options)


def has_names(path: FilePath) -> bool:
    """Tell whether a kind of file holds column names apart from its cells."""
    return Path(path).suffix.lower() in _LABELLED + _PARQUET


def read_grid(
    path: FilePath,
    encoding: str | None = None,
    sheet: str | None = None,
    long: bool = True,
    one_column: bool = False,
) -> pd.DataFrame:
    """Read the cells of a text file or workbook, less its empty rows and columns."""
    with _reading(path) as path:
        if path.suffix.lower() in _WORKBOOKS:
            return sheet_grid(path, sheet)
        grid = text_grid(path, encoding, long, one_column)
    filled = grid.notna().to_numpy()
    return grid.loc[filled.any(axis=1), filled.any(axis=0)]


def named(
    grid: pd.DataFrame, source: str, header: bool | None = None, missing: Collection[Cell] = ()
) -> pd.DataFrame:
    """Put a grid's persons under its column names, and note the other rows."""
    names = [f"item{k + 1}" for k in range(grid.shape[1])]
    text = {}
    notes = []
    first = 0
    if header is False:
        if has_ids_first(grid):
            names = ["id", *names[:-1]]
    else:
        if (found := find_header(grid, header, missing)) is None:
            raise lacks_header(source, grid)
        names = found.names
        text = found.text
        first = found.first_person
        if found.skipped:
            notes.append(f"Rows skipped above the column names: {found.skipped}.")
        if found.headings:
            notes.append(
                f"Rows under the column names that were read as headings: {found.headings}."
            )
    table = grid.iloc[first:].set_axis(names, axis=1).reset_index(drop=True)
    table.attrs = {COLUMN_TEXT: text, READING_NOTES: notes, UNTYPED: True}
    return table


def read_table(
    path: FilePath,
    encoding: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    missing: Collection[Cell] = (),
    long: bool = True,
    omitted: Collection[Cell] = (),
) -> pd.DataFrame:
    """Read a file's cells under their column names.

    `missing` and `omitted` hold the tokens that mean no answer. Unless the table may be `long`, the
    limit on persons holds for its rows.
    """
    if header not in (None, True, False) or type(header) is int:
        raise DataError(f"header={header!r} must be True or False.")
    if not has_names(path):
        grid = read_grid(path, encoding, sheet, long)
        return named(grid, Path(path).name, header, {*missing, *omitted} - {None})
    with _reading(path) as path:
        return _parquet(path, long) if is_parquet(path) else _labelled(path, long, omitted)
