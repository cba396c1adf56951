"""Simulated answers, from the true values that a model's components and its family draw."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lsirm_pymc.core.aliases import Array, Seed
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import Scale
from lsirm_pymc.families import family_named
from lsirm_pymc.families.base import Auxiliary, Family, FamilyOptions, Part
from lsirm_pymc.families.categorical import Categorical
from lsirm_pymc.kernel.structure import Structure
from lsirm_pymc.models.components.base import Component, ItemTruth
from lsirm_pymc.models.irt.options import check_gamma, check_interaction, check_ndim
from lsirm_pymc.models.irt.outcome_options import check_maps
from lsirm_pymc.models.irt.simulate_outcomes import simulate_outcomes, with_times_and_skips
from lsirm_pymc.models.irt.simulate_population import simulate_population, with_groups_and_waves
from lsirm_pymc.models.simulation import Simulation, simulated_responses

_OF_THE_TRAIT = ("theta", "alpha")


def simulate_items(
    name: str,
    components: Sequence[Component],
    asymptotes: Collection[str],
    timed: bool,
    *,
    n_persons: int,
    n_items: int,
    random_seed: Seed = None,
    family: str = "binary",
    categories: int = 5,
    ndim: int = 2,
    missing: float = 0.0,
    easiness: float = 0.0,
    traits: int | Sequence[str] | None = None,
    interaction: str = "distance",
    groups: int = 1,
    waves: int = 1,
    dropout: float = 0.0,
    time_limit: float | None = None,
    maps: str = "shared",
    omissions: str = "ignore",
    **parameters: ArrayLike,
) -> Simulation:
    """Simulate from the model of this `name`; `lsirm_pymc.simulate` describes the options."""
    if min(n_persons, n_items, categories) < 2 or not 0 <= missing < 1:
        raise ValueError(
            "n_persons, n_items and categories must be 2 or more, and missing below 1."
        )
    if not (1 <= groups <= n_persons / 2 and waves >= 1 and 0 <= dropout < 1):
        raise ValueError(
            "groups must be from 1 to half the persons, waves 1 or more, and dropout below 1."
        )
    n_rows = n_persons * waves
    has_map = any("z" in component.provides for component in components)
    if has_map and "guessing" in parameters:
        asymptotes = ["guessing"]
    variant = _family(family, asymptotes)
    if isinstance(variant, Categorical):
        categories = variant.n_categories or categories
    if isinstance(traits, int):
        traits = [f"trait{k * traits // n_items + 1}" for k in range(n_items)]

    truth = ItemTruth(dict(parameters), np.random.default_rng(random_seed), n_rows, n_items)
    truth.easiness = easiness
    if traits is not None:
        truth.trait_of_item = pd.factorize(pd.Series(traits))[0]
    if has_map:
        truth.ndim = check_ndim(ndim)
        truth.inner = check_interaction(interaction) == "inner"
    # The traits come first, so that a seed gives the same persons with a map as without.
    for component in sorted(components, key=lambda x: set(x.provides).isdisjoint(_OF_THE_TRAIT)):
        component.simulate(truth)
    variant.simulate(truth, categories)
    structure = simulate_population(truth, groups, waves)
    if "extra" in parameters:
        of_components = truth.get("extra", 0.0)
        truth["extra"] = of_components + truth.take("extra", np.zeros((n_rows, n_items)))
    simulate_outcomes(truth, structure, timed, check_maps(maps), omissions, time_limit)
    truth.refuse_unused(f"A {family} {name}")
    if has_map:
        check_gamma(truth["gamma"])

    answered = truth.rng.random((n_items, n_rows)) >= missing
    levels = tuple(map(float, range(categories))) if variant.categorical else ()
    values = _answers(truth, structure, variant, categories, answered)
    data = simulated_responses(answered, values, Scale(family, levels))
    data = with_times_and_skips(data, truth, time_limit)
    if traits is not None:
        data = replace(data, item_info=data.item_info.assign(trait=list(traits)))
    return Simulation(with_groups_and_waves(data, structure, truth, dropout), dict(truth))


def _family(name: str, asymptotes: Collection[str]) -> Family:
    plain = family_named(name)
    options = FamilyOptions(Priors(), **dict.fromkeys(asymptotes, "estimated"))
    variant = plain.with_options(options)
    if asymptotes and variant is plain:
        raise ValueError(f"Guessing is a part of binary items, not of {name} ones.")
    return variant


def _answers(
    truth: ItemTruth, structure: Structure, family: Family, categories: int, answered: Array
) -> Array:
    """Draw the answers, item after item."""
    n_items = truth.n_items
    inputs = {name: np.asarray(value) for name, value in truth.items()}
    if "extra" in inputs:
        inputs["extra"] = np.broadcast_to(inputs["extra"], (truth.n_persons, n_items))

    cut_item = np.repeat(np.arange(n_items), categories - 1 if family.has_thresholds else 0)
    everything = np.ones(n_items, bool)
    part = Part.of(family, everything, np.full(n_items, categories), cut_item, np.ones(n_items))
    by_item = part.auxiliary(NUMPY, inputs).reshape((n_items, family.width(categories)))
    values = []
    for item, persons in enumerate(map(np.flatnonzero, answered)):
        eta = np.asarray(structure.eta(NUMPY, inputs, persons, item))
        auxiliary = Auxiliary(by_item, np.full(len(persons), item), by_item.shape[1])
        values.append(family.draw(truth.rng, eta, auxiliary))
    return np.concatenate(values, dtype=float)
