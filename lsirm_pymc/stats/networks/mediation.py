"""`mediation`: the direct and indirect effects of an exposure."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.results.intervals import CI_PROB, interval, noting_ci_prob
from lsirm_pymc.results.posterior import Posterior

_EFFECTS = ("direct", "indirect", "total")


def _of_one(idata: xr.DataTree, ci_prob: float) -> pd.DataFrame:
    fit = Posterior(idata, mode=None)
    if "indirect" not in fit:
        raise ValueError(
            f"mediation takes a fit of network_mediation, and not of {fit.description.name}."
        )
    draws = np.column_stack([fit[name] for name in _EFFECTS])
    columns = interval(draws, "estimate", ci_prob) | {"probability": (draws > 0).mean(axis=0)}
    if "total_on_probability" in fit:
        draws = np.column_stack([fit[f"{name}_on_probability"] for name in _EFFECTS])
        columns |= interval(draws, "on_probability", ci_prob)
    return fit.marked(pd.DataFrame(columns, pd.Index(_EFFECTS, name="effect")))


@noting_ci_prob
def mediation(
    idata: xr.DataTree | Mapping[Hashable, xr.DataTree], *, ci_prob: float = CI_PROB
) -> pd.DataFrame:
    """Tabulate how much of an exposure's effect goes through the persons' places in the network.

    No effect depends on how the map is turned, so all of a fit's modes count, by their weights.

    Parameters
    ----------
    idata : DataTree, or a dict of them
        Fits of `network_mediation`, such as one for each number of axes.
    ci_prob : float

    Returns
    -------
    DataFrame
        The ``direct``, ``indirect`` and ``total`` effect of one unit of the exposure, with
        intervals and the ``probability`` that each is positive. The ``estimate`` is in the
        outcome's unit. For a binary outcome it is in probits, and ``on_probability`` is the mean
        change in the persons' probability.

    Examples
    --------
    >>> options = {"exposure": "female", "outcome": "smokes"}
    >>> lp.mediation({k: lp.fit(lp.network_mediation(net, ndim=k, **options)) for k in (2, 3)})
    """
    if isinstance(idata, xr.DataTree):
        return _of_one(idata, ci_prob)
    return pd.concat({name: _of_one(one, ci_prob) for name, one in idata.items()}, names=["fit"])
