"""Dealing a model's persons into blocks, from memory and from the parts of a file."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.matching import matched_part
from lsirm_pymc.data.parts import FilePart, refuse_repeated_ids
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.families.base import Family
from lsirm_pymc.inference.marginal.model import MarginalModel
from lsirm_pymc.inference.marginal.table import Table
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.formula.person_terms import PersonTerms
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.pools import Pool
from lsirm_pymc.results.items.summaries import Everyone

_CELLS_IN_A_BLOCK = 200_000
_FEWEST_BLOCKS = 8
_FEWEST_ALIKE = 50  # answers in each category, and persons with each covariate, that can inform


class Dealt(NamedTuple):
    """The table; each of its persons' place in the data, block after block; and who those are."""

    table: Table
    place: Array
    everyone: Everyone | None


class _Reader(NamedTuple):
    """What it takes to read a part of a file as the model reads its sample, less those answers."""

    sample: Responses
    form: ItemForm
    families: list[Family]
    scaling: tuple[Array, Array]
    columns: Array

    def _answers(self, part: FilePart) -> Responses:
        categorical = np.array([family.categorical for family in self.families])
        return matched_part(part, self.sample, categorical)

    def who(self, part: FilePart) -> Everyone:
        """Tell who is in a part."""
        data = self._answers(part)
        n_items = len(data.items)
        by_item = (np.bincount(data.item, weights, n_items) for weights in (None, data.value))
        return Everyone(data.tallies(self.sample), data.person_info, *by_item)

    def block(self, part: FilePart) -> MarginalLikelihood:
        """Gather those of a part's persons who are not in the sample."""
        data = self._answers(part)
        form = self.form
        terms = Terms(self.sample, form, data)
        structure = terms.structure(form.ndim, form.inner)
        design = Design(data, self.families, structure, self.scaling)
        rows = np.flatnonzero(~data.persons.isin(self.sample.persons))
        covariates = sparse.csr_array((len(data.persons), 0))
        if len(self.columns):
            covariates = PersonTerms.of(terms, structure).covariates[:, self.columns]
        block = MarginalLikelihood.of_design(design, design.y, rows)
        return replace(block, covariates=covariates[rows])


def _representative(model: MarginalModel) -> float:
    """Count the random persons among whom even the rarest answers and covariates are seen."""
    design = model.target.design
    counts = [np.diff(model.covariates.tocsc().indptr)]
    for item in design.fitted_items:
        y = design.y[design.cells_of(item)]
        counts.append(np.bincount(y.astype(int)) if design.categorical[item] else [len(y)])
    every = np.concatenate(counts)
    return _FEWEST_ALIKE * len(design.data.persons) / every[every > 0].min()


def deal(model: MarginalModel, pool: Pool, rng: np.random.Generator) -> Dealt:
    """Deal the persons at random, and follow them with any parts of a file that hold others."""
    design = model.target.design
    data = design.data
    count = max(-(-len(design.y) // _CELLS_IN_A_BLOCK), _FEWEST_BLOCKS)
    rows = [np.sort(some) for some in np.array_split(rng.permutation(len(data.persons)), count)]
    blocks = pool.from_here(model.block, rows)
    everyone = None
    if data.parts:
        scaling = design.centre, design.unit
        reader = _Reader(data.outline(), model.target.form, design.families, scaling, model.columns)
        by_part = list(pool.results(partial(_Reader.who, reader), data.parts))
        tallies, info, answers, sums = zip(*by_part, strict=True)
        everyone = Everyone(
            pd.concat(tallies), pd.concat(info), np.sum(answers, 0), np.sum(sums, 0)
        )
        ids = everyone.tallies.index
        refuse_repeated_ids(ids)
        rows = [ids.get_indexer(data.persons[some]) for some in rows]
        others = [ids.get_indexer(x.index[~x.index.isin(data.persons)]) for x in tallies]
        parts = [part for part, some in zip(data.parts, others, strict=True) if len(some)]
        blocks += pool.hold(partial(_Reader.block, reader), parts)
        rows += [some for some in others if len(some)]
    sizes = list(map(len, rows))
    answers_each = len(design.y) / len(data.persons)
    table = Table(pool, blocks, sizes, answers_each, len(data.persons), _representative(model), rng)
    return Dealt(table, np.concatenate(rows), everyone)
