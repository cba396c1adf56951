"""Analyses that fit the model again: K-fold cross-validation and the null check."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.utils import ELPDDataLOOKFold
from scipy.stats import binomtest

from lsirm_pymc.errors import FitWarning, warn
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.evidence.path import trace_curve
from lsirm_pymc.inference.fit import fit_target, make_settings
from lsirm_pymc.models.description import Description
from lsirm_pymc.models.irt.build import build
from lsirm_pymc.results.by_person import check_by, rows_likelihood
from lsirm_pymc.results.posterior import Fit
from lsirm_pymc.stats.compare.criteria import blocks, by_cell, log_mean_exp, predictor_for, totals
from lsirm_pymc.stats.compare.evidence import verdict_of
from lsirm_pymc.workers import in_order, seeds


def _model_for(
    fit: Fit, model: pm.Model | None, description: Description
) -> Callable[[], pm.Model]:
    """Give a function, which can be sent to a worker, that returns the model to fit again."""
    if model is None:
        if fit.record["altered"]:
            raise ValueError(
                "This fit's model was changed after its factory made it, so it cannot be rebuilt. "
                "Pass it as model=."
            )
        return partial(build, fit.data, description)
    given = ItemTarget(model)
    if not (
        np.array_equal(given.y, fit.design.y)
        and np.array_equal(given.design.person, fit.design.person)
    ):
        raise ValueError(
            "model= holds other data than this fit. Pass a model of the same responses."
        )
    return lambda: model


def _predicted(fit: Fit, by: str) -> np.ndarray:
    """Give the log predictive density of each cell, or of each person who gave an answer."""
    if by == "person":
        return log_mean_exp(rows_likelihood(fit)[0])
    return by_cell(blocks(predictor_for(fit)), lambda x: (log_mean_exp(x),))[0]


def _fold(
    make: Callable[[], pm.Model], y: np.ndarray, by: str, seed: int, sampling: Any
) -> tuple[np.ndarray, bool]:
    """Fit without the cells where `y` is NaN, and predict all."""
    settings, _ = make_settings(seed, 1, **sampling)
    refit, diagnosis = fit_target(ItemTarget(make(), y), settings)
    return _predicted(Fit(refit, mode=None), by), diagnosis.ok


def kfold(
    idata: xr.DataTree,
    k: int = 5,
    *,
    by: str = "cell",
    model: pm.Model | None = None,
    random_seed: Any = None,
    cores: int | None = None,
    scheduler: Any = None,
    progressbar: bool = True,
    **sampling: Any,
) -> ELPDDataLOOKFold:
    """Cross-validate over observed cells or over persons, for when `loo` is unreliable.

    The folds depend only on the data, so results for different models can be compared.

    Parameters
    ----------
    idata : DataTree
    k : int
        The number of folds, and of refits.
    by : {"cell", "person"}
        ``"cell"`` deals each person's answers evenly over the folds. ``"person"`` holds out whole
        rows, and predicts them with the person's traits and position integrated out.
    model : pymc.Model, optional
        Needed if the fit's model was changed after its factory made it.
    random_seed : int or Generator, optional
    cores : int, optional
        Local processes, each with one refit at a time; by default one for each core.
    scheduler : str or distributed.Client, optional
        A Dask cluster to use in their place. Results do not depend on where they are computed.
    progressbar : bool
    **sampling
        ``draws``, ``tune`` and ``chains``, as for `fit`.

    Returns
    -------
    arviz_stats.ELPDDataLOOKFold
    """
    fit = Fit(idata, mode=None).exact("kfold")
    design = fit.design
    make = _model_for(fit, model, fit.description)
    if check_by(by) == "person":
        answering, point_of_cell = np.unique(design.person, return_inverse=True)
        by_id = design.data.persons[answering].map(str).argsort()
        order = by_id[np.random.default_rng(0).permutation(len(by_id))]
    else:
        point_of_cell = np.arange(len(design.y))
        order = np.lexsort((np.random.default_rng(0).random(len(design.y)), design.person))
    if not 2 <= k <= len(order):
        raise ValueError(f"k={k} must be from 2 to the number of observed {by}s.")
    fold = np.argsort(order) % k
    in_sample = _predicted(fit, by)
    make_settings(0, 1, **sampling)
    tasks = (
        (make, np.where(fold[point_of_cell] == number, np.nan, design.y), by, seed, sampling)
        for number, seed in enumerate(seeds(random_seed, k))
    )
    results = in_order(_fold, tasks, k, "Folds", progressbar, cores=cores, scheduler=scheduler)
    pointwise = np.empty(len(fold))
    unconverged = sum(not ok for _, ok in results)
    for number, (predicted, _) in enumerate(results):
        pointwise[fold == number] = predicted[fold == number]
    if unconverged:
        warn(f"{unconverged} of the {k} refits did not converge.", FitWarning)
    return ELPDDataLOOKFold(
        **totals(pointwise, in_sample, fit.n_joint, by=by),
        warning=bool(unconverged),
        n_folds=k,
    )


@dataclass(frozen=True, repr=False, eq=False)
class NullCheck:
    """How often a map is claimed where there is none.

    Attributes
    ----------
    replicates : DataFrame
        The ``verdict``, ``log_bayes_factor`` and ``inclusion_probability`` of each simulated table.
    false_alarm_rate : float
        The share of them whose verdict is "needed".
    """

    replicates: pd.DataFrame
    false_alarm_rate: float

    def __repr__(self) -> str:
        counts = self.replicates["verdict"].value_counts()
        n = len(self.replicates)
        upper = binomtest(int(counts.get("needed", 0)), n).proportion_ci(0.9).high
        return (
            f"A map was claimed for {counts.get('needed', 0)} of {n} tables simulated without one "
            f"(a rate below {upper:.0%}, at 95% confidence); it was not needed for "
            f"{counts.get('not needed', 0)} and unclear for {counts.get('unclear', 0)}. "
            f"The largest log Bayes factor was {self.replicates['log_bayes_factor'].max():.1f}."
        )


def _null_verdict(
    make: Callable[[], pm.Model], y: np.ndarray, seed: int
) -> tuple[str, float, float]:
    target = ItemTarget(make(), y)
    curve = trace_curve(target, make_settings(seed, 1)[0])
    return verdict_of(curve, target.design)[0], curve.log_bayes_factor[0], curve.inclusion[0]


def null_check(
    idata: xr.DataTree,
    replicates: int = 20,
    *,
    ndim: int = 2,
    model: pm.Model | None = None,
    random_seed: Any = None,
    cores: int | None = None,
    scheduler: Any = None,
    progressbar: bool = True,
) -> NullCheck:
    """Simulate from a fit without a map, and count how often a map would be claimed.

    Each table has the fit's persons, items and gaps, and comes from one posterior draw.

    Parameters
    ----------
    idata : DataTree
        A fit of `irt1pl` or `irt2pl`.
    replicates : int
    ndim : int
        Of the spike-and-slab model that is asked, which has the fit's form and priors.
    model : pymc.Model, optional
        The spike-and-slab model to ask in its place. Needed if the fit's model was changed.
    random_seed, cores, scheduler, progressbar
        As for `kfold`.

    Returns
    -------
    NullCheck
    """
    fit = Fit(idata, mode=None).exact("null_check")
    if fit.description.ndim:
        raise ValueError(
            "null_check simulates from a fit without a map. Pass a fit of irt1pl or irt2pl."
        )
    if replicates < 1:
        raise ValueError(f"replicates={replicates} must be 1 or more.")
    make = _model_for(fit, model, replace(fit.description, ndim=ndim, gamma="spike_slab"))
    if model is not None and not ItemTarget(model).spike_slab:
        raise ValueError('model= must be built with gamma="spike_slab".')
    rng = np.random.default_rng(random_seed)
    tasks = [(make, fit.sampled(1, rng).replicate(rng)[0], seed) for seed in seeds(rng, replicates)]
    rows = in_order(
        _null_verdict,
        tasks,
        replicates,
        "Null tables",
        progressbar,
        cores=cores,
        scheduler=scheduler,
    )
    table = pd.DataFrame(rows, columns=["verdict", "log_bayes_factor", "inclusion_probability"])
    return NullCheck(table, float((table["verdict"] == "needed").mean()))
