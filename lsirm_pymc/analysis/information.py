"""Information about theta, for a person of whom nothing else is known.

Besides theta, answers depend on the person's place on the map and on any effects of their own.
Whatever those could explain as well as theta does is no information about theta.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import qmc

from lsirm_pymc.likelihood.design import Design
from lsirm_pymc.likelihood.predictor import Predictor

type Array = np.ndarray

_PLACES = 32
_AT_ONCE = 25  # draws


class _Information:
    """Information over a `grid` of theta, averaged over evenly spread persons, in each draw.

    A person's unknowns are written as standard normals: z, then the traits beside a general one,
    then the person's own effects. If `placed`, the inputs' z is taken as known.
    """

    def __init__(
        self, design: Design, inputs: Mapping[str, Array], grid: Array, placed: bool
    ) -> None:
        self._design, self._grid = design, grid
        self._draws, persons = inputs["theta"].shape[:2]
        loadings = design.structure.loadings
        general = loadings is not None and bool((loadings[:, 0] == 1).all())
        self._roots: dict[str, Array] = {}
        if "z" in inputs and not placed:
            self._roots["z"] = np.eye(inputs["z"].shape[2])[None]
        if general:
            self._roots["theta"] = _root(inputs["theta"][..., 1:])
        if "person_effects" in inputs:
            self._roots["person_effects"] = _root(inputs["person_effects"])

        alike = not self._roots and "item_effects" not in inputs and "extra" not in inputs
        self._persons = np.random.default_rng(0).permutation(persons)[: 1 if alike else _PLACES]
        own = {name: np.zeros_like(inputs[name]) for name in {"theta", *self._roots}}
        sizes = [root.shape[2] for root in self._roots.values()]
        nodes = qmc.MultivariateNormalQMC(np.zeros(sum(sizes) + 1), seed=0).random(_PLACES)
        for (name, root), part in zip(
            self._roots.items(), np.split(nodes, np.cumsum(sizes), axis=1), strict=False
        ):
            values = part[: len(self._persons)] @ root.swapaxes(1, 2)
            own[name][:, self._persons, -root.shape[1] :] = values
        self._predictor = Predictor(design, dict(inputs) | own)

    def _gradient(self, item: int) -> Array:
        """Give the change of eta with theta and with each unknown, as (draw, person, 1 + those)."""
        inputs, structure = self._predictor.inputs, self._design.structure
        slope = inputs["alpha"][:, item, None, None] if "alpha" in inputs else np.ones((1, 1, 1))
        parts = [slope]
        if "z" in self._roots:
            towards = inputs["w"][:, None, item]
            if not structure.inner:
                towards = towards - inputs["z"][:, self._persons]
                towards /= np.linalg.norm(towards, axis=2, keepdims=True)
            parts.append(inputs["gamma"][:, None, None] * towards)
        if "theta" in self._roots and structure.loadings is not None:
            parts.append(slope * (structure.loadings[item, 1:] @ self._roots["theta"])[:, None])
        if structure.item_covariates is not None:
            parts.append((structure.item_covariates[item] @ self._roots["person_effects"])[:, None])
        shape = self._draws, len(self._persons)
        return np.dstack([np.broadcast_to(x, (*shape, x.shape[2])) for x in parts])

    def _weights(self, item: int, slope: Array) -> Array:
        """Give the information about eta, as (draw, person, theta)."""
        eta = self._predictor.eta(item, self._persons)[..., None] + slope[..., None] * self._grid
        return self._predictor.information(item, eta.reshape(self._draws, -1)).reshape(eta.shape)

    def of(self, items: Sequence[int]) -> tuple[list[Array], Array]:
        alone, matrix = [], np.zeros(1)
        for item in items:
            gradient = self._gradient(item)
            weights = self._weights(item, gradient[..., 0])
            blur = (gradient[..., 1:] ** 2).sum(axis=2, keepdims=True)
            alone.append((gradient[..., :1] ** 2 * weights / (1 + blur * weights)).mean(axis=1))
            outer = (gradient[..., :, None] * gradient[..., None, :]).astype("f4")
            matrix = weights.astype("f4")[..., None, None] * outer[:, :, None] + matrix.astype("f4")
        # The Schur complement takes out what the unknowns, with their prior, could explain.
        shared = matrix[..., 1:, :1]
        unknowns = matrix[..., 1:, 1:] + np.eye(shared.shape[-2], dtype="f4")
        explained = (shared * np.linalg.solve(unknowns, shared)).sum(axis=(-1, -2))
        return alone, (matrix[..., 0, 0] - explained).mean(axis=1, dtype=float)


def _root(draws: Array) -> Array:
    """Give a square root of the persons' covariance in each draw of (draw, person, variable)."""
    centred = draws - draws.mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh(centred.swapaxes(1, 2) @ centred / draws.shape[1])
    return directions * np.sqrt(np.maximum(variances, 0))[:, None]


def information_of(
    items: Sequence[int], design: Design, inputs: Mapping[str, Array], grid: Array, placed: bool
) -> tuple[Array, Array]:
    """Give the information of each item alone, as (item, draw, theta), and of all together."""
    alone, together = [], []
    for first in range(0, len(inputs["beta"]), _AT_ONCE):
        some = {name: x[first : first + _AT_ONCE] for name, x in inputs.items()}
        each, whole = _Information(design, some, grid, placed).of(items)
        alone.append(each)
        together.append(whole)
    return np.concatenate(alone, axis=1), np.concatenate(together)
