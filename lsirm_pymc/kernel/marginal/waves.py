"""The marginal likelihood of respondents who answered at several waves.

A respondent's x holds their traits and position at every wave, so the integral has as many times
the dimensions. It is again an importance sample, whose proposal starts from each row's own.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.families.partial_credit import PartialCredit
from lsirm_pymc.internals.lanes import zero_rows
from lsirm_pymc.kernel.cells import cell_key
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.answers import Batch
from lsirm_pymc.kernel.marginal.at_waves import Meetings, sweep_waves
from lsirm_pymc.kernel.marginal.item_side import ItemSide
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.kernel.marginal.nodes import Nodes, Proposals
from lsirm_pymc.kernel.marginal.placing import Placing
from lsirm_pymc.kernel.versions import versions_of

MOST_WAVES = 8
MOST_COORDINATES = 16  # of a respondent

_ERROR = 0.01  # of the sum over one lasting effect
_FEWEST_POINTS = 3
_MOST_POINTS = 21


def can_integrate(design: Design) -> bool:
    """Tell whether a design's waves, if it has any, are few enough to be integrated out."""
    structure = design.structure
    if structure.wave is None:
        return True
    n_waves = structure.wave.max() + 1
    is_small = n_waves * (structure.n_traits + structure.ndim) <= MOST_COORDINATES
    return bool(is_small and n_waves <= MOST_WAVES and design.has_kernel_cells)


def _most_information(design: Design) -> float:
    """Bound roughly what one answer tells of its eta."""
    bounds = []
    for part in design.parts:
        bound = 1 / 3 / part.family.unit_of_eta(design.y[np.isin(design.item, part.items)]) ** 2
        if isinstance(part.family, PartialCredit):
            bound *= max(1, (design.categories[part.items].max() - 1) / 2)
        bounds.append(bound)
    return max(bounds)


@dataclass(frozen=True, eq=False)
class WaveLikelihood(MarginalLikelihood):
    """Its persons are respondents. Its answers are by row, one respondent after another.

    Attributes
    ----------
    respondent, wave : ndarray
        Of each row, with the respondents counted among these.
    item : ndarray
        The model's item behind each of the answers' versions.
    information : float
        The most that an answer tells of its eta.
    """

    respondent: Array
    wave: Array
    item: Array
    information: float

    @cached_property
    def _by_row(self) -> MarginalLikelihood:
        return MarginalLikelihood(self.answers, self.covariates, self.rows)

    @cached_property
    def _first_row(self) -> Array:
        return np.searchsorted(self.respondent, np.arange(self.n_persons + 1))

    @cached_property
    def _meetings(self) -> list[tuple[Array, Array]]:
        """For each family, sort the cells by respondent and item, and mark each pair's last."""
        found = []
        for answers in self.answers:
            respondent = np.repeat(self.respondent, np.diff(answers.start))
            pair = respondent * len(self.item) + self.item[answers.item[answers.kind]]
            order = np.argsort(pair, kind="stable")
            found.append((order, np.diff(pair[order], append=-1) != 0))
        return found

    @property
    def n_persons(self) -> int:
        return int(self.respondent[-1]) + 1

    def effort(self, side: ItemSide) -> int:
        return 4 if side.size > 1 else 2

    def _lasting_effects(self, side: ItemSide) -> tuple[Array, Array]:
        """Place Gauss-Hermite points, the more the better an item's answers tell its effect."""
        count = 1
        if side.repeat_sd:
            sharpness = side.repeat_sd**2 * self.information * np.diff(self._first_row).max()
            needed = math.log(_ERROR) / math.log(sharpness / (2 + sharpness))
            count = int(np.clip(math.ceil(needed), _FEWEST_POINTS, _MOST_POINTS))
        points, weights = np.polynomial.hermite_e.hermegauss(count)
        return (side.repeat_sd * points).astype("float32"), (weights / weights.sum()).astype("f4")

    def add_log_likelihood(
        self, side: ItemSide, nodes: Nodes, total: Array
    ) -> tuple[Array, list[Batch]]:
        placing = cast(Placing, side.placing)
        first_rows = self._first_row[nodes.persons.start : nodes.persons.stop + 1]
        rows = slice(first_rows[0], first_rows[-1])
        e = placing.in_rows(nodes.x, self.respondent[rows] - nodes.persons.start, self.wave[rows])
        x = placing.values(e, self.rows[rows])
        effects, weights = self._lasting_effects(side)
        batches = self.batches(side, rows)
        for batch, answers, (order, is_last) in zip(
            batches, self.answers, self._meetings, strict=True
        ):
            start = answers.start[first_rows]
            cells = slice(start[0], start[-1])
            meetings = Meetings(
                start - start[0], order[cells] - start[0], batch.person, is_last[cells]
            )
            shape = x.shape[1], side.slopes.shape[1], side.w.shape[1]
            scratch = zero_rows(len(effects), x), zero_rows(len(effects), x)
            run = sweep_waves(cell_key(batch.family), *shape)
            run(x, total, batch.cells, meetings, batch.given, effects, weights, *scratch)
        return x, batches

    def free_of_eta(self, side: ItemSide, by_person: bool = False) -> tuple[Array, ItemSide]:
        of_rows, gradient = self._by_row.free_of_eta(side)
        return np.bincount(self.respondent, of_rows), gradient

    def _from_rows(self, side: ItemSide, count: int, rng: np.random.Generator) -> Proposals:
        """Join the rows' own posteriors as if they were normal, through the prior of the waves."""
        placing = cast(Placing, side.placing)
        size = len(placing.root)
        alone = self._by_row.proposals(side, count, rng)
        precision = np.linalg.inv(alone.covariance)
        values, axes = np.linalg.eigh(precision - np.eye(size))
        information = (axes * np.maximum(values, 0)[:, None]) @ axes.mT
        pull = (information + np.eye(size)) @ alone.centre[..., None]
        blur = 1 + side.repeat_sd**2 * self.information

        to_row = placing.over_waves.reshape(placing.n_waves, size, -1)[self.wave]
        firsts = self._first_row[:-1]
        joint = np.add.reduceat(to_row.mT @ information @ to_row, firsts) / blur
        covariance = np.linalg.inv(joint + np.eye(len(placing.over_waves)))
        centre = covariance @ np.add.reduceat(to_row.mT @ pull, firsts) / blur
        return Proposals(centre[..., 0], covariance)

    def proposals(
        self,
        side: ItemSide,
        count: int,
        rng: np.random.Generator,
        start: Proposals | None = None,
        enough: float = np.inf,
    ) -> Proposals:
        start = start or self._from_rows(side, min(count, 128), rng)
        return self.improve(side, start, count * self.effort(side), rng)[0]


def likelihood_of(design: Design, y: Array, rows: Array | None = None) -> MarginalLikelihood:
    """Cover the `rows` at these increasing positions, or all: by respondent if there are waves."""
    by_row = MarginalLikelihood.of_design(design, y, rows)
    structure = design.structure
    if structure.respondent is None or structure.wave is None:
        return by_row
    by_row = by_row.of(np.argsort(structure.respondent[by_row.rows], kind="stable"))
    versions = versions_of(design)
    return WaveLikelihood(
        by_row.answers,
        by_row.covariates,
        by_row.rows,
        np.unique(structure.respondent[by_row.rows], return_inverse=True)[1],
        structure.wave[by_row.rows],
        versions.items_of(np.arange(len(versions.design.fitted))),
        _most_information(design),
    )
