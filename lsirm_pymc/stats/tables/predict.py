"""Expected and imputed responses."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.results.abilities import chunks
from lsirm_pymc.results.posterior import Fit, affordable


def _constants(fit: Fit) -> np.ndarray:
    """Start a persons-by-items table with the only answer of items that have just one."""
    row = [levels[0] if len(levels) == 1 else np.nan for levels in fit.data.levels]
    return np.tile(row, (len(fit.data.persons), 1))


def _imputed(fit: Fit, count: int, rng: np.random.Generator) -> list[pd.DataFrame]:
    if not 1 <= count <= fit.n_joint:
        raise ValueError(f"draws={count} must be from 1 to the fit's {fit.n_joint} draws.")
    data = fit.data
    predictor = fit.sampled(count, rng)
    tables = np.tile(_constants(fit), (count, 1, 1))
    for item in fit.design.fitted_items:
        eta = predictor.eta(item, slice(None))
        tables[..., item] = fit.design.item_values(
            item, predictor.quantile(item, rng.random(eta.shape), eta)
        )
    tables[:, data.person, data.item] = data.value
    return [data.labelled(table) for table in tables]


def predict(idata: xr.DataTree, *, draws: int | None = None, random_seed: Any = None) -> Any:
    """Predict every cell, missing ones too.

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
        Persons by items. The posterior expectation is in the user's values, with text answers
        counted by their rank from 0. An imputed table keeps the observed answers, and fills each
        gap from one posterior draw.
    """
    fit = Fit(idata, mode=None).heeded()
    if draws is not None:
        return _imputed(fit, draws, np.random.default_rng(random_seed))
    table = _constants(fit)
    predictor = fit.predictor(affordable(table.size, 1e8, 200, 4000))
    for persons, item in product(chunks(predictor), fit.design.fitted_items):
        table[persons, item] = predictor.expected(item, predictor.eta(item, persons)).mean(axis=0)
    return pd.DataFrame(table, fit.data.persons, fit.data.items)
