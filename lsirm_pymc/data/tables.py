"""`responses` and `read_responses`: from a table or a file to `Responses`."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Cell, Cells, FilePath, InfoTable, Key, Recoding, Values
from lsirm_pymc.data import keys
from lsirm_pymc.data.answers import show, token
from lsirm_pymc.data.by_answer import AnswerInfo, answer_info_of, choices_of
from lsirm_pymc.data.checks import with_notes
from lsirm_pymc.data.codes import find_codes, refuse_codes, without_codes
from lsirm_pymc.data.counts import as_ratings, codes_among_counts, count_columns
from lsirm_pymc.data.family_rule import ends, read_families
from lsirm_pymc.data.files import (
    COLUMN_TEXT,
    READING_NOTES,
    USER_MISSING,
    parquet_in_parts,
    read_table,
)
from lsirm_pymc.data.gaps import skips_of
from lsirm_pymc.data.ids import case_notes
from lsirm_pymc.data.joins import joined, with_gaps
from lsirm_pymc.data.keys import KeyFile
from lsirm_pymc.data.record import record_of
from lsirm_pymc.data.relations import Column
from lsirm_pymc.data.responses import AnswerTable, Responses, Scale
from lsirm_pymc.data.scoring import Scoring, as_list, check_names, score
from lsirm_pymc.data.shapes import Layout, Table, as_frame, taken_apart, with_waves_found
from lsirm_pymc.data.strangers import find_strangers, refuse_strangers
from lsirm_pymc.data.time_checks import time_notes, with_time_outs
from lsirm_pymc.data.times import TimeChoice, TimeLimit, limits_of, times_of, with_time_columns
from lsirm_pymc.data.waves import unmatched_notes
from lsirm_pymc.errors import DataError, DataWarning, listing, warn
from lsirm_pymc.memory import give_back_freed


def _reversed(
    item: int, values: Sequence[np.ndarray], scales: Sequence[Scale]
) -> tuple[np.ndarray, Scale]:
    """Mirror an item on its declared scale, or on the commonest range that holds its own."""
    scale = scales[item]
    if scale.levels:
        pivot = scale.levels[0] + scale.levels[-1]
        scale = replace(scale, levels=tuple(pivot - level for level in reversed(scale.levels)))
        return pivot - values[item], scale
    if not len(values[item]):
        return values[item], scale
    low, high = ends(values[item])
    ranges = Counter(ends(other) for other in values if len(other))
    own = ranges.pop((low, high))
    wider = {r: n for r, n in ranges.items() if r[0] <= low and high <= r[1] and n > own == 1}
    return sum(max(wider, key=wider.__getitem__, default=(low, high))) - values[item], scale


def with_info(
    table: Table, person_info: InfoTable, item_info: InfoTable, scoring: Scoring
) -> list[str]:
    """Join the user's tables to those of `table`, blank their missing codes, and note that."""
    persons = table.joined_to(table.person_info, person_info)
    items = joined(table.item_info, item_info, "item", table.long and table.long[0])
    by_column = scoring.named().get("missing", ())

    def codes(info: pd.DataFrame) -> dict[str, set[Cell]]:
        # In an indicator, 0 is a value and no code.
        indicators = [x for x in info if x not in by_column and info[x].dropna().isin((0, 1)).all()]
        return {
            name: set() if name in indicators else scoring.missing_tokens(name) for name in info
        }

    table.person_info, of_persons = with_gaps(persons, codes(persons))
    table.item_info, of_items = with_gaps(items, codes(items))
    if not (told := of_persons + of_items):
        return []
    return [
        f"Missing codes became gaps in {listing(told)} too. If they are true values there, give "
        "missing= by item."
    ]


def _blank_declared_gaps(table: Table, layout: Layout) -> None:
    """Blank, in the columns that describe persons, the user-missing values of a file."""
    if declared := layout.attrs.get(USER_MISSING):
        codes = {name: set(map(token, declared.get(name, ()))) for name in table.person_info}
        table.person_info, _ = with_gaps(table.person_info, codes)


def _with_families(
    values: Sequence[np.ndarray], scales: Sequence[Scale], is_count: Sequence[bool]
) -> tuple[Scale, ...]:
    undeclared = [i for i, scale in enumerate(scales) if not scale.levels]
    read = dict(zip(undeclared, read_families([values[i] for i in undeclared]), strict=True))
    counts = [i for i in undeclared if is_count[i]]
    if any(read[i] != "continuous" for i in counts):
        read |= dict.fromkeys(counts)
    return tuple(
        replace(scale, family=read.get(i, "graded" if len(scale.levels) > 2 else "binary"))
        for i, scale in enumerate(scales)
    )


def _add_meanings(
    table: Table, attrs: Mapping[Hashable, Mapping[str, str]], turned: Mapping[str, float]
) -> None:
    """Put the questions' wording and their value labels into the table's `item_info`."""
    if not table.long and (text := attrs.get(COLUMN_TEXT)):
        table.item_info["text"] = [text.get(answers.name) or None for answers in table.columns]
    if any(answers.value_labels for answers in table.columns):
        descriptions = []
        for answers in table.columns:
            labels = answers.value_labels.items()
            description = "; ".join(f"{show(code)} = {label}" for code, label in labels)
            if description and answers.name in turned:
                description = f"Before reversing: {description}"
            descriptions.append(description)
        table.item_info["value_labels"] = descriptions


def _codes(
    numeric: Mapping[str, Column], counts: Collection[str], scoring: Scoring
) -> dict[float, list[str]]:
    others = {name: column for name, column in numeric.items() if name not in counts}
    codes = find_codes(others, {name: scoring.vouched_for(name) for name in others})
    for name in (name for name in numeric if name in counts):
        for code in set(codes_among_counts(numeric[name].values)) - scoring.vouched_for(name):
            codes.setdefault(code, []).append(name)
    return codes


def _scored(
    table: Table, scoring: Scoring, guessed: bool
) -> tuple[list[np.ndarray], list[Scale], list[bool]]:
    """Score the items, and mark the counts. Refuse codes and, among `guessed` items, strangers."""
    values, scales = score(table.columns, scoring, table.persons)
    columns = {x.name: Column(x.rows, own) for x, own in zip(table.columns, values, strict=True)}
    undeclared = [name for name, scale in zip(columns, scales, strict=True) if not scale.levels]
    numeric = {name: columns[name] for name in undeclared}
    counts = count_columns(numeric)
    codes = _codes(numeric, counts, scoring)
    strangers = []
    if guessed:
        judged = without_codes(columns, codes)
        if len(counts) > 2 / 3 * len(columns):
            judged |= {name: as_ratings(judged[name]) for name in counts}
        strangers = find_strangers(judged, scoring.declared)
    # A stranger's own coding can look like missing codes, and then those are beside the point.
    if any(name not in strangers for names in codes.values() for name in names):
        refuse_codes(codes, numeric)
    refuse_strangers(strangers, columns)
    return values, scales, [name in counts for name in columns]


def responses(
    table: AnswerTable,
    *,
    person: str | None = None,
    items: str | Iterable[Cell] | None = None,
    long: tuple[str, str] | None = None,
    exclude: Cells = None,
    missing: Values = (),
    levels: Values = None,
    reverse: Cells = (),
    key: Key | FilePath | KeyFile = None,
    recode: Recoding = None,
    person_info: InfoTable = None,
    item_info: InfoTable = None,
    answer_info: AnswerInfo = None,
    wave: str | None = None,
    wave_order: Sequence[Cell] | None = None,
    covariates: Cells = (),
    time: TimeChoice = None,
    time_limit: TimeLimit = None,
    omitted: Values = None,
) -> Responses:
    """Turn a wide or long table into `Responses`.

    Parameters
    ----------
    table : DataFrame or array
        Persons by items, or one row for each answer. Columns ``id``, ``item`` and ``resp`` are
        taken as long without asking.
    person : str, optional
        The id column. By default it is found by its name, or the index is used.
    items : list of str, or str, optional
        The item columns, or a pattern for them such as ``"q*"`` or ``r"q\\d+"``.
    long : (str, str), optional
        The item and response columns of a long table.
    exclude : list, optional
        The ids of rows to leave out. With it, even empty, a row that is in doubt is a person.
    missing : list, or dict by column
        Values that mean no answer, in items and in the columns that describe persons or items.
    levels : list, or dict by item, optional
        The answers in order, lowest first. Declared levels are kept even if nobody chose them.
    reverse : list of str
        Names of items whose scale runs the other way.
    key : dict by item, sequence in item order, str or path, optional
        The right option, or options, of multiple-choice items. Text is one option for each item
        (``"BDCA"``), the id of the row that holds the key, or the name of a file.
    recode : dict, or dict of dicts by item, optional
        Old value to new value; a new value of None means missing.
    person_info, item_info : DataFrame or path, optional
        More columns that describe persons or items, matched by id or name.
    answer_info : dict, optional
        Covariates that vary from answer to answer, each a table of persons by items under its
        name. A long table's own columns need no option.
    wave : str, optional
        The column of occasions, if persons answered on several. A wide table then has a row for
        each person and wave, and `person_info` one for each person, or for each person and wave.
    wave_order : list, optional
        The waves, earliest first. Numbers, dates, and names such as T1 or pre and post need none.
    covariates : list of str
        Columns that describe persons, and are no items even if they look like them.
    time : str, list, DataFrame or path, optional
        Response times, in any unit: the column of a long table; the columns of a wide one, or a
        pattern such as ``"*_rt"``; or a second table of persons by items.
    time_limit : float or dict by item, optional
        The time at which an item closes, in the same unit. Times from there on are censored.
    omitted : list, or dict by item, optional
        Values that mean that an item was shown and skipped, or ``""`` for a blank. Those in
        `missing`, and other blanks, were never shown.

    Returns
    -------
    Responses

    Raises
    ------
    DataError
        If the table cannot be read without guessing.

    Examples
    --------
    >>> table = lp.example().data.to_frame()
    >>> print(lp.responses(table, items="A*"))
    """
    if isinstance(table, Responses):
        raise DataError("The table is already a Responses. To read it again, use its .to_frame().")
    layout = Layout(
        person,
        items,
        long,
        exclude,
        getattr(table, "attrs", {}),
        wave=wave,
        wave_order=wave_order,
        covariates=list(map(str, as_list(covariates))),
    )
    frame, layout = with_waves_found(as_frame(table), layout)
    layout = with_time_columns(frame, layout, time)
    key, frame, key_row = keys.resolved(key, frame, layout)
    scoring = Scoring(missing, recode, key, levels, omitted)
    parts = taken_apart(frame, replace(layout, key_row=key_row), scoring)
    names = [answers.name for answers in parts.columns]
    if not any(len(answers.rows) for answers in parts.columns):
        aside = [f"{name} ({why})" for name, why in parts.set_aside.items()]
        raise DataError(
            f"No answers were found in the columns {listing(aside or frame.columns)}. Name the "
            "item columns with items=, and check missing=."
        )

    notes = [*layout.attrs.get(READING_NOTES, ()), *case_notes(parts.persons)]
    notes += unmatched_notes(parts.occasions)
    if parts.left_out:
        notes.append(f"Rows that are no persons were left out: {listing(parts.left_out)}.")
    _blank_declared_gaps(parts, layout)
    notes += with_info(parts, person_info, item_info, scoring)
    check_names("covariates", layout.covariates, [*frame, *parts.person_info], "columns")
    scoring = scoring.for_items(
        names, [*parts.person_info, *parts.item_info, *parts.time_columns, "time"]
    )
    values, scales, is_count = _scored(parts, scoring, guessed=items is None)
    notes += keys.scoring_notes(parts, scoring, values, seek_key=not key_row and exclude is None)

    check_names("reverse", as_list(reverse), names)
    given = {"key": scoring.key, "recode": scoring.recode}
    recoded: dict[str, dict[str, float]] = {
        name: {} for name, x in given.items() if x is not None and len(x)
    }
    for i in sorted({names.index(str(name)) for name in as_list(reverse)}):
        before = values[i][:1]
        (values[i], scales[i]) = _reversed(i, values, scales)
        recoded.setdefault("reverse", {})[names[i]] = float((before + values[i][:1]).sum())
    _add_meanings(parts, layout.attrs, recoded.get("reverse", {}))

    keyed = set(scoring.named().get("key", ()))
    person_columns, wave_columns = parts.with_occasions()
    times = times_of(parts, time, scoring, parts.item_info.index)
    data = Responses(
        parts.persons,
        parts.item_info.index,
        np.concatenate([answers.rows for answers in parts.columns], dtype="int32"),
        np.repeat(np.arange(len(names), dtype="int32"), [len(column) for column in values]),
        np.concatenate(values),
        _with_families(values, scales, is_count),
        person_columns,
        parts.item_info,
        parts.set_aside,
        recoded=recoded,
        reading=record_of(parts, scoring, key_row),
        answer_info=answer_info_of(parts, parts.columns, answer_info),
        choices=choices_of(parts.columns, keyed),
        wave_columns=wave_columns,
        times=times,
        time_limits=limits_of(time_limit, times, parts.item_info.index),
        skipped=None if omitted is None else skips_of(parts.columns, parts.item_info.index),
    )
    data = with_time_outs(replace(data, notes=tuple(notes)))
    notes = [*data.notes, *time_notes(data)]
    if omitted is not None and not data.n_skipped:
        notes.append(f"No item has the value {omitted!r} of omitted=.")
    data = with_notes(replace(data, notes=tuple(notes)), keyed)
    candidates = set(frame[parts.long[0]].unique()) if parts.long else frame.columns
    guessed = [
        f"{name} ({why})"
        for name, why in data.set_aside.items()
        if name in candidates and name not in layout.covariates
    ]
    told = [f"Not taken as items: {listing(guessed)}."] if guessed and items is None else []
    for note in (*told, *data.notes):
        warn(note, DataWarning)
    return data


def missing_words(missing: Values) -> set[Cell]:
    """List the tokens that `missing=` names for any column."""
    lists = missing.values() if isinstance(missing, Mapping) else [missing]
    return {token(value) for values in lists for value in as_list(values)}


def _in_parts(path: FilePath, options: dict[str, Any]) -> Responses:
    """Read a sample of a Parquet file's rows, and note where all of them lie."""
    whole_only = ("long", "exclude", "answer_info", "wave", "time", "omitted")
    if unfit := [name for name in whole_only if options.get(name) is not None]:
        raise DataError(f"A table in parts cannot be read with {unfit[0]}=. Read it whole.")
    given: dict[str, object] = {
        name: options[name] for name in ("person_info", "levels") if name in options
    }
    table, parts, n_rows = parquet_in_parts(path, given)
    data = responses(table, **options)
    if len(table) == n_rows:
        return data
    if data.reading["long"]:
        raise DataError("A table in parts needs a row for each person, and this one is long.")
    note = (
        f"These {len(data.persons):,} persons are a random sample of the file's {n_rows:,}. An "
        "approximate fit reads all, and everything else only these."
    )
    return replace(data, parts=parts, notes=(note, *data.notes))


def read_responses(
    path: FilePath,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    in_parts: bool = False,
    **options: Any,
) -> Responses:
    """Read `Responses` from a file.

    Parameters
    ----------
    path : path
        CSV or TSV (also gzipped), .xlsx, SPSS .sav, Stata .dta or .parquet.
    encoding : str, optional
        The encoding of a text file; by default UTF-8, or what its byte-order mark names.
    sheet : str, optional
        The sheet of a workbook in which several hold data.
    header : bool, optional
        Whether the table starts with column names. By default it must, and is refused if its first
        row looks like answers. Without names the columns are ``item1``, ``item2`` and so on.
    in_parts : bool
        For a Parquet file with a row for each person, that is too large to hold. The result has a
        random 100,000 of the persons. ``fit(model, method="approximate")`` uses all, and reads the
        others part by part, on the workers if there is a ``scheduler=``.
    **options
        As for `responses`.

    Returns
    -------
    Responses

    Raises
    ------
    DataError
        If the file cannot be read without guessing.

    Examples
    --------
    >>> data = lp.read_responses("answers.csv", missing=[99])
    >>> print(data)
    """
    if in_parts:
        return _in_parts(path, options)
    missing, omitted = (missing_words(options.get(name, ())) for name in ("missing", "omitted"))
    long = options.get("long") is not None
    data = responses(read_table(path, encoding, sheet, header, missing, long, omitted), **options)
    give_back_freed()
    return data


def as_responses(data: AnswerTable, groups: object = None) -> Responses:
    """Read a table unless that is done, with no option but that a column of `groups` is no item."""
    if isinstance(data, Responses):
        return data
    is_column = isinstance(groups, str) and groups in getattr(data, "columns", ())
    return responses(data, covariates=[str(groups)] if is_column else ())
