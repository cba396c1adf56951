"""A Hamiltonian move of all item parameters, with the persons integrated out."""

import math
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.modes.local import LocalPosterior
from lsirm_pymc.inference.modes.regions import Allows
from lsirm_pymc.kernel.marginal.quadrature import Placed

NODES = 16  # of an ordinary person

_DURATION = 1.9  # of a trajectory, in posterior SDs
_MOST_LEAPS = 10
_ACCEPT = 0.7
_WILD = 1e4  # a gradient past which a trajectory is given up
_LEADING = 5


def held_by_persons(local: LocalPosterior, draws: Array) -> float:
    """Measure how tightly the persons hold the items, from whole vectors of a mode.

    That is the items' variance over their variance given the persons, in the worst of their
    leading directions. NUTS takes about so many iterations to cross it, and this move few.
    """
    target = local.posterior.target
    aligned = [local.posterior.turned(x, local.turns(x)) for x in draws]
    points = np.array(aligned)[:, : target.n_shared]
    gradients = np.array([target.density(x)[1][: target.n_shared] for x in aligned])
    centred = points - points.mean(axis=0)
    scores = np.linalg.svd(centred / (centred.std(axis=0) + 1e-9), full_matrices=False)[0]
    directions = scores[:, :_LEADING].T @ centred / math.sqrt(len(points))
    return float((gradients @ directions.T).var(axis=0).max())


class _State(NamedTuple):
    standard: Array
    point: Array
    log_density: float
    gradient: Array


class Hamiltonian:
    """The move for one chain, among the points that it `allows`.

    Its step size is tuned, ever more gently, as it is used.
    """

    def __init__(self, local: LocalPosterior, allows: Allows) -> None:
        self.local = local
        self._allows = allows
        self.size = local.posterior.target.n_shared**-0.25
        self._taken = 0

    def _at(self, standard: Array, nodes: Placed) -> _State:
        local = self.local
        standardiser = self.local.standardisers[0]
        view = local.posterior.target.view
        compiled = local.posterior.compiled
        wide, (log_jacobian,) = standardiser.from_standard(standard[None])
        (point,), (log_factor,) = local.narrowed(wide)
        log_prior, side = compiled(point)
        log_likelihood, of_side = local.quadrature.with_gradient(side, nodes)

        gradient = compiled.chain_rule(point, of_side)
        of_w = view(gradient, "w")
        of_w[:] = local.orientations["w"].chain_rule(view(wide[0], "w"), view(point, "w"), of_w)
        gradient = standardiser.chain_rule(standard, wide[0], gradient)
        log_density = log_likelihood + log_prior + log_factor + log_jacobian
        return _State(standard, point, log_density, gradient)

    def _trajectory(
        self, start: _State, nodes: Placed, rng: np.random.Generator
    ) -> tuple[_State, float]:
        """Run the leapfrog, and give its end with the probability of accepting that."""
        size = self.size * rng.uniform(0.7, 1.3)
        first = momentum = rng.normal(size=len(start.standard))
        end = start
        for _ in range(min(math.ceil(_DURATION / self.size), _MOST_LEAPS)):
            momentum = momentum + size / 2 * end.gradient
            end = self._at(end.standard + size * momentum, nodes)
            if not np.abs(end.gradient).max() < _WILD:
                return start, 0.0
            momentum = momentum + size / 2 * end.gradient
        kinetic = float(np.sum(momentum**2 - first**2)) / 2
        gain = end.log_density - start.log_density - kinetic
        return end, math.exp(min(gain, 0)) if math.isfinite(gain) else 0.0

    def __call__(self, standard: Array, nodes: Placed, rng: np.random.Generator) -> Array:
        with np.errstate(all="ignore"):  # a trajectory that overflows is rejected
            start = self._at(standard, nodes)
            try:
                end, chance = self._trajectory(start, nodes, rng)
            except np.linalg.LinAlgError:
                end = start
                chance = 0.0
        self._taken += 1
        self.size *= math.exp((chance - _ACCEPT) / (1 + self._taken) ** 0.7)
        return end.standard if rng.random() < chance and self._allows(end.point) else standard
