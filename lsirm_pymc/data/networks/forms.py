"""Telling an edge list from an adjacency matrix, in a table or a file, and reading each."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, FilePath, Labels
from lsirm_pymc.data.answers import descriptive, parse
from lsirm_pymc.data.files import has_names, named, read_grid, read_table
from lsirm_pymc.data.ids import as_labels, as_text, is_positional, shape_of
from lsirm_pymc.data.networks.network import locate
from lsirm_pymc.errors import DataError, listing

_TIES = (0.0, 1.0, None)
_ENDS = {"from", "to", "source", "target", "sender", "receiver", "ego", "alter"}


class Edges(NamedTuple):
    """The ids at either end, the ties, and the direction if the list states it."""

    ends: pd.DataFrame
    ties: Array
    directed: bool | None


def _holds_ties(cells: pd.DataFrame | pd.Series) -> bool:
    return all(parse(cell) in _TIES for cell in pd.unique(cells.to_numpy(object).ravel()))


def _numbers(table: pd.DataFrame) -> Array:
    codes, spellings = pd.factorize(table.to_numpy(object).ravel())
    values = list(map(parse, spellings))
    if odd := [x for x, value in zip(spellings, values, strict=True) if value not in _TIES]:
        raise DataError(
            f"Ties must be 1, 0 or missing, and these include {listing(odd)}. Decide which count "
            "as a tie, as in (matrix > 0)."
        )
    return np.array([*values, None], float)[codes].reshape(table.shape)


def is_edge_list(table: pd.DataFrame) -> bool:
    """Tell whether a table's first two columns hold ids."""
    if table.shape[1] < 2 or _holds_ties(table.iloc[:, :2]):
        return False
    if table.shape[1] <= 3:
        return True
    square = table.shape[1] - len(table) in (0, 1)
    words = any(isinstance(parse(cell), str) for cell in table.iloc[:, 1].unique())
    return words or not (square or _holds_ties(table.iloc[:, 1]))


def _style(name: str) -> tuple[bool, bool, int, bool]:
    return name.islower(), name.isupper(), len(name.split()), len(name) > 1


def _starts_with_an_edge(grid: pd.DataFrame, everyone: set[str], source: str) -> bool:
    """Tell whether the first row's ids are like the others': among them, or of their shape."""
    first = list(map(as_text, grid.iloc[0, :2]))
    others = set(map(as_text, grid.iloc[1:, :2].to_numpy().ravel()))
    shapes = {shape for shape in map(shape_of, others) if "9" in shape}
    like_ids = all(shape_of(x) in shapes for x in first) and _one_stem([*first, *others])
    if like_ids or any(x in others | everyone for x in first):
        return True
    if grid.shape[1] > 2:
        return _holds_ties(grid.iloc[0, 2:].dropna()) and grid.iloc[0, 2:].notna().any()
    like_names = all(x.replace(" ", "").isalpha() for x in first) and not shapes
    like_names &= set(map(_style, first)) <= set(map(_style, others))
    if like_names and not everyone and not {x.casefold() for x in first} & _ENDS:
        raise DataError(
            f"The first row of {source} ({listing(first)}) may be a tie or the names of the "
            "columns. Pass header=False for a tie, or header=True for names."
        )
    return False


def _one_stem(names: list[str]) -> bool:
    """Tell whether the first name starts with letters that a later one has too."""
    stems = [re.split(r"\d", name)[0] for name in names]
    return stems[0] in stems[2:]


def read_network_table(path: FilePath, header: bool | None, persons: Labels | None) -> pd.DataFrame:
    """Read a file of ties, with or without a header. Ids stay as they were spelled."""
    if has_names(path):
        return read_table(path)
    grid = read_grid(path)
    is_title = (grid.count(axis=1) < 2).cummin().to_numpy(bool)
    if not is_title.all() and not _holds_ties(grid[is_title]):
        grid = grid[~is_title]
    bare = grid.set_axis(range(grid.shape[1]), axis=1).reset_index(drop=True)
    if _holds_ties(grid.iloc[0]) and _holds_ties(grid):
        return bare
    if is_edge_list(grid.iloc[1:]):
        everyone = set() if persons is None else set(map(as_text, persons))
        if header is None:
            header = not _starts_with_an_edge(grid, everyone, Path(path).name)
        return named(grid, Path(path).name, header=True) if header else bare
    if grid.shape[1] == len(grid) + 1 and _holds_ties(grid.iloc[:, 1:]):
        return bare.set_index(0).set_axis(range(len(grid)), axis=1)  # ids on the rows alone
    names = ["" if pd.isna(name) else as_text(name) for name in grid.iloc[0]]
    return grid.iloc[1:].set_axis(names, axis=1).reset_index(drop=True)


def _only_numbered(names: pd.Index) -> bool:
    """Tell whether names merely count the columns, as V1, V2 and so on do."""
    parts = [re.fullmatch(r"([VX]?)(\d+)", name) for name in map(str, names)]
    numbers = [int(part[2]) for part in parts if part]
    return numbers in (list(range(len(names))), list(range(1, len(names) + 1)))


def from_matrix(table: pd.DataFrame) -> tuple[pd.Index, Array, bool]:
    """Give the persons, the ties, and whether the matrix has no ids."""
    has_column = table.shape[1] == len(table) + 1 and table.iloc[:, 0].is_unique
    if has_column:
        table = table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0].to_numpy(), name="id"))
    if table.shape[0] != table.shape[1]:
        raise DataError(
            f"An adjacency matrix must be square, and this one has {table.shape[0]} rows and "
            f"{table.shape[1]} columns. An edge list has two columns of ids, and perhaps one "
            "of 0 and 1."
        )
    no_row_ids = isinstance(table.index, pd.RangeIndex) and is_positional(table.index)
    persons = as_labels(table.columns if no_row_ids else table.index, "id")
    if not no_row_ids and not isinstance(table.columns, pd.RangeIndex):
        order = locate(
            persons, table.columns, "the matrix's columns", "Name rows and columns alike."
        )
        table = table.iloc[:, np.argsort(order)]
    return persons, _numbers(table), no_row_ids and _only_numbered(persons)


def from_edge_list(table: pd.DataFrame) -> Edges:
    """Find the two columns of ids and any of ties. Labels and running numbers are passed over."""
    table = table.set_axis([f"{name}" for name in table.columns], axis=1)
    folded = [name.casefold() for name in table.columns]
    ends = [0, 1]
    if {"source", "target"} <= set(folded):
        ends = [folded.index("source"), folded.index("target")]
    elif table.shape[1] > 2 and not table.columns[0] and table.iloc[:, 0].is_unique:
        ends = [1, 2]  # after R's row names
    ties = []
    directed = None
    for k in sorted(set(range(table.shape[1])) - set(ends)):
        column = table.iloc[:, k]
        values = {as_text(value).casefold() for value in column.dropna()}
        numeric = descriptive(column, {}).dtype.kind in "iufb"
        is_label = column.is_unique and (k < ends[0] or not numeric or folded[k] == "id")
        if values in ({"directed"}, {"undirected"}):
            directed = values == {"directed"}
        elif values and not is_label and (numeric or len(values) > 1):
            ties.append(_numbers(table.iloc[:, [k]])[:, 0])
    if any(not np.array_equal(ties[0], other, equal_nan=True) for other in ties[1:]):
        raise DataError(
            f"Several of the columns {listing(table.columns)} could say whether there is a tie. "
            "Keep the two of ids and one of 1 and 0."
        )
    return Edges(table.iloc[:, ends], ties[0] if ties else np.ones(len(table)), directed)
