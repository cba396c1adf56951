"""A map that is faint or absent, on the surrogate about the model without one.

That surrogate knows no arrangement of the items, so it serves for all of them and for every small
gamma at once.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from arviz_stats.base import array_stats

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.evidence.curve import Curve, prior_slope
from lsirm_pymc.inference.evidence.path import to_extend
from lsirm_pymc.inference.marginal.approximation import Approximation
from lsirm_pymc.inference.marginal.chains import Chains
from lsirm_pymc.inference.marginal.climb import Foothold
from lsirm_pymc.inference.marginal.drawing import Drawn, checked, corrected, unchecked_run
from lsirm_pymc.inference.marginal.model import MarginalModel
from lsirm_pymc.inference.marginal.relatives import carried_over
from lsirm_pymc.inference.marginal.surrogate import Surrogate
from lsirm_pymc.inference.marginal.table import Table
from lsirm_pymc.inference.mcmc.coordinates import ABOVE, BELOW, FIXED, Limit
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.results.intervals import affordable
from lsirm_pymc.results.record import Estimate

_FIRST_GRID = (0.3, 0.55, 0.8, 1.0, 1.2)  # in units of the least gamma that the table can see
_MOST_POINTS = 14
_CLIMBS = 3  # from one start, since none goes far
_PATH_CHAINS = 4
_PATH_TUNE = 20
_PATH_DRAWS = 40  # of each chain
_MOST_CHECKED = 64


def _raised(curve: Curve, gamma: float, rise: Estimate) -> Curve:
    """Let the slopes on the way to `gamma` add a rise, and its error."""
    on_the_way = (curve.gamma > 0) & (curve.gamma <= max(gamma, curve.gamma[1]))
    widths = np.gradient(curve.gamma)[on_the_way]
    slope = curve.slope + on_the_way * rise.value / widths.sum()
    error = np.hypot(curve.error, on_the_way * rise.error / np.linalg.norm(widths))
    return replace(curve, slope=slope, error=error)


class FaintMap:
    """The model with a map, seen from the peak of the `plain` one."""

    def __init__(self, model: MarginalModel, plain: Foothold, rng: np.random.Generator) -> None:
        self._model = model
        self._plain = plain
        self._rng = rng
        target = model.target
        self._index = target.slices["gamma"].start
        side = plain.approximation.model.side(plain.peak)
        informing = plain.table.informing(model.size)
        expansion = plain.table.expansion(side, informing, pairs=True)
        # The map adds covariances of about gamma^2 / 4, which the pair scores must be able to see.
        of_pairs = expansion.information.diagonal()[len(side.flat()) :]
        self._unit = float((16 * len(target.design.fitted) / of_pairs.sum()) ** 0.25)
        self._surrogate = Surrogate(model, expansion)
        self._approximation = Approximation(model, self._surrogate, self._start(self._unit))

    def _start(self, gamma: float) -> Array:
        target = self._model.target
        source = self._plain.approximation.model.target
        point = carried_over(self._plain.peak, source, target, self._model.origin)
        w = target.view(point, "w")
        w[:] = self._rng.normal(size=w.shape)
        point[self._index] = np.log(gamma)
        return point

    def _starts(self, gamma: float, count: int) -> Array:
        return np.array([self._start(gamma) for _ in range(count)])

    def peaks(self, count: int) -> list[tuple[float, Array]]:
        """Climb from random maps. List the gains in log likelihood and the peaks, best first."""
        surrogate = self._surrogate
        found = []
        for start in self._starts(2 * self._unit, count):
            peak = start
            for _ in range(_CLIMBS):
                peak, _ = Approximation(self._model, surrogate, peak).peak()
            gain = surrogate.values(self._model.flats(peak[None])[1])[0] - surrogate.level
            found.append((float(gain), peak))
        return sorted(found, key=lambda pair: -pair[0])

    def _slope(self, gamma: float, starts: Array) -> tuple[float, float, Array]:
        """Estimate the slope of log p(y | gamma) and its error, and give where the chains ended."""
        starts = starts.copy()
        starts[:, self._index] = np.log(gamma)
        held = Limit(self._index, FIXED, np.log(gamma))
        chains = Chains(self._approximation, starts, self._rng, held)
        chains.warm_up(_PATH_TUNE, windows=1)
        slopes = []
        for _ in range(_PATH_DRAWS):
            points = chains.step()
            slopes.append(chains.gradients[:, self._index].copy())
        of_prior = prior_slope(self._model.target.form.priors, np.log(gamma))
        scores = (np.transpose(slopes) - of_prior) / gamma
        error = array_stats.mcse(scores, chain_axis=0, draw_axis=1)
        return scores.mean(), float(error), points

    def _curve(self, settings: Settings) -> tuple[Curve, Array]:
        """Trace log p(y | gamma) by path sampling, and give points from each of its gammas."""
        settings.bar.set_description_str("Weighing the evidence")
        rows = [(0.0, 0.0, 0.0)]
        ends = [self._starts(self._unit, _PATH_CHAINS)]
        wanted = [self._unit * step for step in _FIRST_GRID]
        while True:
            for gamma in wanted:
                slope, error, points = self._slope(gamma, ends[-1])
                rows.append((gamma, slope, error))
                ends.append(points)
                settings.count_one()
            gammas, slopes, errors = np.transpose(rows)
            curve = Curve(gammas, slopes, errors, self._model.target.form.priors)
            wanted = to_extend(curve)[:1]
            if not wanted or len(rows) == _MOST_POINTS:
                return curve, np.array(ends)

    @cached_property
    def _table(self) -> Table:
        """The persons, with their nodes in place for any faint map."""
        anchor = self._approximation.anchor_of(self._start(self._unit))
        return self._plain.table.placed(self._model.side(anchor)).finer()

    def _drawn(
        self, starts: Array, limit: Limit | None, settings: Settings, weigh: bool = False
    ) -> Drawn:
        approximation = self._approximation
        run, _ = unchecked_run(approximation, starts, settings, limit)
        check = checked(approximation, self._table, run, settings, weigh)
        return Drawn(run, approximation, self._table, check)

    def sample(self, settings: Settings) -> Drawn:
        """Sample under a prior of gamma that has one peak."""
        return corrected(self._drawn(self._starts(self._unit / 2, settings.chains), None, settings))

    def spike_and_slab(self, settings: Settings) -> tuple[Curve, dict[str, Drawn]]:
        """Give the evidence, and the draws of the slab and of any spike that counts."""
        curve, ends = self._curve(settings)
        cut = curve.cut()
        beyond = curve.log_gamma >= cut
        best = max(curve.log_gamma[beyond][curve.log_posterior[beyond].argmax()], cut + 0.02)
        nearest = ends[np.abs(curve.gamma - np.exp(best)).argmin()]
        starts = np.resize(nearest, (settings.chains, self._model.size))
        starts[:, self._index] = best
        above = Limit(self._index, ABOVE, cut)
        slab = self._drawn(starts, above, settings.with_share(0.6), weigh=True)

        traced = curve
        typical = float(np.exp(slab.points[:, self._index].mean()))
        most = min(affordable(slab.table.n_cells, 5e7, 6, _MOST_CHECKED), len(slab.points))
        while True:
            weight = slab.check.log_weight
            curve = _raised(traced, typical, weight)
            settled = len(curve.verdicts) == 1 or weight.error < traced.log_bayes_factor[1]
            if settled or slab.check.count >= most or settings.out_of_time:
                break
            slab.check.extend_to(min(2 * slab.check.count, most))
        slab = corrected(slab)
        if curve.is_negligible_below(cut):
            return curve, {"posterior": slab}
        starts = self._starts(np.exp(cut - 1), settings.chains)
        spike = self._drawn(starts, Limit(self._index, BELOW, cut), settings)
        return curve, {"slab": slab, "spike": corrected(spike)}
