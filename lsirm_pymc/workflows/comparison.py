"""Comparing fits to the same data by how well they predict it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData

from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError
from lsirm_pymc.inference.fit import fit
from lsirm_pymc.models.irt.factories import item_model
from lsirm_pymc.results.by_person import check_by
from lsirm_pymc.results.posterior import Fit
from lsirm_pymc.stats.compare.criteria import loo, waic
from lsirm_pymc.workflows.refits import kfold

_SLIGHT = 4.0  # a difference in elpd that means nothing, whatever its standard error
_CRITERIA: dict[str, Any] = {"loo": loo, "waic": waic, "kfold": kfold}


def _cells(idata: xr.DataTree) -> pd.DataFrame:
    """List a fit's cells, sorted by name, each indexed by its place in the fit."""
    design = Fit(idata, mode=None).exact("compare").design
    data = design.data
    columns = {
        "item": pd.Categorical(data.items).take(design.item),
        "person": pd.Categorical(data.persons.map(str)).take(design.person),
        "value": data.value[design.in_data],
        "discrete": design.discrete[design.item],
    }
    return pd.DataFrame(columns).sort_values(["item", "person"])


def _persons_by_name(idata: xr.DataTree) -> np.ndarray:
    """Give the order, by id, of the persons who gave an answer."""
    design = Fit(idata, mode=None).design
    return design.data.persons[np.unique(design.person)].map(str).argsort()


def ranking(results: Mapping[str, ELPDData]) -> pd.DataFrame:
    """Make ArviZ's table from results whose points match."""
    # ArviZ's stacking exponentiates each point, and a whole row's likelihood can underflow.
    best = np.max([result.elpd_i.values for result in results.values()], axis=0)
    lifted = {name: replace(x, elpd_i=x.elpd_i - best) for name, x in results.items()}
    return arviz_stats.compare(lifted, round_to="none")


def _check_alike(names: tuple[str, str], first: pd.DataFrame, other: pd.DataFrame) -> None:
    def differ(column: str) -> np.ndarray:
        return np.asarray(first[column]) != np.asarray(other[column])

    pair = f"{names[0]!r} and {names[1]!r}"
    if len(first) != len(other) or differ("item").any() or differ("person").any():
        raise DataError(
            f"{pair} were fitted to different cells ({len(first):,} and {len(other):,}). Fit both "
            "to the same persons and items."
        )
    if (changed := differ("value")).any():
        cell = first.iloc[changed.argmax()]
        raise DataError(
            f"{pair} were fitted to different data: {changed.sum():,} answers differ, such as that "
            f"of person {cell['person']} to {cell['item']}. Read the data once and use it for both."
        )
    if (mixed := differ("discrete")).any():
        raise DataError(
            f"One of {pair} gives {first['item'].iloc[mixed.argmax()]} a density and the other a "
            "probability, and these cannot be compared. Make it discrete or continuous in both."
        )


def compare(
    fits: Mapping[str, xr.DataTree], ic: str = "loo", *, by: str = "cell", **options: Any
) -> pd.DataFrame:
    """Rank fits to the same responses by their expected log predictive density.

    Parameters
    ----------
    fits : dict
        Name to fit.
    ic : {"loo", "waic", "kfold"}
    by : {"cell", "person"}
        What is predicted: an answer from the same person's others, or a new person's whole row.
        WAIC is by cell only.
    **options
        Passed to `loo`, `waic` or `kfold`.

    Returns
    -------
    DataFrame
        ArviZ's table, best model first. A difference ``elpd_diff`` is clear when it is above 4
        and several times its standard error ``dse``.

    Raises
    ------
    DataError
        If the fits differ in their cells or answers, or one has a density where another has a
        probability.
    """
    if ic not in _CRITERIA:
        raise ValueError(f"ic={ic!r} is unknown. Choose from {list(_CRITERIA)}.")
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError('compare needs a dict of two or more fits, as in {"2PL": a, "LSIRM": b}.')
    if check_by(by) == "person":
        if ic == "waic":
            raise ValueError('WAIC is by cell only. With by="person", choose ic="loo" or "kfold".')
        options["by"] = by
    cells = {name: _cells(idata) for name, idata in fits.items()}
    first = next(iter(fits))
    for name in fits:
        _check_alike((first, name), cells[first], cells[name])
    results = {}
    for name, idata in fits.items():
        result = _CRITERIA[ic](idata, **options)
        order = cells[name].index.to_numpy() if by == "cell" else _persons_by_name(idata)
        results[name] = replace(result, elpd_i=result.elpd_i[order])
    return ranking(results)


@dataclass(frozen=True, repr=False, eq=False)
class Dimensions:
    """The comparison `table` and the `fits`, both by ndim, and the `suggested` ndim.

    That is the smallest whose predictions are within two standard errors, or 4 points, of the best.
    """

    table: pd.DataFrame
    fits: dict[int, xr.DataTree]
    suggested: int

    def __repr__(self) -> str:
        shown = self.table[["elpd", "elpd_diff", "dse", "p"]].round(1)
        return f"{shown}\nSuggested: ndim = {self.suggested}"


def compare_dimensions(
    data: Any,
    ndims: Sequence[int] = (0, 1, 2, 3),
    *,
    model: str = "lsirm2pl",
    family: Any = None,
    priors: Any = None,
    traits: Any = None,
    formula: str | None = None,
    ic: str = "loo",
    **sampling: Any,
) -> Dimensions:
    """Fit a model with maps of several dimensions, and compare them.

    Parameters
    ----------
    data : Responses, DataFrame or array
    ndims : sequence of int
        0 is the model without a map.
    model : {"lsirm2pl", "lsirm1pl"}
    family, priors, traits, formula
        As for the model's factory.
    ic : {"loo", "waic", "kfold"}
    **sampling
        Passed to `fit`.

    Returns
    -------
    Dimensions
    """
    if model not in ("lsirm1pl", "lsirm2pl"):
        raise ValueError(f"model={model!r} has no map. Choose 'lsirm1pl' or 'lsirm2pl'.")
    data = as_responses(data)
    options = {"family": family, "priors": priors, "traits": traits, "formula": formula}
    plain = item_model(model.replace("lsirm", "irt"))
    models = {
        n: item_model(model)(data, ndim=n, **options) if n else plain(data, **options)
        for n in ndims
    }
    fits = {ndim: fit(built, **sampling) for ndim, built in models.items()}
    table = compare({str(ndim): idata for ndim, idata in fits.items()}, ic)
    table = table.set_axis(table.index.astype(int).rename("ndim"))
    return Dimensions(
        table,
        fits,
        int(table.index[-table["elpd_diff"] <= np.maximum(2 * table["dse"], _SLIGHT)].min()),
    )
