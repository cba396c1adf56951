"""Skipped items, and answers that a time limit forced."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.answers import Answers
from lsirm_pymc.data.cells import CellValues
from lsirm_pymc.data.family_rule import MOST_GRADED
from lsirm_pymc.data.responses import Responses

OMISSIONS = ("ignore", "wrong", "model")

_FORCED_SHARE = 0.9  # of the answers at a time limit that have the lowest score


def skips_of(columns: Sequence[Answers], items: pd.Index) -> CellValues:
    """Gather the skipped cells of some columns, on these `items`."""
    places = items.get_indexer([answers.name for answers in columns])
    skips = (pd.Series(0.0, answers.skipped) for answers in columns)
    return CellValues.by_item(dict(zip(places.tolist(), skips, strict=True)))


def _lowest(data: Responses) -> Array:
    return np.array([levels[0] if len(levels) else np.nan for levels in data.levels])


def _with_cells(data: Responses, kept: Array, added: CellValues | None = None) -> Responses:
    """Keep the answers that are marked, and add others."""
    if kept.all() and added is None:
        return data
    source = data.cells._replace(value=np.arange(len(kept))).where(kept)
    cells = data.cells.where(kept)
    if added is not None:
        source = source.beside(added._replace(value=np.full(len(added.value), -1)))
        cells = cells.beside(added)
    info = data.answer_info
    scales = (
        replace(scale, levels=tuple(levels.tolist())) if len(levels) <= MOST_GRADED else scale
        for scale, levels in zip(data.scales, data.levels, strict=True)
    )
    return replace(
        data,
        person=cells.person,
        item=cells.item,
        value=cells.value,
        scales=tuple(scales),
        answer_info=info.reindex(source.value).reset_index(drop=True) if info.shape[1] else info,
        choices=None if data.choices is None else data.choices.take(source.value, allow_fill=True),
    )


def with_skips(data: Responses, scored_wrong: bool) -> Responses:
    """Give the skipped cells their item's lowest score, or else no answer."""
    if data.skipped is None:
        return data
    wrong = data.skipped._replace(value=_lowest(data)[data.skipped.item])
    added = wrong.where(~np.isnan(wrong.value)) if scored_wrong else None
    return _with_cells(data, ~data.cells.among(data.skipped), added)


def limit_forces_wrong(data: Responses) -> bool:
    """Tell whether nearly all answers at a time limit have the lowest score."""
    if (timed_out := data.timed_out) is None or not len(timed_out.value):
        return False
    late = data.cells.where(data.cells.among(timed_out))
    wrong = np.count_nonzero(late.value <= _lowest(data)[late.item])
    return bool(wrong >= _FORCED_SHARE * len(late.item))


def without_timed_out(data: Responses) -> Responses:
    """Leave out the answers at a time limit. Their times say all that is known of them."""
    timed_out = data.timed_out
    return data if timed_out is None else _with_cells(data, ~data.cells.among(timed_out))


def answered_cells(data: Responses) -> CellValues:
    """Give 0 for each skip, and 1 for each answer or attempt that ran into the time limit.

    An item that was not shown has no cell.
    """
    tried = data.cells
    if (timed_out := data.timed_out) is not None:
        tried = tried.beside(timed_out.where(~timed_out.among(tried)))
    tried = tried._replace(value=np.ones(len(tried.value)))
    if data.skipped is None:
        return tried
    return tried.where(~tried.among(data.skipped)).beside(data.skipped)
