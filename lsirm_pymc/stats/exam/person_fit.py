"""`person_fit`: whose answers are too unlikely for a person of their ability."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.families.categorical import of_categories
from lsirm_pymc.families.continuous import Continuous
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.intervals import affordable
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.redrawing import in_stretches

PERSON_LEVEL = 0.01
_FEWEST_ANSWERS = 3
_REPLICATES = 6
_LEAST_VARIANCE = 0.3  # that is left of a normal score after averaging it over the posterior


def _simulated_surprise(predictor: Predictor, item: int, eta: Array, y: Array) -> list[Array]:
    """Give what `_surprise` does, for any family, from a few replicates of each answer."""
    rng = np.random.default_rng(item)
    design = predictor.design
    answers = design.centre[item] + design.unit[item] * y
    drawn = (predictor.draw(item, eta, rng) for _ in range(_REPLICATES))
    each = -np.array([predictor.log_density(item, values, eta) for values in drawn])
    given = -predictor.log_density(item, answers, eta) - each.mean(axis=0)
    each -= each.mean(axis=0)
    # These are the moments of `given`, in which the replicates' mean has an error too.
    k = _REPLICATES
    second = (each**2).mean(axis=(0, 1)) * (k + 1) / (k - 1)
    third = (each**3).mean(axis=(0, 1)) * (k + 1) / (k - 2)
    return [given, *(np.broadcast_to(moment, eta.shape) for moment in (second, third))]


def _surprise(predictor: Predictor, item: int, eta: Array, y: Array, square: Array) -> list[Array]:
    """Give minus the answers' log probability, about its mean, with its next two moments.

    That of a normal answer is half the standardised `square`.
    """
    if isinstance(predictor.design.families[item], Continuous):
        return [(square - 1) / 2, np.full(eta.shape, 0.5), np.ones(eta.shape)]
    if not predictor.design.categorical[item]:
        return _simulated_surprise(predictor, item, eta, y)
    chances = np.maximum(of_categories(predictor.at_least(item, eta)), 1e-300)
    each = -np.log(chances)
    each -= np.einsum("sjk,sjk->sj", chances, each)[..., None]
    weighted = chances * each**2
    given = each[:, np.arange(len(y)), y.astype(int)]
    return [given, np.einsum("sjk->sj", weighted), np.einsum("sjk,sjk->sj", weighted, each)]


def _normal_score(standard: Array, skewness: Array) -> Array:
    """Undo a statistic's skewness, by the cube root of Wilson and Hilferty."""
    skewness = np.maximum(skewness, 1e-3)
    return 6 / skewness * (np.cbrt(1 + skewness * standard / 2) - 1) + skewness / 6


def _of_stretch(fit: ItemFit) -> pd.DataFrame:
    design = fit.design
    predictor = fit.predictor(affordable(len(design.y), 1e7, 40, 400))
    answers = design.scaled(design.y)
    n = np.zeros(len(fit.data.persons), int)
    sums = np.zeros((6, predictor.n_draws, len(n)))
    for item in np.flatnonzero(design.fitted).tolist():
        persons = design.person[design.cells_of(item)]
        y = answers[design.cells_of(item)]
        eta = predictor.eta(item, persons)
        mean, variance = predictor.moments(item, eta)
        square = (y - mean) ** 2 / np.maximum(variance, 1e-12)
        terms = square * variance, variance, square, *_surprise(predictor, item, eta, y, square)
        for total, term in zip(sums, terms, strict=True):
            total[:, persons] += term
        n[persons] += 1

    squares, variances, standard, surprise, second, third = np.where(
        n >= _FEWEST_ANSWERS, sums, np.nan
    )
    scores = _normal_score(surprise / np.sqrt(second), third / second**1.5)
    # The score is standard normal at any one draw. Its mean over draws lacks their variance.
    left = 1 - scores.var(axis=0, ddof=1) * (1 - 1 / len(scores))
    z = scores.mean(axis=0) / np.sqrt(np.maximum(left, _LEAST_VARIANCE))
    p = stats.norm.sf(z)
    columns = {
        "infit": (squares / variances).mean(axis=0),
        "outfit": standard.mean(axis=0) / np.maximum(n, 1),
        "lz": -z,
        "p": p,
        "n": n,
        "flagged": p < PERSON_LEVEL,
    }
    return pd.DataFrame(columns, fit.data.persons)


def misfit_of_persons(fit: ItemFit) -> pd.DataFrame:
    """Compute what `person_fit` gives."""
    stretches = in_stretches(fit, 24, np.random.default_rng(0))
    return fit.marked(pd.concat(map(_of_stretch, stretches)))


def person_fit(idata: xr.DataTree) -> pd.DataFrame:
    """Check whether each person's answers follow the model, as guessing or carelessness would not.

    The statistic is the standardised log likelihood of Drasgow, Levine and Williams, averaged over
    the posterior. It is corrected for its skewness, and for the person having been estimated from
    the same answers. Under a map, a pattern that some place explains is no misfit.

    Parameters
    ----------
    idata : DataTree

    Returns
    -------
    DataFrame
        By person: ``infit`` and ``outfit`` as in `item_fit`; ``lz``, which is low for unlikely
        answers; its one-sided ``p``; the number ``n`` of answers; and whether the person is
        ``flagged``, at p under 0.01. So about 1% are flagged by chance. Under three answers, the
        statistics are NaN.

    References
    ----------
    Drasgow, Levine and Williams (1985). Appropriateness measurement with polychotomous item
    response models and standardized indices. British Journal of Mathematical and Statistical
    Psychology, 38, 67-86.

    Examples
    --------
    >>> lp.person_fit(idata).query("flagged").sort_values("lz")
    """
    return misfit_of_persons(ItemFit(idata, mode=None).exact("person_fit"))
