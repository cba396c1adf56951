"""The marginal likelihood: each person's traits and position are integrated out.

Given the items, persons are independent, so

    p(y | items) = prod_j  integral  p(y_j | x, items) N(x | 0, I) dx,

where x holds a person's standardised traits and position. Each integral is an importance sample
on nodes of that person's own.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsirm_pymc.internals.lanes import WIDTH
from lsirm_pymc.kernel.design import Design, Part
from lsirm_pymc.kernel.marginal.at_nodes import Cells, Parameters, item_terms, sweep
from lsirm_pymc.kernel.marginal.item_side import ItemSide
from lsirm_pymc.kernel.marginal.nodes import Nodes, Proposals, weighted_moments

type Array = np.ndarray

_MOST_PASSES = 40
_SETTLED = 0.1  # the rise in the mean log of the effective nodes at which proposals are final


class _Answers:
    """Some persons' answers to the items of one family."""

    def __init__(self, design: Design, part: Part, y: Array, persons: Array) -> None:
        self.family = part.family.name
        self._own_start = part.start
        n_persons = len(design.data.persons)
        wanted = np.isin(design.item, part.items) & np.isin(design.person, persons)
        seen = np.flatnonzero(wanted & ~np.isnan(y))
        self.in_design = seen[np.argsort(design.person[seen], kind="stable")]
        self._start = np.searchsorted(design.person[self.in_design], np.append(persons, n_persons))
        self.item = design.item[self.in_design].astype("int32")
        self._y = y[self.in_design].astype("float32")

        # Terms that are free of eta are linear in a family's counts, so each person has a share.
        counts = [sparse.csr_array((len(persons), 0))]
        for i in part.items[np.diff(part.start)[part.items] > 0]:
            answers = y[design.cells_of(i)]
            answering = design.person[design.cells_of(i)]
            answered = ~np.isnan(answers)
            values, which = np.unique(answers[answered], return_inverse=True)
            width = part.start[i + 1] - part.start[i]
            of_value = [part.family.counts(value, width) for value in values[:, None]]
            table = np.zeros((n_persons, width))
            table[answering[answered]] = np.reshape(of_value, (-1, width))[which]
            counts.append(sparse.csr_array(table[persons]))
        self._counts = sparse.hstack(counts, format="csr")
        self._totals = self._counts.sum(axis=0)

    def block(self, persons: slice, side: ItemSide, own: Array) -> "_Block":
        """Gather what the kernel needs for a block of the persons."""
        start = self._start[persons.start : persons.stop + 1]
        cells = slice(start[0], start[-1])
        item = slot = self.item[cells]
        offset = side.beta
        if len(side.shift):
            slot = np.arange(len(item), dtype="int32")
            offset = side.beta[item] + side.shift[self.in_design[cells]]
        arrays = offset, side.slopes, side.gamma, side.w, own
        given = Parameters(*(np.array(x, "float32", order="C", ndmin=1) for x in arrays))
        answers = Cells(start - start[0], item, slot, self._y[cells], self._own_start)
        return _Block(self.family, answers, given, self.in_design[cells])

    def free_of_eta(self, own: Array) -> tuple[Array, Array]:
        """Give each person's terms that are free of eta, and the gradient of their sum."""
        run = item_terms(self.family)
        each, gradient, _ = run(np.array(own, float), self._own_start, self._totals)
        return self._counts @ each, gradient


class _Block(NamedTuple):
    """One family's share of a block of persons."""

    family: str
    cells: Cells
    given: Parameters
    in_design: Array

    def _sweep(self, nodes: Nodes, by_node: Array, sums: Parameters | None) -> None:
        shape = nodes.x.shape[1], self.given.slopes.shape[1], self.given.w.shape[1]
        scratch = np.zeros((1 + len(self.given.own)) * WIDTH, "float32")
        run = sweep(self.family, *shape, sums is not None)
        run(nodes.x, by_node, self.cells, self.given, sums, scratch)

    def add_log_likelihood(self, nodes: Nodes, total: Array) -> None:
        self._sweep(nodes, total, None)

    def gradient(self, nodes: Nodes, weights: Array) -> Parameters:
        by_lane = Parameters(*(np.zeros((*x.shape, WIDTH), "float32") for x in self.given))
        self._sweep(nodes, weights, by_lane)
        return Parameters(*(x @ np.ones(WIDTH, "float32") for x in by_lane))


class _Weighed(NamedTuple):
    """A block's nodes, with weights that sum to one for each person."""

    nodes: Nodes
    weights: Array
    log_total: Array
    blocks: list[_Block]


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
        self._answers = [_Answers(design, part, scaled, self.persons) for part in design.parts]
        log_unit = np.log(design.unit)[design.item] * ~np.isnan(scaled)
        self._log_units = np.bincount(design.person, log_unit, len(everyone))[self.persons]

    def of(self, some: Array) -> "MarginalLikelihood":
        """Keep some of these persons."""
        return MarginalLikelihood(self.design, self._y, self.persons[some])

    def _weighed(self, side: ItemSide, nodes: Iterable[Nodes]) -> Iterator[_Weighed]:
        for some in nodes:
            pairs = zip(self._answers, side.own, strict=True)
            blocks = [answers.block(some.persons, side, own) for answers, own in pairs]
            weights = some.exponent.copy()
            for block in blocks:
                block.add_log_likelihood(some, weights)
            peak = weights.max(axis=1)
            # The floor keeps the weights clear of subnormal numbers, which are slow.
            weights = np.exp(np.maximum(weights - peak[:, None], -50)) * some.volume
            total = weights.sum(axis=1)
            log_total = some.log_factor + peak + np.log(total)
            yield _Weighed(some, weights / total[:, None], log_total, blocks)

    def _free_of_eta(self, side: ItemSide) -> tuple[Array, list[Array]]:
        pairs = zip(self._answers, side.own, strict=True)
        terms, gradients = zip(*(answers.free_of_eta(own) for answers, own in pairs), strict=True)
        return sum(terms) - self._log_units, list(gradients)

    def by_person(self, side: ItemSide, nodes: Iterable[Nodes]) -> Array:
        """Give each person's log marginal likelihood."""
        integrals = np.concatenate([found.log_total for found in self._weighed(side, nodes)])
        return integrals + self._free_of_eta(side)[0]

    def with_gradient(self, side: ItemSide, nodes: Iterable[Nodes]) -> tuple[float, ItemSide]:
        """Give the log marginal likelihood of all, and its gradient with the nodes held still."""
        terms, own = self._free_of_eta(side)
        total = terms.sum()
        beta, shift, slopes, gamma, w = (np.zeros(np.shape(x)) for x in side[:-1])
        for found in self._weighed(side, nodes):
            total += found.log_total.sum()
            for block, of_family in zip(found.blocks, own, strict=True):
                gradient = block.gradient(found.nodes, found.weights)
                if len(shift):
                    shift[block.in_design] = gradient.offset
                    beta += np.bincount(block.cells.item, gradient.offset, len(beta))
                else:
                    beta += gradient.offset
                slopes += gradient.slopes
                gamma += gradient.gamma[0]
                w += gradient.w
                of_family += gradient.own
        return float(total), ItemSide(beta, shift, slopes, gamma, w, tuple(own))

    def draw(self, side: ItemSide, nodes: Iterable[Nodes], rng: np.random.Generator) -> Array:
        """Draw one of each person's nodes by its weight."""
        drawn = []
        for found in self._weighed(side, nodes):
            below = np.cumsum(found.weights, axis=1)
            chosen = (below[:, :-1] < rng.random((len(below), 1)) * below[:, -1:]).sum(axis=1)
            drawn.append(found.nodes.x[np.arange(len(chosen)), :, chosen])
        return np.concatenate(drawn, dtype=float)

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
