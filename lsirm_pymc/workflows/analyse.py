"""The standard analysis: a model with and without the map, and what the two show."""

import json
import os
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import ConvergenceWarning, FitWarning
from lsirm_pymc.inference.diagnosis import diagnose
from lsirm_pymc.inference.evidence.axes import Gain, chosen_ndim, gains_by_axis
from lsirm_pymc.inference.evidence.guessing import Guessing, weigh_guessing
from lsirm_pymc.inference.fit import fit, make_settings, progress
from lsirm_pymc.models.irt.factories import item_model
from lsirm_pymc.models.irt.options import check_map, item_families
from lsirm_pymc.results.by_person import obstacle
from lsirm_pymc.results.posterior import Fit
from lsirm_pymc.stats.compare.criteria import UNRELIABLE_SHARE, unreliable_share
from lsirm_pymc.workflows.checkpoints import Checkpoints
from lsirm_pymc.workflows.comparison import compare

_COLUMNS = {"elpd": "elpd", "elpd_diff": "difference", "dse": "its SE", "p": "effective parameters"}
_FEWEST_DRAWS = 100  # for a comparison
_FOLD_DRAWS = 250  # for each chain of a refit; a prediction needs far fewer than an interval


def _cheaply(choose: Callable[..., Any], model_with: Any, seconds: float, sampling: Any) -> Any:
    """Make a choice between models that rests on cheap fits."""
    settings, _ = make_settings(sampling.get("random_seed"), sampling.get("cores"))
    with progress(sampling.get("progressbar", True)) as bar:
        timed = replace(settings, deadline=time.monotonic() + seconds, bar=bar)
        return choose(model_with, timed)


def _by_loo(fits: Mapping[str, xr.DataTree], by: str) -> Any:
    """Compare by LOO; None if Pareto k is too high for that."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", FitWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            return compare(fits, by=by)
        except FitWarning:
            return None


def _comparison(fits: Mapping[str, xr.DataTree], may_refit: bool, sampling: Any) -> dict[str, Any]:
    """Compare by the first that is reliable: LOO by cell, LOO by person, K-fold by cell."""
    main = next(iter(fits.values()))
    table = None
    how = {"ic": "loo", "by": "cell"}
    if unreliable_share(main) < 2 * UNRELIABLE_SHARE:
        table = _by_loo(fits, "cell")
    if table is None and not obstacle(Fit(main, mode=None)):
        table = _by_loo(fits, "person")
        how = {"ic": "loo", "by": "person"}
    if table is None and may_refit:
        passed = ("tune", "chains", "cores", "random_seed", "progressbar")
        options = {name: sampling[name] for name in passed if name in sampling}
        draws = min(sampling.get("draws") or _FOLD_DRAWS, _FOLD_DRAWS)
        table = compare(fits, "kfold", draws=draws, **options)
        how = {"ic": "kfold", "by": "cell"}
    if table is None:
        return {}
    return how | {"comparison": table[list(_COLUMNS)].rename(columns=_COLUMNS).to_dict("index")}


def analyse(
    data: Responses,
    *,
    model: str | None = None,
    family: Any = None,
    ndim: int | str = "auto",
    gamma: str | float | None = None,
    priors: Any = None,
    traits: Any = None,
    formula: str | None = None,
    max_time: float | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    **sampling: Any,
) -> dict[str, xr.DataTree]:
    """Fit a model with and without the map, and compare them. This is what ``lsirm fit`` runs.

    Guessing alone can make a map. So if cheap fits show that it explains at least a quarter as much
    of binary answers as a map does, `lsirm2pl` gets ``guessing="estimated"``, and `irt3pl` joins
    the comparison.

    Parameters
    ----------
    data : Responses
    model : str, optional
        A key of `zoo`; by default ``"lsirm2pl"``.
    ndim : int or "auto"
        ``"auto"`` goes from 2 axes up to at most 6, while the next one improves the prediction of
        new persons clearly and by at least 8% of all that the map gains. A smaller gain
        counts only if the next axis brings none. Cheap fits decide that.
    family, gamma, priors, traits, formula
        As for the model's factory. `gamma` is "spike_slab" unless the method is approximate; that
        fits the one model, and gives no verdict.
    max_time : float, optional
        Seconds for the choice of axes and all the fits together. A comparison that would need
        refits is then left out.
    checkpoints : path, optional
        A folder in which each fit is saved when it is done. A later call with the same data and
        options opens those in place of sampling again.
    **sampling
        Passed to `fit`.

    Returns
    -------
    dict
        Model name to fit. The first is the one to read, and carries the comparison for `report`.
        That is LOO by cell or, where Pareto k is too high, LOO by person, or else K-fold.
    """
    data = as_responses(data)
    name = model or "lsirm2pl"
    started = time.monotonic()
    approximate = sampling.get("method") == "approximate"
    gamma = ("lognormal" if approximate else "spike_slab") if gamma is None else gamma
    shared = {"family": family, "priors": priors, "traits": traits, "formula": formula}
    has_map = name.startswith("lsirm")
    plain_names = [name.replace("lsirm", "irt")]

    def model_with(axes: int, guessing: bool = False) -> pm.Model:
        if not axes:
            return item_model("irt3pl" if guessing else plain_names[-1])(data, **shared)
        floor = "estimated" if guessing else None
        return item_model(name)(data, ndim=axes, gamma=gamma, guessing=floor, **shared)

    def time_left(share: float) -> float | None:
        return max_time and max(1e-3, share * (max_time - time.monotonic() + started))

    def fitted(axes: Any, guessing: bool, share: float) -> xr.DataTree:
        return fit(model_with(axes, guessing), max_time=time_left(share), **sampling)

    if has_map and ndim != "auto":
        check_map(ndim, gamma, "distance")
    options = {"model": name, "ndim": ndim, "gamma": gamma, "max_time": max_time}
    kept = Checkpoints(checkpoints, data, options | shared | sampling)
    saved = dict[str, Any]()
    guessing = False
    if name == "lsirm2pl" and gamma == "spike_slab" and "binary" in item_families(data, family):
        weigh = partial(_cheaply, weigh_guessing, model_with, time_left(0.1) or np.inf, sampling)
        saved["guessing"] = kept.value("guessing", weigh)
        if guessing := Guessing(*saved["guessing"]).matters:
            plain_names.insert(0, "irt3pl")
    if has_map and ndim == "auto":
        by_axes = partial(model_with, guessing=guessing)
        gains = partial(_cheaply, gains_by_axis, by_axes, time_left(0.25) or np.inf, sampling)
        saved["axes"] = kept.value("axes", gains)
        ndim = chosen_ndim([Gain(*row) for row in saved["axes"]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # each is told below, with its model's name
        compared = has_map and not approximate
        main = partial(fitted, ndim if has_map else 0, guessing, 0.75 if compared else 1)
        fits = {name: kept.fit(name, main)}
        for k, plain in enumerate(plain_names if compared else ()):
            share = 1 / (len(plain_names) - k)
            fits[plain] = kept.fit(plain, partial(fitted, 0, plain == "irt3pl", share))
        enough = all(idata["sample_stats/lp"].size >= _FEWEST_DRAWS for idata in fits.values())
        if compared and enough:
            saved |= _comparison(fits, max_time is None, sampling)

    saved["remarks"] = [
        f"The {plain} fit in the comparison has not converged: {problems[0]}."
        for plain in list(fits)[1:]
        if (problems := diagnose(fits[plain]).problems)
    ]
    if compared and not enough:
        saved["remarks"].append(f"The models are not compared: that takes {_FEWEST_DRAWS} draws.")
    elif compared and "comparison" not in saved:
        saved["remarks"].append(
            "The models are not compared, as LOO is unreliable on these draws. Allow more draws or "
            'time, or use compare(fits, ic="kfold").'
        )
    fits[name]["lsirm/analysis"] = xr.DataArray(np.array(json.dumps(saved), object))
    return fits
