"""The `Responses` record: who answered what, stored as observed cells."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Cell, ReadingOptions
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.cells import CellValues, cells_among
from lsirm_pymc.data.limits import LIMITS
from lsirm_pymc.data.parts import FilePart
from lsirm_pymc.errors import listing

SCORED = "lsirm_scored"  # the key of `DataFrame.attrs` under which a table keeps `recoded`


def _or_its_ends(levels: np.ndarray) -> np.ndarray:
    """Keep only the ends of values that are too many to be categories."""
    return levels if len(levels) <= LIMITS["categories in an item"] else levels[[0, -1]]


@dataclass(frozen=True)
class Scale:
    """What is known of one item's answers beyond the values that occur.

    Attributes
    ----------
    family : str or None
        The family read from the values, or None when they leave it in doubt.
    levels : tuple of float
        The ordered categories, if declared. Otherwise the values that occur are the categories.
    labels : tuple
        The user's own answer for each level, where answers are not numbers.
    """

    family: str | None = None
    levels: tuple[float, ...] = ()
    labels: tuple[Cell, ...] = ()

    def label(self, value: float) -> str:
        """Write a stored value as the user wrote it."""
        return str(self.labels[self.levels.index(value)]) if self.labels else f"{value:.12g}"


@dataclass(frozen=True, eq=False, repr=False)
class Responses(Printed):
    """Answers of persons to items. Made by `responses` and `read_responses`.

    Attributes
    ----------
    persons, items : pandas.Index
        Ids and item names, in input order.
    person, item, value : numpy.ndarray
        One entry for each observed cell, sorted by item and then by person. Text answers are
        stored as their rank, from 0.
    scales : tuple of Scale
        One for each item.
    person_info, item_info : pandas.DataFrame
        Columns that describe persons or items.
    set_aside : dict
        Columns that were not taken as items, with the reason.
    notes : tuple of str
        What deserves a second look.
    suspect_reversed : tuple of str
        Items that are probably reverse-keyed.
    simulated : bool
        Whether `simulate` made the answers; figures and reports then say so.
    recoded : dict
        Which of ``reverse``, ``key`` and ``recode`` changed the answers. Under ``reverse``, each
        item has the number from which its answers were subtracted.
    reading : dict
        The options with which the table was read, which `score` applies to new answers.
    parts : tuple
        If the table was read `in_parts`, where its rows lie. The rest then holds only a sample.
    answer_info : pandas.DataFrame
        Columns that vary from answer to answer, with a row for each cell.
    choices : pandas.Categorical or None
        For each cell, the option that was chosen, if its item was read with a key.
    wave_columns : pair of str, or None
        The columns of `person_info` with the id and the wave, if it was read with ``wave=``. Each
        of `persons` is then one respondent at one wave, named as in ``p17:2``.
    times : CellValues or None
        The response times, in the user's unit, if it was read with ``time=``.
    time_limits : tuple of float
        With times, the time at which each item closes, which may be infinite.
    skipped : CellValues or None
        The cells that were shown and not answered, if it was read with ``omitted=``.
    """

    persons: pd.Index
    items: pd.Index
    person: np.ndarray
    item: np.ndarray
    value: np.ndarray
    scales: tuple[Scale, ...]
    person_info: pd.DataFrame
    item_info: pd.DataFrame
    set_aside: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    suspect_reversed: tuple[str, ...] = ()
    simulated: bool = False
    recoded: dict[str, dict[str, float]] = field(default_factory=dict)
    reading: ReadingOptions = field(default_factory=dict)
    parts: tuple[FilePart, ...] = ()
    answer_info: pd.DataFrame = field(default_factory=pd.DataFrame)
    choices: pd.Categorical | None = None
    wave_columns: tuple[str, str] | None = None
    times: CellValues | None = None
    time_limits: tuple[float, ...] = ()
    skipped: CellValues | None = None

    @property
    def cells(self) -> CellValues:
        """The answers."""
        return CellValues(self.person, self.item, self.value)

    @property
    def timed_out(self) -> CellValues | None:
        """The times that reached their item's limit."""
        if self.times is None:
            return None
        limits = np.array(self.time_limits)[self.times.item]
        return self.times.where(self.times.value >= limits)

    @property
    def n_skipped(self) -> int:
        """The number of skipped cells."""
        return 0 if self.skipped is None else len(self.skipped.item)

    @property
    def waves(self) -> pd.Index:
        """The waves that have a row, earliest first; none if the table has no column of them."""
        if self.wave_columns is None:
            return pd.Index([], name="wave")
        column = self.person_info[self.wave_columns[1]]
        return column.cat.remove_unused_categories().cat.categories.rename("wave")

    @cached_property
    def respondents(self) -> tuple[np.ndarray, pd.Index]:
        """Each row's respondent, and their ids. Without waves, each row is its own."""
        if self.wave_columns is None:
            return np.arange(len(self.persons)), self.persons
        return pd.factorize(self.person_info[self.wave_columns[0]])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of persons and items."""
        return len(self.persons), len(self.items)

    @property
    def missing_share(self) -> float:
        """The share of person-item cells with no answer."""
        return 1 - len(self.value) / (len(self.persons) * len(self.items))

    @property
    def families(self) -> pd.Series:
        """The family read from each item's values; missing where they leave it in doubt."""
        return pd.Series([scale.family for scale in self.scales], self.items, name="family")

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.item, np.arange(len(self.items) + 1, dtype=self.item.dtype))

    def cells_of(self, item: int) -> slice:
        """Locate the cells of the item at this position."""
        return slice(self._starts[item], self._starts[item + 1])

    @cached_property
    def levels(self) -> tuple[np.ndarray, ...]:
        """Each item's ordered values: the declared ones, or else those that occur."""
        return tuple(
            np.array(scale.levels) if scale.levels else np.unique(self.value[self.cells_of(i)])
            for i, scale in enumerate(self.scales)
        )

    @cached_property
    def informative(self) -> np.ndarray:
        """Mark the items whose answers differ between persons."""
        answers = (self.value[self.cells_of(i)] for i in range(len(self.items)))
        return np.array([len(values) > 0 and (values != values[0]).any() for values in answers])

    @cached_property
    def item_notes(self) -> pd.Series:
        """Why an item carries no information; empty text for the others."""
        notes = np.select(
            [self.informative, np.diff(self._starts) > 0],
            ["", "no information: all answers alike"],
            "no answers",
        )
        return pd.Series(notes.tolist(), self.items, name="note")

    @cached_property
    def person_notes(self) -> pd.Series:
        """Why the prior sets a person's place; empty text for the others."""
        return self.person_notes_given(self)

    def person_notes_given(self, known: Responses) -> pd.Series:
        """Give `person_notes` by what the `known` answers to the same items show of those."""
        answers, lowest, highest = np.zeros((3, len(self.persons)), "int32")
        for i in np.flatnonzero(known.informative).tolist():
            who = self.person[self.cells_of(i)]
            value = self.value[self.cells_of(i)]
            answers[who] += 1
            lowest[who] += value <= known.levels[i][0]
            highest[who] += value >= known.levels[i][-1]
        notes = np.select(
            [answers == 0, answers == 1, lowest == answers, highest == answers],
            ["no answers", "one answer", "all lowest", "all highest"],
            "",
        )
        return pd.Series(notes, self.persons, name="note")

    @cached_property
    def n_answers(self) -> np.ndarray:
        """The number of each person's answers."""
        return self._by_person(None).astype(int)

    def answering(self, items: Iterable[int]) -> np.ndarray:
        """Give the positions of the persons who answered any of these items."""
        answered = np.zeros(len(self.persons), bool)
        for item in items:
            answered[self.person[self.cells_of(item)]] = True
        return np.flatnonzero(answered)

    def _by_person(self, weights: np.ndarray | None) -> np.ndarray:
        """Sum over each person's cells, item by item, since `np.bincount` would copy all."""
        total = np.zeros(len(self.persons))
        for cells in map(self.cells_of, range(len(self.items))):
            total[self.person[cells]] += 1 if weights is None else weights[cells]
        return total

    def tallies(self, known: Responses) -> pd.DataFrame:
        """Give each person's ``sum_score``, ``n`` and ``note``, by the `known` answers' ranges."""
        sums = np.where(self.n_answers, self._by_person(self.value), np.nan)
        columns = {"sum_score": sums, "n": self.n_answers, "note": self.person_notes_given(known)}
        return pd.DataFrame(columns, self.persons)

    def to_array(self) -> np.ndarray:
        """Return persons by items as numbers (text answers as ranks), NaN where missing."""
        table = np.full(self.shape, np.nan)
        table[self.person, self.item] = self.value
        return table

    def to_frame(self) -> pd.DataFrame:
        """Return persons by items in the user's own values, NaN where missing."""
        frame = self.labelled(self.to_array())
        if self.recoded:
            frame.attrs[SCORED] = self.recoded
        return frame

    def time_frame(self) -> pd.DataFrame:
        """Return persons by items of response times, NaN where there is none."""
        table = np.full(self.shape, np.nan)
        if self.times is not None:
            table[self.times.person, self.times.item] = self.times.value
        return pd.DataFrame(table, self.persons, self.items)

    def labelled(self, table: np.ndarray) -> pd.DataFrame:
        """Turn a persons-by-items array of stored values into the user's own values."""
        frame = pd.DataFrame(table, self.persons, self.items)
        for name, scale in zip(self.items, self.scales, strict=True):
            if scale.labels:
                frame[name] = frame[name].map(dict(zip(scale.levels, scale.labels, strict=True)))
        return frame

    def with_values(self, value: np.ndarray) -> Responses:
        """Return the same cells and categories with other answers in them."""
        scales = tuple(
            replace(scale, levels=tuple(levels.tolist()))
            if np.isin(value[self.cells_of(i)], levels).all()
            else replace(scale, levels=())
            for i, (scale, levels) in enumerate(zip(self.scales, self.levels, strict=True))
        )
        return replace(
            self, value=value, scales=scales, notes=(), suspect_reversed=(), choices=None
        )

    def of_persons(self, rows: np.ndarray) -> Responses:
        """Return the persons at these increasing positions, with every item's categories."""
        cells = []
        owners = []
        for item in range(len(self.items)):
            of_item = self.cells_of(item)
            found, owner = cells_among(self.person[of_item], rows, len(self.persons))
            cells.append(of_item.start + found)
            owners.append(owner)
        chosen = np.concatenate(cells)
        info = self.answer_info
        scales = tuple(
            replace(scale, levels=tuple(_or_its_ends(levels).tolist()))
            for scale, levels in zip(self.scales, self.levels, strict=True)
        )
        return replace(
            self,
            persons=self.persons[rows],
            person=np.concatenate(owners, dtype="int32"),
            item=self.item[chosen],
            value=self.value[chosen],
            scales=scales,
            person_info=self.person_info.iloc[rows],
            parts=(),
            answer_info=info.iloc[chosen].reset_index(drop=True) if info.shape[1] else info,
            choices=None if self.choices is None else self.choices[chosen],
            times=None if self.times is None else self.times.of_persons(rows),
            skipped=None if self.skipped is None else self.skipped.of_persons(rows),
        )

    def sample(self, n_persons: int, rng: np.random.Generator) -> Responses:
        """Return at most so many random persons, in their order."""
        return self.of_persons(np.sort(rng.permutation(len(self.persons))[:n_persons]))

    def one_wave_each(self, rng: np.random.Generator) -> Responses:
        """Return one random row of each respondent, with answers if they gave any."""
        order = np.lexsort((rng.random(len(self.persons)), self.n_answers == 0))
        _, first = np.unique(self.respondents[0][order], return_index=True)
        return replace(self.of_persons(np.sort(order[first])), wave_columns=None)

    def outline(self) -> Responses:
        """Return the same persons and items, with one cell for each distinct answer."""
        answers = (self.value[self.cells_of(i)] for i in range(len(self.items)))
        values = [_or_its_ends(np.unique(of_item)) for of_item in answers]
        item = np.repeat(np.arange(len(values)), list(map(len, values)))
        bare = replace(self, parts=(), answer_info=pd.DataFrame(), choices=None)
        bare = replace(bare, times=None, skipped=None)
        return replace(bare, person=0 * item, item=item, value=np.concatenate(values))

    def describe(self) -> list[str]:
        """Tell what was read, one fact to a line."""
        kinds = Counter(scale.family or "family in doubt" for scale in self.scales)
        origin = " (simulated)" if self.simulated else ""
        rows = f"{len(self.persons):,} persons"
        if self.wave_columns:
            rows = f"{len(self.persons):,} rows of {len(self.respondents[1]):,} persons"
        lines = [
            f"{rows} x {len(self.items):,} items, "
            f"{self.missing_share:.1%} of the cells missing{origin}",
            f"Items: {listing(self.items)}",
            "Families: " + ", ".join(f"{count} {kind}" for kind, count in kinds.items()),
        ]
        if self.wave_columns:
            sizes = self.person_info[self.wave_columns[1]].value_counts()
            in_order = (f"{wave} ({sizes[wave]:,} rows)" for wave in self.waves)
            lines.append(f"Waves, earliest first: {listing(in_order, 20)}")
        if self.times is not None and (timed_out := self.timed_out) is not None:
            median = np.median(self.times.value)
            lines.append(f"Times: {len(self.times.value):,}, with a median of {median:,.6g}")
            if np.isfinite(self.time_limits).any():
                lines[-1] += f"; {len(timed_out.value):,} are at the limit"
        if self.skipped is not None:
            lines.append(f"Skipped: {self.n_skipped:,} cells")
        if turned := self.recoded.get("reverse"):
            lines.append(f"Reversed: {listing(turned, 30)}")
        for reason in dict.fromkeys(self.set_aside.values()):
            names = [name for name, why in self.set_aside.items() if why == reason]
            lines.append(f"Set aside ({reason}): {listing(names)}")
        marked = Counter(note for note in self.person_notes if note)
        if marked:
            counts = ", ".join(f"{count} with {note}" for note, count in marked.items())
            lines.append(f"Persons placed mostly by the prior: {counts}")
        return lines + [f"Note: {note}" for note in self.notes]

    def blocks(self) -> Sequence[Block]:
        return ["Responses: " + "\n  ".join(self.describe())]


type AnswerTable = Responses | pd.DataFrame | np.ndarray
