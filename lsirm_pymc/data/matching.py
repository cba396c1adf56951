"""Reading new persons' answers as a fit's data were read, onto its items and scales.

Nothing here depends on who else is in the new table.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, Cell, Labels, ReadingOptions
from lsirm_pymc.data import keys
from lsirm_pymc.data.answers import Answers, parse, show, token
from lsirm_pymc.data.by_answer import AnswerInfo, answer_info_of
from lsirm_pymc.data.files import read_table
from lsirm_pymc.data.gaps import skips_of
from lsirm_pymc.data.ids import as_text, is_positional
from lsirm_pymc.data.parts import FilePart
from lsirm_pymc.data.record import scoring_of
from lsirm_pymc.data.responses import SCORED, AnswerTable, Responses
from lsirm_pymc.data.scoring import Scoring, as_list
from lsirm_pymc.data.shapes import (
    Layout,
    Table,
    as_frame,
    long_columns,
    long_items,
    row_labels,
    select,
    taken_apart,
    with_waves_found,
)
from lsirm_pymc.data.tables import missing_words, with_info
from lsirm_pymc.data.time_checks import refuse_other_unit, with_time_outs
from lsirm_pymc.data.times import times_of, with_time_columns
from lsirm_pymc.errors import DataError, DataWarning, listing, warn

type Options = ReadingOptions

_OF_FILES = ("encoding", "sheet", "header")
_OF_LAYOUT = ("person", "items", "long", "exclude")
_OF_SCORING = ("missing", "recode", "key", "levels", "reverse", "omitted")
_OF_INFO = ("person_info", "item_info", "answer_info", "covariates")
_OPTIONS = (*_OF_FILES, *_OF_LAYOUT, *_OF_SCORING, *_OF_INFO, "wave", "wave_order", "time")


def _differs(option: str, names: list[str]) -> DataError:
    return DataError(
        f"{option}= differs from the one that the fit's data were read with, in {listing(names)}. "
        f"Leave it out, as the fit's own is applied, or pass {option}=None if the new answers are "
        "already so scored."
    )


def _scoring(known: Responses, given: Options, items: list[str]) -> Scoring:
    """Take the fit's options, less those that are `given` as None, with any further codes."""
    own = scoring_of(known.reading)
    new = Scoring(given.get("missing"), given.get("recode"), given.get("key"), given.get("levels"))
    if new.key is not None and "key" not in new.named():
        in_order = items if len(new.key) == len(items) else list(known.items)
        new = replace(new, key=Scoring(key=new.key).for_items(in_order).key)
    for option in {"key", "recode"} & set(known.recoded) - set(known.reading) - set(given):
        raise DataError(
            f"The fit's answers were read with {option}=, which a fit of format 1 does not hold. "
            f"Pass the same, or {option}=None if the new answers are already so scored."
        )

    key = own.key_tokens(items)
    new_key = new.key_tokens(items)
    other = [name for name in items if name in new_key and new_key[name] != key.get(name)]
    if other and ("key" in known.reading or "key" not in known.recoded):
        raise _differs("key", other)
    recode = {name: own.changes(name) | new.changes(name) for name in items}
    if other := [name for name in items if recode[name] | own.changes(name) != recode[name]]:
        raise _differs("recode", other)

    def is_applied(option: str) -> bool:
        return given.get(option, True) is not None

    columns = [*items, *known.person_info, *known.reading.get("time", ()), "time"]
    missing = {name: own.missing_tokens(name) | new.missing_tokens(name) for name in columns}
    if "missing" not in own.named() | new.named():
        missing = own.missing_tokens("") | new.missing_tokens("")  # type: ignore[assignment]
    already_scored = "key" in known.recoded and not is_applied("key")
    return Scoring(
        missing if is_applied("missing") and not already_scored else new.missing,
        recode if is_applied("recode") and not already_scored else None,
        {x: right for x, right in (key | new_key).items() if x in items and is_applied("key")},
        new.levels,
        given.get("omitted", None if already_scored else own.omitted),
    )


def _pivots(known: Responses, given: Options, items: list[str]) -> dict[str, float]:
    """Give the number from which each reversed item's answers are subtracted."""
    pivots = known.recoded.get("reverse", {})
    if "reverse" not in given:
        return pivots
    turned = set(map(str, as_list(() if given["reverse"] is None else given["reverse"])))
    if turned and (other := sorted((turned ^ set(pivots)) & set(items))):
        raise _differs("reverse", other)
    return pivots if turned else {}


def _none_of(known: Responses, names: Labels) -> DataError:
    return DataError(
        f"The new data have none of the fit's items ({listing(known.items)}); they have "
        f"{listing(names)}. Items are matched by name."
    )


def _refuse_renamed(known: Responses, others: Mapping[str, Answers], absent: list[str]) -> None:
    """Refuse columns that hold answers under a name that the fit lacks, while items are absent."""
    own = scoring_of(known.reading)
    answers = set(map(token, known.reading.get("options", ())))
    low = np.inf
    high = -np.inf
    for i in known.items.get_indexer(absent):
        answers |= {*map(token, known.scales[i].labels), *own.changes(known.items[i])}
        low = known.levels[i].min(initial=low)
        high = known.levels[i].max(initial=high)

    def holds_answers(column: Answers) -> bool:
        fits = np.array([token(value) in answers for value in column.distinct], bool)[column.codes]
        return bool(
            (fits | ((low <= column.numbers) & (column.numbers <= high))).sum() > len(fits) / 2
        )

    described = {*known.set_aside, *known.person_info}
    if renamed := [
        name for name, x in others.items() if name not in described and holds_answers(x)
    ]:
        raise DataError(
            f"The new data lack the fit's items {listing(absent)}, and have answers in "
            f"{listing(renamed)}, which the fit does not know. Rename them to match, or name the "
            "columns to use with items=."
        )


def _with_waves(layout: Layout, frame: pd.DataFrame, known: Responses, given: Options) -> Layout:
    """Take the column of waves that was `given`, or else the fit's own."""
    wave = given.get("wave")
    order = given.get("wave_order")
    if known.wave_columns:
        if wave is None and known.wave_columns[1] in (*frame.columns, *frame.index.names):
            wave = known.wave_columns[1]
        if wave is not None and order is None:
            order = list(known.waves)
    return replace(layout, wave=wave, wave_order=order)


def _from_table(
    table: AnswerTable, known: Responses, given: ReadingOptions
) -> tuple[Table, Scoring]:
    record = known.reading
    if isinstance(table, str | os.PathLike):
        missing = missing_words(record.get("missing", ())) | missing_words(given.get("missing", ()))
        encoding, sheet, header = map(given.get, _OF_FILES)
        omitted = missing_words(given.get("omitted", record.get("omitted", ())))
        table = read_table(table, encoding, sheet, header, missing, omitted=omitted)
    attrs = getattr(table, "attrs", {})
    frame = as_frame(table)
    for option in attrs.get(SCORED, ()):
        given.setdefault(option, None)
    layout = Layout(
        given.get("person"), given.get("items"), given.get("long"), given.get("exclude"), attrs
    )
    if layout.person is None and record.get("person") in frame:
        layout = replace(layout, person=record["person"])
    if layout.long is None and record.get("long") and set(record["long"]) <= set(frame):
        layout = replace(layout, long=record["long"])
    frame, layout = with_waves_found(frame, _with_waves(layout, frame, known, given))
    own_times = [name for name in record.get("time", ()) if name in frame]
    layout = with_time_columns(frame, layout, given.get("time", own_times or None))
    if "key" in given:
        given["key"], frame, _ = keys.resolved(given["key"], frame, layout)
    elif record.get("key_row"):
        row, frame, found = keys.resolved(record["key_row"], frame, layout)
        given |= {"key": row} if found else {}

    roles = long_columns(frame, layout.person, layout.long)
    if roles:
        of_row = long_items(frame, roles[1], layout.labels)
        names = list(of_row.unique())
    else:
        id_name, _ = row_labels(frame, replace(layout, items=known.items))
        names = [name for name in frame.columns if name not in (id_name, layout.wave)]
        names = [name for name in names if name not in layout.time_columns]
    chosen = names if layout.items is None else select(layout.items, names)
    items = list(known.items.intersection(chosen, sort=False))
    if not items:
        raise _none_of(known, names)
    unknown = [name for name in chosen if name not in known.items]
    if unknown and len(absent := known.items.difference(items, sort=False)):
        cells = {x: frame[roles[2]][of_row == x] if roles else frame[x] for x in unknown}
        _refuse_renamed(known, {x: Answers.of(x, cells[x]) for x in unknown}, list(absent))
    if roles and (unused := [name for name in unknown if name not in known.set_aside]):
        warn(f"Not in the fit, so not used: {listing(unused)}.", DataWarning)

    scoring = _scoring(known, given, items)
    parts = taken_apart(frame, replace(layout, items=items), scoring)
    if parts.left_out:
        warn(f"Rows that are no persons were left out: {listing(parts.left_out)}.", DataWarning)
    return parts, scoring


def _from_responses(
    new: Responses, known: Responses, given: ReadingOptions
) -> tuple[Table, Scoring]:
    """Undo any reversing, and leave to do only what has not been done to these answers."""
    items = [name for name in known.items if name in new.items]
    if not items:
        raise _none_of(known, new.items)
    done = scoring_of(new.reading)
    undone = new.recoded.get("reverse", {})
    _scoring(
        known, given | {x: getattr(done, x) for x in ("key", "recode") if x in new.recoded}, items
    )
    for option in {"key", "recode"} & set(new.recoded):
        given[option] = None
    if undone:
        given["reverse"] = list(undone)

    def answers_of(name: str) -> Answers:
        cells = new.cells_of(k := new.items.get_loc(name))
        scale = new.scales[k]
        values = undone[name] - new.value[cells] if name in undone else new.value[cells]
        distinct, codes = np.unique(values, return_inverse=True)
        labels = dict(zip(scale.levels, scale.labels, strict=False))
        spelled = [labels.get(x, x) for x in distinct.tolist()]
        answers = Answers(name, new.person[cells], codes, spelled)
        if new.skipped is None:
            return answers
        return replace(answers, skipped=new.skipped.column(k).index.to_numpy())

    if len(unknown := new.items.difference(known.items, sort=False)):
        if len(absent := known.items.difference(items, sort=False)):
            _refuse_renamed(known, {name: answers_of(name) for name in unknown}, list(absent))
        warn(f"Not in the fit, so not used: {listing(unknown)}.", DataWarning)
    scoring = _scoring(known, given, items)
    columns = [scoring.cleaned(answers_of(name)) for name in items]
    no_info = pd.DataFrame(index=pd.Index(items))
    id_name = new.reading.get("person")
    has_ids = not is_positional(new.persons)
    table = Table(new.persons, columns, new.person_info, no_info, {}, id_name, has_ids=has_ids)
    if new.wave_columns:
        table.occasions = new.person_info[list(new.wave_columns)]
    if new.times is not None:
        table.times = {name: new.times.column(new.items.get_loc(name)) for name in items}
    if new.answer_info.shape[1]:
        cells = {name: new.cells_of(new.items.get_loc(name)) for name in items}
        table.answer_info = {
            name: new.answer_info[at].set_axis(new.person[at]) for name, at in cells.items()
        }
    return table, scoring


def _stored(answers: Answers, known: Responses, scoring: Scoring) -> tuple[Array, list[Cell]]:
    """Turn an item's distinct answers into the fit's values, or NaN, and list the possible ones."""
    i = known.items.get_loc(answers.name)
    scale = known.scales[i]
    tokens = list(map(token, answers.distinct))
    if (right := scoring.of("key", answers.name)) is not None:
        options = known.reading.get("options", answers.distinct)
        possible = {*map(token, options), *right}
        return np.array([x in right if x in possible else np.nan for x in tokens], float), options
    labels = scale.labels
    if (levels := scoring.of("levels", answers.name)) is not None:
        in_words = not all(isinstance(parse(level), float) for level in as_list(levels))
        if in_words and set(map(token, levels)) != set(map(token, labels)):
            labels = tuple(levels)
        elif labels and list(map(token, levels)) != list(map(token, labels)):
            raise _differs("levels", [answers.name])
    if not labels:
        numbers = [x if isinstance(x, float) else np.nan for x in answers.distinct]
        return np.array(numbers, float), known.levels[i].tolist()
    if len(labels) != len(known.levels[i]):
        raise _differs("levels", [answers.name])
    rank = dict(zip(map(token, labels), known.levels[i], strict=True))
    meanings = [token(answers.value_labels.get(value)) for value in answers.distinct]
    ranks = [rank.get(x, rank.get(y, np.nan)) for x, y in zip(tokens, meanings, strict=True)]
    return np.array(ranks, float), list(labels)


def _values(
    answers: Answers, known: Responses, scoring: Scoring, pivot: float | None, categorical: bool
) -> Array:
    """Give an item's cells on the fit's scale, and refuse an answer that has no place there."""
    values, possible = _stored(answers, known, scoring)
    values = values if pivot is None else pivot - values
    levels = known.levels[known.items.get_loc(answers.name)]
    if len(levels) == 1 or known.families[answers.name] == "count":
        unknown = np.isnan(values)  # the fit learned nothing from this item, or it has no end
    elif categorical:
        nearest = levels[np.abs(values[:, None] - levels).argmin(axis=1)]
        unknown = ~np.isclose(values, nearest)
        values = nearest
    else:
        span = np.ptp(levels)
        possible = [levels[0], "to", levels[-1]]
        unknown = ~((levels[0] - span <= values) & (values <= levels[-1] + span))
    if unknown.any():
        message = (
            f"Item {answers.name!r} has the answer {show(answers.distinct[unknown.argmax()])}, "
            f"which is not among the fit's ({listing(map(as_text, possible), 12)}). Pass it in "
            "missing= or recode=."
        )
        if scoring.key:
            message += " If the answers are already scored, pass key=None."
        raise DataError(message)
    return values[answers.codes]


def matched(
    table: AnswerTable, known: Responses, categorical: Array, **reading: object
) -> Responses:
    """Put new answers on the items of `known`, in its order and with its categories."""
    if unknown := sorted(set(reading) - set(_OPTIONS)):
        raise TypeError(f"score has no option {unknown}. It takes those of read_responses.")
    if isinstance(table, Responses):
        parts, scoring = _from_responses(table, known, reading)
    else:
        parts, scoring = _from_table(table, known, reading)
    with_info(parts, reading.get("person_info"), None, scoring)
    pivots = _pivots(known, reading, [answers.name for answers in parts.columns])

    cells = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    columns = [x for x in parts.columns if len(known.levels[known.items.get_loc(x.name)])]
    for answers in columns:
        i = known.items.get_loc(answers.name)
        values = _values(answers, known, scoring, pivots.get(answers.name), categorical[i])
        cells.append((answers.rows, np.full(len(values), i), values))
    person, item, value = map(np.concatenate, zip(*cells, strict=True))
    # A continuous item keeps just the ends of its range, which mark it as one that was fitted.
    scales = tuple(
        replace(
            scale, levels=tuple((levels if whole or len(levels) < 2 else levels[[0, -1]]).tolist())
        )
        for scale, levels, whole in zip(known.scales, known.levels, categorical, strict=True)
    )
    info, wave_columns = parts.with_occasions()
    new = Responses(parts.persons, known.items, person, item, value, scales, info, known.item_info)
    given = cast(AnswerInfo, reading.get("answer_info"))
    times = None
    if known.times is not None:
        times = times_of(parts, reading.get("time"), scoring, known.items)
        if times is not None:
            refuse_other_unit(times, known.times)
    new = replace(
        new,
        answer_info=answer_info_of(parts, columns, given),
        wave_columns=wave_columns,
        times=times,
        time_limits=known.time_limits,
        skipped=None if known.skipped is None else skips_of(columns, known.items),
    )
    return with_time_outs(new, known)


def matched_part(part: FilePart, sample: Responses, categorical: Array) -> Responses:
    """Read a part of a file as its `sample` was read."""
    try:
        return matched(part.read(), sample, categorical, items=list(sample.items), **part.options)
    except DataError as error:
        error.add_note(f"That is in {part.path.name}, from row {part.first + 1:,} on.")
        raise
