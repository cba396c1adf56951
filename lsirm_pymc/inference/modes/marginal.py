"""The posterior of the item parameters alone: their prior times the marginal likelihood."""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import GRAPH, NUMPY
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.internals.native import native_function
from lsirm_pymc.kernel.marginal.item_side import (
    INTEGRATED,
    ItemSide,
    item_side,
)
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.results.items.posterior import NORMAL_PERSONS


class CompiledSide:
    """One compiled function, log prior + sum(side * weights), of a point and of weights.

    Its gradient in the weights is the item side. With the likelihood's gradient for weights, its
    gradient in the point is the posterior's.
    """

    def __init__(
        self,
        values: Mapping[TensorVariable, tuple[int, ...]],
        log_prior: TensorVariable,
        side: ItemSide,
        example: ItemSide,
    ) -> None:
        self._shapes = [np.shape(x) for x in example.arrays]
        self._ends = np.cumsum([np.size(x) for x in example.arrays])
        flat = pt.concatenate([pt.as_tensor(part).ravel() for part in side.arrays])
        weights = pt.dvector("weights")
        shapes = [*values.values(), (int(self._ends[-1]),)]
        total = log_prior + (flat * weights).sum()
        self._function = native_function([*values, weights], shapes, total)

    def __call__(self, point: Array) -> tuple[float, ItemSide]:
        """Give a point's log prior and its item side."""
        log_prior, gradient = self._function(np.concatenate([point, np.zeros(self._ends[-1])]))
        pieces = np.split(gradient[len(point) :], self._ends[:-1])
        beta, shift, slopes, gamma, w, *auxiliary = map(np.reshape, pieces, self._shapes)
        return log_prior, ItemSide(beta, shift, slopes, gamma, w, tuple(auxiliary))

    def log_prior(self, point: Array) -> tuple[float, Array]:
        """Give a point's log prior and its gradient."""
        value, gradient = self._function(np.concatenate([point, np.zeros(self._ends[-1])]))
        return value, gradient[: len(point)]

    def chain_rule(self, point: Array, gradient: ItemSide) -> Array:
        """Give the posterior's gradient at a point, from the likelihood's in its item side."""
        weights = [np.ravel(x) for x in gradient.arrays]
        return self._function(np.concatenate([point, *weights]))[1][: len(point)]


class MarginalPosterior:
    """Links the marginal likelihood to a target.

    A point is the first `n_shared` numbers of the target's vector, which hold no person's.
    """

    def __init__(self, target: ItemTarget) -> None:
        model = target.model
        self.target = target
        self.names = [name for name, at in target.slices.items() if at.start < target.n_shared]
        if target.normal_persons is None:
            raise ValueError(f"Integrating the persons out takes {NORMAL_PERSONS}.")
        self._persons = target.normal_persons
        self._variables = {name: x for name, x in target.inputs.items() if name not in INTEGRATED}
        self._variables |= self._persons.trait_prior
        other_observed = [rv for rv in model.observed_RVs if rv is not target.response]
        free = [model[name] for name in self.names]
        self._log_prior = model.logp(free + other_observed + model.potentials)

    @cached_property
    def likelihood(self) -> MarginalLikelihood:
        """The marginal likelihood of all the answers that are fitted."""
        return MarginalLikelihood(self.target.design, self.target.fitted_to)

    def log_prior(self, points: Array) -> Array:
        """Give the log prior of each point, one to a row, on the target's scale."""
        return self.target.evaluate(points[None], {"prior": self._log_prior})["prior"][0]

    def inputs(self, points: Array) -> list[dict[str, Array]]:
        """Compute the items' inputs and the traits' prior at each point."""
        found = self.target.evaluate(points[None], self._variables)
        return [{name: x[0, k] for name, x in found.items()} for k in range(len(points))]

    def sides(self, points: Array) -> Iterator[ItemSide]:
        """Give what the likelihood needs of each point."""
        return (item_side(NUMPY, self.target.design, one) for one in self.inputs(points))

    def side(self, point: Array) -> ItemSide:
        """Give what the likelihood needs of one point."""
        return next(self.sides(point[None]))

    @cached_property
    def compiled(self) -> "CompiledSide":
        """The prior and the item side with their gradients. The first use compiles them."""
        model = self.target.model
        target = self.target
        graphs = model.replace_rvs_by_values(list(self._variables.values()))
        design = copy(target.design)
        design.parts = [part.with_shared_indices() for part in design.parts]
        side = item_side(GRAPH, design, dict(zip(self._variables, graphs, strict=True)))
        values = {model.rvs_to_values[model[name]]: target.shapes[name] for name in self.names}
        example = self.side(np.zeros(target.n_shared))
        return CompiledSide(values, self._log_prior, side, example)

    def _traits(self, position: Array) -> tuple[Array, Array, Array]:
        """View the traits in a target's vector, and give the mean and SD of their prior."""
        traits = self.target.view(position, self._persons.traits)
        moments = self.target.at(position, self._persons.moments)
        if traits.ndim == 2:
            return traits, moments["mean"], moments["sd"]
        return traits[:, None], moments["mean"].reshape(-1, 1), moments["sd"].reshape(-1, 1)

    def persons(self, position: Array) -> Array:
        """Read each person's latent vector x from a target's vector."""
        traits, mean, sd = self._traits(position)
        return np.hstack([(traits - mean) / sd, self.target.view(position, "z")])

    def joined(self, point: Array, x: Array) -> Array:
        """Make a target's vector from a point and the persons' latent vectors."""
        position = np.zeros(self.target.size)
        position[: len(point)] = point
        traits, mean, sd = self._traits(position)
        traits[:] = mean + sd * x[:, : traits.shape[1]]
        if self.target.form.ndim:
            self.target.view(position, "z")[:] = x[:, traits.shape[1] :]
        return position
