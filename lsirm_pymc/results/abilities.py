"""Easiness and ability net of the map, from joint draws of the predictor's inputs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numba import njit

from lsirm_pymc.results.posterior import interval
from lsirm_pymc.kernel.predictor import Predictor

type Array = np.ndarray

_AT_ONCE = 400_000  # draws times persons


@njit(cache=True, fastmath=True)
def _mean_distances(z: Array, w: Array) -> tuple[Array, Array]:
    """Average the distances for each person and for each item, given (draw, axis, point)."""
    draws, ndim, persons, items = *z.shape, w.shape[2]
    of_person = np.zeros((draws, persons))
    of_item = np.zeros((draws, items))
    squares = np.empty(persons)
    for s in range(draws):
        for i in range(items):
            squares[:] = 0
            for k in range(ndim):
                for j in range(persons):
                    squares[j] += (z[s, k, j] - w[s, k, i]) ** 2
            total = 0.0
            for j in range(persons):
                distance = np.sqrt(squares[j])
                of_person[s, j] += distance / items
                total += distance
            of_item[s, i] = total / persons
    return of_person, of_item


def chunks(predictor: Predictor) -> Iterator[slice]:
    """Cut the persons into stretches whose draws are quick to work on."""
    draws, persons = predictor.inputs["theta"].shape[:2]
    size = 1 + _AT_ONCE // draws
    return (slice(k, min(k + size, persons)) for k in range(0, persons, size))


def _pulls(predictor: Predictor, persons: slice, items: Any) -> tuple[Any, Any]:
    """Give what the map takes from eta, averaged for each of these persons and of these items."""
    inputs = predictor.inputs
    if "z" not in inputs:
        return 0.0, 0.0
    z, w = (
        np.ascontiguousarray(x.swapaxes(1, 2), float)
        for x in (inputs["z"][:, persons], inputs["w"][:, items])
    )
    if predictor.design.structure.inner:
        means = [-np.einsum("skp,sk->sp", a, b.mean(axis=2)) for a, b in ((z, w), (w, z))]
    else:
        means = list(_mean_distances(z, w))
    return inputs["gamma"][:, None] * means[0], inputs["gamma"][:, None] * means[1]


def item_pulls(predictor: Predictor) -> Array:
    """Give gamma times each item's mean distance from the persons, as (draw, item)."""
    total = np.zeros(predictor.inputs["beta"].shape)
    for persons in chunks(predictor):
        total += (persons.stop - persons.start) * _pulls(predictor, persons, slice(None))[1]
    return total / predictor.inputs["theta"].shape[1]


def person_columns(
    predictor: Predictor,
    persons: slice,
    item_pull: Array,
    placed: Array,
    traits: list[str],
    ci_prob: float,
    every: int = 1,
) -> dict[str, Array]:
    """Summarise some persons' ability, expected score (from one draw in `every`) and theta."""
    design = predictor.design
    inputs = predictor.inputs
    theta = np.atleast_3d(inputs["theta"][:, persons])
    loadings = design.structure.loadings
    loadings = np.ones((len(design.fitted), 1)) if loadings is None else loadings
    slopes = inputs.get("alpha", np.ones(inputs["beta"].shape))

    def ability(items: Array) -> Array:
        shared = slopes[:, items] @ loadings[items] / len(items)
        net = np.einsum("sjk,sk->sj", theta, shared) - _pulls(predictor, persons, items)[0]
        net += item_pull[:, items].mean(axis=1, keepdims=True)
        return net / slopes[:, items].mean(axis=1, keepdims=True)

    columns = interval(ability(placed), "ability", ci_prob)
    if np.isin(loadings, (0, 1)).all() and (loadings.sum(axis=1) == 1).all():
        for name, marks in zip(traits, loadings[placed].T, strict=False):
            columns |= interval(ability(placed[marks > 0]), f"ability_{name}", ci_prob)

    few = Predictor(design, {name: x[::every] for name, x in inputs.items()})
    total: Any = sum(levels[0] for levels in design.data.levels if len(levels) == 1)
    for item in design.fitted_items:
        total = total + few.expected(item, few.eta(item, persons))
    columns |= interval(total, "expected_score", ci_prob)
    for k, name in enumerate([f"theta_{name}" for name in traits] or ["theta"]):
        columns |= interval(theta[..., k], name, ci_prob)
    return columns


def position_columns(
    draws: Mapping[str, Array], name: str, rows: slice = slice(None)
) -> dict[str, Array]:
    """Give the mean and SD of positions on each axis."""
    return {
        f"{name}{k + 1}{suffix}": statistic(draws[name][:, rows, k], axis=0, dtype=float)
        for k in range(draws[name].shape[2] if name in draws else 0)
        for suffix, statistic in (("", np.mean), ("_sd", np.std))
    }
