"""The tables of an item response fit. `stats.tables.parameters` describes their columns."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.families.base import Part
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.intervals import affordable, beside_info, interval, position_columns
from lsirm_pymc.results.items.abilities import AbilityScale, chunks, item_penalties, person_columns
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.results.posterior import Posterior


def _predictor(fit: ItemPosterior) -> Predictor:
    n_persons, n_items = fit.data.shape
    return fit.predictor(affordable(n_persons * n_items, 3e8, 400, 2000))


def _positions(fit: ItemPosterior, name: str) -> Array | None:
    """Give draws of positions from the side of the posterior that maps show."""
    if not fit.form.ndim:
        return None
    return Posterior(fit.idata, fit.mode, slab=True).joint(1000, [name])[name]


def _family_columns(fit: ItemPosterior, parts: Iterable[Part], ci_prob: float) -> dict[str, Array]:
    """Summarise the auxiliary parameters of some families; other items have NaN."""
    columns: dict[str, Array] = {}
    for part in parts:
        draws = {name: fit[name] for name in part.family.dims}
        for name, values in part.family.columns(draws, part).items():
            for label, summary in interval(values, name, ci_prob).items():
                columns.setdefault(label, np.full(len(fit.data.items), np.nan))[part.items] = (
                    summary
                )
    return columns


def tabulate_items(fit: ItemPosterior, ci_prob: float) -> pd.DataFrame:
    """Tabulate the items."""
    data = fit.data
    parts = fit.design.parts
    predictor = _predictor(fit)
    inputs = predictor.inputs
    easiness = inputs["beta"] - item_penalties(predictor)
    columns = interval(easiness, "easiness", ci_prob)
    columns |= interval(-easiness / inputs.get("alpha", 1), "difficulty", ci_prob)
    slopes = fit["alpha"] if fit.form.slopes else np.ones((1, len(data.items)))
    columns |= interval(slopes, "discrimination", ci_prob)
    if fit.form.slopes:
        columns |= interval(slopes, "alpha", ci_prob)
    columns |= interval(fit["beta"], "beta", ci_prob)
    # Probabilities stand beside beta, and what is in the answers' own units after the position.
    columns |= _family_columns(fit, [x for x in parts if x.family.categorical], ci_prob)
    if (w := _positions(fit, "w")) is not None:
        columns |= position_columns(w, "w")
    columns |= _family_columns(fit, [x for x in parts if not x.family.categorical], ci_prob)

    table = pd.DataFrame(columns, data.items)
    table.loc[~fit.design.fitted] = np.nan
    if fit.traits and fit.trait_of(0) != "theta":
        table["trait"] = [fit.trait_of(item) for item in range(len(table))]
    answers = [data.value[data.cells_of(item)] for item in range(len(table))]
    table = table.assign(
        family=fit.form.families,
        n=[len(values) for values in answers],
        mean=[values.mean() if len(values) else np.nan for values in answers],
        note=data.item_notes,
    )
    return beside_info(fit.marked(table), data.item_info)


def tabulate_thresholds(fit: ItemPosterior, ci_prob: float) -> pd.DataFrame:
    """Tabulate the thresholds."""
    item = fit.design.cut_item
    if not len(item):
        raise ValueError(
            "This fit has no graded or partial credit items, so no thresholds. See item_table."
        )
    predictor = _predictor(fit)
    inputs = predictor.inputs
    easiness = inputs["threshold"] - item_penalties(predictor)[:, item]
    slopes = inputs["alpha"][:, item] if fit.form.slopes else 1
    columns = interval(easiness, "easiness", ci_prob)
    columns |= interval(-easiness / slopes, "difficulty", ci_prob)
    columns |= interval(fit["threshold"], "threshold", ci_prob)
    levels = [fit.data.items[item], fit.design.cut_values()]
    index = pd.MultiIndex.from_arrays(levels, names=["item", "between"])
    return fit.marked(pd.DataFrame(columns, index))


def with_answers(blocks: Sequence[Draws], data: Responses, fit: ItemPosterior) -> pd.DataFrame:
    """Join the columns of successive persons, and add what their answers alone tell."""
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    n_answers = np.bincount(data.person, minlength=len(data.persons))
    sums = np.bincount(data.person, data.value, len(data.persons))
    table = pd.DataFrame(columns, data.persons).assign(
        sum_score=np.where(n_answers, sums, np.nan),
        n=n_answers,
        note=data.person_notes_given(fit.data),
    )
    return beside_info(fit.marked(table), data.person_info)


def tabulate_persons(fit: ItemPosterior, ci_prob: float) -> pd.DataFrame:
    """Tabulate the persons."""
    predictor = _predictor(fit)
    z = _positions(fit, "z")
    scale = AbilityScale(item_penalties(predictor), fit.placed_items, fit.traits)
    n_persons, n_items = fit.data.shape
    every = -(-predictor.n_draws // affordable(n_persons * n_items, 3e7))
    blocks = []
    for persons in chunks(predictor):
        columns = person_columns(predictor, persons, scale, ci_prob, every)
        if z is not None:
            columns |= position_columns(z[:, persons], "z")
        blocks.append(columns)
    return with_answers(blocks, fit.data, fit)
