"""From runs of the sampler to the groups of a fit."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.evidence.curve import Curve
from lsirm_pymc.inference.mcmc.store import Run
from lsirm_pymc.results.layout import FORMAT, coordinate

_SIDE_DRAWS = 500  # of person parameters, for each chain of the slab side


def _dataset(
    target: Target, draws: np.ndarray, variables: Mapping[str, Any], every: int = 1
) -> xr.Dataset:
    """Compute variables for each draw, and label them."""
    model = target.model
    arrays = {}
    for name, values in target.evaluate(draws, variables).items():
        dims = (
            target.input_dims[name]
            if name in target.inputs
            else model.named_vars_to_dims.get(name, ())
        )
        dims = [*dims, *[None] * values.ndim][: values.ndim - 2]
        arrays[name] = (
            ("chain", "draw", *(dim or f"{name}_dim_{k}" for k, dim in enumerate(dims))),
            values,
        )
    used = {dim for dims, _ in arrays.values() for dim in dims}
    coords = {
        dim: coordinate(v) for dim, v in model.coords.items() if dim in used and v is not None
    }
    coords = _sample_coords(draws, every) | coords
    return xr.Dataset(arrays, coords, {"sample_dims": ["chain", "draw"]})


def _sample_coords(draws: np.ndarray, every: int = 1) -> dict[str, Any]:
    return {"chain": np.arange(draws.shape[0]), "draw": every * np.arange(draws.shape[1])}


def _draws(target: Target, run: Run, name: str, apart: int = 0) -> dict[str, xr.Dataset]:
    """Compute every variable of the model, and the predictor's inputs, as the group `name`.

    What depends on persons gets a group of its own if the run keeps them apart, or if it is to be
    thinned to at most `apart` draws.
    """
    model = target.model
    variables = {var.name: var for var in model.free_RVs + model.deterministics} | target.inputs
    if not (run.split or apart):
        return {name: target.relabelled(_dataset(target, run.draws, variables), run.mode)}
    dims = model.named_vars_to_dims | target.input_dims
    persons = {
        key: x
        for key, x in variables.items()
        if target.thinned_dim in dims.get(key, ()) or target.needs_thinned(x)
    }
    rest = {key: x for key, x in variables.items() if key not in persons}
    step = -(-run.whole.shape[1] // apart) if apart else 1
    return {
        name: _dataset(target, run.draws, rest),
        f"{name}_persons": _dataset(target, run.whole[:, ::step], persons, run.every * step),
    }


def _stats(run: Run) -> xr.Dataset:
    arrays: dict[str, Any] = {name: (("chain", "draw"), x) for name, x in run.stats.items()}
    return xr.Dataset(arrays | {"mode": ("chain", run.mode)}, _sample_coords(run.draws))


def groups_of(target: Target, run: Run) -> dict[str, xr.Dataset]:
    """Make the groups that hold one run's draws."""
    return _draws(target, run, "posterior") | {"sample_stats": _stats(run)}


def _mixture(runs: Sequence[Run], source: np.ndarray) -> Run:
    """Take each draw from the run that `source` names for it.

    The mixture overwrites the first run's draws, which spares a copy.
    """
    length = len(source)
    every = max(run.every for run in runs)

    def mix(arrays: list[np.ndarray], chosen: np.ndarray) -> np.ndarray:
        mixed = arrays[0][:, : len(chosen)]
        for number, values in enumerate(arrays[1:], 1):
            at = np.flatnonzero(chosen == number)
            mixed[:, at] = values[:, at]
        return mixed

    draws = whole = mix([run.draws for run in runs], source)
    if runs[0].split:
        whole = mix([run.whole[:, :: every // run.every] for run in runs], source[::every])
    stats = {
        name: mix([run.stats[name][:, :length].copy() for run in runs], source)
        for name in runs[0].stats
    }
    return replace(runs[0], draws=draws, whole=whole, every=every, stats=stats)


def mixed_groups(
    target: Target, runs: Mapping[str, Run], weights: Sequence[float], rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Mix the runs by their weights, and keep each one's own draws for maps and diagnosis.

    They are the slab or each of several modes, heaviest first, and then perhaps the spike.
    """
    groups: dict[str, xr.Dataset] = {}
    for name, run in runs.items():
        own = _draws(target, run, name, 1 if name == "spike" else _SIDE_DRAWS)
        own.pop("spike_persons", None)
        groups |= {key: draws.copy(deep=True) for key, draws in own.items()}
        groups[f"{name}_stats"] = _stats(run)

    length = min(run.draws.shape[1] for run in runs.values())
    even = (rng.permutation(length) + 0.5) / length
    source = np.searchsorted(np.cumsum(weights)[:-1], even)
    groups |= groups_of(target, _mixture(list(runs.values()), source))
    stats = groups["sample_stats"]
    from_spike = np.array(list(runs))[source] == "spike"
    shape = stats["lp"].shape
    if "spike" in runs:
        stats["slab"] = ("chain", "draw"), np.broadcast_to(~from_spike, shape).copy()
    if "mode_0" in runs:
        stats["mode"] = ("chain", "draw"), np.tile(np.where(from_spike, -1, source), (shape[0], 1))
    return groups


def curve_group(curve: Curve) -> xr.Dataset:
    """Store the grid from which `evidence` rebuilds the curve."""
    arrays = {"slope": ("grid", curve.slope), "slope_mcse": ("grid", curve.error)}
    if curve.level:
        arrays["level"] = ("level_part", np.array(curve.level))
    return xr.Dataset(arrays, {"grid": curve.gamma})


def tree(target: Target, groups: dict[str, xr.Dataset], record: dict[str, Any]) -> xr.DataTree:
    """Join the draws with the data and the descriptions of the model and of its sampling."""
    model = target.model
    observed = {
        rv.name: xr.DataArray(
            target.observed(rv), dims=model.named_vars_to_dims.get(rv.name)
            or [f"{rv.name}_dim_{k}" for k in range(rv.ndim)]
        )
        for rv in model.observed_RVs
    }  # fmt: skip
    packages = ("lsirm_pymc", "pymc", "nutpie", "arviz")
    record = record | {"altered": target.altered, "versions": {n: version(n) for n in packages}}
    texts = {"model": target.description.to_json(), "sampling": json.dumps(record)}
    groups = (
        groups
        | target.data_groups()
        | {
            "observed_data": xr.Dataset(observed),
            "lsirm": xr.Dataset(
                {name: ((), np.array(text, object)) for name, text in texts.items()}
            ),
        }
    )
    result = xr.DataTree.from_dict(groups)
    result.attrs["lsirm_format"] = FORMAT
    return result
