"""Models without the map, on the same blocks of persons: the plain one, and the map's rivals.

With enough persons, anything that a model lacks makes a map. Guessing and a trait that is not
normal do so without any dependence between the items.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.families.base import Part
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.marginal.climb import Foothold, from_afar
from lsirm_pymc.inference.marginal.model import MarginalModel
from lsirm_pymc.inference.marginal.table import Table
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.irt.options import can_be_guessed
from lsirm_pymc.models.registry import item_model

_FEW_PERSONS = 2000
_DECISIVE = 500.0  # a map's gain in log likelihood, beside which a rival's error is slight


def without_map(target: ItemTarget, **options: str) -> MarginalModel:
    """Build the model without its map. Its priors need only a few of the persons."""
    form: ItemForm = replace(target.form, ndim=0, gamma=0.0, **options)  # type: ignore[arg-type]
    build = item_model(target.blueprint.description.name).without_map().build
    data = target.design.data
    if not form.formula:
        data = data.sample(_FEW_PERSONS, np.random.default_rng(0))
    return MarginalModel(ItemTarget(build(data, form)))


def carried_over(point: Array, source: ItemTarget, target: ItemTarget, rest: Array) -> Array:
    """Copy into a point like `rest` the item parameters that two models share."""
    result = rest.copy()
    for name, place in target.slices.items():
        if place.start < target.n_shared and source.shapes.get(name) == target.shapes[name]:
            result[place] = point[source.slices[name]]
    return result


def _with_parts(parts: list[Part], block: MarginalLikelihood) -> MarginalLikelihood:
    """Give the answers their family's variant with guessing, which counts nothing."""
    answers = []
    for old, part in zip(block.answers, parts, strict=True):
        if part.start[-1] != old.part.start[-1]:
            old = replace(old, part=part, counts=sparse.csr_array((len(old.item), part.start[-1])))
        answers.append(old)
    return replace(block, answers=answers)


def _rivals(target: ItemTarget) -> list[str]:
    """List the factory's options that could still be estimated."""
    form = target.form
    model = item_model(target.blueprint.description.name)
    has_one_trait = target.design.structure.loadings is None
    is_open = {
        "guessing": form.slopes and form.guessing is None and can_be_guessed(form.families),
        "trait_shape": has_one_trait and model.can_shape_trait and form.trait_shape == "normal",
    }
    return [option for option in is_open if is_open[option]]


def _log_likelihood(top: Foothold) -> float:
    return top.height + top.rise - top.approximation.model.compiled.flat(top.peak)[0]


def rival_gains(
    target: ItemTarget, plain: Foothold, table: Table, map_gain: float, settings: Settings
) -> dict[str, float]:
    """Estimate what each rival adds to the log likelihood of the `plain` model.

    The more the map gains, the fewer of the persons it takes to tell.
    """
    model = plain.approximation.model
    some = table.first(max(table.n_persons * _DECISIVE / map_gain, table.fewest(model.size)))
    without = from_afar(model, some, plain.peak, settings)
    gains = {}
    for option in _rivals(target):
        rival = without_map(target, **{option: "estimated"})
        start = carried_over(plain.peak, model.target, rival.target, rival.origin)
        blocks = table.pool.hold(partial(_with_parts, rival.target.design.parts), some.blocks)
        top = from_afar(rival, replace(some, blocks=blocks), start, settings)
        by_chance = (rival.size - model.size) / 2
        gain = _log_likelihood(top) - _log_likelihood(without) - by_chance
        gains[option] = gain * table.n_persons / some.n_persons
    return gains
