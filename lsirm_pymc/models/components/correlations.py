"""Correlations under the LKJ prior, built from partial correlations that are independent betas."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.declarations import declare, declare_prior


def lkj_root(name: str, size: int, shape: float) -> TensorVariable:
    """Add the Cholesky factor of a correlation matrix."""
    below = np.tril_indices(size, -1)
    beta = shape + (size - 2 - below[1]) / 2
    share = declare(pm.Beta(f"{name}_partial", beta, beta, shape=len(beta)), "latent")
    partial = 2 * share - 1
    place = np.zeros((size, size, len(beta)))  # masks compile far sooner than indexing does
    place[*below, np.arange(len(beta))] = 1
    earlier_in_row = place.cumsum(axis=1) - place
    log_variance_left = (earlier_in_row * pt.log1p(-(partial**2))).sum(axis=2)
    return (np.eye(size) + (place * partial).sum(axis=2)) * pt.exp(log_variance_left / 2)


def correlation_root(name: str, labels: Sequence[str], shape: float) -> TensorVariable:
    """Add a labelled correlation matrix, and return its Cholesky factor."""
    declare_prior(f"correlations ~ LKJ({shape:g})")
    root = lkj_root(name, len(labels), shape)
    dims = f"{name}_a", f"{name}_b"
    pm.modelcontext(None).add_coords(dict.fromkeys(dims, labels))
    declare(pm.Deterministic(f"{name}_correlation", root @ root.T, dims=dims), "population")
    return root


def one_correlation(name: str, shape: float) -> TensorVariable:
    """Add the correlation of two variables."""
    declare_prior(f"correlations ~ LKJ({shape:g})")
    share = declare(pm.Beta(f"{name}_partial", shape, shape, shape=1), "latent")
    return declare(pm.Deterministic(f"{name}_correlation", 2 * share[0] - 1), "population")
