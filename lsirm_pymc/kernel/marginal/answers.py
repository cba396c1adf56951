"""Some persons' answers to the items of one family, and their log likelihood at nodes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.families.base import Auxiliary, Family, Part
from lsirm_pymc.internals.lanes import WIDTH
from lsirm_pymc.kernel.cells import cell_key
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.at_nodes import Cells, Parameters, item_terms, sweep
from lsirm_pymc.kernel.marginal.item_side import ItemSide
from lsirm_pymc.kernel.marginal.nodes import Nodes


class Block(NamedTuple):
    """One family's share of a block of persons. `key` is that of its kernel cell, if it has one."""

    family: Family
    key: str | None
    cells: Cells
    given: Parameters
    in_design: Array

    def add_log_likelihood(self, nodes: Nodes, total: Array) -> None:
        """Add to `total`, by person and node, all but the terms of `Answers.free_of_eta`."""
        if self.key is None:
            self._add_plainly(nodes, total)
        else:
            self._sweep(nodes, total, None)

    def gradient(self, nodes: Nodes, weights: Array) -> Parameters:
        """Give the gradient of the weighted sum over the nodes. That takes a kernel cell."""
        by_lane = Parameters(*(np.zeros((*x.shape, WIDTH), "float32") for x in self.given))
        self._sweep(nodes, weights, by_lane)
        return Parameters(*(x @ np.ones(WIDTH, "float32") for x in by_lane))

    def _sweep(self, nodes: Nodes, by_node: Array, sums: Parameters | None) -> None:
        shape = nodes.x.shape[1], self.given.slopes.shape[1], self.given.w.shape[1]
        scratch = np.zeros((1 + len(self.given.auxiliary)) * WIDTH, "float32")
        run = sweep(self.key, *shape, sums is not None)
        run(nodes.x, by_node, self.cells, self.given, sums, scratch)

    def _add_plainly(self, nodes: Nodes, total: Array) -> None:
        cells = self.cells
        given = self.given
        n_slopes = given.slopes.shape[1]
        person = np.repeat(np.arange(len(total)), np.diff(cells.start))
        for item in np.unique(cells.item):
            at = np.flatnonzero(cells.item == item)
            x = nodes.x[person[at]]
            eta = given.offset[cells.slot[at], None] + given.slopes[item] @ x[:, :n_slopes]
            apart = x[:, n_slopes:] - given.w[item, :, None]
            eta -= given.gamma[0] * np.sqrt((apart**2).sum(axis=1))
            values = given.auxiliary[cells.auxiliary_start[item] : cells.auxiliary_start[item + 1]]
            auxiliary = Auxiliary(values[None].astype(float), np.zeros(len(at), int), len(values))
            y = cells.y[at].astype(float)
            total[person[at]] += self.family.log_density(NUMPY, y, eta.T.astype(float), auxiliary).T


class Answers:
    """The answers `y` of the `persons` at these increasing positions, to the items of a part."""

    def __init__(self, design: Design, part: Part, y: Array, persons: Array) -> None:
        self._part = part
        self._key = cell_key(part.family) if part.family.kernel else None
        wanted = np.isin(design.item, part.items) & np.isin(design.person, persons)
        seen = np.flatnonzero(wanted & ~np.isnan(y))
        self._in_design = seen[np.argsort(design.person[seen], kind="stable")]
        ends = np.append(persons, len(design.data.persons))
        self._start = np.searchsorted(design.person[self._in_design], ends)
        self._item = design.item[self._in_design].astype("int32")
        self._y = y[self._in_design].astype("float32")
        self._counts = _counts_by_person(design, part, y, persons)
        self._totals = self._counts.sum(axis=0)

    def block(self, persons: slice, side: ItemSide, auxiliary: Array) -> Block:
        """Gather what the kernel needs for a block of the persons."""
        start = self._start[persons.start : persons.stop + 1]
        cells = slice(start[0], start[-1])
        item = self._item[cells]
        if len(side.shift):
            slot = np.arange(len(item), dtype="int32")
            offset = side.beta[item] + side.shift[self._in_design[cells]]
        else:
            slot = item
            offset = side.beta
        arrays = offset, side.slopes, side.gamma, side.w, auxiliary
        given = Parameters(*(np.array(x, "float32", order="C", ndmin=1) for x in arrays))
        answers = Cells(start - start[0], item, slot, self._y[cells], self._part.start)
        return Block(self._part.family, self._key, answers, given, self._in_design[cells])

    def free_of_eta(self, auxiliary: Array, persons: slice | None = None) -> tuple[Array, Array]:
        """Give each person's terms that a kernel cell leaves out, and the gradient of their sum."""
        if self._key is None or not len(auxiliary):
            n_persons = len(self._start[:-1][persons or slice(None)])
            return np.zeros(n_persons), np.zeros(len(auxiliary))
        counts = self._counts
        totals = self._totals
        if persons is not None:
            counts = counts[persons]
            totals = counts.sum(axis=0)
        run = item_terms(self._key)
        each, gradient, _ = run(np.array(auxiliary, float), self._part.start, totals)
        return counts @ each, gradient


def _counts_by_person(design: Design, part: Part, y: Array, persons: Array) -> sparse.csr_array:
    """Give each person's share of the family's counts, in which its item terms are linear."""
    widths = np.diff(part.start)
    counts = [sparse.csr_array((len(persons), 0))]
    for item in part.items[widths[part.items] > 0]:
        answers = y[design.cells_of(item)]
        answering = design.person[design.cells_of(item)]
        answered = ~np.isnan(answers)
        values, which = np.unique(answers[answered], return_inverse=True)
        of_value = [part.family.counts(value, widths[item]) for value in values[:, None]]
        table = np.zeros((len(design.data.persons), widths[item]))
        table[answering[answered]] = np.reshape(of_value, (-1, widths[item]))[which]
        counts.append(sparse.csr_array(table[persons]))
    return sparse.hstack(counts, format="csr")
