"""`prior_predictive`: the tables that a model expects before it sees any answer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm

from lsirm_pymc.core.aliases import Array, Seed
from lsirm_pymc.core.arrays import INTERPRETED
from lsirm_pymc.kernel.plain import ItemLikelihood
from lsirm_pymc.models.blueprint import main_variable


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


def prior_predictive(
    model: pm.Model, draws: int = 200, *, random_seed: Seed = 0
) -> PriorPredictive:
    """Simulate tables from an item response model's prior, with the data's persons and gaps.

    Parameters
    ----------
    model : pymc.Model
    draws : int
    random_seed : int or Generator

    Returns
    -------
    PriorPredictive

    Examples
    --------
    >>> lp.plot_prior(lp.prior_predictive(lp.lsirm2pl(lp.example().data)))
    """
    variable, blueprint = main_variable(model)
    if blueprint.description.kind != "items":
        raise ValueError("This is for item response models. Use pm.sample_prior_predictive.")
    if draws < 2:
        raise ValueError(f"draws={draws} must be 2 or more.")
    rng = np.random.default_rng(random_seed)
    likelihood: ItemLikelihood = variable.owner.op.likelihood
    inputs = variable.owner.op.named(variable.owner.inputs)
    design = likelihood.design

    item_means = []
    person_means = []

    def measure(y: Array) -> None:
        values = pd.Series(design.values(y))
        item_means.append(values.groupby(design.item).mean())
        person_means.append(values.groupby(design.person).mean())

    measure(design.y)
    with np.errstate(all="ignore"):  # a vague prior can overflow, and then gives extreme answers
        drawn = pm.draw(list(inputs.values()), draws, random_seed=rng, mode=INTERPRETED)
        for k in range(draws):
            measure(
                likelihood.draw(rng, {name: x[k] for name, x in zip(inputs, drawn, strict=True)})
            )

    def labelled_table(means: list[pd.Series], names: pd.Index) -> pd.DataFrame:
        table = pd.DataFrame(means, pd.Index(["observed", *range(draws)], name="draw"))
        return table.set_axis(names[table.columns], axis=1)

    return PriorPredictive(
        labelled_table(item_means, design.data.items),
        labelled_table(person_means, design.data.persons),
    )
