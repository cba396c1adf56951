"""Refusing columns that do not fit with the rest, by their scale, their name and their answers.

The less a column is like the others in scale and name, the more clearly it must be related to them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from enum import Enum
from functools import cached_property

import numpy as np
from scipy import stats

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data import names as naming
from lsirm_pymc.data.family_rule import MOST_GRADED, like_items
from lsirm_pymc.data.relations import Column, relation, sampled_table, standardised
from lsirm_pymc.errors import DataError, listing

_MAJORITY = 0.6
_SKEWED = 0.5
_MOST_COMPARED = 400  # of the items, and again of the suspects
_FEWEST_PERSONS = 15


class _Suspicion(Enum):
    """When a column counts as a stranger."""

    ALWAYS = "always"
    UNLESS_LIKE_AN_ITEM = "unless it is related to the rest as closely as an item is"
    UNLESS_RELATED = "unless it is clearly related to the rest"
    IF_UNRELATED = "if it is clearly less related than an item is"
    IF_WHOLLY_UNRELATED = "if that is beyond doubt"


class _Instrument:
    """What most of the columns are like."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns = columns
        names = list(columns)
        self.levels = {name: np.unique(column.values) for name, column in columns.items()}
        self.series = naming.in_series(names)
        self.forms = Counter(map(naming.form, names))
        blocks = [[names[i] for i in b] for b in like_items([x.values for x in columns.values()])]
        self.block_size = {name: len(block) for block in blocks for name in block}
        self.times = self._times(blocks)
        largest = max((block for block in blocks if block[0] not in self.times), key=len)
        self.main = set(largest)
        ends = [self.levels[name][[0, -1]] for name in self.main]
        self.low, self.high = np.median(ends, axis=0)
        self.main_form = Counter(map(naming.form, self.main)).most_common(1)[0][0]
        self.companions = naming.companions(names)
        judged = len(names) - len(self.times)
        self.numbered = len(self.series - self.times) >= _MAJORITY * judged
        self.formed = sum(n for n in self.forms.values() if n > 1) >= _MAJORITY * len(names)

    def _is_fine(self, name: str) -> bool:
        return len(self.levels[name]) > MOST_GRADED

    def _times(self, blocks: list[list[str]]) -> set[str]:
        """Find blocks of positive, skewed measurements beside scored items of another name."""
        scored = [name for name in self.columns if not self._is_fine(name)]
        if len(scored) < 3:
            return set()
        times = set()
        forms = set(map(naming.form, scored))
        for block in blocks:
            values = [self.columns[name].values for name in block]
            if all(map(self._is_fine, block)) and min(x.min() for x in values) >= 0:
                named_apart = naming.form(block[0]) not in forms
                skew = np.median([stats.skew(x) for x in values])
                slider = max(x.max() for x in values) == 100 and not (values[0] % 1).any()
                if skew > (_SKEWED if named_apart else 2 * _SKEWED) and not slider:
                    times.update(block)
        return times

    def _is_row_number(self, name: str) -> bool:
        levels = self.levels[name]
        each_once = len(levels) == len(self.columns[name].values) > 20
        return each_once and bool((np.diff(levels) == 1).all())

    def _has_own_coding(self, name: str) -> bool:
        """Tell whether a column counts a few categories from 0 or 1, unlike the main scale."""
        levels = self.levels[name]
        if (levels[0], levels[-1]) == (self.low, self.high) or levels[0] not in (0, 1):
            return False
        return len(levels) == 2 or levels[-1] <= self.high - 2

    def _top_is_common(self, name: str) -> bool:
        return np.mean(self.columns[name].values == self.levels[name][-1]) > 0.15

    def _of_numbered(self, name: str) -> _Suspicion | None:
        form = naming.form(name)
        levels = self.levels[name]
        on_the_scale = (levels[0], levels[-1]) == (self.low, self.high)
        if self.block_size[name] == 1 and self._is_fine(name):
            return _Suspicion.ALWAYS
        if "___" in name and "___" not in self.main_form:  # REDCap's mark of a check box
            return _Suspicion.ALWAYS
        if self.formed and self.forms[form] == 1 and naming.ends_in_word(form):
            return _Suspicion.UNLESS_RELATED if on_the_scale else _Suspicion.ALWAYS
        if self._has_own_coding(name):
            like_a_code = levels[0] == 1 or self.block_size[name] == 1
            like_a_score = levels[0] == self.low == 0 or self.block_size[name] > 2 == len(levels)
            is_item = form == self.main_form and like_a_score
            sure = like_a_code and self._top_is_common(name) and not is_item
            return _Suspicion.UNLESS_RELATED if sure else _Suspicion.IF_UNRELATED
        if form == self.main_form:
            return None
        return _Suspicion.IF_WHOLLY_UNRELATED if name in self.main else _Suspicion.IF_UNRELATED

    def _of_named(self, name: str) -> _Suspicion | None:
        levels = self.levels[name]
        if naming.plain(name) in naming.PERHAPS_PERSONAL | naming.TOTAL:
            return _Suspicion.ALWAYS
        unnumbered = self.numbered and naming.stem(name) is None
        more_points = self.low == levels[0] == 0 and self.high < levels[-1] < MOST_GRADED
        if unnumbered and more_points:  # as an essay has
            return _Suspicion.UNLESS_LIKE_AN_ITEM
        if unnumbered and re.sub(r"[ _.]", "", name).isalpha():
            return _Suspicion.ALWAYS
        within = not self._is_fine(name) and self.low <= levels[0] and levels[-1] <= self.high
        if name in self.main:
            if levels[0] > self.high or levels[-1] < self.low:
                return _Suspicion.ALWAYS
        elif self.block_size[name] < 3 and not within:
            return _Suspicion.ALWAYS
        if self._has_own_coding(name):
            if list(levels) == [1, 2] and self._top_is_common(name):
                return _Suspicion.ALWAYS
            return _Suspicion.UNLESS_RELATED
        if unnumbered:
            return _Suspicion.UNLESS_RELATED
        if not within and not self._is_fine(name):
            return _Suspicion.IF_UNRELATED
        is_question = not naming.label_words(name)
        return None if is_question else _Suspicion.IF_WHOLLY_UNRELATED

    def suspicion(self, name: str) -> _Suspicion | None:
        """Judge a column by its scale and its name."""
        if name in self.times or name in self.companions or self._is_row_number(name):
            return _Suspicion.ALWAYS
        return self._of_numbered(name) if name in self.series else self._of_named(name)


class _Relations:
    """How closely groups of suspects go with the other columns, beside how closely items do."""

    def __init__(
        self, columns: Mapping[str, Column], items: list[str], suspects: list[str]
    ) -> None:
        items = items[:: 1 + len(items) // _MOST_COMPARED]
        names = list(dict.fromkeys(items + suspects[:_MOST_COMPARED]))
        self._place = {name: k for k, name in enumerate(names)}
        table = sampled_table([columns[name] for name in names])
        self._scores = standardised(table)
        self._seen = ~np.isnan(table)
        self._items = np.arange(len(items))

    def _ceiling(self, columns: Array) -> float:
        """Give how closely such columns can follow a normal trait; a lopsided one hardly can."""
        ordered = [np.sort(self._scores[self._seen[:, k], k]) for k in columns[:30]]
        normal = [stats.norm.ppf((np.arange(len(x)) + 0.5) / len(x)) for x in ordered]
        return float(np.median([np.mean(x * y) for x, y in zip(ordered, normal, strict=True)]))

    @cached_property
    def _typical(self) -> float:
        some = self._items[:: 1 + len(self._items) // 30]
        return float(np.median([relation(self._scores, self._seen, k, self._items) for k in some]))

    def are_strangers(self, group: list[str], suspicion: _Suspicion) -> bool:
        own = np.array([self._place[name] for name in group if name in self._place], int)
        persons = np.median(self._seen[:, own].sum(axis=0)) if len(own) else 0
        root = np.sqrt(persons)
        typical = self._typical
        if persons < _FEWEST_PERSONS or typical * root < 2.5:
            # The items themselves are too loosely related to tell.
            return suspicion is _Suspicion.UNLESS_LIKE_AN_ITEM
        typical *= min(self._ceiling(own) / self._ceiling(self._items), 1)
        # A group may be a scale of its own, but not the exclusive options of one question.
        sums = self._scores[:, own].sum(axis=1)
        exclusive = (sums**2).sum() < 0.5 * (self._scores[:, own] ** 2).sum()
        references = [self._items]
        if len(own) > 2 and not exclusive:
            references.append(own)
        r = max(
            np.median([relation(self._scores, self._seen, k, others) for k in own[:30]])
            for others in references
        )
        if suspicion is _Suspicion.UNLESS_LIKE_AN_ITEM:
            return not typical < r < 0.85  # a closer one is computed from the items
        if suspicion is _Suspicion.UNLESS_RELATED:
            return not (r * root > 2 and r > 0.4 * typical)
        errors = 2.0 if suspicion is _Suspicion.IF_UNRELATED else 3.5
        share = 0.35 if suspicion is _Suspicion.IF_UNRELATED else 0.15
        return r < share * typical and (0.6 * typical - max(r, 0)) * root > errors


def find_strangers(columns: Mapping[str, Column], declared: Collection[str]) -> list[str]:
    """List the columns that do not fit with the rest. Those in `declared` are items."""
    varied = {n: x for n, x in columns.items() if len(x.values) and np.ptp(x.values) > 0}
    if len(varied) < 3:
        return []
    instrument = _Instrument(varied)
    groups = defaultdict(list)
    strangers = set()
    for name in varied:
        suspicion = None if name in declared else instrument.suspicion(name)
        if suspicion is _Suspicion.ALWAYS:
            strangers.add(name)
        elif suspicion:
            form = naming.form(name)
            alone = form == instrument.main_form or suspicion is _Suspicion.UNLESS_RELATED
            groups[name if alone else form, suspicion].append(name)
    items = [name for name in varied if name in instrument.main and name not in strangers]
    if groups and len(items) > 1:
        relations = _Relations(varied, items, [x for group in groups.values() for x in group])
        for (_, suspicion), group in groups.items():
            if relations.are_strangers(group, suspicion):
                strangers.update(group)
    return [name for name in varied if name in strangers]


def refuse_strangers(strangers: list[str], columns: Mapping[str, Column]) -> None:
    """Raise `DataError` if there are `strangers`, and offer the other columns as items."""
    if strangers:
        told = [
            f"{name!r} ({columns[name].values.min():g} to {columns[name].values.max():g})"
            for name in strangers
        ]
        rest = [name for name in columns if name not in set(strangers)]
        varied = [name for name in rest if len(np.unique(columns[name].values)) > 1]
        their_forms = set(map(naming.form, strangers)) - set(map(naming.form, varied))
        items = [name for name in rest if naming.form(name) not in their_forms]
        raise DataError(
            f"The columns do not look like one instrument: {listing(told)} differ from the rest "
            "in scale or name, or are unrelated to it. Name the items, adding any of these that "
            f"belong: items={items}"
        )
