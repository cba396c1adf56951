"""What travels in a model's graph, on its observed variable, and so survives `pm.do`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import Tensor
from lsirm_pymc.core.declarations import Declarations, declarations
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.internals.distributions import ItemResponseRV, Likelihood, NetworkRV
from lsirm_pymc.kernel.plain import ItemLikelihood
from lsirm_pymc.models.description import Description


@dataclass(frozen=True, eq=False)
class Blueprint:
    """A model as it was built.

    Attributes
    ----------
    data : Responses or Network
    variables : tuple of str
        What `variables_of` gave, so that a later change shows.
    declared : Declarations
        Those of the model in context.
    """

    description: Description
    data: Responses | Network
    variables: tuple[str, ...]
    declared: Declarations = field(default_factory=declarations)


def observe(
    name: str,
    likelihood: Likelihood,
    inputs: Mapping[str, Tensor],
    dim: str | None,
    blueprint: Blueprint | None = None,
) -> TensorVariable:
    """Add observations to the model in context. One observed variable carries the `blueprint`."""
    model = pm.modelcontext(None)
    tensors = {key: pt.as_tensor(value) for key, value in inputs.items()}
    op_type = ItemResponseRV if isinstance(likelihood, ItemLikelihood) else NetworkRV
    op = op_type.of(likelihood, tensors)
    op.blueprint = blueprint
    dims = None
    if dim is not None:
        model.add_coord(dim, length=len(likelihood.y))
        dims = (dim,)
    return model.register_rv(op.variable(tensors), name, observed=likelihood.y, dims=dims)


def _blueprint_on(variable: TensorVariable) -> Blueprint | None:
    return getattr(variable.owner.op, "blueprint", None)


def variables_of(model: pm.Model) -> tuple[str, ...]:
    """List what enters a model's density, by kind and name, but for its main observed variable."""
    kinds = {
        "free": model.free_RVs,
        "observed": [rv for rv in model.observed_RVs if _blueprint_on(rv) is None],
        "potential": model.potentials,
        "data": model.data_vars,
    }
    return tuple(sorted(f"{kind}:{x.name}" for kind, group in kinds.items() for x in group))


def main_variable(model: pm.Model) -> tuple[TensorVariable, Blueprint]:
    """Find the observed variable that carries a model's blueprint."""
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"Expected a PyMC model, not {type(model).__name__}. Build one first, as in "
            "lp.fit(lp.lsirm2pl(data))."
        )
    found = [(rv, blueprint) for rv in model.observed_RVs if (blueprint := _blueprint_on(rv))]
    if len(found) != 1:
        raise ValueError(
            f"The model has {len(found)} observed variables from lp.ItemResponse or a factory, and "
            "needs exactly one. Observe all the answers with one lp.ItemResponse, or sample this "
            "model with pm.sample."
        )
    return found[0]
