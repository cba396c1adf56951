"""`trait_correlations`: how ability, speed and the propensity to answer go together."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri
from scipy.stats.qmc import Sobol

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.intervals import CI_PROB, interval, noting_ci_prob
from lsirm_pymc.results.items.abilities import mean_penalties
from lsirm_pymc.results.items.posterior import ItemPosterior

_DRAWS = 1000
_POSITIONS = 256


def _net_of_map(predictor: Predictor, z: Array) -> Array:
    """Give what a map adds to the trait of persons at some positions, as (draw, position)."""
    inputs = predictor.inputs
    if not predictor.design.structure.ndim:
        return np.zeros((predictor.n_draws, len(z)))
    fitted = predictor.design.fitted
    at_z = Predictor(predictor.design, {**inputs, "z": np.tile(z, (predictor.n_draws, 1, 1))})
    penalty, _ = mean_penalties(at_z, slice(None), np.flatnonzero(fitted))
    slope = inputs["alpha"][:, fitted].mean(axis=1, keepdims=True) if "alpha" in inputs else 1
    return (penalty.mean(axis=1, keepdims=True) - penalty) / slope


def correlation_draws(fit: ItemPosterior) -> Array:
    """Give the population's correlations of the traits net of any map, as (draw, trait, trait)."""
    names = ["sigma_theta", *(f"{outcome.trait}_sd" for outcome in fit.outcomes)]
    draws = fit.joint(_DRAWS, [*names, "outcome_correlation"])
    correlation = draws["outcome_correlation"]
    sds = np.column_stack([draws.get(name, np.ones(len(correlation))) for name in names])
    z = ndtri(Sobol(max(fit.form.ndim, 1), seed=0).random(_POSITIONS))
    of_maps = np.stack([_net_of_map(predictor, z) for predictor in fit.predictors(_DRAWS)], axis=1)
    own_map = np.array([False, *(outcome.has_own_map for outcome in fit.outcomes)])
    same_map = own_map[:, None] == own_map
    covariance = correlation * sds[:, None] * sds[..., None]
    covariance += same_map * (of_maps @ of_maps.mT) / _POSITIONS
    spread = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    return covariance / spread[:, None] / spread[..., None]


@noting_ci_prob
def trait_correlations(
    idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0
) -> pd.DataFrame:
    """Tabulate the correlations of ability, speed and the propensity to answer.

    They are those of the population, or within groups, and free of measurement error. Under a map,
    each trait takes in what a person's mean distance from the items adds, as in `person_table`.
    The model's own ``outcome_correlation`` is that of the traits apart from the map.

    Parameters
    ----------
    idata : DataTree
        A fit of `irt_rt` or `lsirm_rt`, or one with ``omissions="model"``.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        For each pair, the ``correlation`` with its interval, and the ``probability`` that it is
        above 0.
    """
    fit = ItemPosterior(idata, mode)
    if not fit.outcomes:
        raise ValueError(
            'This takes a fit with response times or omissions="model". For the correlations of '
            "traits=, see effect_table."
        )
    names = np.array(["ability", *(outcome.trait for outcome in fit.outcomes)])
    first, second = np.triu_indices(len(names), 1)
    draws = correlation_draws(fit)[:, first, second]
    columns = interval(draws, "correlation", ci_prob) | {"probability": (draws > 0).mean(axis=0)}
    index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["trait", "with"])
    return fit.marked(pd.DataFrame(columns, index))
