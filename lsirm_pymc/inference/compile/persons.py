"""Recognising, in a model's graph, persons that can be integrated out.

That takes independent persons, each with a standard normal vector x that is their position z and
gives their traits as theta_j = mean_j + root x_j, perhaps after x_j is given a shape. With groups
or waves, it takes that x_j gives both as `Placing` tells.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, cast

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.compile.target import Target, Variables
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.item_side import INTEGRATED, prior_names
from lsirm_pymc.kernel.marginal.placing import Placing
from lsirm_pymc.kernel.outcomes import Outcome, placings_of
from lsirm_pymc.kernel.structure import Structure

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
        What the model has of `TRAIT_PRIOR` and `POPULATION_PRIOR`, as named variables.
    positions : str or None
        The standard normal free variable behind z.
    n_waves : int
        Both variables begin with a dimension of waves, if there are several.
    of_outcomes : tuple of str
        The standard normal free variables that make up the rest of x, with times or skips.
    """

    traits: str
    moments: dict[str, TensorVariable]
    trait_prior: dict[str, TensorVariable]
    positions: str | None
    n_waves: int
    of_outcomes: tuple[str, ...] = ()

    def _by_wave(self, values: Array, width: int) -> Array:
        return values.reshape(self.n_waves, -1, width)

    def latent(self, target: Target, structure: Structure, vector: Array) -> Array:
        """Read each respondent's x from a target's vector."""
        moments = target.at(vector, self.moments)
        traits = (target.view(vector, self.traits) - moments["mean"]) / moments["sd"]
        parts = [self._by_wave(traits, structure.n_traits)]
        if self.positions:
            parts.append(self._by_wave(target.view(vector, self.positions), structure.ndim))
        rest = [target.view(vector, name) for name in self.of_outcomes]
        return np.hstack([*np.concatenate(parts, axis=2), *rest])

    def set_latent(self, target: Target, structure: Structure, vector: Array, x: Array) -> None:
        """Write each respondent's x into a target's vector."""
        moments = target.at(vector, self.moments)
        for name in reversed(self.of_outcomes):
            values = target.view(vector, name)
            x, values[:] = np.hsplit(x, [x.shape[1] - values.shape[1]])
        by_wave = x.reshape(len(x), self.n_waves, -1).swapaxes(0, 1)
        traits = target.view(vector, self.traits)
        standard = by_wave[..., : structure.n_traits].reshape(traits.shape)
        traits[:] = moments["mean"] + moments["sd"] * standard
        if self.positions:
            z = target.view(vector, self.positions)
            z[:] = by_wave[..., structure.n_traits :].reshape(z.shape)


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


def _only_the_answers_depend_on(
    target: Target, persons: Collection[str], outcomes: Sequence[Outcome]
) -> bool:
    model = target.model
    others = [value for name, value in target.inputs.items() if name not in INTEGRATED]
    others += model.potentials
    others += [model[x] for one in outcomes for x in one.of_population if x in model.named_vars]
    for rv in model.basic_RVs:
        if rv is not target.response and all(rv.name != one.observed for one in outcomes):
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


def _gives_persons(target: Target, design: Design, persons: NormalPersons, point: Array) -> bool:
    """Check at one point that x gives theta and z as it should."""
    structure = design.structure
    n_rows = len(design.data.persons)
    respondent, wave = structure.occasions(n_rows)
    wanted = persons.n_waves * (respondent.max() + 1) * structure.n_traits
    if math.prod(target.shapes[persons.traits]) != wanted:
        return False
    x = persons.latent(target, structure, point)
    x = x[:, : persons.n_waves * (structure.n_traits + structure.ndim)]
    placing = Placing.of(structure, target.at(point, persons.trait_prior), n_rows)
    expected = placing.values(placing.in_rows(x[..., None], respondent, wave))[..., 0]
    inputs: Variables = {
        name: target.inputs[name] for name in ("theta", "z") if name in target.inputs
    }
    found = target.at(point, inputs)
    return np.allclose(np.column_stack([found[name] for name in inputs]), expected)


def _gives_outcomes(
    target: Target,
    design: Design,
    outcomes: Sequence[Outcome],
    persons: NormalPersons,
    point: Array,
) -> bool:
    """Check likewise that x gives the trait of each outcome."""
    model = target.model
    names = [name for outcome in outcomes for name in (outcome.trait, *outcome.of_population)]
    values = target.at(point, {name: model[name] for name in names if name in model.named_vars})
    x = persons.latent(target, design.structure, point)
    placings = placings_of(outcomes, design.structure, values)
    return all(
        np.allclose(values[outcome.trait], placing.mean + placing.sd * (x @ placing.weights))
        for outcome, placing in zip(outcomes, placings, strict=True)
    )


def normal_persons(
    target: Target, design: Design, outcomes: Sequence[Outcome], person_variables: Sequence[str]
) -> NormalPersons | None:
    """Give the persons' prior, or None if they cannot be integrated out."""
    model = target.model
    structure = design.structure
    standard = {name: x for name, x in target.inputs.items() if name in ("z", "repeat_raw")}
    if "z" in standard and structure.has_population:
        standard["z"] = model["z_raw"]
    of_outcomes = tuple(x for x in ("outcome_raw", "time_z") if outcomes and x in model.named_vars)
    standard |= {name: model[name] for name in of_outcomes}
    variables = [model[name] for name in person_variables]
    for variable in standard.values():
        if variable not in variables or not _is_standard_normal(target, variable):
            return None
        variables.remove(variable)
    if len(variables) != 1 or list(person_variables) != target.thinned:
        return None
    (traits,) = variables
    moments = _moments(traits)
    if moments is None or not _only_the_answers_depend_on(target, person_variables, outcomes):
        return None
    behind_theta = target.free_ancestors([target.inputs["theta"]])
    if set(behind_theta) & set(person_variables) != {traits.name}:
        return None

    point = target.centre + np.random.default_rng(0).normal(0, 0.3, target.size)
    # Far out as well, since a function of x may be straight near 0 alone.
    x = target.view(point, traits.name)
    x[...] = np.geomspace(0.1, 30, x.size).reshape(x.shape) * np.sign(x)
    positions = standard["z"].name if "z" in standard else None
    n_waves = 1 if structure.wave is None else int(structure.wave.max()) + 1
    persons = NormalPersons(traits.name, moments, {}, positions, n_waves, of_outcomes)
    if outcomes and not _gives_outcomes(target, design, outcomes, persons, point):
        return None
    if target.origin != "by_hand":
        named = {name: model[name] for name in prior_names(structure) if name in model.named_vars}
        persons = persons._replace(trait_prior=named)
        if _gives_persons(target, design, persons, point):
            return persons
    if structure.loadings is not None or structure.has_population:
        return None
    persons = persons._replace(trait_prior=_prior_from_graph(target, traits, moments, point))
    return persons if _gives_persons(target, design, persons, point) else None
