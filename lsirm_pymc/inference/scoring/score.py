"""`score`: traits and positions of new persons, given a fit's items."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from lsirm_pymc.core.aliases import Array, Draws, FilePath, Seed
from lsirm_pymc.data.matching import matched
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.errors import DataWarning, FitWarning, warn
from lsirm_pymc.inference.scoring.persons import sample_persons
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.outcomes import Outcome
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.kernel.structure import OF_PERSONS
from lsirm_pymc.models.formula.person_terms import effects_on_persons
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.models.outcomes import as_fitted, outcomes_of
from lsirm_pymc.results.intervals import CI_PROB, noting_ci_prob, position_columns
from lsirm_pymc.results.items.abilities import AbilityScale, person_columns
from lsirm_pymc.results.items.outcomes import outcome_columns, outcome_scales
from lsirm_pymc.results.items.person_table import fitted_abilities, with_answers
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.results.posterior import Posterior
from lsirm_pymc.workers import Scheduler, Task, in_order, seeds

CHUNK = 4000  # persons
_DIAGNOSED = 200  # persons in each chunk
_FEWEST_FOR_ESS = 8
_LEAST_ESS = 50


class _Calibration:
    """The draws that scoring takes from a fit: of the items, and of the persons' prior."""

    def __init__(self, fit: ItemPosterior, most: int) -> None:
        self._fit = fit
        self._most = most
        self.scale = AbilityScale.of(fit, fit.predictor(most))
        self.count = len(self.scale.item_penalties)
        prior = fit.trait_prior(most, "score")
        of_items = [name for name in fit.description.inputs if name not in OF_PERSONS]
        of_items += [name for outcome in fit.outcomes for name in outcome.of_population]
        self._draws = fit.joint(most, of_items) | prior
        self.outcome_scales = outcome_scales(fit, most)
        if "theta_mean" in prior:
            if fit.form.formula is None and np.ptp(prior["theta_mean"], axis=1).any():
                raise ValueError(
                    "This model gives each person a prior mean of their own, which is not known "
                    "for new persons. Fit them with the others, or state the means with formula=."
                )
            # A formula's effects take the place of this common mean.
            self._draws["theta_mean"] = prior["theta_mean"][:, :1]

    def for_persons(self, terms: Terms) -> dict[str, Array]:
        """Add what the covariates and groups say of these persons."""
        effects = effects_on_persons(terms, lambda name: self._fit.joint(self._most, [name])[name])
        population = terms.population
        if population.group is not None and population.group.max() == len(population.groups):
            return _with_unknown_group(self._draws, population.shares) | effects
        return self._draws | effects


def _with_unknown_group(draws: Draws, shares: Array) -> dict[str, Array]:
    """Add a last group that is like all the others together."""

    def average(by_group: Array) -> Array:
        return np.average(by_group, axis=1, weights=shares, keepdims=True)

    mean = average(draws["population_mean"])
    variance = average(draws["population_sd"] ** 2 + (draws["population_mean"] - mean) ** 2)
    of_persons = {"population_mean": mean, "population_sd": np.sqrt(variance)}
    for trait in ("speed", "answering"):
        if (means := draws.get(f"{trait}_group_mean")) is not None:
            variance = average(draws[f"{trait}_group_sd"] ** 2 + (means - average(means)) ** 2)
            of_persons[f"{trait}_group_mean"] = average(means)
            of_persons[f"{trait}_group_sd"] = np.sqrt(variance)
    if "population_position" in draws:
        of_persons["population_position"] = average(draws["population_position"])
    found = {name: np.concatenate([draws[name], x], axis=1) for name, x in of_persons.items()}
    for name, alike in {"alpha_ratio": 1.0, "beta_shift": 0.0, "w_shift": 0.0}.items():
        if name in draws:
            found[name] = np.insert(draws[name], len(shares), alike, axis=2)
    return {**draws, **found}


def _score_chunk(
    design: Design,
    outcomes: list[Outcome],
    sides: list[Draws],
    seed: int,
    scales: list[AbilityScale],
    ci_prob: float,
) -> dict[str, Array]:
    """Score some persons. Abilities come from the first of the `sides`, and z from the last.

    `scales` has that of the answers, and then those of the outcomes.
    """
    rng = np.random.default_rng(seed)
    found = [{**draws, **sample_persons(design, draws, rng, outcomes)} for draws in sides]
    columns = person_columns(Predictor(design, found[0]), slice(None), scales[0], ci_prob)
    if design.structure.ndim:
        columns |= position_columns(found[-1]["z"], "z")
    columns |= outcome_columns(outcomes, found[0], scales[1:], slice(None), ci_prob)
    theta = np.atleast_3d(found[0]["theta"])[:, :_DIAGNOSED]
    ess = np.full(len(design.data.persons), np.nan)
    if len(theta) >= _FEWEST_FOR_ESS:
        ess[: theta.shape[1]] = array_stats.ess(theta[None], chain_axis=0, draw_axis=1).min(axis=1)
    return columns | {"ess": ess}


def _diagnostics(ess: Array, draws: int, fit: Posterior) -> dict[str, float | bool]:
    """Sum up the effective sample sizes of theta, and warn if they are small."""
    low, median = np.quantile(ess, [0.05, 0.5]).tolist() if len(ess) else (0.0, 0.0)
    if low < _LEAST_ESS:
        warn(
            f"The scores are rough: one in twenty rests on {low:.0f} or fewer effective draws, of "
            f"{draws}. Raise draws=, if need be with a longer fit.",
            FitWarning,
        )
    return {
        "draws": draws,
        "ess_median": median,
        "ess_low": low,
        "fit_converged": fit.record.converged,
    }


@noting_ci_prob
def score(
    idata: xr.DataTree,
    new_data: AnswerTable | FilePath,
    *,
    draws: int = 400,
    ci_prob: float = CI_PROB,
    mode: int = 0,
    random_seed: Seed = 0,
    cores: int | None = None,
    scheduler: Scheduler = None,
    progressbar: bool = False,
    **reading: object,
) -> pd.DataFrame:
    """Estimate the traits and positions of new persons, in a fit's scale and orientation.

    The items' uncertainty carries over to the persons, and the new answers do not change the items.

    Parameters
    ----------
    idata : DataTree
    new_data : Responses, DataFrame or path
        Items are matched by name; any may be missing. For a fit with groups or waves, give those
        columns too. Among pooled groups, a person from an unknown one is taken to be like all.
        A fit of times or skips uses those of the new persons.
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
        The columns of `person_table`, with percentiles among the fit's persons.
        ``attrs["diagnostics"]`` has the median effective sample size
        of theta, its 5% quantile ``ess_low``, and whether the fit had converged.

    Warns
    -----
    FitWarning
        If ``ess_low`` is under 50.

    Examples
    --------
    >>> new_answers = lp.example().data.to_frame().head()
    >>> lp.score(idata, new_answers)[["ability", "ability_se"]]
    """
    fit = ItemPosterior(idata, mode)
    form = fit.form
    if "extra" in fit.description.inputs:
        raise ValueError("The extra= term is not known for new persons. Fit them with the others.")
    if draws < 1:
        raise ValueError(f"draws={draws} must be 1 or more.")
    sides = [_Calibration(fit, draws)]
    if "slab" in fit.record.runs:
        sides.append(_Calibration(ItemPosterior.of_map(idata, mode), draws))
    new = as_fitted(matched(new_data, fit.data, fit.design.categorical, **reading), form)
    if form.times and new.times is None:
        warn("The new data have no times, so only answers count. Name any with time=.", DataWarning)
    for item, family in enumerate(fit.design.families):
        family.check(new.items[item], np.unique(new.value[new.cells_of(item)]))
    scaling = fit.design.centre, fit.design.unit
    # A respondent's rows stay together.
    chunk_of_row = new.respondents[0] // (CHUNK // max(len(new.waves), 1))
    chunks = [np.flatnonzero(chunk_of_row == k) for k in range(chunk_of_row.max() + 1)]

    def tasks() -> Iterator[Task]:
        for rows, seed in zip(chunks, seeds(random_seed, len(chunks)), strict=True):
            some = new.of_persons(rows)
            terms = Terms(fit.data, form, some)
            structure = terms.structure(form.ndim, form.inner)
            answers = replace(some, person_info=some.person_info[[]], wave_columns=None)
            design = Design(answers, fit.design.families, structure, scaling)
            given = [side.for_persons(terms) for side in sides]
            scales = [sides[0].scale, *sides[0].outcome_scales]
            yield design, outcomes_of(answers, form, fit.data), given, seed, scales, ci_prob

    blocks = in_order(
        _score_chunk, tasks(), len(chunks), "Scoring", progressbar, cores=cores, scheduler=scheduler
    )
    order = np.argsort(np.concatenate(chunks))
    columns = {name: np.concatenate([block[name] for block in blocks])[order] for name in blocks[0]}
    ess = columns.pop("ess")
    table = with_answers([columns], new, fit, fitted_abilities(fit))
    table.attrs["diagnostics"] = _diagnostics(ess[~np.isnan(ess)], sides[0].count, fit)
    return table
