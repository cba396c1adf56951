"""`score`: traits and positions of new persons, given a fit's items."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from lsirm_pymc.data.matching import matched
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import FitWarning, warn
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.fused.op import PersonLikelihood
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.kernel.structure import INPUT_DIMS, OF_PERSONS
from lsirm_pymc.models.components.parts import is_population
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.results.abilities import item_pulls, person_columns, position_columns
from lsirm_pymc.results.posterior import CI_PROB, Fit
from lsirm_pymc.stats.tables.parameters import with_answers
from lsirm_pymc.workers import in_order, seeds

type Array = np.ndarray
type Draws = Mapping[str, Array]

CHUNK = 4000  # persons
_WARM_UP = 40
_LEAPS = 5
_DIAGNOSED = 200  # persons in each chunk
_FEWEST_FOR_ESS = 8
_LEAST_ESS = 50
_PERSON_PRIOR = ("free:sigma_theta", "free:theta_", "free:trait_")


def _sample(design: Design, draws: Draws, ndim: int, rng: np.random.Generator) -> dict[str, Array]:
    """Run Hamiltonian Monte Carlo for each person apart, while the items go through their draws.

    It works on `unit`, which is theta and z standardised by their prior, side by side.
    """
    likelihood = PersonLikelihood(design, design.y, ndim)
    (count, traits, _) = draws["root"].shape
    shape = len(design.data.persons), traits + ndim

    def place(unit: Array, one: Draws) -> dict[str, Array]:
        theta = one["mean"] + unit[:, :traits] @ one["root"].T
        spots = {"theta": theta[:, 0] if design.structure.loadings is None else theta}
        return spots | ({"z": unit[:, traits:]} if ndim else {})

    def density(unit: Array, one: Draws) -> tuple[Array, Array]:
        value, gradient = likelihood(dict(one) | place(unit, one))
        gradient[:, :traits] = gradient[:, :traits] @ one["root"]
        return value - 0.5 * np.einsum("jk,jk->j", unit, unit), gradient - unit

    unit = np.zeros(shape)
    kept: list[dict[str, Array]] = []
    # The curvature is the mean squared gradient; it starts from a bound that is safely high.
    curvature = 1 + np.bincount(design.person, minlength=shape[0])[:, None] * np.ones(shape)
    for number in range(-_WARM_UP, count):
        one = {name: x[max(number, 0)] for name, x in draws.items()}
        if kept:  # the answers pin theta, so it stays put while its prior moves
            theta = kept[-1]["theta"].reshape(-1, traits)
            unit[:, :traits] = np.linalg.solve(one["root"], (theta - one["mean"]).T).T
        value, gradient = density(unit, one)
        for leaps in (0, _LEAPS):
            if leaps:
                step = rng.uniform(0.1, 0.7, (shape[0], 1)) / np.sqrt(curvature)
                moved = unit
                momentum = rng.normal(size=shape)
                slope = gradient
                gain = 0.5 * np.einsum("jk,jk->j", momentum, momentum)
                for _ in range(leaps):
                    moved = moved + step * (momentum := momentum + step / 2 * slope)
                    reached, slope = density(moved, one)
                    momentum += step / 2 * slope
                gain -= 0.5 * np.einsum("jk,jk->j", momentum, momentum)
            else:
                # A draw from the prior lets a person cross to another side of the map.
                reached, slope = density(moved := rng.normal(size=shape), one)
                gain = 0.5 * (moved**2 - unit**2).sum(axis=1)
            taken = rng.exponential(size=shape[0]) > value - reached - gain
            unit[taken] = moved[taken]
            value[taken] = reached[taken]
            gradient[taken] = slope[taken]
        if number < 0:
            curvature += 0.15 * (np.maximum(gradient**2, 1) - curvature)
        else:
            kept.append(place(unit.copy(), one))
    return {name: np.array([spots[name] for spots in kept]) for name in kept[0]}


class _Side:
    """The draws that scoring takes from a fit: of the items, and of the persons' prior."""

    def __init__(self, fit: Fit, count: int) -> None:
        inputs = fit.joint(
            count, [n for n in fit.names if is_population(n) or n.endswith("_effect")]
        )
        self.pull = item_pulls(fit.predictor(count))
        self.draws = fit.joint(count, [name for name in INPUT_DIMS if name not in OF_PERSONS])
        self.effects = inputs
        count = len(self.pull)
        traits = max(len(fit.traits), 1)
        spread = np.reshape(inputs.get("sigma_theta", np.ones(count)), (count, -1, 1))
        self.draws["root"] = spread * np.linalg.cholesky(
            inputs.get("trait_correlation", np.eye(traits))
        )

    def for_persons(self, terms: Terms, persons: int) -> dict[str, Array]:
        """Add what the covariates say of these persons."""
        count = len(self.pull)
        totals = dict[str, Any]()
        for term in (terms.fixed, *terms.varying):
            for name in {"theta", "person_effects"} & set(term.maps):
                values = (
                    self.effects[f"{term.group}_effect"]
                    if term.group
                    else self.effects["effect"][:, 1:]
                )
                part = (term.maps[name] @ values.reshape(count, -1).T).T
                totals[name] = totals.get(name, 0) + part.reshape(count, persons, -1)
        mean = totals.pop("theta", np.zeros((count, 1, 1))) * terms.whole_traits
        return self.draws | totals | {"mean": mean}


def _score_chunk(
    design: Design, sides: list[Draws], ndim: int, seed: int, *summary: Any
) -> dict[str, Array]:
    rng = np.random.default_rng(seed)
    found = [dict(draws) | _sample(design, draws, ndim, rng) for draws in sides]
    columns = person_columns(Predictor(design, found[0]), slice(None), *summary)
    theta = np.atleast_3d(found[0]["theta"])[:, :_DIAGNOSED]
    ess = np.full(len(design.data.persons), np.nan)
    if len(theta) >= _FEWEST_FOR_ESS:
        ess[: theta.shape[1]] = array_stats.ess(theta[None], chain_axis=0, draw_axis=1).min(axis=1)
    return columns | position_columns(found[-1], "z") | {"ess": ess}


def _diagnostics(ess: Array, draws: int, fit: Fit) -> dict[str, Any]:
    """Sum up the effective sample sizes of theta, and warn if they are small."""
    low, median = np.quantile(ess, [0.05, 0.5]).tolist() if len(ess) else (0.0, 0.0)
    if low < _LEAST_ESS:
        warn(
            f"The scores are rough: one in twenty rests on {low:.0f} or fewer effective draws, of "
            f"{draws}. Raise draws=, if need be with a longer fit.",
            FitWarning,
        )
    converged = bool(fit.record["converged"])
    return {"draws": draws, "ess_median": median, "ess_low": low, "fit_converged": converged}


def score(
    idata: xr.DataTree,
    new_data: Any,
    *,
    draws: int = 400,
    ci_prob: float = CI_PROB,
    mode: int = 0,
    random_seed: Any = 0,
    cores: int | None = None,
    scheduler: Any = None,
    progressbar: bool = False,
    **reading: Any,
) -> pd.DataFrame:
    """Estimate the traits and positions of new persons, in a fit's scale and orientation.

    The items' uncertainty carries over to the persons, and the new answers do not change the items.

    Parameters
    ----------
    idata : DataTree
    new_data : Responses, DataFrame or path
        Items are matched by name; any may be missing.
    draws : int
        At most this many of the fit's draws are used.
    ci_prob, mode
        As for `person_table`.
    random_seed : int or Generator
    cores : int, optional
        Local processes, which each take 4,000 persons at a time; by default one for each core.
    scheduler : str or distributed.Client, optional
        A Dask cluster to use in their place.
    progressbar : bool
    **reading
        Options of `read_responses`. Those that the fit's data were read with apply by themselves;
        ``reverse=None``, ``key=None`` or ``recode=None`` says that the answers are so scored.

    Returns
    -------
    DataFrame
        The columns of `person_table`. ``attrs["diagnostics"]`` has the median effective sample size
        of theta, its 5% quantile ``ess_low``, and whether the fit had converged.

    Warns
    -----
    FitWarning
        If ``ess_low`` is under 50.
    """
    fit = Fit(idata, mode)
    description = fit.description
    if description.extra:
        raise ValueError("The extra= term is not known for new persons. Fit them with the others.")
    prior = [x.removeprefix("free:") for x in description.variables if x.startswith(_PERSON_PRIOR)]
    if fixed := [name for name in prior if name not in fit]:
        raise ValueError(
            f"{fixed[0]} was fixed by hand, so the fit lacks the persons' prior. Leave it free."
        )
    if draws < 1:
        raise ValueError(f"draws={draws} must be 1 or more.")
    new = matched(new_data, fit.data, fit.design.discrete, **reading)
    sides = [_Side(fit, draws)] + [
        _Side(Fit.of_map(idata, mode), draws) for _ in {"slab"} & set(idata.children)
    ]
    starts = range(0, len(new.persons), CHUNK)

    def tasks() -> Iterator[tuple[Any, ...]]:
        for first, seed in zip(starts, seeds(random_seed, len(starts)), strict=True):
            some: Responses = new.of_persons(np.arange(first, min(first + CHUNK, len(new.persons))))
            terms = Terms(fit.data, description.formula, description.traits, some.person_info)
            structure = terms.structure(fit.design.structure.inner)
            scaling = fit.design.centre, fit.design.unit
            design = description.design(
                replace(some, person_info=some.person_info[[]]), scaling, structure
            )
            given = [side.for_persons(terms, len(some.persons)) for side in sides]
            yield (
                design,
                given,
                description.ndim,
                seed,
                sides[0].pull,
                fit.placed_items,
                fit.traits,
                ci_prob,
            )

    parts = in_order(
        _score_chunk, tasks(), len(starts), "Scoring", progressbar, cores=cores, scheduler=scheduler
    )
    ess = np.concatenate([part.pop("ess") for part in parts])
    table = with_answers(parts, new, fit)
    table.attrs["diagnostics"] = _diagnostics(ess[~np.isnan(ess)], len(sides[0].pull), fit)
    return table
