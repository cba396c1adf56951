"""Simulated responses with known parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from lsirm_pymc.data.responses import Responses, Scale
from lsirm_pymc.families import FAMILIES
from lsirm_pymc.families.base import NUMPY, Family, Items
from lsirm_pymc.families.continuous import LOGISTIC_SD
from lsirm_pymc.models.components.parts import mean_distance
from lsirm_pymc.models.irt.factories import item_model
from lsirm_pymc.models.irt.options import check_family, check_map


@dataclass(frozen=True)
class Simulation:
    """Simulated `data`, and the `truth` behind it: arrays named and shaped as in a posterior."""

    data: Any
    truth: dict[str, Any]


class Truth(dict[str, Any]):
    """The parameters of a simulation: those that were given, and drawn ones for the rest."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__()
        self.given = given

    def take(self, name: str, drawn: Any) -> Any:
        """Record and return the value given for a parameter, or else the drawn one."""
        value = np.asarray(self.given.get(name, drawn), float)
        if value.ndim and value.shape != np.shape(drawn):
            raise ValueError(f"{name} has the shape {value.shape}; give {np.shape(drawn)}.")
        self[name] = np.broadcast_to(value, np.shape(drawn)).copy()[()]
        return self[name]

    def finish(self, model: str) -> None:
        """Refuse what was given and never taken."""
        if unknown := [name for name in self.given if name not in self]:
            raise ValueError(f"{model} has no {unknown}; it has {list(self)}.")


def _traits(truth: Truth, count: int, n_persons: int, rng: np.random.Generator) -> np.ndarray:
    correlation = truth.take("trait_correlation", np.full((count, count), 0.4))
    np.fill_diagonal(correlation, 1)
    unit = rng.multivariate_normal(np.zeros(count), correlation, n_persons, check_valid="raise")
    return truth.take("theta", unit * truth.take("sigma_theta", np.ones(count)))


def _own_parameters(
    kind: Family, truth: Truth, categories: int, slips: bool, rng: np.random.Generator
) -> np.ndarray:
    """Give each item its family's own parameters."""
    beta = truth["beta"]
    n_items = len(truth["beta"])
    if kind.thresholds:
        steps = -np.cumsum(rng.lognormal(0, 0.25, (n_items, categories - 1)), axis=1)
        cuts = truth.take("threshold", (beta - steps.mean(axis=1))[:, None] + steps)
        if kind.ordered and (np.diff(cuts) >= 0).any():
            raise ValueError("Graded thresholds must decrease within each item.")
        truth.update(beta=cuts.mean(axis=1), threshold=cuts.ravel())
        return cuts - truth["beta"][:, None]
    if not kind.discrete:
        sigma = truth.take("sigma", np.ones(n_items))
        return np.column_stack([1 / sigma, np.full(n_items, 1 / LOGISTIC_SD)])
    if kind.name == "bounded":
        low = truth.take("guessing", rng.uniform(0.1, 0.3, n_items))
        high = (
            truth.take("ceiling", rng.uniform(0.88, 0.98, n_items)) if slips else np.ones(n_items)
        )
        return np.column_stack([low, high])
    return np.empty((n_items, 0))


def simulate_items(
    name: str,
    *,
    n_persons: int,
    n_items: int,
    random_seed: Any = None,
    family: str = "binary",
    categories: int = 5,
    ndim: int = 2,
    missing: float = 0.0,
    easiness: float = 0.0,
    traits: Any = None,
    interaction: str = "distance",
    **parameters: Any,
) -> Simulation:
    """Simulate from an item response model; `lsirm_pymc.simulate` describes the options."""
    item_model(name)
    if min(n_persons, n_items, categories) < 2 or not 0 <= missing < 1:
        raise ValueError(
            "n_persons, n_items and categories must be 2 or more, and missing below 1."
        )
    rng = np.random.default_rng(random_seed)
    kind = FAMILIES[check_family(family)]
    truth = Truth(parameters)
    names = pd.Index([f"item{k + 1}" for k in range(n_items)], name="item")
    item_info = pd.DataFrame(index=names)
    if traits is None:
        trait = np.zeros(n_items, int)
        spread = truth.take("sigma_theta", 1.0)
        theta = truth.take("theta", spread * rng.normal(size=n_persons))[:, None]
    else:
        if isinstance(traits, int):
            traits = [f"trait{k * traits // n_items + 1}" for k in range(n_items)]
        item_info["trait"] = traits
        trait = pd.factorize(item_info["trait"])[0]
        theta = _traits(truth, trait.max() + 1, n_persons, rng)
    alpha = (
        np.ones(n_items)
        if name.endswith("1pl")
        else truth.take("alpha", rng.lognormal(0, 0.3, n_items))
    )
    offset = 0.0
    has_map = name.startswith("lsirm")
    inner = interaction == "inner"
    if has_map:
        check_map(ndim, gamma := truth.take("gamma", 0.8 if inner else 1.5), interaction)
        z = truth.take("z", rng.normal(size=(n_persons, ndim)))
        w = truth.take("w", rng.normal(size=(n_items, ndim)))
        offset = 0.0 if inner else gamma * mean_distance(w, ndim)
    truth.take("beta", rng.normal(easiness, 1, n_items) + offset)
    if name in ("irt3pl", "irt4pl") or (has_map and "guessing" in parameters):
        if family != "binary":
            raise ValueError(f"Guessing is a part of binary items, not of {family} ones.")
        kind = FAMILIES["bounded"]
    own = _own_parameters(kind, truth, categories, name == "irt4pl", rng)
    extra = truth.take("extra", np.zeros((n_persons, n_items))) if "extra" in parameters else None
    truth.finish(f"A {family} {name}")

    seen = rng.random((n_items, n_persons)) >= missing
    values = []
    for i, person in enumerate(map(np.flatnonzero, seen)):
        eta = alpha[i] * theta[person, trait[i]] + truth["beta"][i]
        eta += 0 if extra is None else extra[person, i]
        if has_map:
            eta += gamma * (z @ w[i] if inner else -cdist(z, w[[i]])[:, 0])[person]
        items = Items(own, np.full(len(person), i), own.shape[1])
        values.append(kind.quantile(NUMPY, rng.random(len(person)), eta, items))
    levels = range(own.shape[1] + 1 if kind.thresholds else 2 * kind.discrete)
    persons = pd.RangeIndex(n_persons, name="person")
    (item, person) = np.nonzero(seen)
    scales = (Scale(family, tuple(map(float, levels))),) * n_items
    cells = (
        np.ascontiguousarray(person),
        np.ascontiguousarray(item),
        np.concatenate(values, dtype=float),
    )
    info = pd.DataFrame(index=persons), item_info
    return Simulation(Responses(persons, names, *cells, scales, *info, simulated=True), dict(truth))


def example() -> Simulation:
    """Simulate the built-in example: 400 persons, and 18 binary items in three known clusters.

    Returns
    -------
    Simulation
        ``data.item_info["true_cluster"]`` holds the clusters.
    """
    rng = np.random.default_rng(2021)
    centres = np.array([[-1.5, 0.0], [1.1, 0.9], [0.7, -1.1]])
    w = np.repeat(centres, 6, axis=0) + rng.normal(0, 0.15, (18, 2))
    simulated = simulate_items(
        "lsirm2pl", n_persons=400, n_items=18, random_seed=rng, w=w, gamma=1.8
    )
    cluster = np.repeat(list("ABC"), 6)
    names = pd.Index([f"{letter}{k % 6 + 1}" for k, letter in enumerate(cluster)], name="item")
    data = replace(
        simulated.data,
        items=names,
        item_info=pd.DataFrame({"true_cluster": cluster}, names),
    )
    return Simulation(data, simulated.truth)
