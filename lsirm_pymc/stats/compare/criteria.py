"""LOO and WAIC over observed cells, computed in blocks, and LOO over persons."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO
from joblib import cpu_count

from lsirm_pymc.errors import FitWarning, warn
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.by_person import check_by, rows_likelihood
from lsirm_pymc.results.posterior import Fit, affordable
from lsirm_pymc.stats.compare.psis import leave_one_out

type Array = np.ndarray
type Block = Callable[[], Array]

UNRELIABLE_SHARE = 0.01  # of cells, past which a criterion is flagged
_BLOCK = 500_000  # numbers
_MOST_THREADS = 8
_FEWEST_DRAWS = 50


@dataclass(repr=False)
class ELPDDataWAIC(ELPDData):
    """ArviZ's result type, for WAIC."""

    _kind: ClassVar[str] = "waic"


def blocks(predictor: Predictor) -> list[Block]:
    """List functions that each give a stretch of the log likelihood, as (draw, cell)."""
    design = predictor.design
    size = max(1, _BLOCK // len(predictor.inputs["beta"]))
    return [
        partial(predictor.log_likelihood, item, slice(first, first + size))
        for item in design.fitted_items
        for first in range(0, len(design.y[design.cells_of(item)]), size)
    ]


def by_cell(blocks: Iterable[Block], measure: Callable[[Array], tuple[Array, ...]]) -> list[Array]:
    """Measure each block's cells, on all cores, and join each measure's parts."""
    with ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS)) as pool:
        parts = list(pool.map(lambda block: measure(block()), blocks))
    return [np.concatenate(one) for one in zip(*parts, strict=True)]


def log_mean_exp(values: Array) -> Array:
    """Average probabilities, given and returned as logs, along the first axis."""
    peak = values.max(axis=0)
    return peak + np.log(np.exp(values - peak).mean(axis=0))


def totals(
    pointwise: Array, in_sample: Array, draws: int, good_k: Any = None, by: str = "cell"
) -> dict[str, Any]:
    """Fill the fields that all of ArviZ's ELPD results share."""
    return {
        "elpd": float(pointwise.sum()),
        "se": float(np.sqrt(len(pointwise) * pointwise.var(ddof=1))),
        "p": float((in_sample - pointwise).sum()),
        "n_samples": draws,
        "n_data_points": len(pointwise),
        "scale": "log",
        "good_k": good_k,
        "elpd_i": xr.DataArray(pointwise, dims=by, name="elpd_i"),
    }


def _check_draws(fit: Fit) -> None:
    if fit.exact("A comparison by LOO, WAIC or K-fold").n_joint < _FEWEST_DRAWS:
        raise ValueError(
            f"This needs {_FEWEST_DRAWS} draws, and the fit has {fit.n_joint}. Fit with more."
        )


def predictor_for(fit: Fit) -> Predictor:
    """Use all draws, or for a large table 1,000 or more."""
    _check_draws(fit)
    return fit.predictor(affordable(len(fit.design.y), 1.5e8, 1200, 10**9))


def _relative_efficiency(fit: Fit, predictor: Predictor) -> float:
    """Average the ESS per draw over a sample of the parameters, as ArviZ does over all."""
    rng = np.random.default_rng(0)
    inputs = predictor.inputs
    columns = [x.reshape(len(x), -1) for x in inputs.values()]
    share = 200 / sum(x.shape[1] for x in columns)
    some = np.hstack([x[:, rng.random(x.shape[1]) < share] for x in columns])
    some = some[:, np.ptp(some, axis=0) > 0].reshape(
        len(fit.chains), len(some) // len(fit.chains), -1
    )
    ess = array_stats.ess(some, chain_axis=0, draw_axis=1, method="mean")
    return float(np.mean(ess) / len(inputs["beta"]))


def loo(idata: xr.DataTree, *, reff: float | None = None, by: str = "cell") -> ELPDDataLOO:
    """Estimate how well a fit predicts each observed cell, or each person, from all the others.

    Parameters
    ----------
    idata : DataTree
    reff : float, optional
        The effective sample size per draw; estimated by default.
    by : {"cell", "person"}
        ``"cell"`` predicts an answer from the same person's other answers. ``"person"`` predicts
        a new person's whole row, with their traits and position integrated out.

    Returns
    -------
    arviz_stats.ELPDDataLOO
        Pointwise, in the order of the cells in ``idata.constant_data``, or of the persons who
        gave an answer.

    Warns
    -----
    FitWarning
        If Pareto k is too high in over 1% of the cells or persons.
    """
    fit = Fit(idata, mode=None)
    if check_by(by) == "person":
        return _loo_by_person(fit, reff)
    predictor = predictor_for(fit)
    reff = reff or _relative_efficiency(fit, predictor)
    remedy = 'Use kfold, or by="person".'
    return loo_of(blocks(predictor), reff, len(predictor.inputs["beta"]), remedy)


def _loo_by_person(fit: Fit, reff: float | None) -> ELPDDataLOO:
    _check_draws(fit)
    values, variances = rows_likelihood(fit)
    if reff is None:
        some = np.array(np.split(values[:, :: 1 + values.shape[1] // 100], len(fit.chains)))
        reff = float(array_stats.ess(some, chain_axis=0, draw_axis=1, method="mean").mean())
        reff /= len(values)
    # The reciprocal of a noisy likelihood is too large, by the noise's variance on the log scale.
    corrected = values + variances
    return loo_of([corrected.copy], reff, len(values), 'Use kfold(..., by="person").', "person")


def unreliable_share(idata: xr.DataTree) -> float:
    """Estimate the share of cells with too high a Pareto k, from a few thousand of them."""
    fit = Fit(idata, mode=None)
    predictor = predictor_for(fit)
    every = 1 + len(fit.design.y) // 3000
    some = [
        partial(predictor.log_likelihood, item, slice(item % every, None, every))
        for item in fit.design.fitted_items
    ]
    reff = _relative_efficiency(fit, predictor)
    _, shape = by_cell(some, lambda x: leave_one_out(x, reff))
    return float(np.mean(shape > _good_k(len(predictor.inputs["beta"]))))


def _good_k(draws: int) -> float:
    return min(1 - 1 / np.log10(draws), 0.7)


def loo_of(
    log_likelihood: Iterable[Block], reff: float, draws: int, remedy: str, by: str = "cell"
) -> ELPDDataLOO:
    """Compute LOO from (draw, cell) blocks of the log likelihood."""
    pointwise, shape, in_sample = by_cell(
        log_likelihood, lambda x: (*leave_one_out(x, reff), log_mean_exp(x))
    )
    good = _good_k(draws)
    if (high := np.mean(shape > good)) > UNRELIABLE_SHARE:
        warn(
            f"LOO is unreliable: Pareto k is above {good:.2f} in {high:.1%} of the {by}s. {remedy}",
            FitWarning,
        )
    return ELPDDataLOO(
        **totals(pointwise, in_sample, draws, good, by),
        warning=bool(high),
        pareto_k=xr.DataArray(shape, dims=by, name="pareto_k"),
    )


def waic(idata: xr.DataTree) -> ELPDData:
    """Compute the widely applicable information criterion over observed cells, on the log scale.

    Parameters
    ----------
    idata : DataTree

    Returns
    -------
    arviz_stats.ELPDData
        Its ``warning`` is set if the log likelihood has a variance above 0.4 in over 1% of the
        cells; `loo` is then the safer choice.
    """
    predictor = predictor_for(Fit(idata, mode=None))
    return waic_of(blocks(predictor), len(predictor.inputs["beta"]))


def waic_of(log_likelihood: Iterable[Block], draws: int) -> ELPDData:
    """Compute WAIC from (draw, cell) blocks of the log likelihood."""
    in_sample, penalty = by_cell(log_likelihood, lambda x: (log_mean_exp(x), x.var(axis=0, ddof=1)))
    return ELPDDataWAIC(
        **totals(in_sample - penalty, in_sample, draws),
        warning=bool(np.mean(penalty > 0.4) > UNRELIABLE_SHARE),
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
    """
    fit = Fit(idata, mode=None).exact("The pointwise log likelihood")
    values = np.hstack([block() for block in blocks(fit.predictor())])
    values = values.reshape(len(fit.chains), -1, values.shape[1])
    person_group = idata.children.get("posterior_persons", idata["posterior"])
    coords = {name: person_group[name].values for name in ("chain", "draw")}
    idata["log_likelihood"] = xr.Dataset({"y": (("chain", "draw", "cell"), values)}, coords)
    return idata
