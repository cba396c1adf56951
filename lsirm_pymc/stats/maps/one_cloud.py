"""Whether points fall into clusters more clearly than points from one normal cloud do."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import single, ward
from scipy.special import softmax

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.kernel.structure import OF_PERSONS
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.redrawing import with_person_draws

LEVEL = 0.02  # for false alarms of 5%, since on a faint map the p-value is about half too small
MOST_POINTS = 300
_CLOUDS = 399
_NODES = 500
_TABLES = 12


def _scatter_left(points: Array, most: int) -> Array:
    """Give the log share of the sum of squares left within 2 to `most` of Ward's clusters."""
    within = np.cumsum(ward(points)[:, 2] ** 2)[::-1]
    return np.log(within[1:most] / within[0] + 1e-12)


def cloud_p_value(points: Array, clouds: Iterable[Array], most: int) -> float:
    """Test how tight the clusters are, at whichever number up to `most` that is most unusual."""
    left = np.array([_scatter_left(x, most) for x in (points, *clouds)])
    tightest = ((left - left.mean(axis=0)) / (left.std(axis=0) + 1e-12)).min(axis=1)
    return float(np.mean(tightest <= tightest[0]))


def _widest_gap(points: Array) -> float:
    """Measure the widest gap between two sets of two or more points, in the SD of all."""
    left, right, gaps, _ = single(points).T
    is_set = np.minimum(left, right) >= len(points)  # a lower number is a single point's
    return float(gaps[is_set].max(initial=0) / np.sqrt(points.var(axis=0).sum()))


def gap_p_value(points: Array, clouds: Iterable[Array]) -> float:
    """Test how far some points lie from all others, as a lone testlet's items do.

    `cloud_p_value` can miss that, since the scatter of the others hides how tight those few are.
    """
    gaps = np.array([_widest_gap(x) for x in (points, *clouds)])
    return float(np.mean(gaps >= gaps[0]))


def normal_clouds(points: Array) -> Array:
    """Draw clouds with the size, centre and covariance of the points."""
    covariance = np.atleast_2d(np.cov(points.T))
    size = _CLOUDS, len(points)
    return np.random.default_rng(0).multivariate_normal(points.mean(axis=0), covariance, size)


class _Placing:
    """Placing some persons by their answers, with the items at their posterior means."""

    def __init__(self, fit: ItemFit, rng: np.random.Generator) -> None:
        self._design = fit.design
        self._rng = rng
        self._draws = fit.joint(200)
        rows = rng.permutation(fit.placed_persons)
        # A respondent's waves would make lumps of their own, so each gives one.
        is_again = pd.Index(fit.data.respondents[0][rows]).duplicated()
        self._persons = np.sort(rows[~is_again][:MOST_POINTS])
        self._cells = {}
        for item in fit.design.fitted_items:
            cells = np.arange(len(fit.design.y))[fit.design.cells_of(item)]
            self._cells[item] = cells[np.isin(fit.design.person[cells], self._persons)]
        self._nodes = self._from_one_cloud(_NODES, 1)

    def _from_one_cloud(self, draws: int, persons: int) -> Predictor:
        """Make a predictor with normal positions, and traits like those of the fit's persons."""
        inputs = {}
        for name, x in self._draws.items():
            values = x.mean(axis=0)
            if name == "z":
                values = self._rng.normal(size=(draws, persons, x.shape[2]))
            elif name in OF_PERSONS and name != "extra":
                size = draws, min(persons, x.shape[1])
                values = x[tuple(self._rng.integers(n, size=size) for n in x.shape[:2])]
            inputs[name] = np.broadcast_to(values, (draws, *x.shape[1:]))
        return Predictor(self._design, inputs)

    def _answers(self, source: Predictor | None, item: int) -> Array:
        cells = self._cells[item]
        if source is None:
            return self._design.y[cells]
        eta = source.eta(item, self._design.person[cells])
        return source.draw(item, eta, self._rng)[0]

    def means(self, simulated: bool) -> Array:
        """Give posterior mean positions, for the real answers or for those of one cloud."""
        source = self._from_one_cloud(1, len(self._design.data.persons)) if simulated else None
        total = np.zeros((_NODES, len(self._persons)))
        for item, cells in self._cells.items():
            who = self._design.person[cells]
            y = self._answers(source, item)
            density = self._nodes.log_density(item, y, self._nodes.eta(item, who))
            total[:, np.searchsorted(self._persons, who)] += density
        return softmax(total, axis=0).T @ self._nodes.inputs["z"][:, 0]


def persons_and_clouds(fit: ItemFit) -> tuple[Array, Iterator[Array]]:
    """Place some persons, and in the same way simulated ones who come from one cloud.

    The answers alone can crowd posterior means into lumps, so a plain normal cloud would not do.
    """
    rng = np.random.default_rng(0)
    placing = _Placing(with_person_draws(fit, MOST_POINTS, 200, rng), rng)
    points = placing.means(simulated=False)
    pool = np.vstack([placing.means(simulated=True) for _ in range(_TABLES)])
    return points, (rng.choice(pool, len(points)) for _ in range(_CLOUDS))
