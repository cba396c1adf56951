"""Giving simulated persons their groups and waves. Rows go respondent after respondent."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.waves import occasions_of
from lsirm_pymc.kernel.marginal.placing import autoregression_root
from lsirm_pymc.kernel.structure import Structure
from lsirm_pymc.models.components.base import ItemTruth


def _effects(truth: ItemTruth, sd: float, groups: int, waves: int, *within: int) -> Array:
    """Draw a value for each group and wave, whose mean over the groups is 0 at the first wave."""
    level = truth.rng.normal(0, sd, (groups, 1, *within))
    change = truth.rng.normal(0, sd, (groups, waves, *within))
    values = level - level.mean(axis=0) + change - change[:, :1]
    return values.reshape([size for size in (groups, waves) if size > 1] + list(within))


def _over_waves(rows: Array, root: Array) -> Array:
    by_respondent = rows.reshape(len(rows) // len(root), len(root), -1)
    return (root @ by_respondent).reshape(rows.shape)


def _move_traits(truth: ItemTruth, structure: Structure, groups: int, waves: int) -> None:
    traits = truth["theta"].shape[1:]
    sd = truth.get("sigma_theta", np.ones(traits))
    mean = truth.take("population_mean", _effects(truth, 0.5, groups, waves, *traits))
    spread = truth.take("population_sd", sd * np.exp(_effects(truth, 0.15, groups, waves, *traits)))
    standard = truth["theta"] / sd
    if waves > 1:
        correlation = truth.take("wave_correlation", np.full((waves, waves), 0.6))
        np.fill_diagonal(correlation, 1)
        variances, axes = np.linalg.eigh(correlation)  # which allows a correlation of 1
        if variances[0] < -1e-9:
            raise ValueError("wave_correlation is no matrix of correlations. Give weaker ones.")
        standard = _over_waves(standard, axes * np.sqrt(np.abs(variances)))
    truth.take("theta", mean[structure.classes] + spread[structure.classes] * standard)


def _move_positions(truth: ItemTruth, structure: Structure, groups: int, waves: int) -> None:
    means = truth.take("population_position", _effects(truth, 0.4, groups, waves, truth.ndim))
    z = truth["z"]
    if waves > 1:
        root = autoregression_root(truth.take("position_stability", 0.7), waves)
        z = _over_waves(z, np.asarray(root))
    truth.take("z", means[structure.classes] + z)


def simulate_population(truth: ItemTruth, groups: int, waves: int) -> Structure:
    """Move the independent persons that the components drew, and give the predictor's structure."""
    respondent, wave = np.divmod(np.arange(truth.n_persons), waves)
    structure = Structure(truth.ndim, truth.inner)
    if truth.trait_of_item is not None:
        loadings = np.eye(truth.trait_of_item.max() + 1)[truth.trait_of_item]
        structure = replace(structure, loadings=loadings)
    if groups > 1:
        structure = replace(structure, group=respondent % groups)
        shapes = {"beta_shift": (), "alpha_ratio": (), "w_shift": (truth.ndim,)}
        for name in shapes.keys() & truth.given.keys():
            truth.take(name, np.zeros((truth.n_items, groups, *shapes[name])))
    if waves > 1:
        structure = replace(structure, wave=wave, respondent=respondent)
        truth.take("repeat_sd", 0.5)
        truth.take("repeat_raw", truth.rng.normal(size=(truth.n_persons // waves, truth.n_items)))
    if structure.classes:
        _move_traits(truth, structure, groups, waves)
    if structure.classes and truth.ndim:
        _move_positions(truth, structure, groups, waves)
    return structure


def with_groups_and_waves(
    data: Responses, structure: Structure, truth: ItemTruth, dropout: float
) -> Responses:
    """Name the rows' groups and waves, and take those who drop out from the data and the truth."""
    info = data.person_info
    if structure.group is not None:
        info = info.assign(group=structure.group + 1)
    if structure.wave is None:
        return replace(data, person_info=info)
    waves = pd.Categorical(structure.wave + 1, ordered=True)
    occasions = occasions_of(pd.Index(structure.respondent), waves, "id", "wave")
    info = occasions.join(info.set_axis(occasions.index))
    data = replace(data, persons=info.index, person_info=info, wave_columns=("id", "wave"))
    if not dropout:
        return data
    kept = np.flatnonzero((structure.wave == 0) | (truth.rng.random(len(info)) >= dropout))
    truth |= {name: truth[name][kept] for name in ("theta", "z", "extra") if name in truth}
    return data.of_persons(kept)
