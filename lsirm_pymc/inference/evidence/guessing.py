"""Telling whether guessing, and not a map, is what a 2PL lacks.

A floor under the answers of weak persons bends every item's curve, and a map can mimic that bend.
"""

from collections.abc import Callable
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.evidence.axes import FEWEST_AXES
from lsirm_pymc.inference.evidence.gains import gain_of, is_clear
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


def weigh_guessing(
    predicted: Callable[[int, Settings, bool], Array], settings: Settings
) -> Guessing:
    """Compare cheap fits. `predicted` is as for `gains_by_axis`, with or without guessing."""
    with threadpool_limits(1):
        without = predicted(0, settings, False)
        gain, se = gain_of(predicted(0, settings, True) - without)
        if not is_clear(gain, se):
            return Guessing(gain, se, None)
        with_map = predicted(FEWEST_AXES, settings, False)
    return Guessing(gain, se, gain_of(with_map - without)[0])
