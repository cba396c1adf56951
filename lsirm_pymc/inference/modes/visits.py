"""Short Langevin runs that each fall into some mode, and a rough measure of that mode's mass."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import mean_distance
from lsirm_pymc.inference.approximate.langevin import LangevinChain
from lsirm_pymc.inference.mcmc.coordinates import Coordinates, Limit
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.orientation import align_points
from lsirm_pymc.inference.modes.regions import features

_DRAWS = 60
_FALL = 50  # iterations from a random start
_WARM_UP = 20  # iterations after the persons are redrawn
_NODES = 64
_MOST_CLUSTERS = 10


@dataclass(frozen=True, eq=False)
class Visit:
    """One run: its draws of the item parameters, their `features`, and its last whole vector.

    `height` is the rough log mass. Runs that continue one another share their `line`.
    """

    points: Array
    features: Array
    end: Array
    height: float
    line: int


class Explorer:
    """Makes visits to the modes that lie within a `limit`."""

    def __init__(self, posterior: MarginalPosterior, limit: Limit | None) -> None:
        self.posterior = posterior
        self.target = posterior.target
        answers_per_item = len(self.target.y) / len(self.target.design.fitted_items)
        # Below about this SD, the items' prior says more about one item than its answers do.
        neck = 2.5 / np.sqrt(answers_per_item)
        self.coordinates = Coordinates.without_funnels(self.target, limit, neck)
        _ = self.target.density  # compiled now, before threads ask for it

    def height(self, draws: Array, rng: np.random.Generator) -> float:
        """Give the rough log mass about some successive whole vectors, up to a constant.

        That is the marginal density at their mean, times the volume that one step covers.
        """
        target = self.target
        posterior = self.posterior
        y = np.array([self.coordinates.to_sampler(x) for x in draws])
        align_points(target, y)
        log_volume = np.log(np.diff(y[:, : target.n_shared], axis=0).std(axis=0) + 1e-12).sum()
        middle = y.mean(axis=0)
        position = self.coordinates.to_target(middle)
        side = posterior.side(position)
        likelihood = posterior.likelihood
        count = 4 * _NODES * likelihood.effort(side)
        nodes = likelihood.proposals(side, 2 * _NODES, rng).nodes(count, rng)
        height = likelihood.by_person(side, nodes).sum() + posterior.log_prior(position[None])[0]
        height += self.coordinates.log_jacobian(middle) + log_volume
        return float(np.nan_to_num(height, nan=-np.inf))

    def with_persons_redrawn(self, position: Array, rng: np.random.Generator) -> Array:
        """Draw the persons afresh given the items, which frees any that are stuck in a place."""
        posterior = self.posterior
        side = posterior.side(position[: self.target.n_shared])
        likelihood = posterior.likelihood
        nodes = likelihood.proposals(side, _NODES, rng).nodes(_NODES, rng)
        return posterior.joined(position, likelihood.draw(side, nodes, rng))

    def run(self, start: Array, tune: int, length: int, rng: np.random.Generator) -> Array:
        """Give `length` draws of a Langevin chain."""
        draws = np.empty((length, len(start)))

        def keep(draw: int, position: Array, density: float) -> None:
            draws[draw] = position

        LangevinChain(self.coordinates, start, keep, tune, int(rng.integers(2**62))).run_to(length)
        return draws

    def visit(self, start: Array, line: int, rng: np.random.Generator) -> Visit:
        """Explore from these item parameters."""
        draws = self.run(self.with_persons_redrawn(start, rng), _WARM_UP, _DRAWS, rng)
        points = draws[:, : self.target.n_shared].copy()
        height = self.height(draws[_DRAWS // 3 :], rng)
        return Visit(points, features(self.target, points), draws[-1].copy(), height, line)

    def visit_from_afar(self, start: Array, line: int, rng: np.random.Generator) -> Visit:
        """Fall from a random start into some mode, and explore that."""
        return self.visit(self.run(start, _FALL, 1, rng)[0], line, rng)

    def visit_rearranged(self, visit: Visit, line: int, rng: np.random.Generator) -> Visit:
        """Let two clusters of items change places, and explore from there.

        Their slopes change places too, since in the 2PL the trait can stand in for an axis.
        """
        target = self.target
        start = visit.end.copy()
        of_times = target.has_time_map and rng.random() < 0.5
        w = target.view(start, "time_w" if of_times else "w")
        slopes = target.view(start, "alpha") if target.is_free("alpha") else np.zeros(len(w))
        if of_times:
            slopes = np.zeros(len(w))
        bearings = w / mean_distance(w, w.shape[1])[:, None]
        tree = linkage(np.column_stack([bearings, np.exp(slopes - slopes.max())]), "ward")
        most = np.clip(len(w) // 3, 3, _MOST_CLUSTERS)
        cluster = fcluster(tree, rng.integers(3, most + 1), "maxclust")
        one, other = (cluster == k for k in rng.choice(np.unique(cluster), 2, replace=False))
        for values in (w, slopes):
            step = values[other].mean(axis=0) - values[one].mean(axis=0)
            values[one] += step
            values[other] -= step
        return self.visit_from_afar(self.with_persons_redrawn(start, rng), line, rng)
