"""Tables with several waves, in which each row is one respondent on one occasion."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence, Set

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Cell, InfoTable
from lsirm_pymc.data.answers import descriptive
from lsirm_pymc.data.files import read_table
from lsirm_pymc.data.ids import as_labels, as_text
from lsirm_pymc.data.joins import joined, loosely
from lsirm_pymc.errors import DataError, listing

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?")
_UNIT = r" ?(day|week|month|year)s? ?"
_AFTER_BASELINE = re.compile(rf"{_UNIT}[1-9]\d*|[1-9]\d*{_UNIT}", re.IGNORECASE)
_CODES = (99, 999, 9999, -9, -99, -999)
_USUAL_ORDERS = (
    ("baseline", "pre", "pretest", "mid", "midline", "post", "posttest", "endline", "followup"),
    ("before", "during", "after", "followup"),
    ("test", "retest"),
    ("first", "second", "third", "fourth", "fifth"),
)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _in_order_of_time(names: list[str], column: str) -> list[str]:
    """Order waves that are named by text, if that leaves no doubt."""
    if len(names) == 1 or all(map(_ISO_DATE.fullmatch, names)):
        return sorted(names)
    for words in _USUAL_ORDERS:
        places = {words.index(_letters(name)): name for name in names if _letters(name) in words}
        if len(places) == len(names):
            return [places[place] for place in sorted(places)]
    baselines = [name for name in names if _letters(name) == "baseline"]
    later = [name for name in names if name not in baselines]
    if len(baselines) == 1 and all(map(_AFTER_BASELINE.fullmatch, later)):
        return baselines + _in_order_of_time(later, column)
    numbered = [re.fullmatch(r"(\D*)(\d+)(\D*)", name) for name in names]
    matches = [match for match in numbered if match]
    numbers = {int(match[2]): match[0] for match in matches}
    if len(numbers) == len(names) and len({match.group(1, 3) for match in matches}) == 1:
        return [numbers[number] for number in sorted(numbers)]
    raise DataError(
        f"The order in time of {listing(names, 20)} in {column!r} is not clear. Give it, earliest "
        "first, with wave_order=."
    )


def plain_labels(values: Iterable[Cell]) -> list[Cell]:
    """Keep numbers, as whole ones if they all are, and spell everything else."""
    index = pd.Index(list(values)).infer_objects()
    if isinstance(index, pd.DatetimeIndex):
        return index.astype(str).tolist()
    if index.dtype.kind not in "iuf":
        return list(map(as_text, index))
    return index.tolist() if (index % 1).to_numpy().any() else index.astype("int64").tolist()


def _are_no_times(numbers: pd.Series) -> bool:
    """Tell whether numbers seem to hold a code, or a month and a year as in 9.2020 or 2020.10."""
    fractions = numbers[numbers % 1 > 0]
    are_dates = (fractions > 1000) | ((fractions * 100).round(6) % 1 > 0)
    return bool(are_dates.any() or numbers.isin(_CODES).any())


def ordered_waves(
    column: pd.Series, labels: Mapping[Cell, str], order: Sequence[Cell] | None
) -> pd.Categorical:
    """Read the column of waves as categories, earliest first. `labels` name a file's codes."""
    name = str(column.name)
    if isinstance(order, str | Set):
        raise DataError(f"wave_order={order!r} must be a list of the waves, earliest first.")
    as_written = column
    column = descriptive(column, {})
    if (blank := column.isna().to_numpy()).any():
        raise DataError(
            f"{blank.sum()} rows have no wave in {name!r} (first: data row {blank.argmax() + 1}). "
            "Fill it in or remove those rows."
        )
    if column.dtype.kind in "iuf" and not labels and _are_no_times(column):
        column = as_written.map(as_text)
        if order is None:
            raise DataError(
                f"{name!r} holds {listing(column.unique(), 20)}, which may be dates or a missing "
                "code. Correct those rows, or give the waves, earliest first, with wave_order=."
            )
    codes, distinct = pd.factorize(column, sort=column.dtype.kind != "O" or _is_ordered(column))
    spelled = plain_labels(labels.get(value, value) for value in distinct)
    waves = list(dict.fromkeys(spelled))
    if order is not None:
        wanted = list(map(as_text, plain_labels(order)))
        if unknown := [wave for wave in waves if as_text(wave) not in wanted]:
            raise DataError(
                f"{name!r} holds {listing(unknown)}, and the waves are {listing(wanted, 20)}. "
                "Correct those rows, or leave them out."
            )
        waves.sort(key=lambda wave: wanted.index(as_text(wave)))
    elif isinstance(plain_labels(distinct)[0], str) and not _is_ordered(column):
        waves = list(_in_order_of_time(list(map(str, waves)), name))
    elif isinstance(waves[0], int | float):
        waves.sort(key=float)  # type: ignore[arg-type]
    return pd.Categorical(pd.Index(spelled)[codes], waves, ordered=True)


def _is_ordered(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return bool(column.dtype.ordered)
    return column.dtype.kind == "M"


def row_names(ids: pd.Index, waves: pd.Categorical) -> pd.Index:
    """Name each row by its id and wave, as in ``p17:2``."""
    of_waves = np.array(list(map(as_text, waves.categories)), object)[waves.codes]
    return pd.Index(ids.astype(str) + ":" + of_waves, name="person")


def _refuse_respelled(ids: pd.Index, waves: pd.Categorical) -> None:
    """Refuse ids that differ only in case or leading zeros, and are never at the same wave."""
    if ids.dtype.kind in "iu":
        return
    rows = pd.DataFrame({"id": ids, "wave": waves.codes}).drop_duplicates()
    alike = rows.groupby(rows["id"].map(loosely).astype(str))
    is_one = (alike["id"].nunique() > 1) & (alike["wave"].nunique() == alike.size())
    if is_one.any():
        spellings = (" and ".join(alike.get_group(x)["id"].unique()) for x in is_one.index[is_one])
        raise DataError(
            f"These ids are spelled otherwise at different waves: {listing(spellings)}. Spell each "
            "person's id in one way, or give different persons clearly different ids."
        )


def unmatched_notes(occasions: pd.DataFrame | None) -> list[str]:
    """Note a table of waves in which nobody comes back."""
    if (
        occasions is None
        or occasions.iloc[:, 1].nunique() < 2
        or not occasions.iloc[:, 0].is_unique
    ):
        return []
    return ["No id is at more than one wave. If the same persons came back, check their ids."]


def occasions_of(
    ids: pd.Index, waves: pd.Categorical, id_name: str | None, wave_name: str
) -> pd.DataFrame:
    """Tabulate each row's id and wave, under the row's name."""
    _refuse_respelled(ids, waves)
    id_column = "id" if id_name in (None, "person") else id_name
    return pd.DataFrame({id_column: ids.to_numpy(), wave_name: waves}, row_names(ids, waves))


def joined_to_occasions(
    found: pd.DataFrame, table: InfoTable, occasions: pd.DataFrame, id_name: str | None
) -> pd.DataFrame:
    """Add a table that has a row for each respondent, or for each respondent and wave."""
    if table is None:
        return found
    given = read_table(table) if isinstance(table, str | os.PathLike) else pd.DataFrame(table)
    id_column, wave = occasions.columns
    if wave in given.index.names:
        given = given.reset_index()
    key = id_name or id_column
    if wave not in given or (key in given and given[key].is_unique):
        ids = pd.Index(occasions[id_column])
        by_id = joined(pd.DataFrame(index=ids.unique()), given, "person", id_name)
        by_row = by_id.loc[ids].set_axis(found.index)
        return found.drop(columns=by_row.columns, errors="ignore").join(by_row)

    if key not in given:
        raise DataError(
            f"A table that describes persons by {wave!r} needs their ids in a column {key!r}."
        )
    waves = pd.Categorical(plain_labels(descriptive(given[wave], {})))
    keyed = given.drop(columns=wave).assign(**{key: row_names(as_labels(given[key], "id"), waves)})
    return joined(found, keyed, "person", key)
