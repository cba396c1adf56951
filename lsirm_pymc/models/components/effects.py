"""The coefficients of a formula's terms, and correlations. Each runs inside a model's context."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from lsirm_pymc.families.base import Tensor
from lsirm_pymc.models.components.parts import shared
from lsirm_pymc.models.formula.terms import Term, Terms
from lsirm_pymc.priors import Priors


def lkj_root(name: str, size: int, shape: float) -> Tensor:
    """Add the Cholesky factor of a correlation matrix with an LKJ prior.

    It is built from partial correlations, which under that prior are independent and beta.
    """
    below = np.tril_indices(size, -1)
    beta = shape + (size - 2 - below[1]) / 2
    partial = 2 * pm.Beta(f"{name}_partial", beta, beta, shape=len(beta)) - 1
    place = np.zeros((size, size, len(beta)))  # masks compile far sooner than indexing does
    place[*below, np.arange(len(beta))] = 1
    left = ((place.cumsum(axis=1) - place) * pt.log1p(-(partial**2))).sum(axis=2)
    return (np.eye(size) + (place * partial).sum(axis=2)) * pt.exp(left / 2)


def correlation_root(name: str, labels: Sequence[str], shape: float) -> Tensor:
    """Add a labelled correlation matrix, and return its Cholesky factor."""
    dims = (f"{name}_a", f"{name}_b")
    root = lkj_root(name, len(labels), shape)
    pm.modelcontext(None).add_coords(dict.fromkeys(dims, labels))
    pm.Deterministic(f"{name}_correlation", root @ root.T, dims=dims)
    return root


def fixed_effects(terms: Terms, priors: Priors) -> Tensor:
    """Add the coefficients of the columns that do not vary by group."""
    raw = pm.Normal("effect_raw", 0, priors.effect, shape=len(terms.fixed.columns))
    return (shared("standardiser", terms.standardiser()) * raw).sum(axis=1)


def name_effects(terms: Terms, coefficients: Tensor, centre: Tensor, slope: Tensor) -> None:
    """Add `effect`: the coefficients, after the intercept at which every covariate is 0."""
    columns = terms.fixed.columns
    pm.modelcontext(None).add_coord("term", ["Intercept", *(x.name for x in columns)])
    on_trait = np.array([not x.item_name for x in columns], bool)
    means = np.array([terms.mean(x) for x in columns]) * pt.where(on_trait, slope, 1)
    intercept = centre - (means * coefficients).sum()
    pm.Deterministic("effect", pt.concatenate([intercept[None], coefficients]), dims="term")


def _testlet_spread(term: Term, scales: np.ndarray) -> Tensor:
    """Add SDs for each testlet, and repeat them for every person."""
    testlets = term.items.levels
    dim = f"{term.group}_testlet"
    names = [x.name for x in term.columns]
    labels = testlets if names == ["Intercept"] else [f"{a}:{b}" for a in testlets for b in names]
    pm.modelcontext(None).add_coord(dim, labels)
    spread = pm.HalfNormal(f"sigma_{term.group}", np.tile(scales, len(testlets)), dims=dim)
    place = np.arange(len(labels)).reshape(len(testlets), -1)
    return spread[shared("testlet", np.tile(place, (len(term.persons.levels), 1)))]


def varying_effects(term: Term, priors: Priors, easiness: Tensor = None) -> Tensor:
    """Add a term's coefficients by group. `easiness` is beta standardised, if that is first."""
    group = term.group
    names = [x.name for x in term.columns]
    dims = ("item" if group == "item" else f"{group}_level", f"{group}_term")
    pm.modelcontext(None).add_coords({dims[0]: term.levels, dims[1]: names})
    scales = priors.effect_sd / np.array([x.scale for x in term.columns])
    if term.testlets:
        spread = _testlet_spread(term, scales)
    else:
        spread = pm.HalfNormal(f"sigma_{group}", scales, dims=dims[1])
    unit = pm.Normal(f"{group}_raw", dims=dims)
    if term.with_beta:
        root = correlation_root(group, ["Intercept", *names], priors.correlation)
        unit = pt.concatenate([easiness[:, None], unit], axis=1) @ root[1:].T
    elif term.correlated and len(names) > 1:
        unit = unit @ correlation_root(group, names, priors.correlation).T
    return pm.Deterministic(f"{group}_effect", unit * spread, dims=dims)


def add_up(name: str, coefficients: Sequence[tuple[Term, Tensor]]) -> Tensor:
    """Sum what the terms contribute to one input, flattened; None if none does."""
    total = None
    for term, values in coefficients:
        if (matrix := term.maps.get(name)) is not None:
            row, column = (shared(name, index.astype("int64")) for index in matrix.coords)
            total = pt.zeros(shared(name, matrix.shape[0])) if total is None else total
            total = total[row].inc(values.ravel()[column] * shared(name, matrix.data))
    return total
