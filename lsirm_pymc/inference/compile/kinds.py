"""The target of a model of any kind."""

import pymc as pm

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.compile.networks import AnswerNetworkTarget, TieTarget
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.models.blueprint import main_variable
from lsirm_pymc.models.description import Kind

_TARGETS: dict[Kind, type[Target]] = {
    "items": ItemTarget,
    "ties": TieTarget,
    "answer_network": AnswerNetworkTarget,
}


def target_of(
    model: pm.Model, responses: Array | None = None, fused: bool = True, backend: str = "numba"
) -> Target:
    """Make a model's target. The options are those of `Target`."""
    _, blueprint = main_variable(model)
    return _TARGETS[blueprint.description.kind](model, responses, fused, backend=backend)
