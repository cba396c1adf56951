"""`ItemResponse`: the likelihood of a model that is written by hand."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import INTERPRETED, Tensor
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import AnswerTable, Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import listing
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.plain import ItemLikelihood
from lsirm_pymc.models.blueprint import Blueprint, observe
from lsirm_pymc.models.components.map import Map
from lsirm_pymc.models.description import Description
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.irt.building import (
    as_float_tensor,
    cell_term,
    coordinates_of,
    shape_of_tensor,
    start_building,
)
from lsirm_pymc.models.irt.model import JEON_2021
from lsirm_pymc.models.irt.options import FamilyChoice, check_interaction, check_ndim, item_families
from lsirm_pymc.models.irt.trait_options import TraitChoice, item_traits

type Parameter = Tensor | ArrayLike


def ItemResponse(
    name: str,
    *,
    observed: AnswerTable,
    theta: Parameter,
    beta: Parameter | None = None,
    alpha: Parameter | None = None,
    gamma: Parameter | None = None,
    z: Parameter | None = None,
    w: Parameter | None = None,
    extra: Parameter | None = None,
    family: FamilyChoice = None,
    traits: TraitChoice = None,
    interaction: str = "distance",
    **parameters: Parameter,
) -> TensorVariable:
    r"""Observe item responses in a PyMC model of your own, which `fit` then takes.

    .. math::
        \eta_{ji} = \alpha_i \theta_j + \beta_i - \gamma \lVert z_j - w_i \rVert + \text{extra}_{ji}

    Each parameter may be any expression of the model's variables, or a constant, in the order of
    ``observed.persons`` and ``observed.items``. The fit keeps it under the argument's name.

    Parameters
    ----------
    name : str
    observed : Responses, DataFrame or array
        Gaps are left out of the likelihood.
    theta : persons, or persons by traits
    beta : items
        The easiness. Items with thresholds have none of their own.
    alpha : items, optional
    gamma : scalar, optional
        1 by default.
    z, w : persons by axes, and items by axes, optional
        Without them there is no map.
    extra : optional
        A term that broadcasts to persons by items.
    family, traits, interaction
        As for `lsirm1pl`. The columns of theta follow the traits in the order of their first items.
    **parameters
        Those of the families. Graded and partial credit items take ``threshold``, as items by
        categories less one, or as one vector that runs through the items. It stands in the place of
        beta, so a graded item's must decrease. Binary items may take ``guessing``, and then
        ``ceiling``. Continuous items take ``sigma``, the residual SD in their own units. Their eta
        is in logits like the others', and not in those units: y is normal about the item's observed
        mean plus ``sigma * sqrt(3) / pi * eta``. For y about eta itself, use ``pm.Normal``.

    Returns
    -------
    The observed variable, with one entry for each answer.

    Examples
    --------
    >>> with pm.Model(coords={"person": data.persons, "item": data.items, "axis": [1, 2]}) as model:
    ...     theta = pm.StudentT("theta", nu=5, dims="person")
    ...     beta = pm.Normal("beta", 0, 5, dims="item")
    ...     gamma = pm.HalfNormal("gamma", 2)
    ...     z = pm.Normal("z", dims=("person", "axis"))
    ...     w = pm.Normal("w", dims=("item", "axis"))
    ...     lp.ItemResponse("y", theta=theta, beta=beta, gamma=gamma, z=z, w=w, observed=data)
    >>> idata = lp.fit(model)
    """
    model = pm.modelcontext(None)
    data = as_responses(observed)
    named = {"theta": theta, "alpha": alpha, "beta": beta, "gamma": gamma, "z": z, "w": w}
    given = {key: value for key, value in (named | parameters).items() if value is not None}
    form = _form(data, given, family, traits, interaction)
    building = start_building(data, form)
    design = building.design
    if form.ndim:
        given.setdefault("gamma", 1.0)
    _check_complete(given, design)

    coords = coordinates_of(design)
    if building.terms.traits:
        coords["trait"] = pd.Index([trait.name for trait in building.terms.traits])
    _add_coordinates(model, coords)
    inputs = {key: _shaped(key, value, design, coords) for key, value in given.items()}
    if len(design.cut_item):
        inputs["beta"] = _with_mean_thresholds(inputs.get("beta"), inputs["threshold"], design)
    if extra is not None:
        inputs["extra"] = cell_term(as_float_tensor(extra), data)
    _check_names(model, inputs)

    title = "latent space item response model" if form.ndim else "item response model"
    description = Description(
        "items",
        "hand-written model",
        title,
        form.equations(extra=extra is not None),
        JEON_2021 if form.ndim else None,
        origin="by_hand",
        items=form,
    )
    blueprint = Blueprint(description, data, variables=())
    return observe(name, ItemLikelihood(design), inputs, "cell", blueprint)


def _form(
    data: Responses,
    given: Mapping[str, Parameter],
    family: FamilyChoice,
    traits: TraitChoice,
    interaction: str,
) -> ItemForm:
    """Read the form of the model from the parameters that were given."""
    form = ItemForm(
        "alpha" in given,
        item_families(data, family),
        Priors(),
        traits=item_traits(data, traits),
        guessing="estimated" if given.keys() & {"guessing", "ceiling"} else None,
        ceiling="estimated" if "ceiling" in given else None,
    )
    if given.keys().isdisjoint(Map.provides):
        return form
    if not {"z", "w"} <= given.keys():
        raise ValueError(
            "A map takes both z= and w=. For a model without one, also leave out gamma=."
        )
    shape = shape_of_tensor(as_float_tensor(given["w"]))
    if len(shape) != 2:
        raise ValueError(f"w= has the shape {shape}; give items by axes, also for a single axis.")
    ndim = check_ndim(shape[1])
    return replace(form, ndim=ndim, gamma="by_hand", interaction=check_interaction(interaction))


def _check_complete(given: Mapping[str, Parameter], design: Design) -> None:
    """Refuse a parameter that is lacking, or that would have no effect."""
    wanted = {name: part.family for part in design.parts for name in part.family.dims}
    for name, family in wanted.items():
        if name not in given:
            raise ValueError(f"ItemResponse needs {name}= for its {family.name} items.")
    known = {"theta", "alpha", "beta", *Map.provides, *wanted}
    if unknown := [f"{name}=" for name in given if name not in known]:
        families = listing(part.family.name for part in design.parts)
        raise TypeError(f"ItemResponse has no use for {listing(unknown)} with {families} items.")
    needs_beta = not all(part.family.has_thresholds for part in design.parts)
    if needs_beta and "beta" not in given:
        raise ValueError("ItemResponse needs beta=, the items' easiness.")
    if "beta" in given and not needs_beta:
        raise ValueError(
            "The thresholds take the place of beta, so beta= would have no effect. Add the "
            "easiness into them, as in threshold=easiness[:, None] + steps."
        )


def _add_coordinates(model: pm.Model, coords: Mapping[str, pd.Index]) -> None:
    """Label the dimensions that the user has not, and refuse labels that go against the data."""
    for dim, labels in coords.items():
        wanted = list(labels.map(str))
        for other_dim, other in model.coords.items():
            found = [] if other is None else list(map(str, other))
            is_like = other_dim == dim or (other_dim not in coords and dim in ("person", "item"))
            if is_like and found != wanted and sorted(found) == sorted(wanted):
                raise ValueError(
                    f"The model's coordinate {other_dim!r} has the {dim}s in another order than "
                    f"the data: {listing(found, 4)} against {listing(wanted, 4)}. Use the data's."
                )
        if dim not in model.coords:
            model.add_coord(dim, labels)
        elif (length := model.dim_lengths[dim].eval(mode=INTERPRETED)) != len(labels):
            raise ValueError(
                f"The model's coordinate {dim!r} has {length} entries, and ItemResponse needs "
                f"{len(labels)} ({listing(labels, 4)}). Correct it, or give it another name."
            )


def _shaped(
    name: str, value: Parameter, design: Design, coords: Mapping[str, pd.Index]
) -> TensorVariable:
    """Give a parameter the shape in which the likelihood takes it."""
    dims = design.input_dims[name]
    wanted = tuple(len(coords[dim]) for dim in dims)
    if dims and isinstance(value, pd.Series | pd.DataFrame):
        labels = coords[dims[0]]
        value = value.loc[labels] if labels.isin(value.index).all() else value
    tensor = as_float_tensor(value)
    shape = shape_of_tensor(tensor)
    items = design.data.items
    if shape == wanted:
        return tensor
    if dims == ("cut",):
        return _thresholds_in_a_row(tensor, shape, design)
    of_items = len(dims) == 1 and dims != ("person",)
    if of_items and shape == ():
        return pt.full(wanted, tensor)
    if of_items and shape == (len(items),):
        return tensor[items.get_indexer(coords[dims[0]])]
    meaning = " by ".join(f"{dim}s" for dim in dims) or "a single number"
    remedy = " For several traits, pass traits=." if name == "theta" and len(shape) == 2 else ""
    raise ValueError(f"{name}= has the shape {shape}; give {wanted}, which is {meaning}.{remedy}")


def _thresholds_in_a_row(
    table: TensorVariable, shape: tuple[int, ...], design: Design
) -> TensorVariable:
    """Turn thresholds from items by categories less one into one vector."""
    items, counts = np.unique(design.cut_item, return_counts=True)
    n_items = len(design.data.items)
    if np.ptp(counts):
        by_item = listing(
            f"{design.data.items[i]}: {n}" for i, n in zip(items, counts, strict=True)
        )
        raise ValueError(
            f"The items differ in their numbers of thresholds ({by_item}). Give threshold= as one "
            f"vector of {counts.sum()}, or read the data with levels= so that all have the same."
        )
    if shape == (len(items), counts[0]):
        return table.ravel()
    if shape == (n_items, counts[0]):
        return table[items].ravel()
    raise ValueError(
        f"threshold= has the shape {shape}; give {(n_items, int(counts[0]))}, which is items by "
        "categories less one."
    )


def _with_mean_thresholds(
    beta: TensorVariable | None, threshold: TensorVariable, design: Design
) -> TensorVariable:
    """Make the mean of an item's thresholds its beta."""
    counts = np.bincount(design.cut_item, minlength=len(design.data.items))
    means = pt.zeros(len(counts))[design.cut_item].inc(threshold) / np.maximum(counts, 1)
    if beta is None:
        return means
    return pt.where(counts > 0, means, beta)


def _check_names(model: pm.Model, inputs: Mapping[str, TensorVariable]) -> None:
    """Refuse a variable that the fit would overwrite with the parameter of the same name."""
    for name, value in inputs.items():
        if name in model.named_vars and model[name] is not value:
            raise ValueError(
                f"The fit keeps the likelihood's {name}, in full, under that name, and the model's "
                f"variable {name!r} differs from it. Rename your variable, say to '{name}_raw'."
            )
