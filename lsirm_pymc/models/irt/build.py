"""The one builder behind every item response factory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError
from lsirm_pymc.families.base import Tensor
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.plain import ItemResponse
from lsirm_pymc.models.components import effects, parts, traits
from lsirm_pymc.models.description import Description, variables_of
from lsirm_pymc.models.formula.terms import Terms

type Extra = Callable[[Responses], Any] | None


def prepare(data: Responses, description: Description) -> tuple[Design, Terms]:
    """Read a description against the data, and refuse a model that they cannot support."""
    terms = Terms(data, description.formula, description.traits)
    design = description.design(data, structure=terms.structure(description.interaction == "inner"))
    if design.fitted.sum() < 2:
        raise DataError(
            f"Only {design.fitted.sum()} of the {len(design.fitted)} items has answers that differ "
            "between persons. A model needs at least two; check items= and missing=."
        )
    for column in terms.traits:
        if np.count_nonzero(column.item * design.fitted) < 2:
            raise DataError(
                f"The trait {column.name!r} has fewer than two items whose answers differ. Join it "
                "with another, or leave its item out."
            )
    of_items = [x.name for x in terms.fixed.columns if not x.person_name]
    if of_items and design.standardised and not design.discrete[design.fitted].all():
        raise DataError(
            f"Continuous items are each centred on their own mean, so {of_items[0]} can have no "
            'effect. Leave it out, or keep their units with priors="jeon2021".'
        )
    return design, terms


def predictor_inputs(design: Design, description: Description, terms: Terms) -> dict[str, Tensor]:
    """Add every parameter of the predictor to the model in context, and return them by name."""
    model = pm.modelcontext(None)
    priors = description.priors
    ndim = description.ndim
    inputs = dict[str, Tensor]()
    offset = 0.0
    if ndim:
        model.add_coord("axis", np.arange(1, ndim + 1))
        inputs |= parts.interaction(description.gamma, priors)
    if ndim and not design.structure.inner:
        offset = inputs["gamma"] * parts.mean_distance(inputs["w"], ndim)

    fixed = effects.fixed_effects(terms, priors) if terms.fixed.columns else pt.zeros(0)
    found = [(terms.fixed, fixed)]
    found += [(t, effects.varying_effects(t, priors)) for t in terms.varying if not t.with_beta]
    inputs["beta"], centre, standard = parts.easiness(
        design, offset, effects.add_up("beta", found), priors
    )
    found += [
        (t, effects.varying_effects(t, priors, standard)) for t in terms.varying if t.with_beta
    ]

    unit_scale = description.slopes and priors.alpha is None
    inputs["theta"] = traits.trait(terms, effects.add_up("theta", found), unit_scale, priors)
    if description.slopes:
        inputs["alpha"] = traits.slopes(
            design, priors, standard if description.correlated_slopes else None
        )
    if description.formula is not None:
        effects.name_effects(terms, fixed, centre, pt.mean(inputs.get("alpha", 1.0)))
    for name, dims, columns in (
        ("item_effects", ("item", "person_covariate"), terms.person_covariates),
        ("person_effects", ("person", "item_covariate"), terms.item_covariates),
    ):
        if columns:
            model.add_coord(dims[1], list(columns))
            table = effects.add_up(name, found).reshape((-1, len(columns)))
            inputs[name] = pm.Deterministic(name, table, dims=dims)

    for name in ("guessing", "ceiling"):
        if (given := getattr(description, name)) is not None:
            inputs[name] = parts.asymptote(name, given, priors)
    if len(design.cut_item):
        inputs["threshold"] = parts.thresholds(design, inputs["beta"], priors)
    if not design.discrete[design.fitted].all():
        inputs["sigma"] = parts.residual_sd(design, priors)
    return inputs


def _extra_term(extra: Callable[[Responses], Any], data: Responses) -> Tensor:
    term = extra(data)
    wanted = f"extra= must return a term that broadcasts to persons by items, {data.shape}"
    if term is None:
        raise ValueError(f"{wanted}; it returned nothing.")
    term = pt.as_tensor(getattr(term, "values", term)).astype("float64")
    shape = tuple(term.shape.eval(mode="FAST_COMPILE").tolist())
    if len(shape) > 2 or any(
        n not in (1, m) for n, m in zip(shape[::-1], data.shape[::-1], strict=False)
    ):
        raise ValueError(f"{wanted}, not {shape}. A term of persons needs [:, None].")
    return pt.broadcast_to(pt.specify_shape(term, shape), data.shape)


def observe(design: Design, description: Description | None, inputs: dict[str, Tensor]) -> None:
    """Add the responses to the model in context."""
    model = pm.modelcontext(None)
    model.add_coord("cell", length=len(design.y))
    response = ItemResponse.build(design, description, inputs)
    model.register_rv(response, "y", observed=design.y, dims=("cell",))


def build(data: Responses, description: Description, extra: Extra = None) -> pm.Model:
    """Make the PyMC model that `description` describes."""
    design, terms = prepare(data, description)
    with pm.Model(coords={"person": data.persons, "item": data.items}, model=None) as model:
        inputs = predictor_inputs(design, description, terms)
        description = replace(description, variables=variables_of(model), extra=extra is not None)
        if extra is not None:
            inputs["extra"] = _extra_term(extra, data)
        observe(design, description, inputs)
    return model
