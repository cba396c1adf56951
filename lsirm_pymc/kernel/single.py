"""Array functions in single precision, for sums over many draws of many cells.

NumPy takes several times as long over exp and log as the kernel's own vector code does.
"""

from dataclasses import replace

import numpy as np
from numba import njit

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.internals.lanes import WIDTH, decay, if_above, load, log, store


@njit(cache=True, nogil=True, error_model="numpy")
def _softplus_in_place(rows: Array) -> None:
    for row in range(len(rows) // WIDTH):
        x = load(rows, row)
        store(rows, row, if_above(x, 0.0, x, 0.0) + log(1.0 + decay(abs(x))))


def _softplus(x: Array) -> Array:
    """Compute log(1 + exp(x)) to within 1e-6, with the first axis running fastest."""
    rows = np.zeros(x.size + WIDTH, "float32")
    result = rows[: x.size].reshape(x.shape, order="F")
    result[...] = x
    _softplus_in_place(rows)
    return result


SINGLE = replace(NUMPY, softplus=_softplus)
