"""The marginal likelihood of a large table, as a sum over blocks of persons."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.item_side import ItemSide
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.kernel.marginal.nodes import Proposals

BLOCK_SIZE = 8000  # persons

_FIRST_NODES = 256  # about the prior
_PLACING_NODES = 64
_NODES = 256
_SCORING_NODES = 512  # their noise would count as information
_DRAWING_NODES = 128


class PersonBlock:
    """Some persons, with their answers and their proposals.

    Between calls of `place`, the nodes stay where they are, so the likelihood is a smooth function.
    """

    def __init__(self, data: Responses, rows: Array, of_all: Design, seed: int) -> None:
        self.rows = rows
        self.design = Design(data, of_all.families, of_all.structure, (of_all.centre, of_all.unit))
        self._seed = seed
        self._rng = np.random.default_rng([seed, 1])
        structure = of_all.structure
        self._proposals = Proposals.prior(len(rows), structure.n_traits + structure.ndim)
        self._placed = False

    @cached_property
    def _likelihood(self) -> MarginalLikelihood:
        return MarginalLikelihood(self.design, self.design.y)

    def place(self, side: ItemSide) -> None:
        """Move the proposals to the persons' posteriors under these items."""
        counts = (
            [_PLACING_NODES] if self._placed else [_FIRST_NODES, _PLACING_NODES, _PLACING_NODES]
        )
        for count in counts:
            self._proposals = self._likelihood.improve(side, self._proposals, count, self._rng)[0]
        self._placed = True

    def with_gradient(self, side: ItemSide) -> tuple[float, ItemSide]:
        """Give the block's log marginal likelihood and its gradient."""
        nodes = self._proposals.nodes(_NODES, np.random.default_rng(self._seed))
        return self._likelihood.with_gradient(side, nodes)

    def scores(self, side: ItemSide, size: int) -> Iterator[ItemSide]:
        """Give the gradient of each whole group of `size` persons."""
        groups = self._proposals.nodes(_SCORING_NODES, self._rng, at_once=size)
        for nodes in islice(groups, len(self.rows) // size):
            yield self._likelihood.with_gradient(side, [nodes], nodes.persons)[1]

    def resample(self, side: ItemSide, draws: int) -> Array:
        """Draw the persons' latent vectors, as (person, draw, coordinate)."""
        nodes = self._proposals.nodes(_DRAWING_NODES, self._rng)
        return self._likelihood.resample(side, nodes, draws, self._rng)


def random_blocks(design: Design, rng: np.random.Generator) -> list[PersonBlock]:
    """Deal the persons into blocks, so that any few of them are a random sample."""
    n_persons = len(design.data.persons)
    n_blocks = math.ceil(n_persons / BLOCK_SIZE)
    group = rng.permutation(n_persons) % n_blocks
    return [
        PersonBlock(data, np.flatnonzero(group == number), design, int(rng.integers(2**62)))
        for number, data in enumerate(design.data.split(group))
    ]
