"""Tables of items, thresholds, persons and edges."""

import pandas as pd
import xarray as xr

from lsirm_pymc.results.intervals import CI_PROB
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.tables import tabulate_thresholds
from lsirm_pymc.results.networks.fit import NetworkFit
from lsirm_pymc.results.opening import open_fit


def item_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the items.

    Parameters
    ----------
    idata : DataTree
    ci_prob : float
        The probability of the ``_lower`` to ``_upper`` intervals.
    mode : int
        The mode of the map to read, counted as in `modes`; 0 is the heaviest.

    Returns
    -------
    DataFrame
        Indexed by item. ``easiness`` is beta less gamma times the item's mean distance from the
        persons, and ``difficulty`` is -easiness / alpha, so that eta is on average
        ``discrimination`` times (theta - difficulty). Then come the slope ``alpha``, the raw
        ``beta``, the family's parameters, the position ``w1, w2, ...``, any ``trait``, the
        ``family``, the number ``n`` and ``mean`` of the answers, a ``note`` on items without
        information, and the columns of `item_info`. Items that were read with a key have any
        ``better_key``. A linked fit marks each ``anchor``, with its ``drift`` in easiness and
        whether it has ``drifted``. With testlets or items on several traits, a 2PL has
        ``alpha_NAME`` and the standardised ``loading_NAME`` on each. A network model gives its
        items' positions and parameters, and an item network their ``strength``.

    Examples
    --------
    >>> lp.item_table(idata)[["difficulty", "difficulty_lower", "difficulty_upper"]]
    """
    return open_fit(idata, mode).item_table(ci_prob)


def threshold_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the thresholds of graded and partial credit items.

    Parameters
    ----------
    idata, ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by item and by the two values that a threshold separates, such as ``2|3``, with
        ``easiness`` and ``difficulty`` net of mean distance, and the raw ``threshold``.
    """
    return tabulate_thresholds(ItemFit(idata, mode), ci_prob)


def person_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the persons.

    Parameters
    ----------
    idata, ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by person. ``ability`` is theta, less the part of gamma times the person's mean
        distance from the items that is above average, over the mean slope. ``ability_se`` is its
        posterior SD, and ``percentile`` its rank among the persons' estimates.
        ``expected_score`` is
        the expected total over all items, answered or not. Then come the raw ``theta``, the
        position ``z1, z2, ...``, the ``sum_score`` of the ``n`` answers given, a ``note`` on
        persons whose place the prior sets, and the columns of `person_info`. With several traits,
        each has its own ``ability_NAME`` and ``theta_NAME``. A network model gives positions,
        effects, memberships and degrees.
    """
    return open_fit(idata, mode).person_table(ci_prob)


def edge_table(idata: xr.DataTree, *, ci_prob: float = 0.95) -> pd.DataFrame:
    """Tabulate the edges of an item network.

    Parameters
    ----------
    idata : DataTree
        A fit of `ggm` or `ising`.
    ci_prob : float

    Returns
    -------
    DataFrame
        Indexed by pair of items: the ``edge`` (a partial correlation, or a log odds ratio) with its
        interval, and whether that is ``clear`` of 0.
    """
    fit = open_fit(idata)
    if not isinstance(fit, NetworkFit):
        raise ValueError("This is for fits of network models, and that is an item response fit.")
    return fit.edge_table(ci_prob)
