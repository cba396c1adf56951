"""Information about theta, for a person of whom nothing else is known.

Answers also depend on the person's place on the map, and on any effects of their own. With those
averaged out, each item has a score s_i, the slope in theta of its answer's log probability, whose
variance I_i is the item's information. The unknowns make the scores covary, and the information of
their best weighted sum is I' Cov(s)^-1 I. Without unknowns, that is the sum of the I_i.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.families.categorical import of_categories
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.predictor import STEP, Predictor
from lsirm_pymc.pools import on_threads

_AT_ONCE = 500_000  # numbers, so that one item's stay in the processor's cache
_TINY = 1e-300


def without_the_trait(theta: Array, design: Design) -> Array:
    """Set theta to 0. Beside a general trait, the others stay, so that they are averaged over."""
    if not design.structure.has_general_trait:
        return np.broadcast_to(0.0, theta.shape)
    others = theta.copy()
    others[..., 0] = 0
    return others


def _scores(predictor: Predictor, item: int, persons: Array, grid: Array) -> tuple[Array, Array]:
    """Give an item's information by (draw, theta), and its mean score for each of the persons."""
    slope = predictor.discrimination(item)
    eta = (slope * grid)[..., None] + predictor.eta(item, persons)[:, None]
    flat = eta.reshape(len(eta), -1)
    if not predictor.design.categorical[item]:
        # Such an answer is scored by its deviation, which for a normal one is the exact score.
        mean, variance = (x.reshape(eta.shape) for x in predictor.moments(item, flat))
        above, below = (predictor.moments(item, flat + step)[0] for step in (STEP, -STEP))
        rise = slope * (above - below).reshape(eta.shape).mean(axis=2) / (2 * STEP)
        overall = variance.mean(axis=2) + mean.var(axis=2)
        deviation = mean - mean.mean(axis=2, keepdims=True)
        return rise**2 / overall, (rise / overall)[..., None] * deviation
    # P(y >= k) is averaged over the persons before it is taken apart into categories.
    up, down = (
        predictor.at_least(item, flat + step).reshape(*eta.shape, -1) for step in (STEP, -STEP)
    )
    above, below = (of_categories(at_least.mean(axis=2)) for at_least in (up, down))
    overall = (above + below) / 2 + _TINY
    score = slope[..., None] * (above - below) / (2 * STEP) / overall
    # A person's mean score is the lowest category's, plus each rise times the chance to reach it.
    reached = (up + down) / 2
    by_person = score[..., :1] + np.einsum("stjk,stk->stj", reached, np.diff(score))
    return (overall * score**2).sum(axis=2), by_person


def _together(alone: Array, by_person: Array, answered: Array) -> Array:
    """Compute I' Cov(s)^-1 I from (..., item) and (..., item, person), by Woodbury's identity."""
    common = by_person / np.sqrt(by_person.shape[-1])
    unique_sd = np.sqrt(np.maximum(alone - (common**2).sum(axis=-1), 1e-6 * alone + _TINY))
    unique_sd /= np.sqrt(answered)
    if common.shape[-1] > common.shape[-2]:  # a square root with fewer columns does as well
        common = np.linalg.qr(common.swapaxes(-1, -2), "r").swapaxes(-1, -2)
    signal = alone / unique_sd
    common = common / unique_sd[..., None]
    shared = common.swapaxes(-1, -2) @ signal[..., None]
    overlap = common.swapaxes(-1, -2) @ common + np.eye(common.shape[-1])
    return (signal**2).sum(axis=-1) - (shared * np.linalg.solve(overlap, shared)).sum(axis=(-1, -2))


def information_of(
    items: Sequence[int],
    design: Design,
    inputs: Mapping[str, Array],
    grid: Array,
    persons: Array,
    answered: Array,
) -> tuple[Array, Array]:
    """Give the information of each item alone, as (item, draw, theta), and of all together.

    In `inputs`, the trait of which information is wanted is 0. The `persons` stand for all, and
    each item counts by the share of persons who `answered` it.
    """
    draws = len(inputs["theta"])
    first_draw = Predictor(design, {name: x[:1] for name, x in inputs.items()})
    if not any(np.ptp(first_draw.eta(item, persons)) for item in items):
        persons = persons[:1]
    size = 1 + _AT_ONCE // (len(grid) * len(persons) * len(items))

    def of_draws(first: int) -> tuple[Array, Array]:
        some = Predictor(design, {name: x[first : first + size] for name, x in inputs.items()})
        each, by_person = zip(*(_scores(some, item, persons, grid) for item in items), strict=True)
        together = _together(np.stack(each, axis=2), np.stack(by_person, axis=2), answered)
        return np.array(each), together

    with threadpool_limits(1):
        alone, together = zip(*on_threads(of_draws, range(0, draws, size)), strict=True)
    return np.concatenate(alone, axis=1), np.concatenate(together)
