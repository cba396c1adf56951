"""Giving simulated answers their response times and skips."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.core.geometry import mean_distance
from lsirm_pymc.data.cells import CellValues
from lsirm_pymc.data.gaps import with_skips
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.times import limits_of
from lsirm_pymc.kernel.structure import INPUT_DIMS, Structure
from lsirm_pymc.models.components.base import ItemTruth

_SECONDS = 15.0


def _simulate_traits(truth: ItemTruth, structure: Structure, names: list[str]) -> None:
    correlation = truth.take("outcome_correlation", np.full((1 + len(names),) * 2, 0.4))
    np.fill_diagonal(correlation, 1)
    ability = truth["theta"] / truth["sigma_theta"]
    if (group := structure.group) is not None:
        ability = (truth["theta"] - truth["population_mean"][group]) / truth["population_sd"][group]
    own = truth.rng.normal(size=(len(names), truth.n_persons))
    standard = np.linalg.cholesky(correlation)[1:] @ np.vstack([ability, own])
    for name, trait in zip(names, standard, strict=True):
        if "alpha" not in truth:
            trait = truth.take(f"{name}_sd", 1.5) * trait
        if group is not None:
            trait = trait + truth.take(f"{name}_group_mean", np.zeros(group.max() + 1))[group]
        truth.take(name, trait)


def _simulate_time_items(truth: ItemTruth, separate_maps: bool) -> None:
    rng = truth.rng
    beta = rng.normal(-np.log(_SECONDS), 0.4, truth.n_items)
    if separate_maps:
        truth.take("time_z", rng.normal(size=truth["z"].shape))
        truth.take("time_w", rng.normal(size=truth["w"].shape))
    if truth.ndim:
        w = truth.get("time_w", truth["w"])
        beta += truth.take("time_gamma", 0.3) * mean_distance(w, truth.ndim)
    truth.take("time_beta", beta)
    truth.take("time_alpha", rng.lognormal(np.log(0.3), 0.2, truth.n_items))
    truth.take("time_sigma", rng.uniform(0.4, 0.6, truth.n_items))


def simulate_outcomes(
    truth: ItemTruth,
    structure: Structure,
    timed: bool,
    separate_maps: bool,
    omissions: str,
    time_limit: float | None,
) -> None:
    """Put the parameters of any times and skips into `truth`."""
    if omissions not in ("ignore", "model"):
        raise ValueError(f"To simulate skips, pass omissions='model', not {omissions!r}.")
    if (time_limit is not None and not timed) or (separate_maps and not (timed and truth.ndim)):
        raise ValueError("time_limit= is for irt_rt and lsirm_rt, and maps= for the latter.")
    names = [name for name, on in (("speed", timed), ("answering", omissions == "model")) if on]
    if not names:
        return
    if structure.wave is not None or structure.loadings is not None or structure.inner:
        raise ValueError("Times and skips go with one trait at one wave, and a map of distances.")
    _simulate_traits(truth, structure, names)
    if timed:
        _simulate_time_items(truth, separate_maps)
    if omissions == "model":
        truth.take("answering_beta", truth.rng.normal(2, 0.7, truth.n_items))
        if "alpha" in truth:
            truth.take("answering_alpha", truth.rng.lognormal(0.4, 0.2, truth.n_items))


def _eta(truth: ItemTruth, name: str, trait: str, cells: CellValues) -> Array:
    inputs = {key: truth[f"{name}_{key}"] for key in INPUT_DIMS if f"{name}_{key}" in truth}
    inputs["theta"] = truth[trait]
    ndim = 0
    if "gamma" in inputs:
        ndim = truth.ndim
        inputs = {"z": truth["z"], "w": truth["w"]} | inputs
    inputs = {key: np.asarray(value) for key, value in inputs.items()}
    return np.asarray(Structure(ndim).eta(NUMPY, inputs, cells.person, cells.item))


def with_times_and_skips(data: Responses, truth: ItemTruth, time_limit: float | None) -> Responses:
    """Let persons skip items, and time the others. At the limit, an answer has the lowest score."""
    if "answering" in truth:
        cells = data.cells
        chance = expit(_eta(truth, "answering", "answering", cells))
        skipped = cells._replace(value=np.zeros(len(chance))).where(
            truth.rng.random(len(chance)) > chance
        )
        data = with_skips(replace(data, skipped=skipped), scored_wrong=False)
    if "speed" not in truth:
        return data
    cells = data.cells
    log_speed = truth.rng.normal(
        _eta(truth, "time", "speed", cells), truth["time_sigma"][cells.item]
    )
    times = cells._replace(value=np.exp(-log_speed))
    limits = limits_of(time_limit, times, data.items)
    limit = np.array(limits)[cells.item]
    lowest = np.array([levels[0] for levels in data.levels])[cells.item]
    return replace(
        data,
        value=np.where(times.value < limit, data.value, lowest),
        times=times._replace(value=np.minimum(times.value, limit)),
        time_limits=limits,
    )
