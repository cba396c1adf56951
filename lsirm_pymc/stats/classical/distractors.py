"""`distractors`: who chooses each option of a multiple-choice item."""

import numpy as np
import pandas as pd
from scipy import stats

from lsirm_pymc.data.options import Chosen, by_option, keyed_items
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError
from lsirm_pymc.results.intervals import CI_PROB, normal_interval, noting_ci_prob, tails


def chosen_options(data: Responses) -> list[Chosen]:
    """List the keyed items' answers, or say why there are none."""
    if not isinstance(data, Responses) or data.choices is None:
        raise DataError(
            "This takes the options that persons chose. Read the raw answers with key=, as in "
            'lp.read_responses("answers.csv", key="key.csv"), and pass the result.'
        )
    return list(keyed_items(data))


def _with_intervals(table: pd.DataFrame, ci_prob: float) -> pd.DataFrame:
    n = table["n"].to_numpy()
    lower, upper = stats.beta.ppf(np.array(tails(ci_prob))[:, None], n + 0.5, n.sum() - n + 0.5)
    share = {"share": n / n.sum(), "share_lower": lower, "share_upper": upper}
    fisher = np.arctanh(table["item_rest"].to_numpy().clip(-0.9999, 0.9999))
    error = np.full(len(n), max(n.sum() - 3, 1) ** -0.5)
    item_rest = normal_interval(fisher, error, "item_rest", ci_prob)
    columns = share | {name: np.tanh(values) for name, values in item_rest.items()}
    return table[["key", "n"]].assign(**columns).join(table[["mean_rest", "better_key"]])


@noting_ci_prob
def distractors(data: Responses, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
    """Tabulate every option of the multiple-choice items.

    The rest score is the mean of a person's other answers, each less its item's mean.

    Parameters
    ----------
    data : Responses
        Read with ``key=``.
    ci_prob : float

    Returns
    -------
    DataFrame
        By item and option: whether it is the ``key``; the number ``n`` and ``share`` of answers;
        ``item_rest``, the correlation of choosing it with the rest score; and ``mean_rest``, its
        choosers' rest score in SDs. A ``better_key`` is ahead of the key in both, and correlates
        significantly at 5% for all options together. An adaptive test's rest scores name none.

    Examples
    --------
    >>> data = lp.read_responses("answers.csv", key="key.csv")
    >>> lp.distractors(data).query("better_key")
    """
    tables = {x.item: _with_intervals(by_option(x), ci_prob) for x in chosen_options(data)}
    return pd.concat(tables, names=["item", "option"])
