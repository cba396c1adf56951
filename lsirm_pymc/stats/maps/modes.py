"""`modes`: the distinct arrangements of a map, and their weights."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from lsirm_pymc.results.posterior import Posterior


def modes(idata: xr.DataTree, *, dropped: bool = False) -> pd.DataFrame:
    """List the modes of a fit's map, heaviest first. ``mode=`` elsewhere counts in this order.

    Parameters
    ----------
    idata : DataTree
    dropped : bool
        Also list the modes that were weighed and together hold under 5% of the posterior. They
        have no draws. Modes that the search found to be far lighter still were not weighed.

    Returns
    -------
    DataFrame
        ``weight`` is the mode's share of the posterior; under a spike-and-slab prior, of its slab
        side. ``log_mass`` is the log of the integral of prior times likelihood over the mode, and
        ``mcse`` its Monte Carlo error. A network's masses share an unknown factor. What was not
        measured is NaN: the masses of a very large approximate fit, of a model without a map, of a
        network whose starts all agreed or of persons who cannot be integrated out, and then also
        the weights if there are several.

    Examples
    --------
    >>> lp.modes(idata)["weight"]
    """
    fit = Posterior(idata, mode=None)
    table = pd.DataFrame({"weight": fit.weights, "log_mass": np.nan, "mcse": np.nan})
    if search := fit.record.search:
        masses = search.masses + search.dropped if dropped else search.masses
        table = pd.DataFrame(masses, columns=["log_mass", "mcse"])
        table.insert(0, "weight", np.exp(table["log_mass"] - logsumexp(table["log_mass"])))
    return table.rename_axis("mode")
