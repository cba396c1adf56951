"""The rule that reads a response family from values. docs/data.md publishes it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

MOST_GRADED = 11
LEAST_CONTINUOUS = 21
_SPAN_RATIO = 2.5


def _is_measured(values: np.ndarray, distinct: np.ndarray) -> bool:
    """Tell whether values are fractions that seldom repeat."""
    fractional = bool((distinct % 0.5 != 0).any())
    return fractional and len(distinct) > min(MOST_GRADED, len(values) / 2)


def like_items(columns: Sequence[np.ndarray]) -> list[list[int]]:
    """Group items into blocks: two-valued ones, measured ones, and the rest by their span."""
    distinct = [np.unique(values) for values in columns]
    two_valued = [i for i, values in enumerate(distinct) if len(values) <= 2]
    others = [i for i, values in enumerate(distinct) if len(values) > 2]
    measured = [i for i in others if _is_measured(columns[i], distinct[i])]
    blocks: list[list[int]] = []
    span = 0.0
    for i in sorted(set(others) - set(measured), key=lambda i: np.ptp(distinct[i])):
        if np.ptp(distinct[i]) > _SPAN_RATIO * span:
            blocks.append([])
        blocks[-1].append(i)
        span = np.ptp(distinct[i])
    return [block for block in (two_valued, measured, *blocks) if block]


def ends(values: np.ndarray) -> tuple[float, float]:
    """Give the lowest and the highest value."""
    return values.min(), values.max()


def pooled(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Give the distinct values of some columns together, and how often each occurs."""
    values, counts = zip(*(np.unique(x, return_counts=True) for x in columns), strict=True)
    distinct, which = np.unique(np.concatenate(values), return_inverse=True)
    return distinct, np.bincount(which, np.concatenate(counts))


def _skewness(distinct: np.ndarray, counts: np.ndarray) -> float:
    deviation = distinct - np.average(distinct, weights=counts)
    second, third = (np.average(deviation**power, weights=counts) for power in (2, 3))
    return float(third / second**1.5)


def _on_an_even_grid(distinct: np.ndarray) -> bool:
    """Tell whether values lie on at most `MOST_GRADED` evenly spaced points, but for rounding."""
    offsets = distinct - distinct[0]
    whole = not (distinct % 1).any()
    for steps in range(1, MOST_GRADED):
        step = offsets[-1] / steps
        errors = np.abs(offsets - step * np.round(offsets / step))
        # Thirds are written 0.33 and 0.67, or 33 and 67.
        rounding = 0.51 * (steps == len(distinct) - 1 and step > 10) if whole else 0.02 * step
        if errors.max() <= rounding + 1e-9:
            return True
    return False


def _falls_apart(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether a wide gap that nobody used parts two groups of answers, as in 10, 20, 70."""
    if len(distinct) == 2:
        return distinct[0] >= 10 and distinct[1] >= 3 * distinct[0]
    gaps = np.diff(distinct)
    below = np.cumsum(counts)[:-1]
    both_sides = np.minimum(below, counts.sum() - below) >= max(10, 0.05 * counts.sum())
    return bool((both_sides & (gaps > 3.5 * np.median(np.sort(gaps)[:-1]))).any())


def _family_of_block(columns: list[np.ndarray]) -> str | None:
    distinct = [np.unique(values) for values in columns]
    if len(distinct[0]) <= 2:
        coded = [x for x in columns if len(np.unique(x)) == 2 and _falls_apart(*pooled([x]))]
        return None if coded else "binary"
    if _is_measured(columns[0], distinct[0]):
        return "continuous"
    values, counts = pooled(columns)
    if all(map(_on_an_even_grid, distinct)):
        return None if _falls_apart(values, counts) else "graded"
    are_counts = values[0] == 0 and not (values % 1).any() and _skewness(values, counts) > 1
    slider = values[-1] == 100
    if len(values) >= LEAST_CONTINUOUS and (slider or not are_counts):
        return "continuous"
    return None


def read_families(columns: Sequence[np.ndarray]) -> list[str | None]:
    """Give each item the family of its block, or None where that is in doubt."""
    families: list[str | None] = [None] * len(columns)
    for block in like_items(columns):
        family = _family_of_block([columns[i] for i in block])
        for i in block:
            families[i] = family
    varied = [len(np.unique(values)) > 1 for values in columns]
    usual = Counter(compress(families, varied)).most_common(1) or [("binary", 0)]
    return [family if ok else usual[0][0] for family, ok in zip(families, varied, strict=True)]
