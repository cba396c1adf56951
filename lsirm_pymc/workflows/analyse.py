"""The standard analysis: a model with and without the map, and what the two show."""

import json
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from lsirm_pymc.core.aliases import Array, FilePath
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.gaps import without_timed_out
from lsirm_pymc.data.responses import AnswerTable, Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import ConvergenceWarning, FitWarning
from lsirm_pymc.inference.diagnosis import diagnose
from lsirm_pymc.inference.evidence.axes import Gain, chosen_ndim, gains_by_axis, predictive
from lsirm_pymc.inference.evidence.guessing import Guessing, weigh_guessing
from lsirm_pymc.inference.fit import fit, make_settings, progress
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.options import FitOptions
from lsirm_pymc.models.irt.irt3pl import IRT3PL
from lsirm_pymc.models.irt.lsirm2pl import LSIRM2PL
from lsirm_pymc.models.irt.lsirm_rt import LSIRM_RT
from lsirm_pymc.models.irt.model import ItemModel, ModelOptions
from lsirm_pymc.models.irt.options import FamilyChoice, can_be_guessed, check_ndim, item_families
from lsirm_pymc.models.irt.population_options import Aspects, aspects_of
from lsirm_pymc.models.irt.trait_options import TraitChoice
from lsirm_pymc.models.registry import baseline_of, item_model
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.likelihood import predicts_persons
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.stats.checks.pairs import MOST_ITEMS
from lsirm_pymc.stats.compare.criteria import UNRELIABLE_SHARE, unreliable_share
from lsirm_pymc.stats.compare.evidence import map_is_the_times_alone, rivals_of
from lsirm_pymc.stats.compare.saved import SavedAnalysis
from lsirm_pymc.stats.exam.dependence import dependence_of
from lsirm_pymc.workflows.checkpoints import Checkpoints
from lsirm_pymc.workflows.comparison import compare

_COLUMNS = {"elpd": "elpd", "elpd_diff": "difference", "dse": "its SE", "p": "effective parameters"}
_MOST_CHEAP_CELLS = 150_000  # a larger table's choices rest on some of its persons
_MANY_PERSONS = 10_000
_MANY_ANSWERS = 1_000_000
_FEWEST_DRAWS = 100  # for a comparison
_FOLD_DRAWS = 250  # for each chain of a refit; a prediction needs far fewer than an interval


@dataclass(frozen=True, eq=False)
class _Models:
    """The model that was asked for, and its relatives with other axes or with guessing."""

    main: ItemModel
    data: Responses
    gamma: str | float
    options: ModelOptions
    maps: str = "shared"
    _predicted: dict[tuple[int, bool], Array] = field(default_factory=dict, init=False)

    def classical(self, guessing: bool) -> ItemModel:
        """Give the model without a map."""
        if not self.main.has_map:
            return self.main
        return IRT3PL if guessing and not self.main.timed else baseline_of(self.main)

    def build(self, ndim: int, guessing: bool = False) -> pm.Model:
        """Build the model with so many axes; 0 is the classical one."""
        floors = "estimated" if guessing else None
        if not ndim:
            options = self.options.copy()
            if self.main.has_map:
                options["differ"] = [
                    x for x in aspects_of(options.get("differ")) if x != "position"
                ]
            return self.classical(guessing)(self.data, guessing=floors, **options)
        return self.main(
            self.data, ndim=ndim, gamma=self.gamma, guessing=floors, maps=self.maps, **self.options
        )

    def predicted(self, ndim: int, settings: Settings, guessing: bool) -> Array:
        """Tell how well a cheap fit predicts each person."""
        if (ndim, guessing) not in self._predicted:
            self._predicted[ndim, guessing] = predictive(self.build(ndim, guessing), settings)
        return self._predicted[ndim, guessing]

    def made_cheap(self, rng: np.random.Generator) -> _Models:
        """Give the same models for few enough persons, at one wave each and in one population."""
        data = self.data.one_wave_each(rng) if self.data.wave_columns else self.data
        if len(data.value) > _MOST_CHEAP_CELLS or data.parts:
            data = data.sample(_MOST_CHEAP_CELLS * len(data.persons) // len(data.value), rng)
        options = self.options.copy()
        options.update({"groups": None, "position_formula": None, "differ": None})
        if options["omissions"] == "model":
            options["omissions"] = "ignore"
        return replace(self, data=data, options=options)

    def of_answers(self) -> _Models:
        """Give the same models without any times."""
        if not self.main.timed:
            return self
        return replace(self, main=LSIRM2PL, data=without_timed_out(self.data), maps="shared")

    @property
    def guessing_may_rival_map(self) -> bool:
        """Whether a verdict on the map must first rule out guessing."""
        if not (self.main.has_map and self.main.has_slopes and self.gamma == "spike_slab"):
            return False
        return can_be_guessed(item_families(self.data, self.options["family"]))


def model_for(data: Responses, asked: str | None = None) -> ItemModel:
    """Choose the model for a table, unless one was `asked` for."""
    return item_model(asked or (LSIRM2PL if data.times is None else LSIRM_RT).name)


def method_for(data: Responses, asked: str | None = None) -> tuple[str, str]:
    """Choose how to sample a table, unless that was `asked` for, and say why."""
    if asked not in (None, "auto"):
        return str(asked), "as asked"
    if data.parts:
        return "approximate", "as the table is read in parts"
    if len(data.persons) >= _MANY_PERSONS:
        return "approximate", f"as there are {_MANY_PERSONS:,} persons or more"
    if len(data.value) >= _MANY_ANSWERS:
        return "approximate", f"as there are {_MANY_ANSWERS:,} answers or more"
    return "nuts", f"as there are under {_MANY_PERSONS:,} persons and {_MANY_ANSWERS:,} answers"


class _Clock:
    """The time that an analysis has left."""

    def __init__(self, max_time: float | None) -> None:
        self._max_time = max_time
        self._started = time.monotonic()

    def share(self, share: float) -> float | None:
        """Give a share of it in seconds; None if there is no limit."""
        if not self._max_time:
            return self._max_time
        return max(1e-3, share * (self._max_time - time.monotonic() + self._started))


def _cheaply[R](choose: Callable[[Settings], R], seconds: float | None, sampling: FitOptions) -> R:
    """Make a choice between models that rests on cheap fits."""
    settings, _ = make_settings(sampling.get("random_seed"), sampling.get("cores"))
    with progress(sampling.get("progressbar", True)) as bar:
        return choose(replace(settings, deadline=time.monotonic() + (seconds or np.inf), bar=bar))


def _by_loo(fits: Mapping[str, xr.DataTree], by: str) -> pd.DataFrame | None:
    """Compare by LOO; None if Pareto k is too high for that."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", FitWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            return compare(fits, by=by)
        except FitWarning:
            return None


def _comparison(
    fits: Mapping[str, xr.DataTree], may_refit: bool, sampling: FitOptions
) -> SavedAnalysis:
    """Compare by the first that is reliable: LOO by cell, LOO by person, K-fold by cell."""

    def saved(table: pd.DataFrame, ic: str, by: str) -> SavedAnalysis:
        table = table.assign(dse=table.filter(["dse", "dse_persons"]).max(axis=1))
        rows = table[list(_COLUMNS)].rename(columns=_COLUMNS).to_dict("index")
        return {"ic": ic, "by": by, "comparison": rows}

    main = next(iter(fits.values()))
    summarised = any(ItemPosterior(idata).summarised for idata in fits.values())
    if not summarised and unreliable_share(main) < 2 * UNRELIABLE_SHARE:
        table = _by_loo(fits, "cell")
        if table is not None:
            return saved(table, "loo", "cell")
    if predicts_persons(ItemPosterior(main, mode=None)):
        table = _by_loo(fits, "person")
        if table is not None:
            return saved(table, "loo", "person")
    if not may_refit:
        return {}
    passed = ("tune", "chains", "cores", "random_seed", "progressbar")
    options = {name: value for name, value in sampling.items() if name in passed}
    draws = min(sampling.get("draws") or _FOLD_DRAWS, _FOLD_DRAWS)
    return saved(compare(fits, "kfold", by="cell", draws=draws, **options), "kfold", "cell")


def _compared(
    fits: Mapping[str, xr.DataTree], may_refit: bool, sampling: FitOptions
) -> SavedAnalysis:
    """Compare the fits, and remark on whatever stands in the way."""
    remarks = [
        f"The {name} fit in the comparison has not converged: {problems[0]}."
        for name in list(fits)[1:]
        if (problems := diagnose(fits[name]).problems)
    ]
    if any(idata["sample_stats/lp"].size < _FEWEST_DRAWS for idata in fits.values()):
        remarks.append(f"The models are not compared: that takes {_FEWEST_DRAWS} draws.")
        return {"remarks": remarks}
    comparison = _comparison(fits, may_refit, sampling)
    if not comparison:
        remarks.append(
            "The models are not compared, as LOO is unreliable on these draws. Allow more draws or "
            'time, or use compare(fits, ic="kfold").'
        )
    return comparison | {"remarks": remarks}


def without_map(fits: Mapping[str, xr.DataTree]) -> xr.DataTree | None:
    """Pick from what `analyse` gave the leading model less its map, if it has one."""
    return next(iter(list(fits.values())[1:]), None)


def analyse(
    data: AnswerTable,
    *,
    model: str | None = None,
    family: FamilyChoice = None,
    ndim: int | str = "auto",
    gamma: str | float | None = None,
    priors: Priors | str | None = None,
    traits: TraitChoice = None,
    formula: str | None = None,
    trait_shape: str = "normal",
    testlets: TraitChoice = None,
    groups: str | None = None,
    position_formula: str | None = None,
    differ: Aspects = None,
    repeats: bool = True,
    omissions: str = "ignore",
    maps: str = "auto",
    item_groups: str | None = None,
    max_time: float | None = None,
    checkpoints: FilePath | None = None,
    **sampling: Unpack[FitOptions],
) -> dict[str, xr.DataTree]:
    """Fit a model with and without the map, and compare them. This is what ``lsirm fit`` runs.

    Guessing alone can make a map. So if cheap fits show that it explains at least a quarter as much
    of binary answers as a map does, `lsirm2pl` gets ``guessing="estimated"``, and `irt3pl` joins
    the comparison. With many persons, slight guessing or a skewed trait does so too. If the fit of
    such a table finds that one explains half as much as the map, it is fitted again with that
    estimated.

    Parameters
    ----------
    data : Responses
    model : str, optional
        A key of `zoo`; by default ``"lsirm2pl"``, or ``"lsirm_rt"`` if the data have times.
    ndim : int or "auto"
        ``"auto"`` goes from 2 axes up to at most 6, while the next one improves the prediction of
        new persons clearly and by at least 8% of all that the map gains. A smaller gain
        counts only if the next axis brings none. Cheap fits decide that, on one wave of each
        person and without groups; with waves, no smaller gain counts.
    family, gamma, priors, traits, formula, trait_shape, testlets
        As for the model's factory, but `gamma` is "spike_slab" by default.
    groups, position_formula, differ, repeats, omissions
        Likewise.
    maps : {"auto", "shared", "separate"}
        With times, ``"auto"`` takes one map, and then two if the answers do not follow the times'.
    item_groups : str, optional
        The `groups` of `dependence_checks`, which the fit without a map is put to.
    max_time : float, optional
        Seconds for the choice of axes and all the fits together. A comparison that would need
        refits is then left out.
    checkpoints : path, optional
        A folder in which each fit is saved when it is done. A later call with the same data and
        options opens those in place of sampling again.
    **sampling
        Passed to `fit`. By default, the `method` is "approximate" from 10,000 persons or 1,000,000
        answers, and "nuts" below.

    Returns
    -------
    dict
        Model name to fit. The first is the one to read, and carries the comparison for `report`.
        That is LOO by cell or, where Pareto k is too high, LOO by person, or else K-fold, which
        waves do not get.

    Examples
    --------
    >>> fits = lp.analyse(lp.example().data, ndim=2, random_seed=1)
    >>> lp.report(fits["lsirm2pl"], "report.html")
    """
    clock = _Clock(max_time)
    data = as_responses(data, groups)
    main = model_for(data, model)
    sampling["method"], _ = method_for(data, sampling.get("method"))
    gamma = "spike_slab" if gamma is None else gamma
    options = ModelOptions(
        family=family,
        priors=priors,
        traits=traits,
        formula=formula,
        trait_shape=trait_shape,
        testlets=testlets,
        groups=groups,
        position_formula=position_formula,
        differ=differ,
        repeats=repeats,
        omissions=omissions,
    )
    models = _Models(main, data, gamma, options, "shared" if maps == "auto" else maps)
    cheap = models.made_cheap(np.random.default_rng(0))
    n_axes = check_ndim(ndim) if main.has_map and ndim != "auto" else 0
    if groups or position_formula or differ or data.wave_columns or omissions != "ignore":
        models.build(n_axes or 2 * main.has_map)  # so that a refusal comes before any cheap fit
    asked = {"model": main.name, "ndim": ndim, "gamma": gamma, "maps": maps, "max_time": max_time}
    steps = Checkpoints(checkpoints, data, {**asked, **options, **sampling})
    saved: SavedAnalysis = {}

    guessing = False
    if models.guessing_may_rival_map:
        of_answers = partial(weigh_guessing, cheap.of_answers().predicted)
        weigh = partial(_cheaply, of_answers, clock.share(0.1), sampling)
        saved["guessing"] = Guessing(*steps.value("guessing", weigh))
        guessing = saved["guessing"].matters
    if main.has_map and ndim == "auto":
        by_axis = partial(gains_by_axis, partial(cheap.predicted, guessing=guessing))
        rows = steps.value("axes", partial(_cheaply, by_axis, clock.share(0.25), sampling))
        saved["axes"] = [Gain(*row) for row in rows]
        n_axes = chosen_ndim(saved["axes"], len(data.waves) > 1)

    def fitted(name: str, ndim: int, guessing: bool, share: float) -> xr.DataTree:
        step = f"{name}_{options['trait_shape']}_{guessing}_{models.maps}"
        return steps.fit(
            step, lambda: fit(models.build(ndim, guessing), max_time=clock.share(share), **sampling)
        )

    with warnings.catch_warnings(action="ignore", category=FitWarning):  # each becomes a remark
        while True:
            fits = {main.name: fitted(main.name, n_axes, guessing, 0.75 if main.has_map else 1)}
            if maps == "auto" and map_is_the_times_alone(fits[main.name]):
                models = replace(models, maps="separate")
                continue
            if not (rivals := rivals_of(fits[main.name])):
                break
            if rivals[0] == "guessing":
                guessing = True
                saved.pop("guessing", None)
            else:
                options["trait_shape"] = "estimated"
        if guessing and not main.timed:
            fits[IRT3PL.name] = fitted(IRT3PL.name, 0, guessing=True, share=0.5)
        if main.has_map:
            baseline = baseline_of(main).name
            fits[baseline] = fitted(baseline, 0, guessing=guessing and main.timed, share=1)
            # Refits of waves would take several times as long as all the rest.
            may_refit = max_time is None and sampling["method"] == "nuts" and len(data.waves) < 2
            saved |= _compared(fits, may_refit, sampling)
        if models.maps == "separate" and maps == "auto":
            saved["remarks"].append(
                "The answers did not follow the times' map, so each has its own."
            )
        plain = ItemFit(without_map(fits) or fits[main.name], mode=None)
        if len(data.items) <= MOST_ITEMS:
            saved["dependence"] = dependence_of(plain, item_groups).saved()
    fits[main.name]["lsirm/analysis"] = xr.DataArray(np.array(json.dumps(saved), object))
    return fits
