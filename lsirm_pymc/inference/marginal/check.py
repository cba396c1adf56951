"""Checking an approximation against the likelihood of all persons, at some of its draws.

At each draw, the true gradient less the surrogate's is the pull that was missed. Divided by the
precision there, it tells how far the draw should move. The mean move corrects the draws, and the
rest is the error in their spread. The true likelihood over the surrogate is an importance weight,
which corrects the approximation's mass.
"""

import math

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.marginal.approximation import Approximation
from lsirm_pymc.inference.marginal.table import Table
from lsirm_pymc.results.record import Estimate

_NUDGE = 1e-4
_REFINEMENTS = 3
_FAINT_SLOPE = 0.3  # below which a parameter's bearing on the item side is not worth refining


class Check:
    """The findings on some `draws`, one to a row, with importance weights if it is to `weigh`.

    The table's nodes must be in place.
    """

    def __init__(
        self, approximation: Approximation, table: Table, draws: Array, weigh: bool
    ) -> None:
        self.weighs = weigh
        self._approximation = approximation
        self._model = approximation.model
        self._table = table
        self.draws = draws
        self._order = table.rng.permutation(len(draws))
        self._sd = draws.std(axis=0) + 1e-12
        self._moves: list[Array] = []
        self._steps: list[Array] = []  # what the moves do to the flat item side
        self._log_weights: list[float] = []

    def _missed(self, point: Array, weigh: bool) -> tuple[float, Array]:
        """Give the log importance weight, if it is to `weigh`, and the gradient."""
        surrogate = self._approximation.surrogate
        compiled = self._model.compiled
        _, flats = self._model.flats(np.array([point, self._approximation.anchor_of(point)]))
        (here, at_anchor), (expected, _) = surrogate.with_gradients(flats)
        side, anchor = map(compiled.example.from_flat, flats)
        rise, gradient = self._table.gradient(side, anchor if weigh else None)
        return rise - (here - at_anchor), gradient - expected

    def missed_at(self, point: Array) -> Array:
        """Give the gradient in the flat item side that the surrogate misses at a point."""
        return self._missed(point, weigh=False)[1]

    def extend_to(self, count: int) -> None:
        """Look at more draws, until there are so many."""
        for point in self.draws[self._order[self.count : count]]:
            log_weight, missed = self._missed(point, self.weighs)
            self._log_weights.append(log_weight)
            precision = self._approximation.precision(point, self._sd)
            move = np.linalg.solve(precision, self._model.pull(point, missed))
            _, (before, after) = self._model.flats(np.array([point, point + _NUDGE * move]))
            self._moves.append(move)
            self._steps.append((after - before) / _NUDGE)

    @property
    def count(self) -> int:
        """The number of draws looked at."""
        return len(self._moves)

    @property
    def move(self) -> Array:
        """The correction that all draws share. A faint map turns freely, so its items have none."""
        move = np.mean(self._moves, axis=0)
        if self._approximation.surrogate.is_faint:
            self._model.target.view(move, "w")[:] = 0
        return move

    def corrected(self) -> Array:
        """Give the draws with their correction."""
        is_faint = self._approximation.surrogate.is_faint
        return self._stretched() if is_faint else self._in_step()

    def _stretched(self) -> Array:
        """Move the draws, and widen or narrow their maps as the moves do on average."""
        view = self._model.target.view
        w = view(self.draws[self._order[: self.count]], "w")
        points = self.draws + self.move
        view(points, "w")[:] *= 1 + np.sum(w * view(np.array(self._moves), "w")) / np.sum(w**2)
        return points

    def _in_step(self) -> Array:
        """Move the draws, such that the item side of each takes the same step.

        The same `move` for all would not do that where the item side bends. A vague gap to a rare
        category would then displace the item's other thresholds, which are precise.
        """
        model = self._model
        size = model.size
        _, nudged = model.flats(self.draws.mean(axis=0) + _NUDGE * np.eye(size + 1, size))
        left, slopes, right = np.linalg.svd((nudged[:-1] - nudged[-1]) / _NUDGE, False)
        inverse = (right.T * (slopes > _FAINT_SLOPE) / np.maximum(slopes, _FAINT_SLOPE)) @ left.T

        wanted = model.flats(self.draws)[1] + np.mean(self._steps, axis=0)
        points = self.draws + self.move
        left_over = (wanted - model.flats(points)[1]) @ inverse
        for _ in range(_REFINEMENTS):
            then = (wanted - model.flats(points + left_over)[1]) @ inverse
            nearer = np.linalg.norm(then, axis=1) < np.linalg.norm(left_over, axis=1)
            points[nearer] += left_over[nearer]
            left_over[nearer] = then[nearer]
        return points

    @property
    def shifts(self) -> Array:
        """That correction in each parameter's posterior SD."""
        return self.move / self._sd

    @property
    def errors(self) -> Array:
        """The root mean square of what is left of the moves, likewise."""
        left = np.array(self._moves) - self.move
        return np.sqrt((left**2).sum(axis=0) / (self.count - 1)) / self._sd

    @property
    def spread(self) -> float:
        """The SD of the log importance weights."""
        return float(np.std(self._log_weights, ddof=1))

    @property
    def log_weight(self) -> Estimate:
        """The log of the mean importance weight, taking the log weights as normal."""
        variance = self.spread**2
        error = math.sqrt(variance / self.count + variance**2 / (2 * (self.count - 1)))
        return Estimate(float(np.mean(self._log_weights)) + variance / 2, error)
