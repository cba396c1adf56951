"""What turning an item response model's map does to it.

The likelihood never changes. Whether the prior does, and which free variables must turn for the
positions to follow, is found by trying.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import ortho_group

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.compile.target import Target


class Turning(NamedTuple):
    """How a model's map turns.

    Attributes
    ----------
    variables : list of str
        Free variables whose turning turns z and w and changes no other input; none if there are no
        such.
    unpinned : bool
        Whether the posterior has no favoured side, so that every axis must be aligned.
    exact : bool
        Whether every turn leaves the posterior alone.
    """

    variables: list[str]
    unpinned: bool
    exact: bool


def turning_of(target: Target, ndim: int) -> Turning:
    """Try a half turn and three others at a random point."""
    model = target.model
    candidates = [
        name
        for name in target.free_ancestors([target.inputs["z"], target.inputs["w"]])
        if target.shapes[name][-1:] == (ndim,) and model.rvs_to_transforms[model[name]] is None
    ]
    rng = np.random.default_rng(0)
    point = target.centre + rng.normal(0, 0.3, target.size)
    for name in candidates:
        target.view(point, name)[...] = rng.normal(size=target.shapes[name])
    inputs = target.at(point, target.inputs)
    density = target.density(point)[0]

    def tried(turn: Array) -> tuple[bool, bool]:
        """Tell whether the inputs follow, and whether the density also stays."""
        turned = point.copy()
        for name in candidates:
            target.view(turned, name)[...] = target.view(point, name) @ turn
        expected = inputs | {"z": inputs["z"] @ turn, "w": inputs["w"] @ turn}
        found = target.at(turned, target.inputs)
        follows = all(np.allclose(found[name], expected[name], equal_nan=True) for name in inputs)
        change = abs(target.density(turned)[0] - density)
        return follows, follows and change < 0.01 + 1e-7 * abs(density)

    turns = [-np.eye(ndim)]
    if ndim > 1:
        turns += list(ortho_group.rvs(ndim, 3, random_state=0))
    follows, stays = zip(*map(tried, turns), strict=True)
    return Turning(candidates if all(follows) else [], unpinned=stays[0], exact=all(stays))
