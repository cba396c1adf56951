"""The steps that every item response model takes, from its data to its predictor's inputs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.pytensorf import constant_fold
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import INTERPRETED, Inputs, Tensor
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.models.components.base import Building, Component
from lsirm_pymc.models.components.differences import add_differences
from lsirm_pymc.models.components.population import add_repeats, population_coordinates
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.formula.terms import INTERCEPT, Terms, group_label


def start_building(data: Responses, form: ItemForm) -> Building:
    """Read a form against the data, and refuse a model that they cannot support."""
    terms = Terms(data, form)
    design = Design(data, form.item_families(), terms.structure(form.ndim, form.inner))
    if form.anchors:
        at = data.items.get_indexer(pd.Index(form.anchors.items))
        design.centre[at] = form.anchors.centre
        design.unit[at] = form.anchors.unit
        design = Design(data, design.families, design.structure, (design.centre, design.unit))
    if design.fitted.sum() < 2:
        raise DataError(
            f"Only {design.fitted.sum()} of the {len(design.fitted)} items has answers that differ "
            "between persons. A model needs at least two; check items= and missing=."
        )
    for trait in terms.traits:
        also = [trait.name in others for others in form.other_traits or ((),)]
        if np.count_nonzero((trait.item + np.array(also)) * design.fitted) < 2:
            raise DataError(
                f"The trait {trait.name!r} has fewer than two items whose answers differ. Join it "
                "with another, or leave its item out."
            )
    of_items = [x.name for x in terms.fixed.columns if not (x.person_name or x.by_answer)]
    standardised = [part.family.name for part in design.parts if part.family.standardised]
    if of_items and standardised:
        raise DataError(
            f"{standardised[0].capitalize()} items are each centred on their own mean, so "
            f"{of_items[0]} can have no effect. Leave it out, or keep their units with "
            'priors="jeon2021".'
        )
    _check_population(form, terms)
    return Building(form, design, terms)


def _check_population(form: ItemForm, terms: Terms) -> None:
    population = terms.population
    population.refuse_unlinked()
    population.refuse_confounded(terms.fixed.columns)
    taken = [form.groups] if form.groups else []
    if form.waves:
        taken.append(population.wave_column)
    for term in terms.varying:
        if term.group in map(group_label, taken) and INTERCEPT in term.columns:
            raise DataError(
                f"Each {term.group} already has a mean of its own. Take (1 | {term.group}) out of "
                "the formula, or write (0 + x | ...) for a slope."
            )


def coordinates_of(design: Design) -> dict[str, pd.Index]:
    """Label the dimensions of a design's inputs, but for those of traits and covariates."""
    data = design.data
    coords = {"person": data.persons, "item": data.items}
    if design.structure.ndim:
        coords["axis"] = pd.RangeIndex(1, design.structure.ndim + 1)
    if len(design.cut_item):
        coords["cut"] = pd.Index(design.cut_labels())
    for part in design.parts:
        if (part.family.dim,) in part.family.dims.values():
            coords[part.family.dim] = data.items[part.items]
    return coords


def shape_of_tensor(tensor: TensorVariable) -> tuple[int, ...]:
    """Compute a tensor's shape, without drawing from any variable in it."""
    (shape,) = constant_fold([tensor.shape], raise_not_constant=False)
    return tuple(pt.as_tensor(shape).eval(mode=INTERPRETED).tolist())


def as_float_tensor(value: Tensor | ArrayLike) -> TensorVariable:
    """Take a number, an array, a table or a variable of either of PyMC's kinds."""
    return pt.as_tensor(getattr(value, "values", value)).astype("float64")


def cell_term(term: Tensor | None, data: Responses) -> TensorVariable:
    """Check a term that is added to the predictor, and give it a value in every cell."""
    wanted = f"extra= must return a term that broadcasts to persons by items, {data.shape}"
    if term is None:
        raise ValueError(f"{wanted}; it returned nothing.")
    tensor = as_float_tensor(term)
    shape = shape_of_tensor(tensor)
    lengths = zip(reversed(shape), reversed(data.shape), strict=False)
    if len(shape) > 2 or any(length not in (1, full) for length, full in lengths):
        raise ValueError(f"{wanted}, not {shape}. A term of persons needs [:, None].")
    return pt.broadcast_to(pt.specify_shape(tensor, shape), data.shape)


def include(building: Building, inputs: Inputs) -> None:
    """Give the predictor some inputs. Terms called extra add up."""
    for name, value in inputs.items():
        if name == "extra":
            value = cell_term(value, building.data)
            if name in building.inputs:
                value = building.inputs[name] + value
        building.inputs[name] = pt.as_tensor(value)


def add_inputs(building: Building, components: Sequence[Component]) -> None:
    """Add the components' variables to the model in context, and then the families'."""
    model = pm.modelcontext(None)
    model.add_coords(coordinates_of(building.design))
    model.add_coords(population_coordinates(building.terms.population))
    for component in components:
        added = component.add(building)
        if set(added) != set(component.provides):
            raise TypeError(
                f"{type(component).__name__}.add returned {list(added)}, and its attribute "
                f"provides names {list(component.provides)}. Make them agree."
            )
        include(building, added)
    for component in components:
        include(building, component.finish(building))
    if building.form.repeats:
        include(building, add_repeats(building))
    include(building, add_differences(building))

    dims: dict[str, tuple[str, ...]] = {}
    for part in building.design.parts:
        family = part.family
        added = family.add_parameters(part, building.inputs, building.priors)
        if set(added) != set(family.dims):
            raise TypeError(
                f"{type(family).__name__}.add_parameters returned {list(added)}, and its attribute "
                f"parameters names {list(family.dims)}. Make them agree."
            )
        include(building, added)
        dims |= family.dims
    for name, of_parameter in dims.items():
        if name not in model.named_vars:
            building.inputs[name] = pm.Deterministic(name, building.inputs[name], dims=of_parameter)
