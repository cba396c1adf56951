"""Skipped items, and answers that a time limit forced."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.answers import Answers
from lsirm_pymc.data.cells import NO_CELLS, CellValues
from lsirm_pymc.data.family_rule import MOST_GRADED
from lsirm_pymc.data.responses import Responses, Scale

OMISSIONS = ("ignore", "wrong", "model")


def skips_of(columns: Sequence[Answers], items: pd.Index) -> CellValues:
    """Gather the skipped cells of some columns, on these `items`."""
    places = items.get_indexer([answers.name for answers in columns])
    skips = (pd.Series(0.0, answers.skipped) for answers in columns)
    return CellValues.by_item(dict(zip(places.tolist(), skips, strict=True)))


def lowest_scores(data: Responses) -> Array:
    """Give the lowest score of each item's scale, which nobody may have got.

    Unless levels are declared, that is the commonest among the other items with the same highest
    score, or else among all.
    """
    ends = pd.DataFrame([x[[0, -1]] if len(x) else [np.nan] * 2 for x in data.levels], dtype=float)
    varied = ends[ends[0] < ends[1]]
    lowest = ends[0].to_numpy(copy=True)
    for i, scale in enumerate(data.scales):
        if scale.levels or not lowest[i] > 0 or scale.family == "continuous":
            continue
        others = varied.drop(index=i, errors="ignore")
        alike = others[others[1] == ends[1][i]]
        usual = (alike if len(alike) else others)[0].mode()
        lowest[i] = min(lowest[i], usual.min() if len(usual) else 0)
    return lowest


def _scale_with(scale: Scale, levels: Array, added: Array) -> Scale:
    """Keep an item's categories whichever answers are left, and let it gain a lowest one."""
    levels = np.union1d(levels, added)
    if len(levels) > MOST_GRADED and not scale.labels:
        return replace(scale, levels=tuple(levels.tolist()) if scale.levels else ())
    family = "graded" if scale.family == "binary" and len(levels) > 2 else scale.family
    return replace(scale, family=family, levels=tuple(levels.tolist()))


def _with_cells(data: Responses, kept: Array, added: CellValues) -> Responses:
    """Keep the answers that are marked, and add others."""
    if kept.all() and not len(added.item):
        return data
    cells = data.cells.where(kept).beside(added)
    places = data.cells._replace(value=np.arange(len(kept))).where(kept)
    source = places.beside(added._replace(value=np.full(len(added.item), -1))).value
    info = data.answer_info
    scales = (
        _scale_with(scale, data.levels[i], added.column(i).unique())
        for i, scale in enumerate(data.scales)
    )
    return replace(
        data,
        person=cells.person,
        item=cells.item,
        value=cells.value,
        scales=tuple(scales),
        answer_info=info.reindex(source).reset_index(drop=True) if info.shape[1] else info,
        choices=None if data.choices is None else data.choices.take(source, allow_fill=True),
    )


def with_skips(data: Responses, scored_wrong: bool) -> Responses:
    """Give the skipped cells their item's lowest score, or else no answer."""
    if data.skipped is None:
        return data
    added = NO_CELLS
    if scored_wrong:
        wrong = data.skipped._replace(value=lowest_scores(data)[data.skipped.item])
        added = wrong.where(~np.isnan(wrong.value))
    return _with_cells(data, ~data.cells.among(data.skipped), added)


def without_timed_out(data: Responses) -> Responses:
    """Leave out the answers at a time limit, which it may have forced or hurried.

    If it did not, that loses a little precision and adds no bias.
    """
    if (timed_out := data.timed_out) is None:
        return data
    return _with_cells(data, ~data.cells.among(timed_out), NO_CELLS)


def answered_cells(data: Responses) -> CellValues:
    """Give 1 for each answer or attempt that ran into the time limit, and 0 for each other skip.

    An item that was not shown has no cell.
    """
    timed_out = data.timed_out or NO_CELLS
    skipped = data.skipped or NO_CELLS
    skipped = skipped.where(~skipped.among(timed_out))
    tried = data.cells.where(~data.cells.among(timed_out) & ~data.cells.among(skipped))
    tried = tried.beside(timed_out)
    return tried._replace(value=np.ones(len(tried.item))).beside(skipped)


def solving_times(data: Responses) -> CellValues:
    """Give the times of those answers and attempts. The time of a skip is another matter."""
    cells = answered_cells(data)
    times = data.times or NO_CELLS
    return times.where(times.among(cells.where(cells.value > 0)))
