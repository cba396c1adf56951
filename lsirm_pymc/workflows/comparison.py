"""Comparing fits to the same data by how well they predict it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Unpack

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError
from lsirm_pymc.inference.evidence.gains import gain_of, is_clear
from lsirm_pymc.inference.fit import fit
from lsirm_pymc.inference.options import TimedFitOptions
from lsirm_pymc.models.irt.model import ModelOptions
from lsirm_pymc.models.irt.options import FamilyChoice
from lsirm_pymc.models.irt.trait_options import TraitChoice
from lsirm_pymc.models.registry import baseline_of, item_model
from lsirm_pymc.results.fit import Fit, check_by
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.stats.compare.criteria import loo, waic
from lsirm_pymc.workflows.kfold import kfold

_CRITERIA: dict[str, Callable[..., ELPDData]] = {"loo": loo, "waic": waic, "kfold": kfold}


def ranking(results: Mapping[str, ELPDData], persons: Array | None = None) -> pd.DataFrame:
    """Make ArviZ's table from results whose points match; those may belong to `persons`."""
    # ArviZ's stacking exponentiates each point, and a whole row's likelihood can underflow.
    best = np.max([result.elpd_i.values for result in results.values()], axis=0)
    lifted = {name: replace(x, elpd_i=x.elpd_i - best) for name, x in results.items()}
    table = arviz_stats.compare(lifted, round_to="none")
    errors = table["dse"]
    if persons is not None:
        sums = [np.bincount(persons, results[name].elpd_i.values) for name in table.index]
        table["dse_persons"] = [gain_of(one - sums[0])[1] for one in sums]
        errors = np.maximum(errors, table["dse_persons"])
    behind = zip(-table["elpd_diff"], errors, strict=True)
    return table.assign(clearly_worse=[is_clear(gap, se) for gap, se in behind])


def _check_alike(pair: str, noun: str, first: pd.DataFrame, other: pd.DataFrame) -> None:
    """Refuse two lists of observations, sorted by their ids, that cannot be compared."""

    def differ(column: str) -> Array:
        return np.asarray(first[column]) != np.asarray(other[column])

    if len(first) != len(other) or differ("first").any() or differ("second").any():
        raise DataError(
            f"{pair} were fitted to different {noun}s ({len(first):,} and {len(other):,}). Fit "
            "both to the same data."
        )
    if (changed := differ("value")).any():
        example = first.iloc[changed.argmax()]
        raise DataError(
            f"{pair} were fitted to different data, in {changed.sum():,} of the {noun}s, such as "
            f"that of {example['first']} and {example['second']}. Read the data once and use it "
            "for both."
        )
    if (mixed := differ("discrete")).any():
        raise DataError(
            f"One of {pair} gives {first['first'].iloc[mixed.argmax()]} a density and the other a "
            "probability, and these cannot be compared. Make it discrete or continuous in both."
        )


def _have_the_same_answers(first: Fit, other: Fit) -> bool:
    """Tell quickly whether two fits have the same cells, in the same order and of the same kind."""
    if not (isinstance(first, ItemFit) and isinstance(other, ItemFit)):
        return False
    if first.outcomes or other.outcomes:
        return False
    a, b = (
        (
            *(fit.data.persons, fit.data.items, fit.data.person, fit.data.item, fit.data.value),
            *(fit.design.fitted, [family.discrete for family in fit.design.families]),
        )
        for fit in (first, other)
    )
    return all(map(np.array_equal, a, b, strict=True))


def _outcomes_in(fit: Fit) -> list[str]:
    return [outcome.name for outcome in fit.outcomes] if isinstance(fit, ItemFit) else []


def _check_comparable(fits: Mapping[str, Fit]) -> None:
    if all(_have_the_same_answers(a, b) for a, b in pairwise(fits.values())):
        return
    observations = {
        name: one.observations().sort_values(["first", "second"]) for name, one in fits.items()
    }
    first, *others = fits
    for name in others:
        pair = f"{first!r} and {name!r}"
        if fits[name].observation != fits[first].observation:
            raise DataError(
                f"One of {pair} predicts ties and the other answers. To compare a joint model on "
                "its answers, pass lp.response_part(fit)."
            )
        if _outcomes_in(fits[name]) != _outcomes_in(fits[first]):
            raise DataError(
                f"One of {pair} predicts times or skips that the other does not. To compare them "
                'on their answers, pass lp.outcome_part(fit, "answers").'
            )
        _check_alike(pair, fits[first].observation, observations[first], observations[name])


def compare(
    fits: Mapping[str, xr.DataTree], ic: str = "loo", *, by: str = "cell", **options: object
) -> pd.DataFrame:
    """Rank fits to the same answers or ties by their expected log predictive density.

    Parameters
    ----------
    fits : dict
        Name to fit.
    ic : {"loo", "waic", "kfold"}
    by : {"cell", "person"}
        What is predicted: an answer or tie from all the others, or a new person's whole row of
        answers. WAIC is by cell only.
    **options
        Passed to `loo`, `waic` or `kfold`.

    Returns
    -------
    DataFrame
        ArviZ's table, best model first, with further columns.

        ``elpd``, ``se``, ``p``
            The expected log predictive density, its standard error, and the effective number of
            parameters.
        ``elpd_diff``, ``dse``
            How far the model is behind the best, and the standard error of that.
        ``dse_persons``
            For answers by cell, that error with each person's cells taken together. ``dse`` treats
            them as independent, though all rest on one estimate of the person.
        ``clearly_worse``
            Whether it is behind by over 4 and by over twice the larger error. This is the column
            to judge by: among the models that are not, take the simplest.
        ``p_worse``
            A normal approximation to the chance that it is behind at all, by however little.
        ``diag_diff``, ``diag_elpd``
            ArviZ's remarks: that a difference is too small for ``p_worse`` to hold, and how many
            points have a high Pareto k. Past 1% of the points, `loo` warns.
        ``weight``
            Its share in the best mixture of all the predictions. That is no probability of the
            model: of two that predict alike, one may get all of it.

    Raises
    ------
    DataError
        If the fits differ in their cells or answers, or one has a density where another has a
        probability.

    Examples
    --------
    >>> lp.compare({"2PL": lp.fit(lp.irt2pl(data)), "LSIRM": lp.fit(lp.lsirm2pl(data))})
    """
    if ic not in _CRITERIA:
        raise ValueError(f"ic={ic!r} is unknown. Choose from {list(_CRITERIA)}.")
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError('compare needs a dict of two or more fits, as in {"2PL": a, "LSIRM": b}.')
    if check_by(by) == "person":
        if ic == "waic":
            raise ValueError('WAIC is by cell only. With by="person", choose ic="loo" or "kfold".')
        options["by"] = by
    opened = {name: open_fit(idata, mode=None).exact("compare") for name, idata in fits.items()}
    _check_comparable(opened)
    results = {}
    for name, idata in fits.items():
        result = _CRITERIA[ic](idata, **options)
        results[name] = replace(result, elpd_i=result.elpd_i[opened[name].units_in_order(by)])
    first = next(iter(opened.values()))
    if by == "cell" and isinstance(first, ItemFit):
        persons, _ = pd.factorize(first.observations()["second"])
        return ranking(results, persons[first.units_in_order(by)])
    return ranking(results)


@dataclass(frozen=True, repr=False, eq=False)
class Dimensions(Printed):
    """Maps with several numbers of axes, compared.

    Attributes
    ----------
    table : DataFrame
        What `compare` gives, by ndim.
    fits : dict
        By ndim.
    suggested : int
        The smallest ndim that predicts within two standard errors, or 4 points, of the best.
    """

    table: pd.DataFrame
    fits: dict[int, xr.DataTree]
    suggested: int

    def blocks(self) -> Sequence[Block]:
        shown = self.table.filter(["elpd", "elpd_diff", "dse", "dse_persons", "p"]).round(1)
        return [shown, f"Suggested: ndim = {self.suggested}"]


def compare_dimensions(
    data: AnswerTable,
    ndims: Sequence[int] = (0, 1, 2, 3),
    *,
    model: str = "lsirm2pl",
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    traits: TraitChoice = None,
    formula: str | None = None,
    groups: str | None = None,
    ic: str = "loo",
    **sampling: Unpack[TimedFitOptions],
) -> Dimensions:
    """Fit a model with maps of several dimensions, and compare them.

    Parameters
    ----------
    data : Responses, DataFrame or array
    ndims : sequence of int
        0 is the model without a map.
    model : str
        A key of `zoo`, for an item response model with a map.
    family, priors, traits, formula, groups
        As for the model's factory.
    ic : {"loo", "waic", "kfold"}
    **sampling
        Passed to `fit`.

    Returns
    -------
    Dimensions

    Examples
    --------
    >>> lp.compare_dimensions(lp.example().data, ndims=(0, 2)).suggested
    """
    with_map = item_model(model)
    if not with_map.has_map:
        raise ValueError(f"model={model!r} has no map. Choose 'lsirm1pl' or 'lsirm2pl'.")
    data = as_responses(data, groups)
    options = ModelOptions(
        family=family, priors=priors, traits=traits, formula=formula, groups=groups
    )
    models = {
        ndim: with_map(data, ndim=ndim, **options)
        if ndim
        else baseline_of(with_map)(data, **options)
        for ndim in ndims
    }
    fits = {ndim: fit(built, **sampling) for ndim, built in models.items()}
    by = "person" if any(ItemFit(idata).summarised for idata in fits.values()) else "cell"
    table = compare({str(ndim): idata for ndim, idata in fits.items()}, ic, by=by)
    table = table.set_axis(table.index.astype(int).rename("ndim"))
    return Dimensions(table, fits, int(table.index[~table["clearly_worse"]].min()))
