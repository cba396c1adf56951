"""Expected and imputed observations."""

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Seed
from lsirm_pymc.results.opening import open_fit


def predict(
    idata: xr.DataTree, *, draws: int | None = None, random_seed: Seed = None
) -> pd.DataFrame | list[pd.DataFrame]:
    """Predict every answer or tie, missing ones too.

    Parameters
    ----------
    idata : DataTree
    draws : int, optional
        Ask for this many imputed tables in place of the expectation.
    random_seed : int or Generator, optional
        For the imputations.

    Returns
    -------
    DataFrame, or list of DataFrame
        Persons by items, or for a model of ties from row to column. The posterior expectation is
        in the user's values, with text answers counted by their rank from 0. An imputed table
        keeps what was observed, and fills each gap from one posterior draw.

    Examples
    --------
    >>> expected = lp.predict(idata)
    >>> imputed_tables = lp.predict(idata, draws=20, random_seed=1)
    """
    fit = open_fit(idata, mode=None).warn_if_unconverged()
    if draws is None:
        return fit.expected()
    return fit.imputed(draws, np.random.default_rng(random_seed))
