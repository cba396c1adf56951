"""A quadratic that stands in for the log marginal likelihood of a large table.

Fisher scoring finds its centre, first on a few blocks of persons and then on ever more. The
information is the sum of outer products of persons' scores.
"""

import math
import time
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.kernel.marginal.blocks import PersonBlock
from lsirm_pymc.kernel.marginal.item_side import ItemSide

GROUP = 2  # persons whose scores are summed, which saves time
FINE_GROUPS = 50  # for each parameter; the variances then have an error of about 2%

_ROUGH_GROUPS = 12
_GROWTH = 4  # of the number of persons, from stage to stage
_SETTLED = 0.5  # the root mean square of a last step, in posterior SDs
_LARGEST_LAST_STEP = 1.5  # of any parameter
_MOST_PASSES = 25  # of a stage
_MOST_REPEATS = 4
_NEAR = 0.15  # in every parameter, of two points that have about the same information
_NUDGE = 1e-4


class Quadratic(NamedTuple):
    """value + gradient . d - d' information d / 2, where d is a point less the `centre`."""

    centre: Array
    value: float
    gradient: Array
    information: Array

    def at(self, point: Array) -> tuple[float, Array]:
        """Give the value and the gradient."""
        step = point - self.centre
        fall = self.information @ step
        return self.value + (self.gradient - fall / 2) @ step, self.gradient - fall


def precision_at(posterior: MarginalPosterior, point: Array, information: Array) -> Array:
    """Add the prior's curvature to the information, and make the sum positive definite."""
    gradient = posterior.compiled.log_prior(point)[1]
    nudged = [posterior.compiled.log_prior(point + step)[1] for step in _NUDGE * np.eye(len(point))]
    curvature = (gradient - np.array(nudged)) / _NUDGE
    values, vectors = np.linalg.eigh(information + (curvature + curvature.T) / 2)
    return (vectors * np.abs(values)) @ vectors.T


def _count(blocks: Sequence[PersonBlock]) -> int:
    return sum(len(block.rows) for block in blocks)


class _Scoring:
    """Fisher scoring on the first few of some blocks."""

    def __init__(
        self, posterior: MarginalPosterior, blocks: list[PersonBlock], settings: Settings
    ) -> None:
        self._posterior = posterior
        self._blocks = blocks
        self._settings = settings

    def enough_for(self, groups: int) -> list[PersonBlock]:
        """Give the first blocks that hold this many groups for each parameter."""
        persons = GROUP * groups * self._posterior.target.n_shared
        return self._blocks[: math.ceil(persons / len(self._blocks[0].rows))]

    def place(self, point: Array, blocks: list[PersonBlock]) -> None:
        """Place these persons' nodes for a point."""
        side = self._posterior.compiled(point)[1]
        self._settings.map(lambda block, _: block.place(side), blocks)

    def _in_point(self, point: Array, gradients: Sequence[ItemSide]) -> Array:
        """Turn the likelihood's gradients in the item side into those in the point."""
        chained = [self._posterior.compiled.chain_rule(point, x) for x in gradients]
        return np.array(chained) - self._posterior.compiled.log_prior(point)[1]

    def information(self, point: Array, blocks: list[PersonBlock]) -> Array:
        """Estimate one person's information from these blocks, whose nodes must be in place."""
        side = self._posterior.compiled(point)[1]
        scores = np.concatenate(
            [self._in_point(point, list(block.scores(side, GROUP))) for block in blocks]
        )
        scores -= scores.mean(axis=0)
        # With this divisor it is the inverse that has no bias.
        return scores.T @ scores / (GROUP * (len(scores) - len(point) - 2))

    def _held_from_turning(self, point: Array, information: Array) -> Array:
        """Add information along the turns of the map, of which the likelihood has none."""
        target = self._posterior.target
        if not target.form.ndim:
            return information
        w = target.view(point, "w")
        stiffness = target.view(information.diagonal(), "w").mean()
        for a, b in combinations(range(w.shape[1]), 2):
            turn = np.zeros(len(point))
            target.view(turn, "w")[:, a] = -w[:, b]
            target.view(turn, "w")[:, b] = w[:, a]
            information = information + stiffness * np.outer(turn, turn) / (turn @ turn)
        return information

    def _quadratic(self, point: Array, blocks: list[PersonBlock], of_one: Array) -> Quadratic:
        side = self._posterior.compiled(point)[1]
        found = self._settings.map(lambda block, _: block.with_gradient(side), blocks)
        values, gradients = zip(*found, strict=True)
        information = self._held_from_turning(point, _count(blocks) * of_one)
        gradient = self._in_point(point, gradients).sum(axis=0)
        self._settings.bar.update()
        return Quadratic(point, sum(values), gradient, information)

    def climb(
        self, point: Array, blocks: list[PersonBlock], of_one: Array
    ) -> tuple[Quadratic, Array] | None:
        """Climb the posterior given these blocks; None if that leads to no one peak.

        Give the last quadratic, and the point to which it leads. Parameters that are only in the
        prior stay still, since an SD's joint mode may be 0.
        """
        posterior = self._posterior
        moves = of_one.diagonal() > 1e-12 * of_one.diagonal().max()
        self.place(point, blocks)
        here = self._quadratic(point, blocks, of_one)
        if _is_singular(here.information[np.ix_(moves, moves)]):
            return None
        precision = precision_at(posterior, point, here.information)[np.ix_(moves, moves)]
        sds = np.sqrt(np.linalg.inv(precision).diagonal())
        reach = 1.0
        for _ in range(_MOST_PASSES):
            prior, of_prior = posterior.compiled.log_prior(here.centre)
            slope = (here.gradient + of_prior)[moves]
            step = np.zeros(len(point))
            step[moves] = np.linalg.solve(precision, slope)
            length = math.sqrt(slope @ step[moves] / moves.sum())
            largest = np.abs(step[moves] / sds).max()
            if length < _SETTLED and largest < _LARGEST_LAST_STEP:
                return here, here.centre + step
            if time.monotonic() > self._settings.deadline:
                break
            there = self._quadratic(here.centre + reach * step, blocks, of_one)
            new_prior, of_prior = posterior.compiled.log_prior(there.centre)
            if not there.value + new_prior > here.value + prior:
                reach /= 2
                continue
            fall = slope - (there.gradient + of_prior)[moves]
            precision = _with_secant(precision, reach * step[moves], fall)
            here = there
            reach = 1.0
        return None


def _is_singular(information: Array) -> bool:
    """Tell whether some parameters enter the likelihood only together, as in mean + SD x raw.

    The peak is then a bent ridge, which no quadratic follows.
    """
    scale = np.sqrt(information.diagonal())
    return bool(np.linalg.eigvalsh(information / np.outer(scale, scale))[0] < 1e-10)


def _with_secant(precision: Array, step: Array, fall: Array) -> Array:
    """Correct a precision by the fall of the gradient over a step, as BFGS does."""
    if step @ fall <= 0:
        return precision
    expected = precision @ step
    found = np.outer(fall, fall) / (step @ fall)
    return precision + found - np.outer(expected, expected) / (step @ expected)


def fit_quadratic(
    posterior: MarginalPosterior, blocks: list[PersonBlock], start: Array, settings: Settings
) -> tuple[Quadratic, Array] | None:
    """Give the quadratic of all blocks and the posterior's peak, or None if none was reached."""
    scoring = _Scoring(posterior, blocks, settings)
    few = scoring.enough_for(_ROUGH_GROUPS)
    scoring.place(start, few)
    found = scoring.climb(start, few, scoring.information(start, few))
    if found is None:
        return None

    counts = [len(blocks)]
    while counts[-1] >= _GROWTH * len(few):
        counts.append(counts[-1] // _GROWTH)
    some = scoring.enough_for(FINE_GROUPS)
    measured_at = np.full(len(start), np.inf)
    # All blocks are climbed again for as long as their peak lies where the information may differ.
    repeats = [len(blocks)] * _MOST_REPEATS
    for count in [*reversed(counts), *repeats]:
        peak = found[1]
        if np.abs(peak - measured_at).max() > _NEAR:
            scoring.place(peak, some)
            of_one = scoring.information(peak, some)
            measured_at = peak
        found = scoring.climb(peak, blocks[:count], of_one)
        if found is None:
            return None
        if count == len(blocks) and np.abs(found[1] - measured_at).max() <= _NEAR:
            return found
    return None
