"""Setting aside the columns that are plainly not items: ids, demographics, totals, form fields."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from lsirm_pymc.core.aliases import Cell
from lsirm_pymc.data import names as naming
from lsirm_pymc.data.answers import Answers, token
from lsirm_pymc.data.family_rule import MOST_GRADED

type Columns = Mapping[str, Answers]
type _Answers = frozenset[Cell]

_MOST_FOR_SUMS = 1000
_SAMPLE = 5000  # persons


def _as_table(columns: list[Answers], n_persons: int) -> np.ndarray:
    """Give the first persons' numbers, with NaN for gaps."""
    table = np.full((min(n_persons, _SAMPLE), len(columns)), np.nan)
    for k, answers in enumerate(columns):
        shown = answers.rows < len(table)
        table[answers.rows[shown], k] = answers.numbers[shown]
    return table


def _sums(columns: Columns, n_persons: int) -> list[str]:
    """Find the columns that are a sum or mean of others."""
    if not 2 < len(columns) <= _MOST_FOR_SUMS:
        return []
    names = sorted(columns, key=lambda name: len(columns[name].distinct))
    table = _as_table([columns[name] for name in names], n_persons)
    complete = table[~np.isnan(table).any(axis=1)]
    table = complete if len(complete) > len(names) + 10 else np.nan_to_num(table)
    if len(table) <= len(names) + 10:
        return []
    covariance = np.cov(table.T)
    sizes = [len(columns[name].distinct) for name in names]
    basis: list[int] = []
    inverse_root = np.zeros_like(covariance)
    found = []
    for k in np.flatnonzero(np.diag(covariance) > 0).tolist():
        n = len(basis)
        along = inverse_root[:n, :n] @ covariance[basis, k]
        weights = along @ inverse_root[:n, :n]
        left = covariance[k, k] - along @ along
        if left > 2e-4 * covariance[k, k]:
            inverse_root[n, : n + 1] = np.append(-weights, 1) / np.sqrt(left)
            basis.append(k)
            continue
        size = np.abs(weights) * np.sqrt(np.diag(covariance)[basis] / covariance[k, k])
        terms = {basis[j]: weights[j] for j in np.flatnonzero(size > 0.02)} | {k: -1.0}
        positive = [j for j, weight in terms.items() if weight > 0]
        total = positive[0] if len(positive) == 1 else k
        if len(terms) > 2 and sizes[total] > 2:
            found.append(names[total])
    return found


def _is_an_order(columns: list[Answers], n_persons: int) -> bool:
    """Tell whether the columns give each person places from 0 or 1 up, none of them twice."""
    places = {value for answers in columns for value in answers.distinct}
    if not 2 <= len(places) <= len(columns) or places == {0.0, 1.0}:
        return False
    if places not in (set(range(len(places))), set(range(1, len(places) + 1))):
        return False
    table = np.sort(_as_table(columns, min(n_persons, 200)), axis=1)
    several = (~np.isnan(table[:, 1])).sum()
    return bool(several >= 10 and not (np.diff(table, axis=1) == 0).any())


def _orders(columns: Columns, n_persons: int) -> list[str]:
    """Find display orders and rankings, among neighbours or among columns named alike."""
    names = list(columns)
    groups = defaultdict(list)
    for name in names:
        groups[naming.form(name), "form"].append(name)
        groups[name.rstrip("0123456789"), "start"].append(name)
    candidates = [group for group in groups.values() if len(group) <= _MOST_FOR_SUMS]
    if len(names) <= _MOST_FOR_SUMS:
        sizes = [len(columns[name].distinct) for name in names]
        candidates += [names[k : k + size] for k, size in enumerate(sizes) if 2 < size <= 100]
    found = [x for x in candidates if _is_an_order([columns[name] for name in x], n_persons)]
    return [name for group in found for name in group]


def _constants(columns: Columns, usual: _Answers) -> dict[str, str]:
    """Find check boxes, which are ticked or blank, and fields that are alike for everyone.

    A constant column that is named like the items and on their scale is an item.
    """
    varied = [name for name, answers in columns.items() if len(answers.distinct) > 1]
    constant = [name for name, answers in columns.items() if len(answers.distinct) == 1]
    if len(varied) < 2:
        return {}
    forms = set(map(naming.form, varied))
    numbered = naming.in_series(varied)
    filled = np.median([len(columns[name].rows) for name in varied])
    ticked = [name for name in constant if len(columns[name].rows) < 0.8 * filled]
    ticks = Counter(token(columns[name].distinct[0]) for name in ticked)
    possible = usual - {0.0, 1.0} if len(usual) > 2 else usual  # among ratings, 1 is a consent
    found = {}
    for name in constant:
        value = token(columns[name].distinct[0])
        like_items = naming.form(name) in forms
        if name in ticked and (ticks[value] > 1 or not like_items) and value != 0:
            found[name] = "a check box"
        elif not like_items and (len(numbered) > len(varied) / 2 or value not in possible):
            found[name] = "the same for everyone"
    return found


def _reason_by_name(name: str, values: _Answers, usual: _Answers) -> str | None:
    plain = naming.plain(name)
    words = naming.label_words(name)
    own_coding = len(values) == 1 or (len(values) == 2 and bool(values & {0.0, 1.0}))
    most_of_it = values < usual and not own_coding and plain not in naming.PERHAPS_PERSONAL
    on_the_scale = values == usual or most_of_it
    if naming.UNNAMED.fullmatch(name):
        return "no name" if not on_the_scale else None
    if naming.named_like_id(name) or ("id" in words and not on_the_scale):
        return "an id"
    if plain in naming.EXPORT and not (on_the_scale and len(values) > 2):
        return "added by the survey tool"
    personal = words & (naming.PERSONAL | naming.PERHAPS_PERSONAL)
    if plain in naming.PERSONAL or (personal and not on_the_scale):
        return "describes persons"
    if (words & naming.TOTAL or plain == "score") and not on_the_scale:
        return "a total"
    return None


def _texts(values: Mapping[str, _Answers], series: Collection[str]) -> list[str]:
    """Find the text columns that are free text, or in no series and with labels of their own."""
    uses = Counter(word for words in values.values() for word in words)
    alone = [name for name, words in values.items() if all(uses[word] == 1 for word in words)]
    free = [name for name, words in values.items() if len(words) > 2 * MOST_GRADED]
    return free + [name for name in alone if name not in series]


def set_aside(columns: Columns, n_persons: int, declared: Collection[str]) -> dict[str, str]:
    """Say which columns are plainly not items, and why. Those in `declared` are items."""
    values = {name: frozenset(map(token, a.distinct[:99])) for name, a in columns.items()}
    scales = Counter(v for v in values.values() if len(v) > 1) or Counter(values.values())
    usual = scales.most_common(1)[0][0] if scales else frozenset()
    series = naming.in_series(columns)
    reasons = dict[str, str]()

    def add(found: Mapping[str, str | None]) -> None:
        reasons.update({name: why for name, why in found.items() if why and name not in declared})

    def left() -> dict[str, Answers]:
        return {name: answers for name, answers in columns.items() if name not in reasons}

    add({n: _reason_by_name(n, values[n], usual) for n in columns if n not in series})
    add({n: "several choices in a cell" for n, a in left().items() if a.holds_lists})
    add(_constants(left(), usual))
    texts = {name: values[name] for name, answers in left().items() if answers.is_text}
    add(dict.fromkeys(_texts(texts, series), "text that describes persons"))
    numeric = {name: answers for name, answers in left().items() if not answers.is_text}
    add(dict.fromkeys(_orders(numeric, n_persons), "an order of display or a ranking"))
    numeric = {name: answers for name, answers in numeric.items() if name not in reasons}
    add(dict.fromkeys(_sums(numeric, n_persons), "a total"))
    return {name: reasons[name] for name in columns if name in reasons}
