"""The marginal likelihood: each person's traits and position are integrated out.

Given the items, persons are independent, so

    p(y | items) = prod_j  integral  p(y_j | x, items) N(x | 0, I) dx,

where x holds a person's standardised traits and position. Each integral is an importance sample
on nodes of that person's own.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.answers import Answers, Block
from lsirm_pymc.kernel.marginal.item_side import ItemSide
from lsirm_pymc.kernel.marginal.nodes import Nodes, Proposals, resampled, weighted_moments

_MOST_PASSES = 40
_SETTLED = 0.1  # the rise in the mean log of the effective nodes at which proposals are final


class _Weighed(NamedTuple):
    """A block's nodes, with weights that sum to one for each person."""

    nodes: Nodes
    weights: Array
    log_total: Array
    blocks: list[Block]


class MarginalLikelihood:
    """The marginal likelihood of the responses `y`, leaving out those that are NaN.

    It covers the `persons` at these increasing positions, or by default all. Each method takes the
    `nodes` that their `Proposals` place.
    """

    def __init__(self, design: Design, y: Array, persons: Array | None = None) -> None:
        everyone = np.arange(len(design.data.persons))
        self.design = design
        self.persons = everyone if persons is None else persons
        self._y = y
        scaled = np.asarray(design.scaled(y), float)
        self._answers = [Answers(design, part, scaled, self.persons) for part in design.parts]
        log_unit = np.log(design.unit)[design.item] * ~np.isnan(scaled)
        self._log_units = np.bincount(design.person, log_unit, len(everyone))[self.persons]

    @property
    def has_gradient(self) -> bool:
        """Whether `with_gradient` can be used, which takes a kernel cell of every family."""
        return self.design.has_kernel_cells

    def of(self, some: Array) -> "MarginalLikelihood":
        """Keep some of these persons."""
        return MarginalLikelihood(self.design, self._y, self.persons[some])

    def _weighed(self, side: ItemSide, nodes: Iterable[Nodes]) -> Iterator[_Weighed]:
        for some in nodes:
            pairs = zip(self._answers, side.auxiliary, strict=True)
            blocks = [answers.block(some.persons, side, auxiliary) for answers, auxiliary in pairs]
            weights = some.exponent.copy()
            for block in blocks:
                block.add_log_likelihood(some, weights)
            peak = weights.max(axis=1)
            # The floor keeps the weights clear of subnormal numbers, which are slow.
            weights = np.exp(np.maximum(weights - peak[:, None], -50)) * some.volume
            total = weights.sum(axis=1)
            log_total = some.log_factor + peak + np.log(total)
            yield _Weighed(some, weights / total[:, None], log_total, blocks)

    def _free_of_eta(
        self, side: ItemSide, persons: slice | None = None
    ) -> tuple[Array, list[Array]]:
        pairs = zip(self._answers, side.auxiliary, strict=True)
        terms, gradients = zip(
            *(answers.free_of_eta(auxiliary, persons) for answers, auxiliary in pairs), strict=True
        )
        return sum(terms) - self._log_units[persons or slice(None)], list(gradients)

    def by_person(self, side: ItemSide, nodes: Iterable[Nodes]) -> Array:
        """Give each person's log marginal likelihood."""
        integrals = np.concatenate([found.log_total for found in self._weighed(side, nodes)])
        return integrals + self._free_of_eta(side)[0]

    def with_gradient(
        self, side: ItemSide, nodes: Iterable[Nodes], persons: slice | None = None
    ) -> tuple[float, ItemSide]:
        """Give the log marginal likelihood, and its gradient with the nodes held still.

        It is that of all, or of the `persons` to whom the nodes belong.
        """
        terms, auxiliary = self._free_of_eta(side, persons)
        total = terms.sum()
        beta, shift, slopes, gamma, w = (np.zeros(np.shape(x)) for x in side[:-1])
        for found in self._weighed(side, nodes):
            total += found.log_total.sum()
            for block, of_family in zip(found.blocks, auxiliary, strict=True):
                gradient = block.gradient(found.nodes, found.weights)
                if len(shift):
                    shift[block.in_design] = gradient.offset
                    beta += np.bincount(block.cells.item, gradient.offset, len(beta))
                else:
                    beta += gradient.offset
                slopes += gradient.slopes
                gamma += gradient.gamma[0]
                w += gradient.w
                of_family += gradient.auxiliary
        return float(total), ItemSide(beta, shift, slopes, gamma, w, tuple(auxiliary))

    def draw(self, side: ItemSide, nodes: Iterable[Nodes], rng: np.random.Generator) -> Array:
        """Draw one of each person's nodes by its weight."""
        drawn = []
        for found in self._weighed(side, nodes):
            below = np.cumsum(found.weights, axis=1)
            chosen = (below[:, :-1] < rng.random((len(below), 1)) * below[:, -1:]).sum(axis=1)
            drawn.append(found.nodes.x[np.arange(len(chosen)), :, chosen])
        return np.concatenate(drawn, dtype=float)

    def resample(
        self, side: ItemSide, nodes: Iterable[Nodes], count: int, rng: np.random.Generator
    ) -> Array:
        """Draw `count` of each person's nodes by their weights, as (person, draw, coordinate)."""
        drawn = []
        for found in self._weighed(side, nodes):
            uniform = rng.random((len(found.weights), 2))
            drawn.append(resampled(found.nodes.x, found.weights, rng.permutation(count), uniform))
        return np.concatenate(drawn)

    def improve(
        self,
        side: ItemSide,
        proposals: Proposals,
        count: int,
        rng: np.random.Generator,
        power: float = 1.0,
    ) -> tuple[Proposals, Array]:
        """Move proposals towards the persons' posteriors, and count their effective nodes.

        A `power` below 1 flattens the weights, so that proposals reach unlikely places too.
        """
        parts = []
        for found in self._weighed(side, proposals.nodes(count, rng)):
            weights = found.weights
            if power != 1:
                weights = weights ** np.float32(power)
                weights /= weights.sum(axis=1, keepdims=True)
            effective = 1 / np.einsum("jk,jk->j", weights, weights)
            parts.append((*weighted_moments(found.nodes.x, weights), effective))
        mean, covariance, effective = map(np.concatenate, zip(*parts, strict=True))
        return proposals.towards(mean, covariance, effective), effective

    def proposals(self, side: ItemSide, count: int, rng: np.random.Generator) -> Proposals:
        """Find each person's posterior mean and covariance, starting from the prior."""
        proposals = Proposals.prior(len(self.persons), side.size)
        before = -np.inf
        for _ in range(_MOST_PASSES):
            proposals, effective = self.improve(side, proposals, count, rng)
            now = np.log(effective).mean()
            if np.log(count) / 2 < now < before + _SETTLED:
                break
            before = now
        return proposals
