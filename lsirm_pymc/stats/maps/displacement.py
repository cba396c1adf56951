"""How long a shift on the map is, and how clearly it differs from none."""

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.results.intervals import interval


def squared_radii(shifts: Array) -> tuple[float, Array]:
    """Give the squared Mahalanobis distances of zero, and of each draw, from the draws' mean."""
    mean = shifts.mean(axis=0)
    precision = np.linalg.pinv(np.atleast_2d(np.cov(shifts.T)))
    of_draws = np.einsum("sa,ab,sb->s", shifts - mean, precision, shifts - mean)
    return float(mean @ precision @ mean), of_draws


def displacement(shifts: Array, ci_prob: float) -> dict[str, Array]:
    """Describe draws of a vector: its length, and how clearly it differs from zero.

    Noise lengthens any vector. So each draw's error gives the true length that, with that error,
    would appear as long as the mean does. The probability is that of the largest central ellipse of
    the draws that leaves zero outside.
    """
    mean = shifts.mean(axis=0)
    seen = np.linalg.norm(mean)
    errors = shifts - mean
    along = errors @ mean / (seen or 1)
    left = seen**2 - ((errors**2).sum(axis=1) - along**2)
    lengths = np.where(left > 0, np.maximum(np.sqrt(np.abs(left)) + along, 0), 0)
    found = interval(lengths, "shift", ci_prob)
    # A mean that falls short by chance must not rule out a shift as large as the errors.
    found["shift_upper"] = interval(seen + along, "shift", ci_prob)["shift_upper"]
    of_zero, of_draws = squared_radii(shifts)
    probability = np.mean(of_draws < of_zero, axis=0)
    if probability < ci_prob:  # zero lies inside the credible region
        found["shift_lower"] = np.float64(0)  # type: ignore[assignment]
    return found | {"probability": probability}
