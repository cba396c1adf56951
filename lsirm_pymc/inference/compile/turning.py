"""What turning an item response model's map does to it.

The likelihood never changes. Whether the prior does, and which free variables must turn for the
positions to follow, is found by trying.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from pytensor.graph import ancestors
from scipy.stats import ortho_group

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.compile.target import Target

_POSITIONS = ("z", "w", "w_shift")


class Turning(NamedTuple):
    """How a model's map turns.

    Attributes
    ----------
    variables : list of str
        The free variables to turn. That turns z and w and no other input, and the prior has no
        favoured axis or side. Empty if there are no such variables.
    unpinned : bool
        Whether a half turn is known to leave the posterior alone.
    exact : bool
        Whether every turn does.
    """

    variables: list[str]
    unpinned: bool
    exact: bool


class _Trial:
    """Turns some free variables of a random point."""

    def __init__(self, target: Target, names: list[str]) -> None:
        rng = np.random.default_rng(0)
        self._target = target
        self._names = names
        self._point = target.centre + rng.normal(0, 0.3, target.size)
        for name in names:
            target.view(self._point, name)[...] = rng.normal(size=target.shapes[name])
        self._inputs = target.at(self._point, target.inputs)
        self._density = target.density(self._point)[0]

    def _turned(self, turn: Array) -> Array:
        point = self._point.copy()
        for name in self._names:
            values = self._target.view(point, name)
            values[...] = values @ turn
        return point

    def follows(self, turn: Array) -> bool:
        """Tell whether z and w turn too, and the other inputs stay."""
        inputs = self._inputs
        expected = inputs | {name: inputs[name] @ turn for name in _POSITIONS if name in inputs}
        found = self._target.at(self._turned(turn), self._target.inputs)
        return all(np.allclose(found[name], expected[name], equal_nan=True) for name in inputs)

    def is_symmetry(self, turn: Array) -> bool:
        """Tell whether the positions follow and the density stays."""
        change = abs(self._target.density(self._turned(turn))[0] - self._density)
        return self.follows(turn) and change < 0.01 + 1e-7 * abs(self._density)


def _mirrors_and_swaps(ndim: int) -> list[Array]:
    """List the reflection of each axis, and the exchange of each two."""
    identity = np.eye(ndim)
    normals = [*identity, *((a - b) / np.sqrt(2) for a, b in combinations(identity, 2))]
    return [identity - 2 * np.outer(normal, normal) for normal in normals]


def turning_of(target: Target, ndim: int) -> Turning:
    """Try the variables behind the positions, first with and then without their priors' own."""
    model = target.model
    positions = [target.inputs[name] for name in _POSITIONS if name in target.inputs]
    behind = set(ancestors(positions))
    with_axes = [
        rv.name
        for rv in model.free_RVs
        if rv in behind
        and target.shapes[rv.name][-1:] == (ndim,)
        and model.rvs_to_transforms[rv] is None
    ]
    direct = [name for name in target.free_ancestors(positions) if name in with_axes]
    rotations = list(ortho_group.rvs(ndim, 3, random_state=0)) if ndim > 1 else []

    attempts = [with_axes]
    if direct != with_axes:
        attempts.append(direct)

    unpinned = False
    for names in attempts:
        trial = _Trial(target, names)
        unpinned = unpinned or trial.is_symmetry(-np.eye(ndim))
        positions_follow = all(trial.follows(turn) for turn in rotations)
        if positions_follow and all(trial.is_symmetry(turn) for turn in _mirrors_and_swaps(ndim)):
            return Turning(names, unpinned, exact=all(map(trial.is_symmetry, rotations)))
    return Turning([], unpinned, exact=False)
