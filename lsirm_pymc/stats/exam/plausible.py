"""`plausible_values`: draws of each person's trait, fit for secondary analysis.

A fit draws everyone towards one mean, which shrinks the differences between groups. So the persons'
prior is replaced by a regression on their background. Taking each posterior as normal for this
purpose alone, that changes its mean and covariance by Bayes' rule, and the fit's own draws are
moved and scaled to match.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from lsirm_pymc.core.aliases import Array, Labels, Seed
from lsirm_pymc.data.scoring import as_list, check_names
from lsirm_pymc.errors import DataError, DataWarning, listing, warn
from lsirm_pymc.kernel.marginal.placing import Placing
from lsirm_pymc.models.formula.person_terms import effects_on_persons
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.results.items.fit import ItemFit

_WARM_UP = 30
_BETWEEN_VALUES = 6  # iterations
_FEW_NUMBERS = 12  # a column with no more distinct values has a mean for each
_PERSONS_PER_LEVEL = 5
_FOLLOWS_SCORE = 0.5  # the share of a column's variance that the score explains


class _Persons(NamedTuple):
    """Each person's posterior mean and covariance of the traits, and `n` standardised draws."""

    mean: Array
    covariance: Array
    standard: Array


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("jab,...jb->...ja", matrices, vectors)


def _persons(fit: ItemFit, n: int, rng: np.random.Generator) -> _Persons:
    if fit.summarised:
        summary = fit.summary_of_data()
        traits = slice(fit.design.structure.n_traits)
        mean = summary.mean[:, traits].astype(float)
        covariance = summary.covariance[:, traits, traits].astype(float)
        return _Persons(mean, covariance, rng.normal(size=(n, *mean.shape)))
    theta = np.atleast_3d(fit.joint(max(1000, n), ["theta"])["theta"]).astype(float)
    if n > len(theta):
        raise ValueError(f"n={n} is more than the fit's {len(theta)} draws. Ask for fewer.")
    apart = theta - theta.mean(axis=0)
    covariance = np.einsum("sja,sjb->jab", apart, apart) / (len(theta) - 1)
    chosen = apart[rng.choice(len(theta), n, replace=False)]
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return _Persons(theta.mean(axis=0), covariance, _times(whitening, chosen))


def _coded(column: pd.Series) -> pd.DataFrame:
    """Give a number with a mark for its gaps, or an indicator for each level."""
    if column.dtype.kind in "iuf" and column.nunique() > _FEW_NUMBERS:
        standard = (column.astype(float) - column.mean()) / column.std()
        return pd.DataFrame({"value": standard.fillna(0), "gap": column.isna()}, dtype=float)
    return pd.get_dummies(column.astype(object), dummy_na=True, dtype="float32")


def _has_too_many_levels(column: pd.Series) -> bool:
    most = min(len(column) / _PERSONS_PER_LEVEL, 2e8 / len(column), 2000)
    return column.dtype.kind not in "iuf" and column.nunique() > max(most, 2)


def _follows_the_score(column: pd.Series, estimate: Array) -> bool:
    """Tell whether a column seems to be made of the answers, as a total or a pass mark is."""
    values = column.rank() if column.dtype.kind in "iuf" else _coded(column)
    values = pd.DataFrame(values).reset_index(drop=True)
    bins = pd.qcut(estimate, min(20, 1 + len(estimate) // 20), labels=False, duplicates="drop")
    explained = values.groupby(bins).transform("mean").var().sum()
    return bool(explained > _FOLLOWS_SCORE * values.var().sum())


def _background(info: pd.DataFrame, by: Labels | None, estimate: Array) -> list[str]:
    """Choose the columns to condition on."""
    if by is not None:
        names = list(map(str, as_list(by)))
        check_names("by", names, info.columns, "columns of person_info")
        if unfit := [name for name in names if _has_too_many_levels(info[name])]:
            raise DataError(f"{listing(unfit)} has too many levels. Merge some, or leave it out.")
        return names
    names = [x for x in info if info[x].nunique() > 1 and not _has_too_many_levels(info[x])]
    if scores := [name for name in names if _follows_the_score(info[name], estimate)]:
        warn(
            f"Not conditioned on, as they seem to be computed from the answers: {listing(scores)}. "
            "If they are not, name all columns with by=.",
            DataWarning,
        )
    return [name for name in names if name not in scores]


def _prior_moments(fit: ItemFit) -> tuple[Array, Array]:
    """Give each person's prior mean by trait, and their prior SD over the typical one."""
    structure = fit.design.structure
    terms = Terms(fit.data, fit.form)
    prior = effects_on_persons(terms, lambda name: fit[name].mean(axis=0, keepdims=True))
    prior = {name: x[0] for name, x in prior.items()}
    if fit.form.has_classes:
        prior |= {name: fit[name].mean(axis=0) for name in ("population_mean", "population_sd")}
    placing = Placing.of(structure, prior, len(fit.data.persons))
    mean, sd = (x[:, : structure.n_traits] for x in (placing.mean, placing.sd))
    return mean, sd / sd.mean(axis=0)


def _conditioned(persons: _Persons, x: Array, rng: np.random.Generator) -> Array:
    """Alternate between the persons and their regression on `x`, and give (value, person, trait).

    The persons' means are about the mean of their prior.
    """
    n_persons, n_traits = persons.mean.shape
    prior = persons.mean.T @ persons.mean / n_persons + persons.covariance.mean(axis=0)
    values, axes = np.linalg.eigh(np.linalg.inv(persons.covariance) - np.linalg.inv(prior))
    # A posterior that is wider than the prior tells nothing; taken as it is, it would repel.
    information = (axes * np.maximum(values, 0)[:, None]) @ axes.mT
    pull = _times(information + np.linalg.inv(prior), persons.mean)
    # Each coefficient has a normal prior with the SD of the residuals times 3.
    spread = np.linalg.inv(x.T @ x + np.eye(x.shape[1]) / 9)
    root_of_spread = np.linalg.cholesky(spread)

    fitted = np.zeros(persons.mean.shape)
    residual = prior
    kept: list[Array] = []
    for step in range(-_WARM_UP, _BETWEEN_VALUES * (len(persons.standard) - 1) + 1):
        covariance = np.linalg.inv(information + np.linalg.inv(residual))
        mean = _times(covariance, pull + fitted @ np.linalg.inv(residual))
        root = np.linalg.cholesky(covariance)
        if step >= 0 and step % _BETWEEN_VALUES == 0:
            kept.append(mean + _times(root, persons.standard[len(kept)]))
        theta = mean + _times(root, rng.normal(size=mean.shape))

        centre = spread @ (x.T @ theta)
        squares = theta.T @ theta - centre.T @ (x.T @ theta) + prior
        df = n_persons - x.shape[1] + n_traits + 2
        residual = np.atleast_2d(stats.invwishart.rvs(max(df, n_traits + 2), squares, 1, rng))
        noise = root_of_spread @ rng.normal(size=centre.shape) @ np.linalg.cholesky(residual).T
        fitted = x @ (centre + noise)
    return np.array(kept)


def plausible_values(
    idata: xr.DataTree, n: int = 10, *, by: Labels | None = None, random_seed: Seed = 0
) -> pd.DataFrame:
    """Draw `n` values of each person's theta, given their answers and their background.

    Estimates of persons are shrunk towards the mean, so their SD and their group differences are
    too small. Plausible values have neither fault. Run an analysis once with each, and pool the
    results by Rubin's rules.

    Parameters
    ----------
    idata : DataTree
    n : int
    by : list of str, optional
        The columns of `person_info` to condition on, by their main effects. Only relations with
        these are free of shrinkage. By default it is all that have five persons for each level, but
        for any that seem to be computed from the answers. Numbers with over 12 values enter
        linearly.
    random_seed : int or Generator

    Returns
    -------
    DataFrame
        By person: ``pv1``, ``pv2`` and so on, or with several traits ``pv1_NAME``.
        ``attrs["conditioned_on"]`` lists the columns.

    References
    ----------
    Mislevy (1991). Randomization-based inference about latent variables from complex samples.
    Psychometrika, 56, 177-196.

    Examples
    --------
    >>> values = lp.plausible_values(idata)
    >>> values.groupby(data.person_info["school"]).mean()
    """
    if not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"n={n!r} must be a whole number from 1 up.")
    fit = ItemFit(idata).exact("plausible_values")
    if fit.everyone is not None:
        raise ValueError(
            "This fit was read in parts, and holds only some persons' answers. Read the table "
            "whole, and fit it with method='approximate'."
        )
    # A stream of its own, since simulated persons may have been drawn with the same seed.
    (rng,) = np.random.default_rng(random_seed).spawn(1)
    persons = _persons(fit, n, rng)
    info = fit.data.person_info
    if fit.data.wave_columns:
        info = info.drop(columns=fit.data.wave_columns[0])  # the ids
    names = _background(info, by, persons.mean[:, 0])
    if names:
        centre, spread = _prior_moments(fit)
        centre = centre + (persons.mean - centre).mean(axis=0)
        x = np.hstack([np.ones((len(info), 1)), *(_coded(info[name]) for name in names)])
        alike = persons._replace(
            mean=(persons.mean - centre) / spread,
            covariance=persons.covariance / (spread[:, :, None] * spread[:, None]),
        )
        values = centre + spread * _conditioned(alike, x[:, x.any(axis=0)], rng)
    else:
        values = persons.mean + _times(np.linalg.cholesky(persons.covariance), persons.standard)

    ends = [f"_{trait}" for trait in fit.traits] or [""]
    columns = {f"pv{k + 1}{end}": values[k, :, t] for t, end in enumerate(ends) for k in range(n)}
    table = pd.DataFrame(columns, fit.data.persons)
    table.attrs["conditioned_on"] = names
    return table
