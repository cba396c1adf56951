"""Finding numbers that stand for a missing answer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Cell
from lsirm_pymc.data.family_rule import MOST_GRADED, ends, pooled
from lsirm_pymc.data.names import stem
from lsirm_pymc.data.relations import Column, predicted, sampled_table, standardised
from lsirm_pymc.errors import DataError, listing

_MOST_CODES = 6  # at either end of one item
_THIN = 8  # answers that would be expected in a gap
_MOST_GAP = 20
_MOST_ITEMS = 200
_CLEAR = 4.0  # standard errors
_HIGH = {6, 7, 8, 9, 66, 77, 88, 95, 96, 97, 98, 99, 666, 777, 888, 996, 997, 998, 999}
_HIGH |= {9997, 9998, 9999, 99999}
CUSTOMARY = _HIGH | {-code for code in _HIGH} | {-1, -2, -3, -4, -5}


class _Siblings(NamedTuple):
    """What the items of one series show: all their values, and how many end at each."""

    pool: set[float]
    ends: Counter[float]


def _reaches(siblings: _Siblings, top: float, step: float, code: float, sign: int) -> bool:
    """Tell whether the series uses the values between an item's `top` and a supposed `code`."""
    if sign > 0 and step == 1 and 6 <= top < code <= 10 and 10 in siblings.pool:
        return True  # a scale to 10, whose upper end is seldom used
    between = np.arange(top + step, code - step / 2, step)
    return all(sign * value in siblings.pool for value in between[:_MOST_GAP])


def _beyond_the_scale(values: np.ndarray, siblings: _Siblings, sign: int) -> list[float]:
    """Find codes above an item's scale or, with a negative `sign`, below it."""
    distinct, counts = np.unique(sign * values, return_counts=True)
    customary = np.array([sign * value in CUSTOMARY for value in distinct], bool)
    rare = counts <= max(2, 0.05 * len(values))
    for end in range(max(2, len(distinct) - _MOST_CODES), len(distinct)):
        if not (customary[end:] | rare[end:]).all():
            continue
        scale = distinct[:end]
        tail = distinct[end:]
        scale = scale[~customary[:end]] if (~customary[:end]).sum() > 1 else scale
        step = np.diff(scale).min()
        top = distinct[end - 1]
        if len(distinct) > min(MOST_GRADED + 4, len(values) / 2):
            # On a fine scale only a customary code far from every other value counts.
            if customary[end:].all() and tail[0] - top > 0.5 * (top - scale[0]):
                return list(sign * tail)
            continue
        unused = round((tail[0] - top) / step) - 1
        if unused < 1 or (sign < 0 and tail[-1] == -distinct[0]):
            continue
        # A gap is chance only in a thin tail, and where other items do not end just before it.
        thin = unused * min(counts[end - 1], counts[end]) < _THIN
        edge = unused >= 3 and not rare[end - 1] and siblings.ends[sign * top] >= 2 and top <= 5
        if thin and not edge and _reaches(siblings, top, step, tail[0], sign):
            continue
        far = tail - top > max(top - scale[0], 5 * step)
        if ((customary[end:] & (tail > 0)) | far).all():
            return list(sign * tail)
    return []


def _against_the_order(columns: Mapping[str, Column]) -> list[float]:
    """Find a rare end of a rating scale whose persons are middling on the other items.

    That is a stray 0 under 1 to 5, or a 6 for "don't know". A true end has the extreme persons.
    """
    table = sampled_table(list(columns.values())[:_MOST_ITEMS])
    scale, counts = np.unique(table[~np.isnan(table)], return_counts=True)
    if table.shape[1] < 3 or not 4 <= len(scale) <= MOST_GRADED + 1:
        return []
    scores = standardised(table)
    everyone = np.arange(table.shape[1])
    expected = standardised(
        np.column_stack([predicted(scores, k, everyone) for k in everyone.tolist()])
    )
    means = np.array([expected[table == value].mean() for value in scale])
    found = []
    for sign, order in ((1, slice(None)), (-1, slice(None, None, -1))):
        *inner, end = sign * means[order]
        *_, next_count, count = counts[order]
        orderly = (np.diff(inner) > 0).all() and inner[-1] - inner[0] > 1
        error = np.sqrt(1 / count + 1 / next_count)
        inward = inner[-1] - end > max(_CLEAR * error, inner[-1] / 2)
        if orderly and inward and count < 0.15 * counts.sum():
            found.append(float(scale[order][-1]))
    return found


def _lone_minus_one(scale: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether -1 sits below a scale that starts at 0, and is not its negative half."""
    if not 2 < len(scale) <= MOST_GRADED + 1 or list(scale[:3]) != [-1, 0, 1]:
        return False
    return bool(scale[-1] > 1 or counts[0] < 0.1 * counts.sum())


def _zero_for_blank(columns: Mapping[str, Column]) -> bool:
    """Tell whether 0 is rare on a rating scale, and yet the only answer of some persons."""
    scale, counts = pooled(column.values for column in columns.values())
    if not 4 < len(scale) <= MOST_GRADED or list(scale[:2]) != [0, 1]:
        return False
    if counts[0] >= min(0.02 * counts.sum(), counts[1] / 5):
        return False
    person, values = map(np.concatenate, zip(*columns.values(), strict=True))
    answers = np.bincount(person)
    only_zeros = (np.bincount(person, values == 0) == answers) & (answers >= 10)
    return bool(only_zeros.sum() > 1)


def _by_series(columns: Mapping[str, Column]) -> list[dict[str, Column]]:
    """Group items by their series. Those in none, or in a very short one, go together."""
    sizes = Counter(map(stem, columns))
    groups = defaultdict[str | None, dict[str, Column]](dict)
    for name, column in columns.items():
        groups[stem(name) if sizes[stem(name)] > 2 else None][name] = column
    return list(groups.values())


def _codes_in(
    series: Mapping[str, Column], everywhere: list[float], ordered: bool
) -> dict[str, set[float]]:
    distinct = {name: np.unique(column.values) for name, column in series.items()}
    coarse = [values for values in distinct.values() if len(values) <= MOST_GRADED + 4]
    siblings = _Siblings(
        {value for values in coarse for value in values},
        Counter(end for values in coarse for end in ends(values)),
    )
    found = {}
    for name, (_, values) in series.items():
        found[name] = {code for code in everywhere if code in distinct[name]}
        if len(distinct[name]) > 2:
            found[name].update(*(_beyond_the_scale(values, siblings, sign) for sign in (1, -1)))
    if ordered and not any(found.values()):
        in_all = _against_the_order(series)
        if _lone_minus_one(*pooled(column.values for column in series.values())):
            in_all = [-1.0, *in_all]
        found = {name: {x for x in in_all if x in distinct[name]} for name in series}
    return found


def _remedy(found: Mapping[float, list[str]], columns: Mapping[str, Column]) -> str:
    """Write the option to paste. It goes by item where a code is a true answer to another."""
    by_item = defaultdict(list)
    for code, names in found.items():
        for name in names:
            by_item[name].append(code)
    flagged_series = set(map(stem, by_item))

    def is_an_answer(code: float, name: str) -> bool:
        """Tell whether an item has it inside its scale, or is of another series."""
        answers = np.setdiff1d(columns[name].values, by_item.get(name, []))
        if code not in answers:
            return False
        inside = answers[0] < code < answers[-1] and len(answers) > np.ptp(answers) / 2
        return inside or stem(name) not in flagged_series

    def written(codes: Iterable[float]) -> str:
        return f"[{', '.join(f'{code:g}' for code in codes)}]"

    if not any(is_an_answer(code, name) for code in found for name in columns):
        return written(found)
    return "{" + ", ".join(f"{name!r}: {written(x)}" for name, x in by_item.items()) + "}"


def find_codes(
    columns: Mapping[str, Column], vouched_for: Mapping[str, set[Cell]], ordered: bool = True
) -> dict[float, list[str]]:
    """List the values that seem to be missing codes, each with the items that hold it."""
    columns = {name: column for name, column in columns.items() if len(column.values)}
    if not columns:
        return {}
    everywhere = []
    if _lone_minus_one(*pooled(x.values for x in columns.values())):
        everywhere.append(-1.0)
    if _zero_for_blank(columns):
        everywhere.append(0.0)
    found: dict[float, list[str]] = {}
    for series in _by_series(columns):
        for name, codes in _codes_in(series, everywhere, ordered).items():
            for code in codes - vouched_for[name]:
                found.setdefault(code, []).append(name)
    return dict(sorted(found.items(), reverse=True))


def without_codes(
    columns: Mapping[str, Column], found: Mapping[float, list[str]]
) -> dict[str, Column]:
    """Drop the cells that hold the codes that were `found`."""
    columns = dict(columns)
    for code, names in found.items():
        for name in names:
            rows, values = columns[name]
            columns[name] = Column(rows[values != code], values[values != code])
    return columns


def refuse_codes(found: Mapping[float, list[str]], columns: Mapping[str, Column]) -> None:
    """Raise `DataError` if any missing codes were `found`."""
    if found:
        where = "; ".join(f"{code:g} in {listing(names, 5)}" for code, names in found.items())
        raise DataError(
            f"These values do not belong to their items' scale, and look like missing codes or "
            f"typing errors: {where}. Pass missing={_remedy(found, columns)}. "
            "If they are real answers, declare them with levels=, or with recode= as in "
            f"recode={{{next(iter(found)):g}: {next(iter(found)):g}}}."
        )
