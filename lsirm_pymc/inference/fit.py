"""`fit`: from a model to an aligned and diagnosed posterior."""

import time
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from joblib import cpu_count
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from lsirm_pymc.errors import FitWarning, warn
from lsirm_pymc.inference import assemble
from lsirm_pymc.inference.approximate import sampler as approximate
from lsirm_pymc.inference.compile import networks  # noqa: F401
from lsirm_pymc.inference.compile.target import Target, target_of
from lsirm_pymc.inference.diagnosis import Diagnosis, judge
from lsirm_pymc.inference.mcmc.convergence import RULES
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.mcmc.store import rooms
from lsirm_pymc.inference.routes import sample_target

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n}/{total} iterations [{elapsed}]"


def progress(shown: bool) -> tqdm:
    """Make the progress bar."""
    return tqdm(desc="Compiling", total=1, bar_format=_BAR, disable=not shown, mininterval=0.5)


def fit_target(
    target: Target, settings: Settings, seed: Any = None
) -> tuple[xr.DataTree, Diagnosis]:
    """Sample, align and assemble."""
    started = time.monotonic()
    with threadpool_limits(1):  # chains fill the cores, and rounding must not depend on them
        sampled = sample_target(target, settings)
    seconds = time.monotonic() - started
    runs = sampled.runs
    main, *others = runs.values()
    aligned = all([target.align(main), *(target.align(run, main) for run in others)])
    if others:
        groups = assemble.mixed_groups(target, runs, sampled.weights, settings.rng)
    else:
        groups = assemble.groups_of(target, main)
    if sampled.curve:
        groups["evidence"] = assemble.curve_group(sampled.curve)
    record = {
        "method": settings.method,
        "backend": target.backend,
        "geometry": target.geometry,
        "seed": seed,
        "tune": settings.tune,
        "thin": main.thin,
        "seconds": seconds,
        "aligned": aligned,
        "stopped": min((run.stopped for run in runs.values()), key="converged".__eq__),
        "restarts": [restart for run in runs.values() for restart in run.restarts],
        "monitored": list(target.monitored),
        "search": sampled.search,
    }
    diagnosis = judge(groups, record, {name: run.mixing for name, run in runs.items()})
    return assemble.tree(target, groups, record | {"converged": diagnosis.ok}), diagnosis


def make_settings(
    random_seed: Any, cores: int | None = None, **others: Any
) -> tuple[Settings, int]:
    """Check the counts, and settle on a seed that can be recorded."""
    for name, least in {"draws": 1, "tune": 20, "chains": 1, "cores": 1}.items():
        value = (others | {"cores": cores}).get(name)
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise ValueError(f"{name}={value!r} must be a whole number, {least} or more.")
    seed = random_seed
    if not isinstance(seed, Integral):
        seed = np.random.default_rng(random_seed).integers(2**31)
    given = {name: value for name, value in others.items() if value is not None}
    settings = Settings(np.random.default_rng(int(seed)), cores=cores or cpu_count(), **given)
    return settings, int(seed)


def fit(
    model: pm.Model,
    *,
    method: str = "nuts",
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    max_time: float | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    target_accept: float = 0.8,
    initvals: Any = None,
    backend: str = "numba",
) -> xr.DataTree:
    """Sample a model, by default with NUTS on the fused likelihood; align and diagnose it.

    A map can have several modes. They are searched for, and all but the lightest 5% of the
    posterior are sampled, each by itself, and mixed by weight; see `modes`.

    Parameters
    ----------
    model : pymc.Model
        From a factory in `zoo`. What was added to it, or changed with `pm.do`, counts.
    method : {"nuts", "approximate"}
        ``"approximate"`` runs short Langevin chains with no Metropolis test, for large tables. The
        result is marked, and gives no evidence, comparison or tail probability.
    draws : int, optional
        Draws for each chain. By default sampling goes on until `diagnose` passes, for at most
        16,000 iterations a chain, thinned to at most 2,000 draws a chain and about 600 MB.
    tune : int, optional
        Warm-up iterations for each chain; 300 by default, and 60 if approximate.
    chains : int, optional
        4 by default; 2 for an approximate fit of over 100,000 parameters.
    cores : int, optional
        Chains that run at once; by default as many as there are cores. Draws do not depend on it.
    max_time : float, optional
        Seconds after which to stop and return the draws so far. Compiling, the few iterations that
        give a first result, a first weighing of the modes, and a spike-and-slab fit's first pass
        over its grid are not cut short.
    random_seed : int or Generator, optional
    progressbar : bool
    target_accept : float
        Raise it if there are divergences.
    initvals : dict, or list of one for each chain, optional
        Starting values of free variables. Where modes are searched for, they join its starts.
    backend : {"numba", "jax"}
        ``"jax"`` computes gradients from the model's plain graph, on a GPU if JAX has one.

    Returns
    -------
    xarray.DataTree
        The draws, the data and the model's description. Ctrl-C raises `KeyboardInterrupt` and
        returns nothing.

    Warns
    -----
    FitWarning
        If `diagnose` does not pass.
    """
    if method not in RULES:
        raise ValueError(f"method={method!r} is unknown. Choose from {list(RULES)}.")
    if backend not in ("numba", "jax"):
        raise ValueError(f"backend={backend!r} is unknown. Choose 'numba' or 'jax'.")
    if max_time is not None and not max_time > 0:
        raise ValueError(f"max_time={max_time!r} must be a positive number of seconds.")
    if not 0 < target_accept < 1:
        raise ValueError(f"target_accept={target_accept!r} must lie between 0 and 1.")
    deadline = None if max_time is None else time.monotonic() + max_time
    target = target_of(model, backend=backend)
    if method == "approximate":
        if target.spike_slab:
            raise ValueError(
                "An approximate fit cannot weigh spike against slab. Build the model with "
                "gamma='lognormal', or use method='nuts'."
            )
        tune = approximate.TUNE if tune is None else tune
        chains = 2 if chains is None and target.size > approximate.LARGE else chains
    settings, seed = make_settings(
        random_seed,
        cores,
        method=method,
        draws=draws,
        tune=tune,
        chains=chains,
        deadline=deadline,
        target_accept=target_accept,
        initvals=initvals,
    )
    rooms(target, settings)
    with progress(progressbar) as bar:
        _ = target.density
        idata, diagnosis = fit_target(target, replace(settings, bar=bar), seed)
    if not diagnosis.ok:
        warn(str(diagnosis), FitWarning)
    return idata
