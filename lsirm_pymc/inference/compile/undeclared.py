"""What to make of variables that nobody declared, as in a model written by hand."""

from collections.abc import Sequence

import pymc as pm
from pymc.printing import str_for_dist
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import LogNormalRV, NormalRV

from lsirm_pymc.core.declarations import Hierarchy, Role
from lsirm_pymc.results.convergence import MOST_EFFECTS

_UNITS = ("person", "item", "cut")


def role_of_input(dims: Sequence[str]) -> Role:
    """Give the role of one of the likelihood's parameters."""
    if not dims:
        return "population"
    return "latent" if "person" in dims or "axis" in dims else "unit"


def role_of_free(shape: tuple[int, ...], dims: Sequence[str | None], model: pm.Model) -> Role:
    """Give the role of a free variable: a few numbers describe the population, and many do not."""
    if not shape:
        return "population"
    lengths = {dim: len(model.coords[dim]) for dim in _UNITS if model.coords.get(dim)}
    if "person" in dims or ("item" not in dims and shape[0] == lengths.get("person")):
        return "latent"
    by_unit = shape[0] in lengths.values() or not set(dims).isdisjoint(_UNITS)
    if len(shape) == 1 and shape[0] <= MOST_EFFECTS and not by_unit:
        return "population"
    return "unit"


def hierarchy_of(variable: TensorVariable, model: pm.Model) -> Hierarchy:
    """Find the scalars behind a normal or log-normal variable's mean and SD."""
    op = variable.owner.op
    if not isinstance(op, NormalRV | LogNormalRV):
        return Hierarchy("", "")

    def only_scalar_behind(parameter: Variable, on_log_scale: bool) -> str:
        behind = set(ancestors([parameter], blockers=model.free_RVs))
        scalars = [rv for rv in model.free_RVs if rv in behind and not rv.ndim]
        wanted = pm.distributions.transforms.log if on_log_scale else None
        if len(scalars) == 1 and model.rvs_to_transforms[scalars[0]] is wanted:
            return scalars[0].name
        return ""

    mean, sd = op.dist_params(variable.owner)
    return Hierarchy(only_scalar_behind(mean, False), only_scalar_behind(sd, True))


def prior_of(variable: TensorVariable) -> str:
    """State a free variable's prior, as PyMC prints it."""
    return str_for_dist(variable)
