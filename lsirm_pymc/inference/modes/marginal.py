"""The posterior of the item parameters alone: their prior times the marginal likelihood."""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import GRAPH
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.internals.native import native_function
from lsirm_pymc.kernel.marginal.item_side import (
    INTEGRATED,
    ItemSide,
    item_side,
)
from lsirm_pymc.kernel.marginal.joint import joint_likelihood, joint_side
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
        self.example = example
        self._no_weights = np.zeros(len(example.flat()))
        flat = pt.concatenate([pt.as_tensor(part).ravel() for part in side.arrays])
        weights = pt.dvector("weights")
        shapes = [*values.values(), self._no_weights.shape]
        total = log_prior + (flat * weights).sum()
        self._function = native_function([*values, weights], shapes, total)

    def flat(self, point: Array) -> tuple[float, Array]:
        """Give a point's log prior and its flat item side."""
        log_prior, gradient = self._function(np.concatenate([point, self._no_weights]))
        return log_prior, gradient[len(point) :]

    def __call__(self, point: Array) -> tuple[float, ItemSide]:
        """Give a point's log prior and its item side."""
        log_prior, flat = self.flat(point)
        return log_prior, self.example.from_flat(flat)

    def chain_rule(self, point: Array, gradient: Array | None = None) -> Array:
        """Give the posterior's gradient at a point, from the likelihood's in its flat item side.

        Without that, it is the prior's.
        """
        weights = self._no_weights if gradient is None else gradient
        return self._function(np.concatenate([point, weights]))[1][: len(point)]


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
        of_outcomes = (name for outcome in target.outcomes for name in outcome.of_population)
        self._variables |= {name: model[name] for name in of_outcomes if name in model.named_vars}
        integrated = [target.response, *(model[outcome.observed] for outcome in target.outcomes)]
        other_observed = [rv for rv in model.observed_RVs if rv not in integrated]
        self._log_prior = target.log_density_of([model[x] for x in self.names] + other_observed)

    @cached_property
    def likelihood(self) -> MarginalLikelihood:
        """The marginal likelihood of all the answers, times and skips that are fitted."""
        target = self.target
        others = {x: target.fitted(target.model[x.observed]) for x in target.outcomes}
        return joint_likelihood(target.design, target.fitted_to, others)

    def log_prior(self, points: Array) -> Array:
        """Give the log prior of each point, one to a row, on the target's scale."""
        return self.target.evaluate(points[None], {"prior": self._log_prior})["prior"][0]

    def inputs(self, points: Array) -> list[dict[str, Array]]:
        """Compute the items' inputs and the traits' prior at each point."""
        found = self.target.evaluate(points[None], self._variables)
        return [{name: x[0, k] for name, x in found.items()} for k in range(len(points))]

    def side_of(self, inputs: Draws) -> ItemSide:
        """Give what the likelihood needs of one point's `inputs`."""
        return joint_side(self.target.design, self.target.outcomes, inputs)

    def sides(self, points: Array) -> Iterator[ItemSide]:
        """Give what the likelihood needs of each point."""
        return map(self.side_of, self.inputs(points))

    def side(self, point: Array) -> ItemSide:
        """Give what the likelihood needs of one point."""
        return next(self.sides(point[None]))

    def side_graph(self) -> ItemSide:
        """Give the item side as graphs of the model's random variables."""
        design = copy(self.target.design)
        design.parts = [part.with_shared_indices() for part in design.parts]
        return item_side(GRAPH, design, self._variables)

    def compile(self, side: ItemSide) -> CompiledSide:
        """Compile the prior and these graphs of an item side, with their gradients."""
        target = self.target
        model = target.model
        graphs = list(map(pt.as_tensor, side.arrays))
        example = target.at(np.zeros(target.n_shared), {str(k): x for k, x in enumerate(graphs)})
        return CompiledSide(
            {model.rvs_to_values[model[name]]: target.shapes[name] for name in self.names},
            self._log_prior,
            side.with_arrays(model.replace_rvs_by_values(graphs)),
            side.with_arrays([example[str(k)] for k in range(len(graphs))]),
        )

    @cached_property
    def compiled(self) -> CompiledSide:
        """The prior and the item side with their gradients. The first use compiles them."""
        return self.compile(self.side_graph())

    def persons(self, position: Array) -> Array:
        """Read each person's latent vector x from a target's vector."""
        return self._persons.latent(self.target, self.target.design.structure, position)

    def joined(self, point: Array, x: Array) -> Array:
        """Make a target's vector from a point, or a whole vector, and other latent vectors."""
        position = np.zeros(self.target.size)
        position[: len(point)] = point
        self._persons.set_latent(self.target, self.target.design.structure, position, x)
        return position

    def turned(self, position: Array, turns: Mapping[str, Array]) -> Array:
        """Rotate each of the target's `maps` in a copy of its vector."""
        position = position.copy()
        persons = {"w": str(self._persons.positions), "time_w": "time_z"}
        for w, followers in self.target.maps.items():
            self.target.turn(position, turns[w], (persons[w], w, *followers))
        return position
