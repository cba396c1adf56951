"""When one model predicts clearly better than another."""

import numpy as np

from lsirm_pymc.core.aliases import Array

SMALLEST_GAIN = 4.0
_STANDARD_ERRORS = 2.0


def gain_of(by_person: Array) -> tuple[float, float]:
    """Sum the persons' gains in log predictive density, and give the standard error."""
    return float(by_person.sum()), float(np.sqrt(len(by_person)) * by_person.std())


def is_clear(gain: float, se: float) -> bool:
    """Tell whether a gain is more than chance."""
    return gain > max(SMALLEST_GAIN, _STANDARD_ERRORS * se)
