"""Each person's posterior mean and covariance, block by block, at a few draws of the items."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.core.trait_shape import shaped
from lsirm_pymc.inference.marginal.model import MarginalModel
from lsirm_pymc.inference.marginal.table import Table
from lsirm_pymc.kernel.marginal.item_side import ItemSide, trait_root
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood, Weighed
from lsirm_pymc.kernel.marginal.nodes import Proposals, weighted_moments
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.items.abilities import (
    ability_items,
    constant_score,
    population_penalties,
)

_WIDEST_ETA = 40.0  # in logits
_STEPS = 4096  # of eta, at which expected answers are tabulated


class _Draw(NamedTuple):
    """One draw of the items, and how a person's scores follow from their etas.

    An ability is `weights` times the etas, less beta and the covariates' effects on items, plus its
    entry of `constants`. The expected score takes each item's `expected` answer at the nearest of
    some even steps of eta, which run to `widest` on either side.
    """

    side: ItemSide
    root: Array
    shape: Array | None
    weights: Array
    constants: Array
    expected: Array
    widest: float
    has_testlets: bool


def _draw_at(model: MarginalModel, point: Array) -> _Draw:
    design = model.target.design
    n_items = len(design.fitted)
    (values,) = model.posterior.inputs(point[None])
    inputs = {name: x[None] for name, x in values.items()}
    slopes = values.get("alpha", np.ones(n_items))
    groups = ability_items(design)
    weights = np.zeros((len(groups), n_items))
    for row, items in zip(weights, groups, strict=True):
        row[items] = 1 / slopes[items].sum()
    constants = weights @ population_penalties(design.structure, inputs)[0]

    y = design.y[:: 1 + len(design.y) // 10_000]
    widest = _WIDEST_ETA * max(part.family.unit_of_eta(y) for part in design.parts)
    widest += np.abs(values["beta"]).max()
    predictor = Predictor(design, inputs)
    expected = np.zeros((n_items, _STEPS + 1), "float32")
    for item in design.fitted_items:
        expected[item] = predictor.expected(item, np.linspace(-widest, widest, _STEPS + 1)[None])
    return _Draw(
        model.side(point),
        np.asarray(trait_root(NUMPY, design.structure, values)),
        values.get("trait_shape"),
        weights.astype("float32"),
        np.append(constants, constant_score(design.data)),
        expected,
        widest,
        model.target.form.has_testlets,
    )


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _over_items(
    x: Array, offset: Array, slopes: Array, gamma: float, w: Array, weights: Array, expected: Array,
    widest: float,
) -> Array:  # fmt: skip
    """Sum the abilities and the expected score over the items, as (person, score, node)."""
    persons, size, count = x.shape
    totals = np.zeros((persons, len(weights) + 1, count), np.float32)
    eta = np.empty(count, np.float32)
    step = np.empty(count, np.uint32)
    steps_per_unit = np.float32(_STEPS / (2 * widest))
    for j in range(persons):
        for i in range(len(slopes)):
            eta[:] = 0
            for a in range(w.shape[1]):
                for k in range(count):
                    eta[k] += (x[j, size - w.shape[1] + a, k] - w[i, a]) ** 2
            for k in range(count):
                eta[k] = -np.float32(gamma) * np.sqrt(eta[k])
            for a in range(slopes.shape[1]):
                for k in range(count):
                    eta[k] += slopes[i, a] * x[j, a, k]
            for g in range(len(weights)):
                for k in range(count):
                    totals[j, g, k] += weights[g, i] * eta[k]
            middle = np.float32(_STEPS / 2 + 0.5) + offset[j, i] * steps_per_unit
            for k in range(count):
                place = middle + eta[k] * steps_per_unit
                step[k] = np.int32(min(max(place, np.float32(0)), np.float32(_STEPS)))
            for k in range(count):
                totals[j, len(weights), k] += expected[i, step[k]]
    return totals


def _at_nodes(draw: _Draw, block: MarginalLikelihood, found: Weighed) -> Array:
    """Give the traits, the position and the scores, as (person, quantity, node)."""
    side = draw.side
    n_traits = len(draw.root)
    x = found.nodes.x
    offset = np.tile(side.beta, (len(x), 1))
    mean = np.zeros((len(x), n_traits))
    constants = np.tile(draw.constants, (len(x), 1))
    if side.u.size:
        u = block.covariates[found.nodes.persons] @ side.u
        offset += u @ side.v.T
        mean = u[:, :n_traits]
        constants[:, :-1] += mean @ (draw.weights @ side.v[:, :n_traits]).T

    standard = x[:, :n_traits] if draw.shape is None else shaped(x[:, :1], draw.shape)
    theta = mean[..., None] + draw.root @ standard
    offset, slopes, w = (a.astype("float32", order="C") for a in (offset, side.slopes, side.w))
    scores = _over_items(
        found.x, offset, slopes, float(side.gamma), w, draw.weights, draw.expected, draw.widest
    )
    if draw.has_testlets:
        scores[:, 0] -= draw.weights[0] @ slopes[:, 1:n_traits] @ x[:, 1:n_traits]
    return np.concatenate([theta, x[:, n_traits:], scores + constants[..., None]], 1, dtype="f4")


def _summarised(
    draws: Sequence[_Draw], count: int, block: MarginalLikelihood, proposals: Proposals, seed: int
) -> tuple[Array, ...]:
    rng = np.random.default_rng(seed)
    by_draw = []
    log_likelihood = np.zeros(block.n_persons)
    for draw in draws:
        parts = [
            (*weighted_moments(_at_nodes(draw, block, found), found.weights), found.log_total)
            for found in block.weighed(draw.side, proposals.nodes(count, rng))
        ]
        mean, covariance, integrals = map(np.concatenate, zip(*parts, strict=True))
        by_draw.append(Proposals(mean, covariance))
        log_likelihood += (integrals + block.free_of_eta(draw.side)[0]) / len(draws)
    pooled = Proposals.pooled(by_draw)
    size = draws[0].side.size
    sds = np.sqrt(np.diagonal(pooled.covariance, axis1=1, axis2=2))
    latent = pooled.centre[:, :size], pooled.covariance[:, :size, :size]
    moments = *latent, pooled.centre[:, size:], sds[:, size:]
    return *(x.astype("float32") for x in moments), log_likelihood


def summarise(model: MarginalModel, table: Table, points: Array) -> list[Array]:
    """Give the moments of a `PersonSummary`, and then each person's mean log likelihood.

    The persons are in the order of the blocks, whose nodes must be in place for these points.
    """
    draws = [_draw_at(model, point) for point in points]
    by_block = table.each(partial(_summarised, draws, table.nodes))
    return list(map(np.concatenate, zip(*by_block, strict=True)))
