"""`reliability`: how precisely a test measures its trait, with local dependence and without."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from scipy.special import softmax

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.adaptive import is_adaptive
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.intervals import CI_PROB, affordable, interval, noting_ci_prob
from lsirm_pymc.results.items.abilities import AbilityScale, ability_draws
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.redrawing import with_person_draws
from lsirm_pymc.stats.tables.information import information_of, without_the_trait

_GRID = np.linspace(-3.5, 3.5, 15)  # in SDs of the trait
_WEIGHTS = stats.norm.pdf(_GRID) / stats.norm.pdf(_GRID).sum()
_SHOWN = (-3, -2, -1, 0, 1, 2, 3)
_PERSONS = 3000  # who stand for many
_BATCHES = 1000  # of persons, which the bootstrap weighs


def cronbach_alpha(data: Responses, items: list[int], count: int) -> Array:
    """Give alpha, and then `count` draws of it by the Bayesian bootstrap.

    With gaps, it is that of a test as long as the persons' mean number of answers.
    """
    n, total, squares = np.zeros((3, len(data.persons)))
    for item in items:
        cells = data.cells_of(item)
        centred = data.value[cells] - data.value[cells].mean()
        n[data.person[cells]] += 1
        total[data.person[cells]] += centred
        squares[data.person[cells]] += centred**2
    batch = data.respondents[0] % _BATCHES
    sums = [np.bincount(batch, x) for x in (n > 0, n, n * (n - 1), squares, total**2 - squares)]
    weights = np.random.default_rng(0).exponential(size=(1 + count, len(sums[0])))
    weights[0] = 1
    persons, answers, pairs, squared, crossed = np.array(sums) @ weights.T
    length = answers / persons
    covariance = crossed / np.where(pairs, pairs, np.nan)
    return length * covariance / (squared / answers + (length - 1) * covariance)


def _share_of_trait(predictor: Predictor, items: list[int], grid: Array, persons: Array) -> Array:
    """Give, for each draw, the share of the covariance between the items that the trait causes."""
    slopes = predictor.inputs.get("alpha", np.ones(predictor.inputs["beta"].shape))

    def spreads(expected: Array) -> Array:
        """Give the variance of (draw, theta, person) that is due to theta, and all of it."""
        centred = expected - (expected.mean(axis=2) @ _WEIGHTS)[:, None, None]
        return np.array([centred.mean(axis=2) ** 2, (centred**2).mean(axis=2)]) @ _WEIGHTS

    total = of_items = np.zeros(())
    for item in items:
        eta = (slopes[:, item, None] * grid)[..., None] + predictor.eta(item, persons)[:, None]
        expected = predictor.expected(item, eta.reshape(len(eta), -1)).reshape(eta.shape)
        total = total + expected
        of_items = of_items + spreads(expected)
    of_trait, in_all = spreads(total) - of_items
    return of_trait / in_all


def _shares_answered(
    fit: ItemFit, items: list[int], persons: Array, estimates: Array, grid: Array
) -> Array:
    """Give the share of the persons about each theta who answered each item."""
    nearness = np.zeros((len(grid), len(fit.data.persons)))
    nearness[:, persons] = softmax(
        -(((grid[:, None] - estimates) / (grid[1] - grid[0])) ** 2) / 2, 1
    )
    shares = [nearness[:, fit.data.person[fit.data.cells_of(item)]].sum(axis=1) for item in items]
    return np.maximum(np.transpose(shares), 1e-9)


def _empirical(draws: Array) -> Array:
    """Give the squared correlation of each draw of the persons with their estimates."""
    estimates = draws.mean(axis=0)
    return stats.pearsonr(draws, estimates[None], axis=1).statistic ** 2


def _row(draws: Array, ci_prob: float, ignoring: Array | None = None) -> dict[str, float]:
    columns = interval(draws, "estimate", ci_prob)
    if ignoring is not None:
        columns["ignoring_dependence"] = ignoring.mean()
        columns |= interval(ignoring - draws, "difference", ci_prob)
    return {name: float(value) for name, value in columns.items()}


def _of_trait(fit: ItemFit, some: ItemFit, trait: str, draws: int, ci_prob: float) -> pd.DataFrame:
    items = [item for item in fit.placed_items.tolist() if fit.trait_of(item) == trait]
    design = some.design
    predictor = some.predictor(draws)
    answering = some.data.answering(items)
    column = fit.trait_column(items[0])
    theta = np.atleast_3d(predictor.inputs["theta"])[:, answering, column].astype(float)
    grid = theta.mean() + theta.std() * _GRID

    inputs = {**predictor.inputs, "theta": without_the_trait(predictor.inputs["theta"], design)}
    rest = Predictor(design, inputs)
    count = affordable(predictor.n_draws * len(_GRID) * len(items), 1.5e7, 100, 400)
    persons = np.random.default_rng(0).permutation(answering)[:count]
    is_dependent = any(np.ptp(rest.eta(item, persons), axis=1).any() for item in items)
    answered = _shares_answered(some, items, answering, theta.mean(axis=0), grid)
    alone, together = information_of(items, design, inputs, grid, persons, answered)
    independent = np.einsum("gi,isg->sg", answered, alone)

    def marginal(information: Array) -> Array:
        return (information / (information + 1 / theta.var(axis=1, keepdims=True))) @ _WEIGHTS

    def row(found: Array, ignoring: Array) -> dict[str, float]:
        return _row(found, ci_prob, ignoring if is_dependent else None)

    alpha = cronbach_alpha(fit.data, items, 10 * predictor.n_draws)
    rows = {"alpha": _row(alpha[1:], ci_prob) | {"estimate": alpha[0]}}
    if is_adaptive(some.data):
        del rows["alpha"]
    elif is_dependent:
        share = np.tile(_share_of_trait(rest, items, grid, persons), 10)
        rows["alpha of the trait"] = row(alpha[1:] * share, alpha[1:])
    rows["marginal"] = row(marginal(together), marginal(independent))
    rows["empirical"] = _row(_empirical(theta), ci_prob)
    if fit.has_map:
        scale = AbilityScale.of(fit, predictor)
        abilities = ability_draws(predictor, slice(None), scale)
        ability = abilities.get(f"ability_{trait}", abilities["ability"])
        rows["empirical, of ability"] = _row(_empirical(ability[:, answering]), ci_prob)
    for k in np.flatnonzero(np.isin(_GRID, _SHOWN)):
        errors = row(together[:, k] ** -0.5, independent[:, k] ** -0.5)
        rows[f"standard error at {_GRID[k]:+.0f} SD"] = errors | {"theta": grid[k]}
    return pd.DataFrame.from_dict(rows, "index").reindex(list(rows)).rename_axis("statistic")


def reliability_of(fit: ItemFit, ci_prob: float = CI_PROB) -> pd.DataFrame:
    """Compute what `reliability` gives."""
    draws = affordable(len(fit.data.persons), 5e6, 100, 200)
    some = with_person_draws(fit, _PERSONS, 100, np.random.default_rng(0))
    traits = dict.fromkeys(map(fit.trait_of, fit.placed_items))
    tables = {trait: _of_trait(fit, some, trait, draws, ci_prob) for trait in traits}
    if len(tables) > 1:
        return fit.marked(pd.concat(tables, names=["trait"]))
    (table,) = tables.values()
    return fit.marked(table)


@noting_ci_prob
def reliability(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    r"""Tabulate a test's reliability, and its standard error along the scale.

    With the test's information :math:`I(\theta)` and the trait's variance :math:`\sigma^2`, the
    standard error is :math:`I^{-1/2}`, and the marginal reliability is

    .. math:: E[I(\theta) / (I(\theta) + \sigma^{-2})]

    A person's place on the map and their testlet effects count as unknown, and lower the
    information. With gaps, each item counts by the share of persons about that theta who answered
    it. An adaptive test has no alpha, since its sum scores mean nothing.

    Parameters
    ----------
    idata : DataTree
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        An ``estimate`` with its interval, for each statistic and any trait: Cronbach's ``alpha``;
        the ``marginal`` reliability; the ``empirical`` one, which is the squared correlation of
        theta with its estimate; and standard errors. Under a map or testlets,
        ``ignoring_dependence`` is what the same items would give if they were independent, and
        ``difference`` is that less the estimate. Then ``alpha of the trait`` keeps only the
        covariance that theta causes, and under a map ``empirical, of ability`` is for the score
        that `person_table` leads with.

    Examples
    --------
    >>> lp.reliability(idata).loc[["alpha", "marginal"]]
    """
    return reliability_of(ItemFit(idata, mode), ci_prob)
