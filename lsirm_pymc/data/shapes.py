"""Taking wide and long tables apart into persons, item columns and what describes them."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Cell, Cells, InfoTable
from lsirm_pymc.data.answers import Answers, descriptive
from lsirm_pymc.data.columns import set_aside
from lsirm_pymc.data.files import UNTYPED, VALUE_LABELS
from lsirm_pymc.data.ids import as_labels, as_text, find_id, find_long_id, is_positional
from lsirm_pymc.data.joins import joined
from lsirm_pymc.data.limits import check_shape, check_size
from lsirm_pymc.data.names import in_series
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.data.rows import not_persons
from lsirm_pymc.data.scoring import Scoring, as_list, check_names
from lsirm_pymc.data.time_columns import times_by_item
from lsirm_pymc.data.waves import joined_to_occasions, occasions_of, ordered_waves
from lsirm_pymc.errors import DataError, listing

type ValueLabels = Mapping[str, Mapping[Cell, str]]

DESCRIBES_PERSONS = "describes persons"
_MOST_LEVELS = 100


@dataclass
class Table:
    """A table taken apart. `columns` have had `missing` and `recode` applied.

    `id_name` is what the ids were called, and without `has_ids` the rows are merely counted.
    `left_out` names the rows that are no persons. `answer_info` has, for each item, what a long
    table tells of each person's answer. With waves, `occasions` has each row's id and wave.
    `times` has, for each item, what the `time_columns` hold by the persons' positions.
    """

    persons: pd.Index
    columns: list[Answers]
    person_info: pd.DataFrame
    item_info: pd.DataFrame
    set_aside: dict[str, str]
    id_name: str | None = None
    long: tuple[str, str] | None = None
    left_out: list[str] = field(default_factory=list)
    has_ids: bool = True
    answer_info: dict[str, pd.DataFrame] = field(default_factory=dict)
    occasions: pd.DataFrame | None = None
    times: dict[str, pd.Series] = field(default_factory=dict)
    time_columns: list[str] = field(default_factory=list)

    def joined_to(self, found: pd.DataFrame, given: InfoTable) -> pd.DataFrame:
        """Add a user's table to columns that describe these persons."""
        if self.occasions is None:
            return joined(found, given, "person", self.id_name, self.has_ids)
        return joined_to_occasions(found, given, self.occasions, self.id_name)

    def with_occasions(self) -> tuple[pd.DataFrame, tuple[str, str] | None]:
        """Give `person_info` after any columns of the id and the wave, and the names of those."""
        if self.occasions is None:
            return self.person_info, None
        id_column, wave = self.occasions.columns
        others = self.person_info.drop(columns=[id_column, wave], errors="ignore")
        return self.occasions.join(others), (id_column, wave)


@dataclass(frozen=True)
class Layout:
    """The user's options on where things are, and what a file's reader found."""

    person: Hashable = None
    items: str | Iterable[Cell] | None = None
    long: Sequence[str] | None = None
    exclude: Cells = None
    attrs: Mapping[Hashable, Any] = field(default_factory=dict)
    key_row: str | None = None  # the id of a row that was taken out as the key
    wave: str | None = None
    wave_order: Sequence[Cell] | None = None
    covariates: Sequence[str] = ()
    time_columns: Sequence[str] = ()

    @property
    def labels(self) -> ValueLabels:
        """The value labels of each column."""
        return self.attrs.get(VALUE_LABELS, {})


def as_frame(table: AnswerTable) -> pd.DataFrame:
    """Check a table's size and column names, and make the names text."""
    if isinstance(table, str) or hasattr(table, "__fspath__"):
        raise DataError(f"{str(table)!r} is not a table. To read a file, use read_responses.")
    if not isinstance(table, pd.DataFrame | Mapping):
        array = table if isinstance(table, np.ndarray) else np.array(table, object)
        if array.ndim != 2:
            raise DataError(
                f"Expected persons by items, but the table has the shape {array.shape}."
            )
        check_shape(*array.shape)
        table = pd.DataFrame(array, columns=[f"item{k + 1}" for k in range(array.shape[1])])
    frame = pd.DataFrame(table)
    check_shape(*frame.shape)
    if frame.empty:
        raise DataError(f"The table has no data: {len(frame)} rows and {frame.shape[1]} columns.")
    names = [str(name).strip() or f"Unnamed: {k}" for k, name in enumerate(frame.columns)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"Column names are repeated: {listing(map(repr, repeated))}. The first row must give "
            "each column a name of its own."
        )
    frame = frame.set_axis(names, axis=1)
    frame.attrs = {}
    return frame


def select(items: str | Iterable[Cell], names: Sequence[str]) -> list[str]:
    """Resolve `items=`: names, or one wildcard pattern or regular expression."""
    if not isinstance(items, str | re.Pattern):
        chosen = [str(name) for name in items]
        check_names("items", chosen, names, "columns")
        if len(set(chosen)) < len(chosen):
            raise DataError(
                f"items= names a column twice: {Counter(chosen).most_common(1)[0][0]!r}."
            )
        return chosen
    chosen = [name for name in names if isinstance(items, str) and fnmatchcase(name, items)]
    try:
        chosen = chosen or [name for name in names if re.match(items, name)]
    except re.error:
        chosen = []
    if not chosen:
        raise DataError(f"items={items!r} matches none of the columns {listing(names)}.")
    return chosen


def _info(frame: pd.DataFrame, index: pd.Index, labels: ValueLabels) -> pd.DataFrame:
    described = {name: descriptive(frame[name], labels.get(name, {})).array for name in frame}
    return pd.DataFrame(described, index=index)


def _covariates(info: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns that a formula could read: numbers, and text with few levels."""
    return info[
        [x for x in info if info[x].dtype.kind in "iufb" or info[x].nunique() <= _MOST_LEVELS]
    ]


def _not_items(columns: Mapping[str, Answers], persons: int, scoring: Scoring) -> dict[str, str]:
    """Set aside what is plainly no item. A key for most of the columns names the items."""
    aside = set_aside(columns, persons, scoring.declared)
    keyed = scoring.named().get("key", ())
    rest = [name for name in columns if name not in aside and name not in scoring.declared]
    if len(keyed) > len(rest):
        series = in_series([*keyed, *rest])
        aside |= {name: "not in the key" for name in rest if name not in series}
    return aside


def row_labels(frame: pd.DataFrame, layout: Layout) -> tuple[str | None, pd.Series]:
    """Find the id column of a wide table, and give what names each row."""
    name = find_id(frame) if layout.person is None else str(layout.person)
    listed = as_list(layout.items) if pd.api.types.is_list_like(layout.items) else []
    if layout.person is None and name in [str(item) for item in listed]:
        name = None
    if name is None:
        return None, frame.index.to_series()
    check_names("person", [name], frame.columns, "columns")
    return name, frame[name]


def _excluded(labels: pd.Series, exclude: Cells) -> np.ndarray:
    """Mark the rows that `exclude=` names."""
    names = [] if exclude is None else list(map(as_text, as_list(exclude)))
    if not names:
        return np.zeros(len(labels), bool)
    spelled = labels.map(as_text)
    if unknown := sorted(set(names) - set(spelled)):
        raise DataError(
            f"exclude= names {listing(map(repr, unknown))}, not among the ids {listing(labels)}."
        )
    return spelled.isin(names).to_numpy()


def with_waves_found(frame: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, Layout]:
    """Check any column of waves, and find the ids among the rows of one wave."""
    if layout.wave is None:
        if layout.wave_order is not None:
            raise DataError("wave_order= needs the column of waves. Name it with wave=.")
        return frame, layout
    if layout.wave in frame.index.names:
        frame = frame.reset_index()
    check_names("wave", [layout.wave], frame.columns, "columns")
    if layout.wave == layout.person:
        raise DataError(f"person= and wave= both name {layout.wave!r}. Give each its own column.")
    codes = pd.factorize(frame[layout.wave], use_na_sentinel=False)[0]
    of_one_wave = frame[codes == np.bincount(codes).argmax()].drop(columns=layout.wave)
    roles = long_columns(of_one_wave, layout.person, layout.long)
    person = roles[0] if roles else row_labels(of_one_wave, layout)[0]
    if person is None and frame.index.is_unique and frame.index.name is None:
        raise DataError("With wave=, each row needs its person's id. Name the column with person=.")
    return frame, replace(layout, person=person)


def _occasions(
    frame: pd.DataFrame, ids: pd.Index, id_name: str | None, layout: Layout
) -> pd.DataFrame | None:
    if layout.wave is None:
        return None
    waves = ordered_waves(frame[layout.wave], layout.labels.get(layout.wave, {}), layout.wave_order)
    return occasions_of(ids, waves, id_name, layout.wave)


def _refuse_repeated_rows(persons: pd.Index, person: str | None, has_waves: bool) -> None:
    if persons.is_unique:
        return
    repeated = listing(persons[persons.duplicated()].unique())
    if has_waves:
        raise DataError(f"These ids and waves are repeated: {repeated}. Keep one row for each.")
    raise DataError(
        f"Ids in {'the index' if person is None else repr(person)} are repeated: {repeated}. If "
        "persons answered on several occasions, name the column of those with wave=. Otherwise "
        "name the id column with person=, or for a long table pass long=(item, response)."
    )


def _wide(frame: pd.DataFrame, layout: Layout, scoring: Scoring, check_rows: bool = True) -> Table:
    """Take apart a table with one row for each person."""
    check_size("persons", len(frame))
    person, labels = row_labels(frame, layout)
    if check_rows and (excluded := _excluded(labels, layout.exclude)).any():
        return _wide(frame[~excluded], replace(layout, exclude=[]), scoring)
    covariates = [x for x in frame if x in layout.covariates and x not in (person, layout.wave)]
    names = [name for name in frame.columns if name not in (person, layout.wave, *covariates)]
    names = [name for name in names if name not in layout.time_columns]
    chosen = names if layout.items is None else select(layout.items, names)
    rows = np.arange(len(frame), dtype="int32")
    columns = {x: scoring.read(x, frame[x], rows, layout.labels.get(x)) for x in chosen}
    if layout.items is None:
        aside = _not_items(columns, len(frame), scoring)
    else:
        aside = {name: "not in items=" for name in names if name not in columns}
    aside |= dict.fromkeys(covariates, DESCRIBES_PERSONS)
    kept = [answers for name, answers in columns.items() if name not in aside]
    others = _other_rows(kept, labels, layout, scoring) if check_rows else {}
    if check_rows and layout.wave is not None:
        others = _other_rows_by_wave(kept, labels, frame[layout.wave], layout, scoring) | others
    if others:
        frame = frame.iloc[np.delete(np.arange(len(frame)), list(others))]
        frame = frame.reset_index(drop=True) if layout.attrs.get(UNTYPED) else frame
        return replace(_wide(frame, layout, scoring, False), left_out=list(others.values()))

    persons = as_labels(labels, "id").rename("person")
    id_name = person or (frame.index.name and str(frame.index.name))
    occasions = _occasions(frame, persons, id_name, layout)
    if occasions is not None:
        persons = occasions.index
    _refuse_repeated_rows(persons, person, has_waves=occasions is not None)
    item_index = pd.Index([answers.name for answers in kept], name="item")
    info = _info(frame[list(aside)], persons, layout.labels)
    counted = persons.dtype.kind in "iu" and (id_name is None or is_positional(persons))
    has_ids = person is not None or not counted
    no_info = pd.DataFrame(index=item_index)
    table = Table(persons, kept, info, no_info, aside, id_name, has_ids=has_ids)
    table.occasions = occasions
    if layout.time_columns:
        table.times = times_by_item(frame[list(layout.time_columns)], list(item_index))
    return table


def _other_rows(
    columns: list[Answers], labels: pd.Series, layout: Layout, scoring: Scoring
) -> dict[int, str]:
    key = {} if layout.key_row else scoring.key_tokens([answers.name for answers in columns])
    return not_persons(columns, labels, key, vouched=layout.exclude is not None)


def _other_rows_by_wave(
    columns: list[Answers], labels: pd.Series, waves: pd.Series, layout: Layout, scoring: Scoring
) -> dict[int, str]:
    """Look in each wave by itself, as each may have its own totals."""
    found: dict[int, str] = {}
    codes = pd.factorize(waves)[0]
    for wave in range(min(codes.max() + 1, _MOST_LEVELS)):
        rows = np.flatnonzero(codes == wave)
        place = np.cumsum(codes == wave) - 1
        of_wave = [
            replace(x, rows=place[x.rows[kept]], codes=x.codes[kept])
            for x, kept in ((x, codes[x.rows] == wave) for x in columns)
        ]
        others = _other_rows(of_wave, labels.iloc[rows], layout, scoring)
        found |= {int(rows[row]): what for row, what in others.items()}
    return found


def long_columns(
    frame: pd.DataFrame, person: Hashable, long: Sequence[str] | None
) -> tuple[str, str, str] | None:
    """Name the person, item and response columns of a long table; None for a wide one."""
    usual = {name.casefold(): name for name in frame.columns}
    if long is None:
        if not {"item", "resp"} <= set(usual):
            return None
        long = usual["item"], usual["resp"]
    if len(as_list(long)) != 2:
        raise DataError(f"long={long!r} must name two columns: (item column, response column).")
    check_names("long", long, frame.columns, "columns")
    item, response = map(str, long)
    person = find_long_id(frame, item, response) if person is None else str(person)
    check_names("person", [person], frame.columns, "columns")
    return person, item, response


def _refuse_repeats(
    person: np.ndarray, item: np.ndarray, persons: pd.Index, names: pd.Index
) -> None:
    repeated = pd.Series(person * len(names) + item).duplicated().to_numpy()
    if repeated.any():
        first = repeated.argmax()
        pairs = len(set(zip(person[repeated], item[repeated], strict=True)))
        raise DataError(
            f"{pairs} person-item pairs are repeated, for example person {persons[person[first]]} "
            f"on item {names[item[first]]}. Keep one row for each pair or, if persons answered "
            "on several occasions, name the column of those with wave=."
        )


def long_items(frame: pd.DataFrame, column: str, labels: ValueLabels) -> pd.Index:
    """Give the name of the item in each row of a long table."""
    items = descriptive(frame[column], labels[column]) if column in labels else frame[column]
    return as_labels(items, "item").map(str)


def _stacked(
    frame: pd.DataFrame,
    roles: tuple[str, str, str],
    layout: Layout,
    scoring: Scoring,
    check_rows: bool = True,
) -> Table:
    """Take apart a table with one row for each answer."""
    labels = layout.labels
    ids = frame[roles[0]]
    if check_rows and (excluded := _excluded(ids, layout.exclude)).any():
        return _stacked(frame[~excluded], roles, replace(layout, exclude=[]), scoring)
    if check_rows and (remarks := frame[roles[1]].isna() & ~ids.duplicated(keep=False)).any():
        # A total under a long table has a label for its id, and no item.
        named = [f"{label!r} (a row with no item)" for label in ids[remarks]]
        return replace(_stacked(frame[~remarks], roles, layout, scoring), left_out=named)
    of_row = as_labels(ids, "id")
    occasions = _occasions(frame, of_row, roles[0], layout)
    if occasions is not None:
        of_row = occasions.index
        occasions = occasions[~of_row.duplicated()]
    person, persons = pd.factorize(of_row)
    item, names = pd.factorize(long_items(frame, roles[1], labels))
    check_size("persons", len(persons))
    check_size("items", len(names))
    _refuse_repeats(person, item, persons, names)

    chosen = list(names) if layout.items is None else select(layout.items, list(names))
    order = np.lexsort((person, item))
    rows = dict(zip(names, np.split(order, np.cumsum(np.bincount(item))[:-1]), strict=True))
    answer = frame[roles[2]]
    meanings = labels.get(roles[2])
    columns = {
        name: scoring.read(name, answer.iloc[rows[name]], person[rows[name]], meanings)
        for name in chosen
    }
    not_items = _not_items(columns, len(persons), scoring) if layout.items is None else {}
    kept = [answers for name, answers in columns.items() if name not in not_items]
    id_of_person = persons.to_series() if occasions is None else occasions.iloc[:, 0]
    if check_rows and (others := _other_rows(kept, id_of_person, layout, scoring)):
        rest = _stacked(frame[~np.isin(person, list(others))], roles, layout, scoring, False)
        return replace(rest, left_out=list(others.values()))

    described: dict[str, list[str]] = {"person": [], "item": [], "answer": []}
    aside = {}
    for name in frame.columns.drop([*roles, layout.wave, *layout.time_columns], errors="ignore"):
        for kind, group in (("person", person), ("item", item)):
            if frame[name].groupby(group).nunique().max() <= 1:
                described[kind].append(name)
                aside[name] = f"describes {kind}s"
                break
        else:
            described["answer"].append(name)
            aside[name] = "varies from answer to answer"
    persons = persons.rename("person")
    names = names.rename("item")
    person_info = _info(frame[described["person"]].groupby(person).first(), persons, labels)
    item_info = _info(frame[described["item"]].groupby(item).first(), names, labels)
    for name in not_items:
        by_person = answer.iloc[rows[name]].set_axis(persons[person[rows[name]]])
        person_info[name] = descriptive(by_person, {})
    item_info = item_info.loc[[answers.name for answers in kept]]
    table = Table(persons, kept, person_info, item_info, aside | not_items, roles[0], roles[1:])
    table.occasions = occasions
    if layout.time_columns:
        times = frame[layout.time_columns[0]].set_axis(person)
        table.times = {x.name: times.iloc[rows[x.name]] for x in kept}
    covariates = _covariates(_info(frame[described["answer"]], pd.Index(person), labels))
    if covariates.shape[1]:
        table.answer_info = {x.name: covariates.iloc[rows[x.name]] for x in kept}
    return table


def taken_apart(frame: pd.DataFrame, layout: Layout, scoring: Scoring) -> Table:
    """Take apart a wide or a long table."""
    roles = long_columns(frame, layout.person, layout.long)
    table = _stacked(frame, roles, layout, scoring) if roles else _wide(frame, layout, scoring)
    check_size("items", len(table.columns))
    table.time_columns = list(layout.time_columns)
    return table
