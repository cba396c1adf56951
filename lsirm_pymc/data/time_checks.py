"""What is odd in response times: marks, codes, another unit, outliers and unmarked time-outs."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.cells import CellValues
from lsirm_pymc.data.codes import CUSTOMARY
from lsirm_pymc.data.gaps import lowest_scores, solving_times
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError

LATE = 1.1  # times the limit, beyond which a time is more than a slow clock's
_EARLY = 0.995  # times the limit, from which a time may be a quick clock's
_PILED = 0.01  # the share of all times at the longest that suggests a limit
_FEWEST_PILED = 10
_FAR = 3.0  # times the longest other time
_OUTLYING = 5.0  # robust SDs of an item's log times, and a little more in a large table
_OTHER_UNIT = 20.0
_WRONG_SHARE = 0.9


def refuse_thousands(times: CellValues) -> None:
    """Refuse times such as 473 beside 1,280 or 1.280, where the latter was read as a fraction."""
    is_whole = times.value % 1 == 0
    hundreds = np.unique(times.value[is_whole & (times.value >= 100)])
    fractions = times.value[~is_whole]
    if len(hundreds) < 3 or len(fractions) < 3 or hundreds.max() >= 1000:
        return
    if fractions.min() > 1 and len(hundreds) > 3 * np.sum(fractions > 100):
        raise DataError(
            f"Times such as {hundreds[0]:g} stand beside ones such as {fractions[0]:.3f}, in which "
            "the mark may part thousands. Save the times without such marks."
        )


def refuse_time_codes(times: CellValues) -> None:
    """Refuse a customary code that recurs far above all other times."""
    is_customary = np.isin(times.value, list(CUSTOMARY))
    far = times.value[times.value > _FAR * times.value[~is_customary].max(initial=0)]
    if len(far) > 1 and not is_customary.all():
        code = far.max()
        raise DataError(
            f"{len(far):,} times such as {code:g} lie far above all others, and look like missing "
            f"codes. Pass missing={{'time': [{code:g}]}}, or time_limit= if items closed then."
        )


def refuse_other_unit(new: CellValues, known: CellValues) -> None:
    """Refuse new times that are far from the `known` ones of the same items."""
    typical = pd.Series(known.value).groupby(known.item).median()
    ratio = (pd.Series(new.value, new.item) / typical.reindex(new.item)).median()
    if ratio > _OTHER_UNIT or ratio < 1 / _OTHER_UNIT:
        raise DataError(
            f"The new times are about {ratio:.3g} times the fit's, whose median is "
            f"{np.median(known.value):,.6g}. Give them in the same unit."
        )


def _are_time_outs(untimed: CellValues, is_wrong: Array, data: Responses) -> bool:
    """Tell whether answers without a time are far too often wrong to be like the others."""
    if not len(is_wrong) or is_wrong.mean() < _WRONG_SHARE:
        return False
    shares = pd.Series(data.value <= lowest_scores(data)[data.item]).groupby(data.item).mean()
    usual = shares.reindex(untimed.item).mean()
    return bool(stats.binom.sf(is_wrong.sum() - 1, len(is_wrong), usual) < 1e-4)


def with_time_outs(data: Responses, known: Responses | None = None) -> Responses:
    """Give the limit as their time to the time-outs that were logged otherwise."""
    return _with_blank_time_outs(_with_early_time_outs(data), known)


def _with_early_time_outs(data: Responses) -> Responses:
    """Round times just under the limit up to it, unless time-outs are mostly logged exactly."""
    if (times := data.times) is None:
        return data
    limit = np.array(data.time_limits)[times.item]
    near = times.value >= _EARLY * limit
    if 2 * np.sum(times.value == limit) >= near.sum():
        return data
    value = np.where(near, np.maximum(times.value, limit), times.value)
    return replace(data, times=times._replace(value=value))


def _with_blank_time_outs(data: Responses, known: Responses | None) -> Responses:
    """Take wrong answers that have no time to have reached any limit, and note that.

    New answers are so taken if the `known` ones were, however few they are.
    """
    timed = (known or data).times
    if data.times is None or timed is None:
        return data
    untimed = data.cells.where(~data.cells.among(data.times) & np.isin(data.item, timed.item))
    is_wrong = untimed.value <= lowest_scores(data)[untimed.item]
    as_before = known is not None and known.reading.get("blank_time_outs")
    if not (as_before or _are_time_outs(untimed, is_wrong, data)):
        return data
    untimed = untimed.where(is_wrong)
    limits = np.array(data.time_limits)[untimed.item]
    found = f"{len(limits):,} wrong answers have no time, and hardly any right ones"
    if not np.isfinite(limits).all():
        return replace(data, notes=(*data.notes, f"{found}. If time ran out, pass time_limit=."))
    return replace(
        data,
        times=data.times.beside(untimed._replace(value=limits)),
        notes=(*data.notes, f"{found}. They are taken to have reached the time limit."),
        reading=data.reading | {"blank_time_outs": True},
    )


def _outlier_note(data: Responses) -> list[str]:
    times = solving_times(data)
    logs = pd.Series(np.log(times.value))
    apart = (logs - logs.groupby(times.item).transform("median")).abs()
    typical = apart.groupby(times.item).transform("median").clip(lower=apart.median())
    sds = apart / typical.where(typical > 0) * stats.norm.ppf(0.75)
    if not (count := int((sds > _OUTLYING + 0.2 * np.log1p(len(sds) / 1000)).sum())):
        return []
    person, item, value = (x[sds.argmax()] for x in times)
    return [
        f"{count:,} of the times are far from their item's others, such as {value:g} of person "
        f"{data.persons[person]} on item {data.items[item]!r}. Blank any that are no true times."
    ]


def time_notes(data: Responses) -> list[str]:
    """Note outlying times, those that pile up at the longest, and those far beyond the limit."""
    if data.times is None:
        return []
    notes = _outlier_note(data)
    limit = np.array(data.time_limits)[data.times.item]
    below = data.times.value[data.times.value < limit]
    longest = below.max(initial=0)
    piled = int(np.sum(below == longest))
    just_below = int(np.sum(below == below[below < longest].max(initial=0)))
    if piled >= max(_FEWEST_PILED, _PILED * len(below), 2 * just_below):
        notes.append(
            f"{piled:,} times are exactly {longest:g}, the longest. If items closed then, pass "
            f"time_limit={longest:g}."
        )
    if np.isfinite(limit).any() and len(below) == len(limit) < np.prod(data.shape) - data.n_skipped:
        notes.append(
            "No time is at the limit. If time-outs are blank, give them the limit as time."
        )
    if late := np.count_nonzero(data.times.value > LATE * limit):
        notes.append(f"{late:,} times are well above the limit, and count as having reached it.")
    return notes
