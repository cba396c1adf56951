"""The log likelihood of each answer, and of each person's row with the person integrated out."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from arviz_stats.base import array_stats
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.kernel.marginal.item_side import INTEGRATED, ItemSide
from lsirm_pymc.kernel.marginal.joint import joint_likelihood, joint_side
from lsirm_pymc.kernel.marginal.quadrature import by_draw
from lsirm_pymc.kernel.marginal.waves import (
    MOST_COORDINATES,
    MOST_WAVES,
    can_integrate,
)
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.results.fit import NUMBERS_IN_A_BLOCK, LikelihoodBlock, LogLikelihood
from lsirm_pymc.results.intervals import affordable
from lsirm_pymc.results.items.posterior import NORMAL_PERSONS, ItemPosterior

_NOISE = 2.0  # the SD, from the nodes alone, of one draw's total log likelihood
_DRAWS_OF_WAVES = 600


def _efficiency(draws: Array, n_chains: int) -> float:
    """Average the ESS per draw over the columns of (draw, quantity), chains end to end."""
    by_chain = draws.reshape(n_chains, len(draws) // n_chains, -1)
    ess = array_stats.ess(by_chain, chain_axis=0, draw_axis=1, method="mean")
    return float(np.mean(ess) / len(draws))


def _some_parameters(inputs: Draws) -> Array:
    """Take about 200 of the inputs' entries that vary, where ArviZ would take all."""
    rng = np.random.default_rng(0)
    columns = [x.reshape(len(x), -1) for x in inputs.values()]
    share = 200 / sum(x.shape[1] for x in columns)
    some = np.hstack([x[:, rng.random(x.shape[1]) < share] for x in columns])
    return some[:, np.ptp(some, axis=0) > 0]


def likelihood_of_cells(
    fit: ItemPosterior, most_draws: int | None, every: int = 1
) -> LogLikelihood:
    """Give the log likelihood of the cells, or of one in `every`; those of outcomes come last."""
    predictors = fit.predictors(most_draws)
    if every == 1:  # for few cells, a copy of all draws would cost more than it saves
        predictors = [one.quick() for one in predictors]
    predictor = predictors[0]
    size = every * max(1, NUMBERS_IN_A_BLOCK // predictor.n_draws)
    blocks: list[LikelihoodBlock] = [
        partial(one.log_likelihood, item, slice(first, first + size, every))
        for one in predictors
        for item in one.design.fitted_items
        for first in range(item % every, len(one.design.y[one.design.cells_of(item)]), size)
    ]
    remedy = "Use kfold." if obstacle(fit) else 'Use kfold, or by="person".'
    return LogLikelihood(
        blocks,
        predictor.n_draws,
        lambda: _efficiency(_some_parameters(predictor.inputs), len(fit.chains)),
        remedy,
    )


def obstacle(fit: ItemPosterior) -> str | None:
    """Say why a fit's persons cannot be integrated out, if they cannot."""
    if fit.description.trait_prior is None:
        return f"that takes {NORMAL_PERSONS}, and its model was changed or written otherwise"
    if not can_integrate(fit.design):
        return (
            f"that takes at most {MOST_WAVES} waves, {MOST_COORDINATES} traits and axes over all "
            "waves, and the package's own families"
        )
    return None


def own_effects(fit: ItemPosterior) -> str | None:
    """Name a group by which a formula gives each person effects of their own."""
    for term in Terms(fit.data, fit.form).varying:
        if len(term.persons.levels) == len(fit.data.persons):
            return term.group
    return None


def predicts_persons(fit: ItemPosterior) -> bool:
    """Tell whether `likelihood_of_rows` can be computed."""
    return not obstacle(fit) and not own_effects(fit)


class _Sides(Sequence[ItemSide]):
    """Some draws' item sides, made as they are needed, since covariates make them large."""

    def __init__(self, fit: ItemPosterior, inputs: Draws, rows: Array) -> None:
        self._fit = fit
        self._inputs = inputs
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: int) -> ItemSide:  # type: ignore[override]
        draw = {name: x[self._rows[number]] for name, x in self._inputs.items()}
        return joint_side(self._fit.design, self._fit.outcomes, draw)


def likelihood_of_rows(fit: ItemPosterior) -> LogLikelihood:
    """Give the log likelihood of each person who gave an answer, over all their waves."""
    why = obstacle(fit)
    if why is None and (group := own_effects(fit)):
        why = f"each person has effects of their own by {group}"
    if why:
        raise ValueError(f'This fit cannot predict by person: {why}. Use by="cell".')
    design = fit.design
    rng = np.random.default_rng(0)
    most = _DRAWS_OF_WAVES if fit.form.waves else affordable(len(design.y), 6e7, 600, 2000)
    of_items = [name for name in fit.description.inputs if name not in INTEGRATED]
    of_items += [name for outcome in fit.outcomes for name in outcome.of_population]
    inputs = fit.joint(most, of_items) | fit.trait_prior(most, "Prediction by person")
    arrangements = fit.arrangements(most)

    others = {outcome: outcome.design.y for outcome in fit.outcomes}
    likelihood = joint_likelihood(design, design.y, others, fit.observed_persons)
    values, variances = np.empty((2, len(arrangements), likelihood.n_persons))
    with threadpool_limits(1):
        for arrangement in np.unique(arrangements):
            rows = np.flatnonzero(arrangements == arrangement)
            sides = _Sides(fit, inputs, rows)
            values[rows], variances[rows] = by_draw(likelihood, sides, _NOISE, cpu_count(), rng)
    return LogLikelihood(
        [values.copy],
        len(values),
        lambda: _efficiency(values[:, :: 1 + values.shape[1] // 100], len(fit.chains)),
        'Use kfold(..., by="person").',
        variances,
    )
