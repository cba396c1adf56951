"""Telling whether guessing, and not a map, is what a 2PL lacks.

A floor under the answers of weak persons bends every item's curve, and a map can mimic that bend.
"""

from collections.abc import Callable
from typing import NamedTuple

import pymc as pm
from threadpoolctl import threadpool_limits

from lsirm_pymc.inference.evidence.axes import FEWEST_AXES, gain_of, is_clear, predictive
from lsirm_pymc.inference.mcmc.settings import Settings

_RIVAL_SHARE = 0.25  # of what the map gains


class Guessing(NamedTuple):
    """What guessing adds to the 2PL's log predictive density of new persons.

    `map_gain` is what a map adds in its place; it is None if guessing adds nothing clear.
    """

    gain: float
    se: float
    map_gain: float | None

    @property
    def matters(self) -> bool:
        """Whether a map must be tested with guessing in the model."""
        return self.map_gain is not None and self.gain > _RIVAL_SHARE * self.map_gain


def weigh_guessing(model_with: Callable[[int, bool], pm.Model], settings: Settings) -> Guessing:
    """Compare cheap fits. `model_with` takes the number of axes, and whether there is guessing."""
    with threadpool_limits(1):
        without = predictive(model_with(0, False), settings)
        gain, se = gain_of(predictive(model_with(0, True), settings) - without)
        if not is_clear(gain, se):
            return Guessing(gain, se, None)
        with_map = predictive(model_with(FEWEST_AXES, False), settings)
    return Guessing(gain, se, gain_of(with_map - without)[0])
