"""`kfold`: cross-validation by fitting the model again."""

import warnings
from collections.abc import Callable
from typing import Unpack

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats.utils import ELPDDataLOOKFold

from lsirm_pymc.core.aliases import Array, Seed
from lsirm_pymc.errors import ConvergenceWarning, FitWarning, warn
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.compile.kinds import target_of
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.fit import fit_target, make_settings
from lsirm_pymc.inference.options import Sampling
from lsirm_pymc.models.registry import WithExtensions
from lsirm_pymc.results.fit import Fit
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.stats.compare.criteria import (
    elpd_result,
    log_likelihood_of,
    log_mean_exp,
    pointwise,
)
from lsirm_pymc.workers import Scheduler, in_order, seeds

type ModelMaker = Callable[[], pm.Model]


def model_to_refit(fit: Fit, model: pm.Model | None) -> ModelMaker:
    """Give a function, which can be sent to a worker, that returns the model to fit again."""
    if model is None:
        require_factory_model(fit)
        return fit.rebuilder()
    if not _holds_the_data_of(fit, target_of(model)):
        raise ValueError("model= holds other data than this fit. Pass a model of the same data.")
    return lambda: model


def require_factory_model(fit: Fit) -> None:
    """Refuse a fit whose model cannot be built again."""
    if fit.description.origin != "factory":
        raise ValueError(
            "This fit's model is not a factory's own, so it cannot be rebuilt. Pass it as model=."
        )


def _holds_the_data_of(fit: Fit, target: Target) -> bool:
    if target.blueprint.description.kind != fit.description.kind:
        return False
    observed = fit.idata["observed_data"]
    if not any(np.array_equal(target.y, values) for values in observed.data_vars.values()):
        return False
    return not isinstance(target, ItemTarget) or np.array_equal(
        target.design.person, fit.idata["constant_data/cell_person"]
    )


def _log_predictive(fit: Fit, by: str) -> Array:
    blocks = log_likelihood_of(fit, by).blocks
    return pointwise(blocks, lambda values: (log_mean_exp(values),))[0]


def _fold(
    make: ModelMaker, held_out: Array, by: str, seed: int, sampling: Sampling
) -> tuple[Array, bool]:
    """Fit without some observations, and predict all."""
    target = target_of(make())
    target.hold_out(held_out)
    settings, _ = make_settings(seed, 1, **sampling)
    refit, diagnosis = fit_target(target, settings)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # they are counted
        return _log_predictive(open_fit(refit, mode=None), by), diagnosis.ok


def kfold(
    idata: xr.DataTree,
    k: int = 5,
    *,
    by: str = "cell",
    model: pm.Model | None = None,
    random_seed: Seed = None,
    cores: int | None = None,
    scheduler: Scheduler = None,
    progressbar: bool = True,
    **sampling: Unpack[Sampling],
) -> ELPDDataLOOKFold:
    """Cross-validate over answers, ties or persons, for when `loo` is unreliable.

    The folds depend only on the data, so results for different models can be compared.

    Parameters
    ----------
    idata : DataTree
    k : int
        The number of folds, and of refits.
    by : {"cell", "person"}
        ``"cell"`` deals each person's answers evenly over the folds, or holds out both ties of a
        pair. ``"person"`` holds out whole rows of answers, and predicts them with the person's
        traits and position integrated out.
    model : pymc.Model, optional
        Needed if the fit's model was written by hand, or changed after its factory made it.
    random_seed : int or Generator, optional
    cores : int, optional
        Local processes, each with one refit at a time; by default one for each core.
    scheduler : str or distributed.Client, optional
        A Dask cluster to use in their place. Results do not depend on where they are computed.
    progressbar : bool
    **sampling
        ``draws``, ``tune``, ``chains`` and ``target_accept``, as for `fit`.

    Returns
    -------
    arviz_stats.ELPDDataLOOKFold

    Examples
    --------
    >>> lp.kfold(idata, k=5).elpd
    """
    fit = open_fit(idata, mode=None).exact("kfold")
    if isinstance(fit, ItemFit):
        fit.refuse_summarised("kfold", 'With so many persons, loo with by="person" is as good.')
    folds = fit.folds(max(k, 1), by)
    if k < 2 or len(np.unique(folds.of_unit)) < k:
        points = "persons" if by == "person" else f"{fit.observation}s"
        raise ValueError(f"k={k} must be from 2 to the number of observed {points}.")
    make = model_to_refit(fit, model)
    in_sample = _log_predictive(fit, by)
    make_settings(0, 1, **sampling)  # so that a bad option is refused before any worker starts

    tasks = (
        (make, folds.of_observation == number, by, seed, sampling)
        for number, seed in enumerate(seeds(random_seed, k))
    )
    results = in_order(WithExtensions(_fold), tasks, k, "Folds", progressbar, cores, scheduler)
    predicted = np.empty(len(folds.of_unit))
    for number, (of_refit, _) in enumerate(results):
        held_out = folds.of_unit == number
        predicted[held_out] = of_refit[held_out]
    unconverged = sum(not converged for _, converged in results)
    if unconverged:
        warn(f"{unconverged} of the {k} refits did not converge.", FitWarning)
    return elpd_result(
        ELPDDataLOOKFold,
        predicted,
        in_sample,
        fit.n_joint,
        by,
        warning=bool(unconverged),
        n_folds=k,
    )
