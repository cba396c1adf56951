"""Items that differ between groups, under a prior that expects most of them not to.

    difference = size r (1 + |r|^2 / 2),    r standard normal

Its heavy tails leave a few large differences whole while the others shrink to nothing. So the items
that agree act as anchors, and none need be named. Among a few groups, the items are those of the
largest, from which the others differ.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import shared
from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.geometry import mean_distance
from lsirm_pymc.core.scales import sd_text
from lsirm_pymc.models.components.base import Building


def _differences(building: Building, aspect: str, prior: float) -> TensorVariable:
    """Add one aspect's differences, by item, group and any axis."""
    population = building.terms.population
    differs = np.ones(len(population.groups), bool)
    differs[population.shares.argmax()] = population.is_pooled
    pm.modelcontext(None).add_coord("differing_group", population.groups[differs])

    what = "log slope" if aspect == "slope" else aspect
    declare_prior(
        f"an item's difference in {what} s r (1 + |r|^2 / 2), with r standard normal and "
        f"{sd_text('s', prior)}"
    )
    size = declare(pm.HalfNormal(f"{aspect}_difference_size", prior), "population")
    axis = ("axis",) if aspect == "position" else ()
    raw = pm.Normal(f"{aspect}_difference_raw", dims=("item", "differing_group", *axis))
    square = (raw**2).sum(axis=-1, keepdims=True) if axis else raw**2
    differences = size * declare(raw, "latent") * (1 + square / 2)
    padded = pt.concatenate([pt.zeros_like(differences[:, :1]), differences], axis=1)
    return padded[:, shared("differing", np.where(differs, differs.cumsum(), 0))]


def add_differences(building: Building) -> dict[str, TensorVariable]:
    """Add the differences that ``differ=`` asks for, and give the predictor's inputs."""
    aspects = building.form.items_differ
    prior = building.priors.item_difference
    dims = ("item", "group")
    inputs = {}
    shifts = []
    if "slope" in aspects:
        ratios = pt.exp(_differences(building, "slope", prior / 2))
        inputs["alpha_ratio"] = pm.Deterministic("alpha_ratio", ratios, dims=dims)
    if "easiness" in aspects:
        net = _differences(building, "easiness", prior)
        shifts.append(declare(pm.Deterministic("easiness_shift", net, dims=dims), "unit"))
    if "position" in aspects:
        moves = _differences(building, "position", prior)
        inputs["w_shift"] = pm.Deterministic("w_shift", moves, dims=(*dims, "axis"))
    if "position" in aspects and not building.form.inner:
        # As with beta itself, an item's easiness is net of its mean distance.
        w = building.inputs["w"][:, None]
        further = mean_distance(w + moves, building.ndim) - mean_distance(w, building.ndim)
        shifts.append(building.inputs["gamma"] * further)
    if shifts:
        inputs["beta_shift"] = pm.Deterministic("beta_shift", pt.add(*shifts), dims=dims)
    return inputs
