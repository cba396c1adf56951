"""One column's raw answers, with each distinct spelling read once."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Cell
from lsirm_pymc.errors import DataError

_BLANKS = {"", ".", "na", "n/a", "nan", "null", "<na>", "#n/a", "#null!"}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CHOICES = re.compile(r"[1-9]\d?(\s*[,;|]\s*[1-9]\d?)+")
_BETWEEN_CHOICES = re.compile(r"\s*[,;|]\s*")
_MOST_CHOICES = 20
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def parse(raw: Cell) -> Cell:
    """Read a cell as a float, a bool, trimmed text, or None for a blank."""
    if isinstance(raw, bool | np.bool_):
        return bool(raw)
    if pd.isna(raw):
        return None
    if isinstance(raw, Real):
        return float(raw) if np.isfinite(float(raw)) else str(raw)
    text = unicodedata.normalize("NFC", str(raw)).strip()
    plain = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(plain):
        return parse(float(plain.replace(",", ".")))
    return None if text.casefold() in _BLANKS else text


def token(raw: Cell) -> Cell:
    """Reduce an answer to a form in which its spellings compare equal."""
    value = parse(raw)
    return value if value is None or isinstance(value, float) else str(value).casefold()


def show(value: Cell) -> str:
    """Write an answer as it would be typed in Python."""
    return f"{value:.12g}" if isinstance(value, float) else repr(value)


def descriptive(column: pd.Series, labels: Mapping[Cell, str]) -> pd.Series:
    """Give a column that is not an item its natural type."""
    if labels:
        return column.map(lambda value: labels.get(value, value))
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    column = column.astype(object)
    parsed = {raw: parse(raw) for raw in column.dropna().unique()}
    texts = [raw for raw in parsed if isinstance(raw, str)]
    is_code = any(re.match(r"0\d", text) for text in texts) or _numbered_choices(texts)
    if is_code or not all(value is None or isinstance(value, float) for value in parsed.values()):
        blanks = [raw for raw, value in parsed.items() if value is None]
        return column.mask(column.isin(blanks)).infer_objects()
    numbers = column.map(parsed).astype(float)
    whole = (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
    return numbers.astype("int64") if whole else numbers


def _numbered_choices(spellings: Iterable[Cell]) -> set[str]:
    """Find cells such as 1,3 that list choices, where the comma is no decimal mark.

    Choices rise, and decimals would not always; halves are decimals.
    """
    listed = {x for x in spellings if isinstance(x, str) and _BETWEEN_CHOICES.search(x)}
    if not all(_CHOICES.fullmatch(text.strip()) for text in listed):
        return set()
    choices = [list(map(int, _BETWEEN_CHOICES.split(text))) for text in listed]
    rising = all(x == sorted(set(x)) and x[-1] <= _MOST_CHOICES for x in choices)
    halves = all(len(x) == 2 and x[1] == 5 for x in choices)
    return listed if rising and not halves else set()


@dataclass(frozen=True, eq=False)
class Answers:
    """The cells of one column that are not blank.

    Person ``rows[k]`` gave ``distinct[codes[k]]``. `order` holds the categories of an ordered
    categorical, and `value_labels` the meaning of codes in an SPSS or Stata file. The persons
    `skipped` were shown the item, and gave no answer.
    """

    name: str
    rows: np.ndarray
    codes: np.ndarray
    distinct: list[Cell]
    order: tuple[Cell, ...] = ()
    value_labels: Mapping[Cell, str] = field(default_factory=dict)
    ambiguous: str | None = None
    skipped: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def of(
        cls,
        name: str,
        column: pd.Series,
        rows: np.ndarray | None = None,
        value_labels: Mapping[Cell, str] | None = None,
    ) -> Self:
        """Read a column whose cells belong to the persons `rows`, by default one each."""
        try:
            codes, spellings = pd.factorize(column)
        except TypeError as error:
            raise DataError(
                f"Column {name!r} holds lists or tables. Give one answer a cell."
            ) from error
        rows = np.arange(len(column), dtype="int32") if rows is None else rows
        ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
        spellings = spellings.tolist()
        choices = _numbered_choices(spellings) if len(spellings) < 2000 else set()
        commas = [text.strip() for text in spellings if isinstance(text, str) and "," in text]
        return cls(
            name,
            rows[codes >= 0],
            codes[codes >= 0],
            spellings,
            tuple(map(parse, column.cat.categories)) if ordered else (),
            value_labels or {},
            commas[0] if commas and all(map(_THOUSANDS.fullmatch, commas)) else None,
        ).replaced([text.strip() if text in choices else parse(text) for text in spellings])

    def replaced(self, values: list[Cell]) -> Self:
        """Put `values` in place of the distinct answers. None drops an answer's cells."""
        first: dict[Cell, int] = {}
        distinct: list[Cell] = []
        new_code = np.full(len(values), -1, np.min_scalar_type(-1 - len(values)))
        for old, value in enumerate(values):
            if value is not None:
                key = value if isinstance(value, float) else str(value).casefold()
                if key not in first:
                    first[key] = len(distinct)
                    distinct.append(value)
                new_code[old] = first[key]
        codes = new_code[self.codes]
        return replace(self, rows=self.rows[codes >= 0], codes=codes[codes >= 0], distinct=distinct)

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each cell as a number, NaN where it is not one."""
        known = [value if isinstance(value, float) else np.nan for value in self.distinct]
        return np.array(known, float)[self.codes]

    @cached_property
    def is_text(self) -> bool:
        """Whether most cells are not numbers."""
        return bool(2 * np.isnan(self.numbers).sum() > len(self.codes))

    @cached_property
    def holds_lists(self) -> bool:
        """Whether many cells list several choices, most of which also occur elsewhere."""
        if len(self.distinct) > 500:
            return False
        parts = [
            list(map(token, _BETWEEN_CHOICES.split(value))) if isinstance(value, str) else [value]
            for value in self.distinct
        ]
        uses = Counter(part for choices in parts for part in choices)
        is_list = np.array([len(x) > 1 and all(uses[part] > 1 for part in x) for x in parts], bool)
        return bool(is_list.sum() > 1 and is_list[self.codes].mean() > 0.1)
