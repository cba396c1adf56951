"""LOO and WAIC, computed in blocks from any fit's pointwise log likelihood."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.errors import FitWarning, warn
from lsirm_pymc.pools import on_threads
from lsirm_pymc.results.fit import Fit, LikelihoodBlock, LogLikelihood
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.likelihood import likelihood_of_cells
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.stats.compare.psis import leave_one_out

UNRELIABLE_SHARE = 0.01  # of the points, past which a criterion is flagged
_FEWEST_DRAWS = 50
_SCREENED_CELLS = 3000


@dataclass(repr=False)
class ELPDDataWAIC(ELPDData):
    """ArviZ's result type, for WAIC."""

    _kind: ClassVar[str] = "waic"


def pointwise(
    blocks: Iterable[LikelihoodBlock], measure: Callable[[Array], tuple[Array, ...]]
) -> list[Array]:
    """Measure each block's points, on all cores, and join each measure's parts."""
    parts = on_threads(lambda block: measure(block()), blocks)
    return [np.concatenate(one, dtype=float) for one in zip(*parts, strict=True)]


def log_mean_exp(values: Array) -> Array:
    """Average probabilities, given and returned as logs, along the first axis."""
    peak = values.max(axis=0)
    return peak + np.log(np.exp(values - peak).mean(axis=0))


def elpd_result[R: ELPDData](
    kind: Callable[..., R],
    predicted: Array,
    in_sample: Array,
    draws: int,
    by: str,
    good_k: float | None = None,
    **others: object,
) -> R:
    """Make one of ArviZ's results from each point's log predictive density, held out and not."""
    return kind(
        elpd=float(predicted.sum()),
        se=float(np.sqrt(len(predicted) * predicted.var(ddof=1))),
        p=float((in_sample - predicted).sum()),
        n_samples=draws,
        n_data_points=len(predicted),
        scale="log",
        good_k=good_k,
        elpd_i=xr.DataArray(predicted, dims=by, name="elpd_i"),
        **others,
    )


def log_likelihood_of(fit: Fit, by: str) -> LogLikelihood:
    """Give the log likelihood, or refuse a fit whose draws will not do for a comparison."""
    if fit.exact("A comparison by LOO, WAIC or K-fold").n_joint < _FEWEST_DRAWS:
        raise ValueError(
            f"This needs {_FEWEST_DRAWS} draws, and the fit has {fit.n_joint}. Fit with more."
        )
    return fit.log_likelihood(by)


def _good_k(draws: int) -> float:
    return min(1 - 1 / np.log10(draws), 0.7)


def loo(idata: xr.DataTree, *, reff: float | None = None, by: str = "cell") -> ELPDDataLOO:
    """Estimate how well a fit predicts each answer, tie or person from all the others.

    Parameters
    ----------
    idata : DataTree
    reff : float, optional
        The effective sample size per draw; by default it is estimated, and for ties it is 1.
    by : {"cell", "person"}
        ``"cell"`` predicts an answer from the same person's other answers, or a tie from all else.
        ``"person"`` predicts a new person's whole row of answers, with their traits and position
        integrated out. An approximate fit of many persons has only this, which it computed as it
        was made. No person then has influence enough to need a Pareto k.

    Returns
    -------
    arviz_stats.ELPDDataLOO
        Pointwise, in the order of ``idata.observed_data``, or of the persons who gave an answer.
        Any times and skips count too; by cell they follow the answers.

    Warns
    -----
    FitWarning
        If Pareto k is too high in over 1% of the points.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. Statistics and Computing, 27, 1413-1432.

    Examples
    --------
    >>> lp.loo(idata, by="person").elpd
    """
    fit = open_fit(idata, mode=None)
    if by == "person" and isinstance(fit, ItemFit) and fit.summarised:
        predicted, effective = fit.warn_if_unconverged().left_out_persons()
        in_sample = predicted + effective / len(predicted)
        return elpd_result(ELPDDataLOO, predicted, in_sample, fit.n_joint, by, warning=False)
    likelihood = log_likelihood_of(fit, by)
    efficiency = reff or likelihood.efficiency()

    def measure(values: Array) -> tuple[Array, ...]:
        # The reciprocal of a noisy likelihood is too large by the noise's variance, in logs.
        values += likelihood.noise
        return *leave_one_out(values, efficiency), log_mean_exp(values)

    predicted, shape, in_sample = pointwise(likelihood.blocks, measure)
    good_k = _good_k(likelihood.draws)
    too_high = np.mean(shape > good_k)
    if too_high > UNRELIABLE_SHARE:
        points = "persons" if by == "person" else f"{fit.observation}s"
        warn(
            f"LOO is unreliable: Pareto k is above {good_k:.2f} in {too_high:.1%} of the {points}. "
            f"{likelihood.remedy}",
            FitWarning,
        )
    return elpd_result(
        ELPDDataLOO,
        predicted,
        in_sample,
        likelihood.draws,
        by,
        good_k,
        warning=bool(too_high),
        pareto_k=xr.DataArray(shape, dims=by, name="pareto_k"),
    )


def unreliable_share(idata: xr.DataTree) -> float:
    """Estimate the share of cells with too high a Pareto k, from a few thousand of them."""
    fit = ItemFit(idata, mode=None)
    some = likelihood_of_cells(
        fit, fit.draws_for_criteria, 1 + len(fit.design.y) // _SCREENED_CELLS
    )
    efficiency = some.efficiency()
    _, shape = pointwise(some.blocks, lambda values: leave_one_out(values, efficiency))
    return float(np.mean(shape > _good_k(some.draws)))


def waic(idata: xr.DataTree) -> ELPDData:
    """Compute the widely applicable information criterion over answers or ties, on the log scale.

    Parameters
    ----------
    idata : DataTree

    Returns
    -------
    arviz_stats.ELPDData
        Its ``warning`` is set if the log likelihood has a variance above 0.4 in over 1% of the
        points; `loo` is then the safer choice.

    References
    ----------
    Watanabe (2010). Asymptotic equivalence of Bayes cross validation and widely applicable
    information criterion in singular learning theory. Journal of Machine Learning Research, 11,
    3571-3594.

    Examples
    --------
    >>> lp.waic(idata).elpd
    """
    likelihood = log_likelihood_of(open_fit(idata, mode=None), "cell")
    in_sample, penalty = pointwise(
        likelihood.blocks, lambda values: (log_mean_exp(values), values.var(axis=0, ddof=1))
    )
    unreliable = bool(np.mean(penalty > 0.4) > UNRELIABLE_SHARE)
    return elpd_result(
        ELPDDataWAIC, in_sample - penalty, in_sample, likelihood.draws, "cell", warning=unreliable
    )


def add_log_likelihood(idata: xr.DataTree) -> xr.DataTree:
    """Add the pointwise log likelihood, for `arviz.loo` and `arviz.compare`. No model is needed.

    It takes 8 bytes for each cell in each draw; `loo` and `compare` here do without it.

    Parameters
    ----------
    idata : DataTree
        Changed in place.

    Returns
    -------
    DataTree

    Examples
    --------
    >>> import arviz as az
    >>> az.loo(lp.add_log_likelihood(idata))
    """
    fit = ItemFit(idata, mode=None).exact("The pointwise log likelihood")
    fit.refuse_summarised("The log likelihood of each cell", 'Use loo with by="person".')
    values = np.hstack([block() for block in likelihood_of_cells(fit, None).blocks], dtype=float)
    values = values.reshape(len(fit.chains), -1, values.shape[1])
    coords = {name: fit.person_group[name].values for name in ("chain", "draw")}
    name = next(key for key, y in idata["observed_data"].data_vars.items() if y.dims == ("cell",))
    dims = "chain", "draw", "observation" if fit.outcomes else "cell"
    idata["log_likelihood"] = xr.Dataset({name: (dims, values)}, coords)
    return idata
