"""Tables of items, thresholds, persons and edges."""

import pandas as pd
import xarray as xr

from lsirm_pymc.results.intervals import CI_PROB, noting_ci_prob
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.tables import tabulate_thresholds
from lsirm_pymc.results.networks.fit import NetworkFit
from lsirm_pymc.results.opening import open_fit


@noting_ci_prob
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
        Indexed by item, with these columns and those of ``item_info``.

        ``easiness``
            Beta, less gamma times the item's mean distance from the persons.
        ``difficulty``, ``discrimination``
            The b and a of the textbooks: eta is on average a (theta - b).
        ``alpha``, ``beta``, ``w1, w2, ...``
            The model's own slope, intercept and position. A family adds its parameters.
        ``trait``, ``family``, ``n``, ``mean``, ``note``
            What the item measures, its answers, and why it may carry no information.
        ``better_key``
            With a key, any option that fits better.
        ``anchor``, ``drift``, ``drifted``
            In a linked fit, whether the item links, and how far its easiness has moved.
        ``alpha_NAME``, ``loading_NAME``
            With testlets or items on several traits, the slope and standardised loading on each.

        A network model gives its items' positions and parameters, and an item network their
        ``strength``.

    Examples
    --------
    >>> lp.item_table(idata)[["difficulty", "difficulty_lower", "difficulty_upper"]]
    """
    return open_fit(idata, mode).item_table(ci_prob)


@noting_ci_prob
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


@noting_ci_prob
def person_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the persons.

    Parameters
    ----------
    idata, ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by person, with these columns and those of ``person_info``.

        ``ability``, ``ability_se``, ``percentile``
            The score to report, its posterior SD, and its rank among the persons' estimates. It is
            theta, less what the person's distances from the items cost beyond the average: gamma
            times the excess in mean distance, over the mean slope.
        ``expected_score``
            The expected total over all items, answered or not.
        ``theta``, ``z1, z2, ...``
            The model's own trait and position.
        ``sum_score``, ``n``, ``note``
            The total of the answers given, their number, and whether the prior sets the place.
        ``ability_NAME``, ``theta_NAME``
            With several traits, those of each.

        A network model gives positions, effects, memberships and degrees.

    Examples
    --------
    >>> lp.person_table(idata)[["ability", "ability_se", "percentile"]]
    """
    return open_fit(idata, mode).person_table(ci_prob)


@noting_ci_prob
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
