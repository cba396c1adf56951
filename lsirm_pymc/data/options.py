"""How the options of multiple-choice items relate to the rest score, which shows a wrong key."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.adaptive import is_adaptive
from lsirm_pymc.data.responses import Responses

_LEVEL = 0.05  # for all of a test's wrong options together
_FEWEST = 5  # persons who chose it


class RestScores:
    """Each person's mean over their other answers, each less its item's mean."""

    def __init__(self, data: Responses) -> None:
        self._data = data
        self._total = np.zeros(len(data.persons))
        for item in range(len(data.items)):
            self._total[data.person[data.cells_of(item)]] += self._centred(item)

    def _centred(self, item: int) -> Array:
        values = self._data.value[self._data.cells_of(item)]
        return values - values.sum() / max(len(values), 1)

    def beside(self, item: int) -> Array:
        """Give it for those who answered an item; NaN if they answered no other."""
        persons = self._data.person[self._data.cells_of(item)]
        others = self._data.n_answers[persons] - 1
        return (self._total[persons] - self._centred(item)) / np.where(others, others, np.nan)


class Chosen(NamedTuple):
    """The answers to a keyed item: each one's option and score, and the rest score in SDs.

    In an `adaptive` test, the rest score cannot judge a key.
    """

    item: str
    option: pd.Categorical
    right: Array
    rest: Array
    adaptive: bool
    n_items: int


def keyed_items(data: Responses) -> Iterator[Chosen]:
    """Go through the items that were read with a key."""
    if data.choices is None:
        return
    rest_scores = RestScores(data)
    adaptive = is_adaptive(data)
    for item, name in enumerate(data.items):
        cells = data.cells_of(item)
        option = data.choices[cells]
        if (option.codes >= 0).any():
            rest = pd.Series(rest_scores.beside(item)).round(9)  # so that equal scores tie
            standard = (rest - rest.mean()) / (rest.std(ddof=0) or np.nan)
            yield Chosen(
                name, option, data.value[cells] > 0, standard.to_numpy(), adaptive, len(data.items)
            )


def by_option(chosen: Chosen) -> pd.DataFrame:
    """Tabulate one item's options, and mark any that would be a `better_key`."""
    cells = pd.DataFrame({"key": chosen.right, "rest": chosen.rest})
    groups = cells.groupby(chosen.option, observed=True)
    table = pd.DataFrame({"key": groups["key"].any(), "n": groups.size()})
    table["mean_rest"] = groups["rest"].mean()
    known = groups["rest"].count()
    share = known / known.sum()
    table["item_rest"] = table["mean_rest"] * np.sqrt(share / (1 - share.where(share < 1)))

    rises = table["item_rest"] * np.sqrt(known.sum())
    is_ahead = table["mean_rest"] > cells["rest"][chosen.right].mean()
    is_ahead &= rises > rises[table["key"]].max()
    least = -ndtri(_LEVEL / (chosen.n_items * max(len(table) - 1, 1)))
    is_better = ~table["key"] & (known >= _FEWEST) & (rises > least) & is_ahead
    table["better_key"] = is_better & (rises == rises[is_better].max()) & (not chosen.adaptive)
    return table.set_axis(table.index.astype(str))


def better_keys(data: Responses) -> dict[str, str]:
    """Name the items whose key is probably wrong, each with the better option."""
    tables = {chosen.item: by_option(chosen) for chosen in keyed_items(data)}
    return {
        item: str(table["better_key"].idxmax())
        for item, table in tables.items()
        if table["better_key"].any()
    }
