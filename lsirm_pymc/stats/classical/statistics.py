"""Classical item statistics, which need no fit."""

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.marks import reversed_items, with_marks
from lsirm_pymc.data.options import RestScores
from lsirm_pymc.data.responses import AnswerTable, Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError

_MOST_SCORES = 25  # more distinct totals are put in bins of about equal size


def _shares(data: Responses) -> Array:
    """Put each answer between 0 and 1, from its item's lowest level to its highest."""
    low, high = np.array([lv[[0, -1]] if len(lv) else (0, 0) for lv in data.levels]).T
    return (data.value - low[data.item]) / np.where(high > low, high - low, np.nan)[data.item]


def item_statistics(data: AnswerTable) -> pd.DataFrame:
    """Tabulate each item's classical statistics.

    Parameters
    ----------
    data : Responses, DataFrame or array

    Returns
    -------
    DataFrame
        Indexed by item: the number ``n`` of answers, their ``mean`` and ``sd``, the ``proportion``
        correct (for other items, the mean as a share of the range), and ``item_rest``. That is the
        correlation with the mean of the person's other answers, each less its item's mean; without
        gaps, it equals the correlation with the rest score.

    Examples
    --------
    >>> lp.item_statistics(lp.example().data).sort_values("item_rest")
    """
    data = as_responses(data)
    cells = pd.DataFrame({"value": data.value, "share": _shares(data)})
    by_item = cells.groupby(data.item)
    rest = pd.Series(np.concatenate(list(map(RestScores(data).beside, range(len(data.items))))))
    with np.errstate(invalid="ignore", divide="ignore"):
        item_rest = by_item["value"].corr(rest, min_periods=3)
    columns = {
        "n": by_item.size(),
        "mean": by_item["value"].mean(),
        "sd": by_item["value"].std(),
        "proportion": by_item["share"].mean(),
        "item_rest": item_rest,
    }
    table = pd.DataFrame(columns).reindex(range(len(data.items))).set_axis(data.items)
    return with_marks(table.assign(n=table["n"].fillna(0).astype(int)), reversed_items(data))


def score_profile(data: AnswerTable) -> pd.DataFrame:
    """Tabulate each item's proportion correct by the persons' total score.

    A person with gaps gets the total that their mean answer, against the items' means, would give.
    More than 25 different totals are put in bins of about equal size, named by their mean.

    Parameters
    ----------
    data : Responses, DataFrame or array

    Returns
    -------
    DataFrame
        Totals by items; for items that are not binary, the mean as a share of the range.
        ``attrs["n"]`` counts the persons with each total.
    """
    data = as_responses(data)
    means = pd.Series(data.value).groupby(data.item).mean()
    if len(means) < 2:
        raise DataError("A total score takes two or more items with answers. Check items=.")
    centred = pd.Series(data.value - means[data.item].to_numpy())
    totals = means.sum() + len(means) * centred.groupby(data.person).mean()
    totals = totals.round(0 if not (data.value % 1).any() else 9) + 0.0
    if totals.nunique() > _MOST_SCORES:
        bins = pd.qcut(totals, _MOST_SCORES, labels=False, duplicates="drop")
        totals = totals.groupby(bins).transform("mean")
    table = (
        pd.Series(_shares(data))
        .groupby([totals[data.person].to_numpy(), data.item])
        .mean()
        .unstack()
    )
    table = table.set_axis(data.items[table.columns], axis=1).rename_axis("total")
    table.attrs["n"] = totals.value_counts().sort_index().to_dict()
    return with_marks(table, reversed_items(data))
