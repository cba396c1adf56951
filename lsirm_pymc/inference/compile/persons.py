"""Recognising, in a model's graph, persons that can be integrated out.

That takes independent persons, each with a standard normal vector x that is their position z and
gives their traits as theta_j = mean_j + root x_j, perhaps after x_j is given a shape.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, cast

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.core.trait_shape import shaped
from lsirm_pymc.inference.compile.target import Target, Variables
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.item_side import INTEGRATED, TRAIT_PRIOR, trait_prior

# The names under which a fit keeps a prior that was read from the graph.
DERIVED_PRIOR = {"theta_mean": "theta_prior_mean", "sigma_theta": "theta_prior_sd"}


class NormalPersons(NamedTuple):
    """Such persons.

    Attributes
    ----------
    traits : str
        The normal free variable behind theta.
    moments : dict
        The ``mean`` and ``sd`` of that variable.
    trait_prior : dict
        What the model has of `TRAIT_PRIOR`, as named variables.
    """

    traits: str
    moments: dict[str, TensorVariable]
    trait_prior: dict[str, TensorVariable]


def _moments(variable: TensorVariable) -> dict[str, TensorVariable] | None:
    op = variable.owner.op
    if not isinstance(op, NormalRV):
        return None
    mean, sd = map(pt.as_tensor, op.dist_params(variable.owner))
    return {"mean": mean, "sd": sd}


def _is_standard_normal(target: Target, variable: TensorVariable) -> bool:
    moments = _moments(variable)
    if moments is None or target.free_ancestors(moments.values()):
        return False
    values = target.at(target.centre, moments)
    return bool((values["mean"] == 0).all() and (values["sd"] == 1).all())


def _only_the_answers_depend_on(target: Target, persons: Collection[str]) -> bool:
    model = target.model
    others = [value for name, value in target.inputs.items() if name not in INTEGRATED]
    others += model.potentials
    for rv in model.basic_RVs:
        if rv is not target.response:
            others += rv.owner.inputs
    return set(persons).isdisjoint(target.free_ancestors(others))


def _prior_from_graph(
    target: Target, traits: TensorVariable, moments: Variables, point: Array
) -> dict[str, TensorVariable]:
    """Read the mean and SD of one trait, by putting x = 0 and x = 1 into theta."""

    def theta_at(value: TensorVariable) -> TensorVariable:
        filled = traits.type.filter_variable(
            pt.full(target.shapes[str(traits.name)], value, "float64")
        )
        theta = target.inputs["theta"]
        if theta is traits:
            return filled
        return cast(TensorVariable, graph_replace(theta, [(traits, filled)]))

    mean = theta_at(moments["mean"])
    sd = (theta_at(moments["mean"] + moments["sd"]) - mean)[0]
    prior = {"theta_mean": mean, "sigma_theta": sd}
    if not target.at(point, prior)["theta_mean"].any():
        del prior["theta_mean"]
    return {key: graph.copy(name=DERIVED_PRIOR[key]) for key, graph in prior.items()}


def _gives_theta(target: Target, design: Design, persons: NormalPersons, point: Array) -> bool:
    """Check at one point that theta = mean + root x."""
    moments = target.at(point, persons.moments)
    x = (target.view(point, persons.traits) - moments["mean"]) / moments["sd"]
    theta = target.at(point, {"theta": target.inputs["theta"]})["theta"]
    shape = len(theta), design.structure.n_traits
    if x.size != theta.size:
        return False
    prior = target.at(point, persons.trait_prior)
    if "trait_shape" in prior:
        x = shaped(x, prior["trait_shape"])
    mean, root = trait_prior(NUMPY, design, prior)
    return np.allclose(theta.reshape(shape), mean + x.reshape(shape) @ root.T)


def normal_persons(
    target: Target, design: Design, person_variables: Sequence[str]
) -> NormalPersons | None:
    """Give the persons' prior, or None if they cannot be integrated out."""
    model = target.model
    variables = [model[name] for name in person_variables]
    if (z := target.inputs.get("z")) is not None:
        if z not in variables or not _is_standard_normal(target, z):
            return None
        variables.remove(z)
    if len(variables) != 1 or list(person_variables) != target.thinned:
        return None
    (traits,) = variables
    moments = _moments(traits)
    if moments is None or not _only_the_answers_depend_on(target, person_variables):
        return None
    behind_theta = target.free_ancestors([target.inputs["theta"]])
    if set(behind_theta) & set(person_variables) != {traits.name}:
        return None

    point = target.centre + np.random.default_rng(0).normal(0, 0.3, target.size)
    # Far out as well, since a function of x may be straight near 0 alone.
    x = target.view(point, traits.name)
    x[...] = np.geomspace(0.1, 30, x.size).reshape(x.shape) * np.sign(x)
    if target.origin != "by_hand":
        named = {name: model[name] for name in TRAIT_PRIOR if name in model.named_vars}
        persons = NormalPersons(traits.name, moments, named)
        if _gives_theta(target, design, persons, point):
            return persons
    if design.structure.loadings is not None:
        return None
    persons = NormalPersons(traits.name, moments, _prior_from_graph(target, traits, moments, point))
    return persons if _gives_theta(target, design, persons, point) else None
