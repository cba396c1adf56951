"""Right or wrong."""

from dataclasses import dataclass

from scipy.special import expit

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Functions, Tensor
from lsirm_pymc.families.base import Auxiliary, Family, FamilyOptions, KernelCell
from lsirm_pymc.families.bounded import Bounded
from lsirm_pymc.families.categorical import TwoCategories
from lsirm_pymc.internals.lanes import Lanes, decay, if_above, inlined


@inlined
def log_sigmoid(x: Lanes, y: Lanes, above: float) -> tuple[Lanes, Lanes, Lanes]:
    """Give log sigmoid(x) as (linear, factor, slope) where y > `above`, and nothing elsewhere."""
    small = decay(abs(x))
    factor = 1.0 + small
    slope = if_above(x, 0.0, small, 1.0) / factor
    return (
        if_above(y, above, if_above(x, 0.0, 0.0, x), 0.0),
        if_above(y, above, factor, 1.0),
        if_above(y, above, slope, 0.0),
    )


@inlined
def _cell(
    y: Lanes, eta: Lanes, auxiliary: Array, first: int, last: int, gradient: Array
) -> tuple[Lanes, Lanes, Lanes]:
    sign = if_above(y, 0.5, 1.0, -1.0)
    linear, factor, slope = log_sigmoid(sign * eta, y, -0.5)
    return linear, factor, sign * slope


@dataclass(frozen=True)
class Binary(TwoCategories):
    """Bernoulli answers with a logit link."""

    name = "binary"
    equation = "logit P(y = 1) = eta"
    kernel = KernelCell(_cell)

    def with_options(self, options: FamilyOptions) -> Family:
        if options.guessing is None:
            return self
        return Bounded(options.guessing, options.ceiling)

    def log_density(self, xp: Functions, y: Tensor, eta: Tensor, auxiliary: Auxiliary) -> Tensor:
        return -xp.softplus((1.0 - 2.0 * y) * eta)

    def at_least(self, eta: Array, auxiliary: Auxiliary) -> Array:
        return expit(eta)[..., None]
