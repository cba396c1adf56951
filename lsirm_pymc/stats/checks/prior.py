"""`prior_predictive`: the tables that a model expects before it sees any answer."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from lsirm_pymc.inference.compile.target import INTERPRETED
from lsirm_pymc.kernel.plain import ItemResponse
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.models.description import described


@dataclass(frozen=True, eq=False)
class PriorPredictive:
    """Statistics of tables drawn from the prior, and of the observed one.

    Attributes
    ----------
    item_means, person_means : DataFrame
        The mean answer of each item and of each person. The first row is ``"observed"``, and each
        other row is one draw.
    """

    item_means: pd.DataFrame
    person_means: pd.DataFrame


def prior_predictive(model: pm.Model, draws: int = 200, *, random_seed: Any = 0) -> PriorPredictive:
    """Simulate tables from an item response model's prior, with the data's persons and gaps.

    Parameters
    ----------
    model : pymc.Model
    draws : int
    random_seed : int or Generator

    Returns
    -------
    PriorPredictive
    """
    node = described(model).owner
    rng = np.random.default_rng(random_seed)
    if not isinstance(node.op, ItemResponse):
        raise ValueError("This is for item response models. Use pm.sample_prior_predictive.")
    if draws < 2:
        raise ValueError(f"draws={draws} must be 2 or more.")
    design = node.op.design
    inputs = node.op.named(node.inputs)
    with np.errstate(all="ignore"):  # a vague prior can overflow, and then gives extreme answers
        drawn = pm.draw(list(inputs.values()), draws, random_seed=rng, mode=INTERPRETED)
        tables = (
            Predictor(design, {n: x[[k]] for n, x in zip(inputs, drawn, strict=True)}).replicate(
                rng
            )[0]
            for k in range(draws)
        )
        means = [
            [pd.Series(design.values(y)).groupby(by).mean() for by in (design.item, design.person)]
            for y in chain([design.y], tables)
        ]
    rows = pd.Index(["observed", *range(draws)], name="draw")
    items, persons = (
        (table := pd.DataFrame(side, rows)).set_axis(names[table.columns], axis=1)
        for side, names in zip(
            zip(*means, strict=True), (design.data.items, design.data.persons), strict=True
        )
    )
    return PriorPredictive(items, persons)
