"""Steps on the item parameters alone, with the persons integrated out.

NUTS on persons and items together is slow along ridges. In the 2PL, far items act as slopes on z,
so turning theta into z while turning alpha into w changes the likelihood very little, but thousands
of persons must turn too. Persons who are torn between two places hold the items back as well. With
the persons integrated out, both troubles go.

The steps are exact. Each person's lattice is laid through their present place, and held still while
the items move on the sum over its nodes. Each person is then drawn from those nodes.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.modes.local import LocalPosterior
from lsirm_pymc.inference.modes.regions import Allows, features, leading_scores
from lsirm_pymc.kernel.marginal.quadrature import Placed

# Moves a standard point, given the nodes.
type Move = Callable[[Array, Placed, np.random.Generator], Array]

_RIDGES = 3
_NOISE = 1.5
_MOST_NODES = 128


def collapsed_step(
    local: LocalPosterior, position: Array, move: Move | None, count: int, rng: np.random.Generator
) -> Array:
    """Move the items of a target's vector, if there is a `move`, and redraw its persons.

    An ordinary person gets `count` nodes.
    """
    posterior = local.posterior
    standardiser = local.standardisers[0]
    turns = local.turns(position)
    aligned = posterior.turned(position, turns)
    nodes = local.quadrature.nodes_through(posterior.persons(aligned), count)
    point = aligned[: posterior.target.n_shared]
    if move is not None:
        standard = standardiser.to_standard(local.widened(point[None], rng))[0]
        wide, _ = standardiser.from_standard(move(standard, nodes, rng)[None])
        point = local.narrowed(wide)[0][0]
    persons = local.quadrature.draw(posterior.side(point), nodes, rng)
    back = {name: turn.T for name, turn in turns.items()}
    return posterior.turned(posterior.joined(point, persons), back)


class Reflections:
    """A move that mirrors the items along each of the longest ridges, through the mode's centre.

    That reaches a ridge's far end at once, even across a dip. Each is a Metropolis step, among the
    points that it `allows`.
    """

    def __init__(self, local: LocalPosterior, allows: Allows, rng: np.random.Generator) -> None:
        self._local = local
        self._allows = allows
        wide = np.concatenate(local.folds)
        along = leading_scores(features(local.posterior.target, local.narrowed(wide)[0]), _RIDGES)
        self._ridges = np.linalg.qr(local.standardisers[0].to_standard(wide).T @ along)[0].T
        self.count, _ = local.quadrature.count_for(local.typical[::4], _NOISE, rng, _MOST_NODES)

    def __call__(self, standard: Array, nodes: Placed, rng: np.random.Generator) -> Array:
        local = self._local
        posterior = self._local.posterior
        ridges = self._ridges
        # Image number k is mirrored along the ridges whose bits are set in k.
        mirrored = np.array(list(product((0, 1), repeat=len(ridges))))[:, ::-1]
        images = standard - 2 * (mirrored * (ridges @ standard)) @ ridges
        wide, log_jacobian = local.standardisers[0].from_standard(images)
        points, log_factor = local.narrowed(wide)
        but_likelihood = posterior.log_prior(points) + log_factor + log_jacobian
        inputs = posterior.inputs(points)
        allowed = self._allows(points)

        def log_density(image: int) -> float:
            side = posterior.side_of(inputs[image])
            return but_likelihood[image] + local.quadrature.by_person(side, nodes).sum()

        here = 0
        height = log_density(0)
        for ridge in range(len(ridges)):
            there = here + 2**ridge
            if not allowed[there]:
                continue
            proposed = log_density(there)
            log_uniform = -rng.exponential()
            if proposed > height + log_uniform:
                here = there
                height = proposed
        return images[here]
