"""Adding a table that describes persons or items, by id and never by position."""

import os
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, Cell, InfoTable
from lsirm_pymc.data.answers import descriptive, token
from lsirm_pymc.data.files import UNTYPED, VALUE_LABELS, read_table
from lsirm_pymc.data.ids import as_text, find_id, is_positional
from lsirm_pymc.data.names import UNNAMED, named_like_id, plain
from lsirm_pymc.errors import DataError, listing

_INDEX = "its index"


def loosely(text: str) -> Cell:
    """Reduce an id to a form in which 007 is 7, and case does not count."""
    return int(text) if text.isdecimal() else re.sub(r"^(\d+)[.,]0+$", r"\1", text).casefold()


def _places(wanted: pd.Index, key: pd.Series) -> Array:
    """Find each id's row: -1 if it has none, and -2 if it has several."""
    ids = pd.Index(list(map(as_text, wanted.tolist())))
    own = pd.Index(list(map(as_text, key.tolist())))
    if not ids.isin(own).all():
        loose, own_loose = (pd.Index([str(loosely(x)) for x in some]) for some in (ids, own))
        if loose.is_unique:
            ids = loose
            own = own_loose
    first = np.flatnonzero(~own.duplicated())
    found = own[first].get_indexer(ids)
    places = np.where(found < 0, -1, first[found]) if len(first) else found
    return np.where(ids.isin(own[own.duplicated()]), -2, places)


def _counts_rows(key: pd.Series) -> bool:
    numbers = pd.to_numeric(key, errors="coerce").to_numpy(float)
    return bool(len(key) and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _keys(given: pd.DataFrame, id_name: str | None, what: str) -> dict[str, pd.Series]:
    """List what could be the key. Numbers without a name only count rows, if anything else is."""
    keys = {name: given[name] for name in given}
    index = given.index.to_series()
    if given.index.name is not None:
        keys = {str(given.index.name): index} | keys
    namesakes = {n: x for n, x in keys.items() if id_name and plain(n) == plain(id_name)}
    if namesakes:
        return namesakes
    if given.index.name is None and given.index.dtype.kind not in "iu":
        return {_INDEX: index} | keys
    row_numbers = [n for n in keys if UNNAMED.fullmatch(n) and _counts_rows(keys[n])]
    others = given.drop(columns=row_numbers)
    has_ids = others.shape[1] and (find_id(others) or (what == "item" and "item" in given))
    if has_ids:
        return {name: key for name, key in keys.items() if name not in row_numbers}
    if given.index.name is None and not is_positional(given.index):
        return {_INDEX: index} | keys
    return keys


def _key_of(
    wanted: pd.Index, given: pd.DataFrame, id_name: str | None, what: str
) -> tuple[str, Array]:
    """Choose the column that holds the ids, and find each one's row."""
    keys = _keys(given, id_name, what)
    places = {name: _places(wanted, key) for name, key in keys.items()}
    named = [name for name in keys if named_like_id(name) or plain(name) == what]
    whole = [name for name, found in places.items() if (found >= 0).all()]
    # Small numbers can match by chance, so a column that is named as the id comes first.
    if named and all(as_text(x).isdecimal() for x in wanted[:100]):
        whole = [name for name in whole if name in named]
    if len({places[name].tobytes() for name in whole}) > 1:
        raise DataError(
            f"In {what}_info, both {whole[0]!r} and {whole[1]!r} could hold the {what}s' ids. Name "
            f"the right column {id_name or what!r}, or drop the other."
        )
    if whole:
        return whole[0], places[whole[0]]
    nearest = max(named or places, key=lambda name: (places[name] != -1).sum(), default=None)
    found = np.full(len(wanted), -1) if nearest is None else places[nearest]
    if (found != -1).all():
        raise DataError(
            f"{what}_info has several different rows for {listing(wanted[found == -2])} in "
            f"{nearest!r}. Keep one row for each {what}."
        )
    looked = f" in {nearest!r}, which holds {listing(keys[nearest], 3)}" if nearest else ""
    raise DataError(
        f"{what}_info must have one row for each {what}, with the {what}'s id or name in a column "
        f"or as its named index. It has none for {listing(wanted[found == -1])}{looked}."
    )


def _has_no_ids(given: pd.DataFrame) -> bool:
    """Tell whether a table has neither a named index nor a column that is surely of ids."""
    name = find_id(given) if given.shape[1] else None
    in_a_column = name is not None and (named_like_id(name) or given[name].dtype.kind not in "iuf")
    return given.index.name is None and not in_a_column


def joined(
    found: pd.DataFrame,
    table: InfoTable,
    what: str,
    id_name: str | None = None,
    has_ids: bool = True,
) -> pd.DataFrame:
    """Add the user's table or file to the columns found. `id_name` is what the ids were called.

    Rows go together by their index only if neither table `has_ids`.
    """
    if table is None:
        return found
    if isinstance(table, str | os.PathLike):
        table = read_table(table)
    attrs = getattr(table, "attrs", {})
    given = pd.DataFrame(table)
    names = [str(name).strip() or f"Unnamed: {k}" for k, name in enumerate(given.columns)]
    given = given.set_axis(names, axis=1)
    if not given.columns.is_unique:
        repeated = given.columns[given.columns.duplicated()]
        raise DataError(f"{what}_info has several columns named {listing(repeated)}. Rename them.")

    by_index = not has_ids and id_name not in given and _has_no_ids(given)
    if by_index and given.index.dtype.kind in "iu":
        same_rows = len(given) == len(found) or not is_positional(found.index)
        if not (same_rows and given.index.is_unique and found.index.isin(given.index).all()):
            raise _without_ids(what, f"it has {len(given)} rows for {len(found)} {what}s")
        given = given.loc[found.index]
    else:
        if not _has_no_ids(given) and given.index.name is None and is_positional(given.index):
            given = given[~given.astype(str).duplicated()].reset_index(drop=True)
        try:
            key, places = _key_of(found.index, given, id_name, what)
        except DataError as error:
            if has_ids:
                raise
            raise _without_ids(what, "it has ids of its own") from error
        given = given.iloc[places].drop(columns=key, errors="ignore")
    labels = attrs.get(VALUE_LABELS, {})
    if attrs.get(UNTYPED) or labels:
        given = pd.DataFrame(
            {n: descriptive(given[n], labels.get(n, {})) for n in given}, given.index
        )
    given = given.set_axis(found.index)
    given.attrs = {}
    return found.drop(columns=given.columns, errors="ignore").join(given)


def _without_ids(what: str, trouble: str) -> DataError:
    return DataError(
        f"The {what}s have no ids by which to match {what}_info, and {trouble}. Give both tables "
        f"a column of the same ids, and name it with {what}=."
    )


def with_gaps(info: pd.DataFrame, codes: Mapping[str, set[Cell]]) -> tuple[pd.DataFrame, list[str]]:
    """Blank each column's missing `codes`, and tell which columns had any."""
    told = []
    info = info.copy()
    for name in info:
        if not codes[name]:
            continue
        spellings = info[name].dropna().unique()
        if gaps := [value for value in spellings if token(value) in codes[name]]:
            blank = info[name].isin(gaps)
            told.append(f"{name} ({blank.sum()} times {listing(map(as_text, gaps))})")
            info[name] = descriptive(info[name].astype(object).mask(blank), {})
    return info, told
