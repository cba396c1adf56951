"""A Hamiltonian step on the item parameters alone, with the persons integrated out.

NUTS on persons and items together is slow along ridges. In the 2PL, far items act as slopes on z,
so turning theta into z while turning alpha into w changes the likelihood very little, but thousands
of persons must turn too. Persons who are torn between two places hold the items back as well. With
the persons integrated out, both troubles go.

The step is exact. Each person's lattice is laid through their present place, and held still while
the items move on the sum over its nodes. Each person is then drawn from those nodes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsirm_pymc.inference.local import LocalPosterior
from lsirm_pymc.kernel.item_side import ItemSide
from lsirm_pymc.kernel.quadrature import Placed

type Array = np.ndarray

_MOST_LEAPS = 10

_NODES = 16  # of an ordinary person
_DURATION, _ACCEPT = 1.9, 0.7  # of a trajectory, in posterior SDs; and the acceptance to aim for
_LEADING = 5
_WILD = 1e4  # a gradient past which a trajectory is given up


class _State(NamedTuple):
    standard: Array
    point: Array
    side: ItemSide
    log_density: float
    gradient: Array


def _turned(local: LocalPosterior, position: Array, turn: Array) -> Array:
    turned = position.copy()
    for name in ("z", "w"):
        points = local.posterior.target.view(turned, name)
        points[:] = points @ turn
    return turned


def held_by_persons(local: LocalPosterior, draws: Array) -> float:
    """Measure how tightly the persons hold the items, from whole vectors of a mode.

    That is the items' variance over their variance given the persons, in the worst of their
    leading directions. NUTS takes about so many iterations to cross it, and a collapsed step few.
    """
    target = local.posterior.target
    aligned = [_turned(local, x, local.orientation.turn(target.view(x, "w"))) for x in draws]
    points = np.array(aligned)[:, : target.n_shared]
    gradients = np.array([target.density(x)[1][: target.n_shared] for x in aligned])
    centred = points - points.mean(axis=0)
    scores = np.linalg.svd(centred / (centred.std(axis=0) + 1e-9), full_matrices=False)[0]
    directions = scores[:, :_LEADING].T @ centred / math.sqrt(len(points))
    return float((gradients @ directions.T).var(axis=0).max())


class CollapsedStep:
    """The step for one chain. Its size is tuned, ever more gently, as it is used.

    The items stay among the points for which `allows` is true.
    """

    def __init__(
        self, local: LocalPosterior, allows: Callable[[Array], Array], rng: np.random.Generator
    ) -> None:
        self.local, self._allows, self._rng = local, allows, rng
        self.size, self._taken = local.posterior.target.n_shared**-0.25, 0

    def _at(self, standard: Array, nodes: Placed) -> _State:
        local, standardiser = self.local, self.local.standardisers[0]
        view = local.posterior.target.view
        wide, (log_jacobian,) = standardiser.from_standard(standard[None])
        (point,), (log_factor,) = local.narrowed(wide)
        log_prior, side = local.posterior.compiled(point)
        value, of_side = local.quadrature.with_gradient(side, nodes)
        value += log_prior + log_factor + log_jacobian

        gradient = local.posterior.compiled.chain_rule(point, of_side)
        of_w = view(gradient, "w")
        of_w[:] = local.orientation.chain_rule(view(wide[0], "w"), view(point, "w"), of_w)
        gradient = standardiser.chain_rule(standard, wide[0], gradient)
        return _State(standard, point, side, value, gradient)

    def _trajectory(self, start: _State, nodes: Placed) -> tuple[_State, float]:
        """Run the leapfrog, and give its end with the probability of accepting that."""
        size = self.size * self._rng.uniform(0.7, 1.3)
        first = momentum = self._rng.normal(size=len(start.standard))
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

    def _moved_items(self, point: Array, nodes: Placed) -> _State:
        """Make one Hamiltonian proposal from an aligned point, and accept or reject it."""
        local, wide = self.local, point[None].copy()
        w = local.posterior.target.view(wide, "w")
        w[:] = local.orientation.widened(w, self._rng)
        with np.errstate(all="ignore"):  # a trajectory that overflows is rejected
            start = self._at(local.standardisers[0].to_standard(wide)[0], nodes)
            try:
                end, chance = self._trajectory(start, nodes)
            except np.linalg.LinAlgError:
                end, chance = start, 0.0
        self._taken += 1
        self.size *= math.exp((chance - _ACCEPT) / (1 + self._taken) ** 0.7)
        return end if self._rng.random() < chance and self._allows(end.point) else start

    def __call__(self, position: Array, with_items: bool) -> Array:
        """Take the step from one of the target's vectors; or else only redraw the persons."""
        local, posterior = self.local, self.local.posterior
        turn = local.orientation.turn(posterior.target.view(position, "w"))
        aligned = _turned(local, position, turn)
        nodes = local.quadrature.nodes_through(posterior.persons(aligned), _NODES)
        point = aligned[: posterior.target.n_shared]
        if with_items:
            _, point, side, _, _ = self._moved_items(point, nodes)
        else:
            side = posterior.side(point)
        persons = local.quadrature.draw(side, nodes, self._rng)
        return _turned(local, posterior.joined(point, persons), turn.T)
