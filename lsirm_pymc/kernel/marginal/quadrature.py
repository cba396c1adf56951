"""One set of proposals that serves many draws of the items.

Most persons have one place, which barely moves from draw to draw, and need few nodes. A few are
torn between places, such as either side of a cluster of items. They get wide proposals and many
nodes.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.kernel.marginal.item_side import ItemSide
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.kernel.marginal.nodes import FEWEST_NODES, Nodes, Proposals
from lsirm_pymc.kernel.marginal.waves import WaveLikelihood
from lsirm_pymc.pools import on_threads

type Placed = list[Iterable[Nodes]]  # the nodes of each tier

TYPICAL = 8  # draws for which the proposals are made

_TORN_SHARE = 1 / 16  # of the persons
_TORN_NODES = 8  # how many times as many nodes they get
_SCANNING_NODES = 1024
_FEW_NODES = 256
_FLATTENING = 0.4


def evenly_spaced(length: int, count: int) -> Array:
    """Choose `count` positions, spread evenly over `length`."""
    return ((np.arange(count) + 0.5) * length / count).astype(int)


class _Tier(NamedTuple):
    members: Array
    likelihood: MarginalLikelihood
    proposals: Proposals
    multiple: int


def _ordinary_and_torn(
    likelihood: MarginalLikelihood, sides: Sequence[ItemSide], rng: np.random.Generator
) -> list[_Tier]:
    prior = Proposals.prior(likelihood.n_persons, sides[0].size)
    scans = [likelihood.improve(x, prior, _SCANNING_NODES, rng, _FLATTENING) for x in sides[::2]]
    wide = Proposals.pooled([proposals for proposals, _ in scans])
    usual = likelihood.proposals(sides[0], _FEW_NODES, rng)
    first = Proposals.pooled([usual, usual, usual, wide])
    found = [likelihood.improve(side, first, 2 * _FEW_NODES, rng) for side in sides]
    narrow = Proposals.pooled([proposals for proposals, _ in found])

    # Torn persons are fitted badly by one normal, and their likelihood hangs on the items.
    efficiency = np.log([effective for _, effective in found]).mean(axis=0)
    nodes = list(narrow.nodes(_FEW_NODES // 4, rng))
    influence = np.var([likelihood.by_person(side, nodes) for side in sides], axis=0)
    order = np.argsort(efficiency - np.log(influence + 1e-6))
    torn, ordinary = map(np.sort, np.split(order, [1 + int(_TORN_SHARE * len(order))]))
    return [
        _Tier(ordinary, likelihood.of(ordinary), narrow.of(ordinary), 1),
        _Tier(torn, likelihood.of(torn), Proposals.pooled([wide, narrow]).of(torn), _TORN_NODES),
    ]


def _all_alike(
    likelihood: MarginalLikelihood, sides: Sequence[ItemSide], rng: np.random.Generator
) -> list[_Tier]:
    """Make one tier, for respondents, whose many coordinates a wide proposal would never find."""
    proposals = Proposals.pooled([likelihood.proposals(side, _FEW_NODES, rng) for side in sides])
    everyone = np.arange(likelihood.n_persons)
    return [_Tier(everyone, likelihood, proposals, likelihood.effort(sides[0]))]


class Quadrature:
    """The marginal likelihood near `sides`, which are a few draws of the items in one orientation.

    Wherever a method takes a `count`, that is the nodes of an ordinary person.
    """

    def __init__(
        self, likelihood: MarginalLikelihood, sides: Sequence[ItemSide], rng: np.random.Generator
    ) -> None:
        tiers_of = _all_alike if isinstance(likelihood, WaveLikelihood) else _ordinary_and_torn
        self._tiers = tiers_of(likelihood, sides, rng)
        self._order = np.argsort(np.concatenate([tier.members for tier in self._tiers]))

    def nodes(self, count: int, rng: np.random.Generator) -> Placed:
        """Place nodes at random, for one use."""
        return [tier.proposals.nodes(count * tier.multiple, rng) for tier in self._tiers]

    def nodes_through(self, x: Array, count: int) -> Placed:
        """Place nodes, for many uses, such that each person's first lies at their `x`."""
        return [
            list(tier.proposals.nodes_through(x[tier.members], count * tier.multiple))
            for tier in self._tiers
        ]

    def _with(self, placed: Placed) -> Iterable[tuple[MarginalLikelihood, Iterable[Nodes]]]:
        return zip((tier.likelihood for tier in self._tiers), placed, strict=True)

    def by_person(self, side: ItemSide, placed: Placed) -> Array:
        """Give each person's log marginal likelihood."""
        parts = [likelihood.by_person(side, nodes) for likelihood, nodes in self._with(placed)]
        return np.concatenate(parts)[self._order]

    def with_gradient(self, side: ItemSide, placed: Placed) -> tuple[float, Array]:
        """Give the log marginal likelihood of all, and its gradient in the flat item side."""
        (value, gradient), (of_torn, torn_gradient) = (
            likelihood.with_gradient(side, nodes) for likelihood, nodes in self._with(placed)
        )
        return value + of_torn, gradient + torn_gradient

    def draw(self, side: ItemSide, placed: Placed, rng: np.random.Generator) -> Array:
        """Draw one of each person's nodes by its weight."""
        parts = [likelihood.draw(side, nodes, rng) for likelihood, nodes in self._with(placed)]
        return np.concatenate(parts)[self._order]

    def count_for(
        self, sides: Sequence[ItemSide], noise: float, rng: np.random.Generator, most: int = 512
    ) -> tuple[int, Array]:
        """Choose a count at which the total log likelihood has an SD of about `noise` at most.

        Also give each person's variance there; their log likelihood is too low by half of it.
        """
        count = FEWEST_NODES
        while True:
            twice = [[self.by_person(x, self.nodes(count, rng)) for _ in range(2)] for x in sides]
            variances = np.var(twice, axis=1, ddof=1).mean(axis=0)
            if variances.sum() <= noise**2 or count >= most:
                return count, variances
            count *= 2


def by_draw(
    likelihood: MarginalLikelihood,
    sides: Sequence[ItemSide],
    noise: float,
    cores: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Give the log marginal likelihood as (draw, person), for aligned draws of one mode.

    Each likelihood is unbiased, and noisy on the log scale. Each person's variance comes second.
    """
    typical = [sides[k] for k in evenly_spaced(len(sides), TYPICAL)]
    quadrature = Quadrature(likelihood, typical, rng)
    count, variances = quadrature.count_for(typical[::2], noise, rng)

    def by_person(number: int, own_rng: np.random.Generator) -> Array:
        return quadrature.by_person(sides[number], quadrature.nodes(count, own_rng))

    rows = on_threads(by_person, range(len(sides)), rng.spawn(len(sides)), cores=cores)
    return np.array(rows), variances
