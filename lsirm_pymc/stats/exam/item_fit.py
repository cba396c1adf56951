"""`item_fit`: whether each item's answers follow its curve."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from lsirm_pymc.core.aliases import Array, Seed
from lsirm_pymc.data.adaptive import is_adaptive
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.intervals import CI_PROB, affordable, interval, noting_ci_prob
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.checks.pairs import to_check

FALSE_DISCOVERIES = 0.05
_SCORE_GROUPS = 12
_LEAST_VARIANCE = 3.0  # of a score group's sum of binary answers; a group with less joins the next

# Misfit that is smaller than this is not flagged, however many persons show it.
_INFIT = 0.1  # from 1
_OUTFIT = 1.3
_SUM_SCORE = 0.1  # the root mean square misfit, in SDs of an answer


def _z(by_person: Array) -> float:
    """Standardise a sum of independent terms, each of which has mean 0 under the model."""
    return float(by_person.sum() / np.sqrt((by_person**2).sum()))


def _mean_squares(
    y: Array, mean: Array, variance: Array, ci_prob: float
) -> dict[str, Array | float]:
    """Give infit and outfit, from an item's answers and their moments by (draw, person)."""
    squares = (y - mean) ** 2
    variance = np.maximum(variance, 1e-12)
    return {
        **interval(squares.sum(axis=1) / variance.sum(axis=1), "infit", ci_prob),
        "infit_z": _z((squares - variance).mean(axis=0)),
        **interval((squares / variance).mean(axis=1), "outfit", ci_prob),
        "outfit_z": _z((squares / variance).mean(axis=0) - 1),
    }


def _score_groups(design: Design, tables: dict[int, Array]) -> Array:
    """Group the persons of each table by their mean answer, at the first table's quantiles."""
    n_persons = len(design.data.persons)
    total = np.zeros((len(next(iter(tables.values()))), n_persons))
    count = np.zeros(n_persons)
    for item, y in tables.items():
        persons = design.person[design.cells_of(item)]
        total[:, persons] += y - y[0].mean(dtype=float)
        count[persons] += 1
    scores = (total / np.maximum(count, 1)).round(6)
    shares = np.arange(1, _SCORE_GROUPS) / _SCORE_GROUPS
    edges = np.unique(np.quantile(scores[0, count > 0], shares, method="lower"))
    return np.searchsorted(edges + 1e-5, scores)


def _trait_groups(theta: Array) -> Array:
    """Group the persons by each draw of their trait."""
    shares = np.arange(1, _SCORE_GROUPS) / _SCORE_GROUPS
    return np.searchsorted(np.quantile(theta, shares), theta)


def _by_sum_score(
    y: Array, observed: Array, replicated: Array, least_variance: float, fitted: int
) -> dict[str, float]:
    """Set an item's mean in each group against that in the replicates, which follow it in `y`.

    The persons' groups have a row for each replicate, and one or more for what was `observed`.
    """

    def sums(groups: Array, values: Array) -> Array:
        weights = np.broadcast_to(values, groups.shape).ravel()
        return np.bincount(groups.ravel(), weights, _SCORE_GROUPS) / len(groups)

    n = sums(observed, np.ones(1))
    total = sums(observed, y[0])
    count = sums(replicated, np.ones(1))
    count[count == 0] = 1
    mean = sums(replicated, y[1:]) / count
    square = sums(replicated, y[1:] ** 2) / count
    merged = [np.zeros(2)]
    for of_group in zip(total - n * mean, n * (square - mean**2), strict=True):
        if merged[-1][1] >= least_variance:
            merged.append(np.zeros(2))
        merged[-1] += of_group
    if len(merged) > 1 and merged[-1][1] < least_variance:
        merged[-2:] = [merged[-2] + merged[-1]]
    df = len(merged) - fitted
    if df < 1:
        return dict.fromkeys(("sum_score_chi2", "sum_score_df", "sum_score_p"), np.nan)
    # The replicates' own mean has an error.
    chi2 = sum(residual**2 / variance for residual, variance in merged) * (1 - 1 / len(y))
    return {"sum_score_chi2": chi2, "sum_score_df": df, "sum_score_p": stats.chi2.sf(chi2, df)}


def _with_flags(table: pd.DataFrame, n: Array) -> pd.DataFrame:
    """Flag misfit that is both large and clear, with false discoveries held down over the items."""
    excess = (table["sum_score_chi2"] - table["sum_score_df"]) / n
    clear = {
        "less related to the trait than its curve says (infit)": (
            table["infit"] > 1 + _INFIT,
            2 * stats.norm.sf(table["infit_z"]),
        ),
        "more related to the trait than its curve says (infit)": (
            table["infit"] < 1 - _INFIT,
            2 * stats.norm.cdf(table["infit_z"]),
        ),
        "surprising answers from persons far from its difficulty (outfit)": (
            table["outfit"] > _OUTFIT,
            stats.norm.sf(table["outfit_z"]),
        ),
        "off its curve at some sum scores": (excess > _SUM_SCORE**2, table["sum_score_p"]),
    }
    p = pd.DataFrame({why: np.where(large, x, 1) for why, (large, x) in clear.items()}, table.index)
    of_three_tests = np.minimum(3 * p.min(axis=1), 1)
    flagged = stats.false_discovery_control(of_three_tests) < FALSE_DISCOVERIES
    return table.assign(n=n, flagged=flagged, reason=p.idxmin(axis=1).where(flagged, ""))


def misfit_of_items(
    fit: ItemFit, ci_prob: float = CI_PROB, persons: int | None = None, random_seed: Seed = 0
) -> pd.DataFrame:
    """Compute what `item_fit` gives."""
    rng = np.random.default_rng(random_seed)
    some, note = to_check(fit, persons, 60, rng)
    design = some.design
    predictor: Predictor = some.predictor(affordable(len(design.y), 1e7, 60, 400))
    answers = design.scaled(design.y)
    rows = {}
    tables = {}
    for item in some.placed_items.tolist():
        y = answers[design.cells_of(item)]
        eta = predictor.eta(item, design.person[design.cells_of(item)])
        rows[item] = _mean_squares(y, *predictor.moments(item, eta), ci_prob)
        replicates = (predictor.draw(item, eta, rng) - design.centre[item]) / design.unit[item]
        tables[item] = np.vstack([y, replicates], dtype="float32")

    adaptive = is_adaptive(some.data)
    if adaptive:
        by_trait = np.moveaxis(np.atleast_3d(predictor.inputs["theta"]), 2, 0)
        groups = np.array(list(map(_trait_groups, by_trait)))
    else:
        groups = _score_groups(design, tables)
    for item, y in tables.items():
        answering = design.person[design.cells_of(item)]
        if adaptive:
            observed = replicated = groups[fit.trait_column(item)][:, answering]
        else:
            observed, replicated = np.split(groups[:, answering], [1])
        least = _LEAST_VARIANCE if design.families[item].discrete else 10 * y.var()
        rows[item] |= _by_sum_score(
            y.astype(float), observed, replicated, least, 2 if fit.form.slopes else 1
        )
    table = pd.DataFrame.from_dict(rows, "index").astype(float).set_axis(fit.data.items[list(rows)])
    table = _with_flags(table, np.array([y.shape[1] for y in tables.values()]))
    table = table.reindex(fit.data.items).fillna({"n": 0, "reason": ""}).astype({"n": int})
    table = fit.marked(table.assign(flagged=table["flagged"].eq(True)))
    if note:
        table.attrs["note"] = note
    return table


@noting_ci_prob
def item_fit(
    idata: xr.DataTree,
    *,
    ci_prob: float = CI_PROB,
    persons: int | None = None,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    r"""Check whether each item's answers follow the model.

    With an answer's mean :math:`E` and variance :math:`V` under a posterior draw,

    .. math:: \text{infit} = \sum_j (y - E)^2 / \sum_j V, \qquad
              \text{outfit} = \operatorname{mean}_j (y - E)^2 / V

    Both centre on 1, without the downward bias that point estimates of persons give them. The check
    by sum score follows Orlando and Thissen's, on up to 12 groups, and with replicated tables in
    place of their recursion. So it allows for gaps and for a map. In an adaptive test, where the
    items given follow the answers, draws of theta take the place of the sum score.

    Parameters
    ----------
    idata : DataTree
    ci_prob : float
    persons, random_seed
        As for `q3`.

    Returns
    -------
    DataFrame
        By item: ``infit`` and ``outfit`` with intervals and z values; ``sum_score_chi2``, ``_df``
        and ``_p``; the number ``n`` of answers; whether it is ``flagged``, and the ``reason``. That
        takes an infit outside 0.9 to 1.1, an outfit over 1.3 or a misfit by sum score of 0.1 SDs,
        which is also significant at a false discovery rate of 5% over the items.

    References
    ----------
    Orlando and Thissen (2000). Likelihood-based item-fit indices for dichotomous item response
    theory models. Applied Psychological Measurement, 24, 50-64.

    Examples
    --------
    >>> lp.item_fit(idata).query("flagged")
    """
    fit = ItemFit(idata, mode=None).exact("item_fit")
    return misfit_of_items(fit, ci_prob, persons, random_seed)
