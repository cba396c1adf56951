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
        self._waiting = table.rng.permutation(len(draws)).tolist()
        self._sd = draws.std(axis=0) + 1e-12
        self._moves: list[Array] = []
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
        while self.count < count and self._waiting:
            point = self.draws[self._waiting.pop()]
            log_weight, missed = self._missed(point, self.weighs)
            self._log_weights.append(log_weight)
            precision = self._approximation.precision(point, self._sd)
            self._moves.append(np.linalg.solve(precision, self._model.pull(point, missed)))

    @property
    def count(self) -> int:
        """The number of draws looked at."""
        return len(self._moves)

    @property
    def move(self) -> Array:
        """The correction of every draw."""
        return np.mean(self._moves, axis=0)

    @property
    def shifts(self) -> Array:
        """That correction in each parameter's posterior SD."""
        return self.move / self._sd

    @property
    def errors(self) -> Array:
        """The root mean square of what is left of the moves, likewise."""
        return np.std(self._moves, axis=0, ddof=1) / self._sd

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
