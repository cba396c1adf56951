"""Posterior predictive checks of network models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from lsirm_pymc.families.base import NUMPY
from lsirm_pymc.models.networks.item_networks import standardised
from lsirm_pymc.models.networks.joint import binary_table
from lsirm_pymc.models.networks.logits import draw_ties, squares
from lsirm_pymc.results.network_fit import NetworkFit, response_part
from lsirm_pymc.stats.checks import gof as item_gof
from lsirm_pymc.stats.checks.pairs import LEVEL, check_table, joined

type Array = np.ndarray

_SWEEPS = 30  # of Gibbs sampling, from the observed table to a replicate


@dataclass(frozen=True, repr=False, eq=False)
class NetworkChecks:
    """Predictive checks of a network model, in tables like those of an item response model's.

    Attributes
    ----------
    statistics : DataFrame
        For ties: density, the SDs of the degrees, reciprocity and transitivity. For `dlsjm`, the
        density of each item's network; for an item network, the items' correlations.
    degrees : dict of DataFrame
        The share of persons with each degree.
    responses : GoodnessOfFit or None
        The checks of a joint model's answers.
    """

    statistics: pd.DataFrame
    degrees: dict[str, pd.DataFrame]
    responses: Any = None

    def __repr__(self) -> str:
        table = self.statistics
        shown = table if len(table) <= 10 else table[table["flagged"]].head(10)
        head = (
            f"Posterior predictive checks: {table['flagged'].sum()} of {len(table)} flagged, where "
            f"a model that fits gives up to {LEVEL:.0%}."
        )
        blocks = [head, shown.round(3).to_string() if len(shown) else None, self.responses]
        return "\n".join(str(block) for block in blocks if block)


def tie_statistics(
    x: Array, known: Array, directed: bool
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Measure (draw, person, person) ties on the `known` pairs; and count the persons by degree."""
    x = (x * known).astype("f4")
    reverse = known.T

    def share(part: Array, whole: Array) -> Array:
        return part.sum(axis=(1, 2)) / np.maximum(whole.sum(axis=(1, 2)), 1)

    degrees = (
        {"out-degree": x.sum(axis=2), "in-degree": x.sum(axis=1)}
        if directed
        else {"degree": x.sum(axis=2)}
    )
    found = {"density": share(x, known[None])} | {
        f"SD of {name}": d.std(axis=1) for name, d in degrees.items()
    }
    if directed:
        found["reciprocity"] = share(x * x.swapaxes(1, 2), x * reverse)
    found["transitivity"] = share((paths := x @ x) * x, paths * known)
    counts = {
        name: np.array([np.bincount(row, minlength=len(known)) for row in d.astype(int)])
        for name, d in degrees.items()
    }
    return found, {name: count / len(known) for name, count in counts.items()}


def _of_ties(
    fit: NetworkFit, draws: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    network = fit.network
    known = ~np.isnan(network.ties)

    def replicate(eta: Array, values: dict[str, Array]) -> tuple[Array, ...]:
        x = draw_ties(NUMPY, eta, values, rng.random(eta.shape), len(known))
        x = x if network.directed else np.triu(x) | np.triu(x).swapaxes(1, 2)
        found, counts = tie_statistics(x, known, network.directed)
        return np.transpose(list(found.values())), *counts.values()

    replicated, *spreads = joined(replicate(*batch) for batch in fit.logits(draws))
    found, counts = tie_statistics((network.ties == 1)[None], known, network.directed)
    degrees = {
        name: check_table(seen, drawn, pd.RangeIndex(len(known), name=name)).iloc[
            : 1 + np.flatnonzero(seen[0] + drawn.mean(axis=0) > 1e-3)[-1]
        ]
        for (name, seen), drawn in zip(counts.items(), spreads, strict=True)
    }
    return check_table(np.transpose(list(found.values())), replicated, pd.Index(found)), degrees


def _of_products(fit: NetworkFit, chosen: Array, rng: np.random.Generator) -> pd.DataFrame:
    table = binary_table(fit.responses, "dlsjm")
    a, b = np.triu_indices(len(table), 1)
    products = table[a] * table[b]
    known = ~np.isnan(products)
    replicated = []
    for z, beta in zip(fit["z"][chosen], fit["beta"][chosen], strict=True):
        chance = expit(beta - np.sqrt(squares(z, z.shape[1])[a, b])[:, None])
        replicated.append((rng.random(chance.shape) < chance).mean(axis=0, where=known))
    return check_table(
        np.nanmean(products, axis=0)[None], np.array(replicated), fit.responses.items
    )


def gibbs(start: Array, level: Array, edge: Array, sweeps: int, rng: np.random.Generator) -> Array:
    """Draw a table from an Ising model."""
    table = start.astype(float)
    for item in np.tile(np.arange(len(level)), sweeps):
        table[:, item] = rng.logistic(size=len(table)) < level[item] + table @ edge[item]
    return table


def _of_items(fit: NetworkFit, chosen: Array, rng: np.random.Generator) -> pd.DataFrame:
    data = fit.responses
    normal = fit.description.name == "ggm"
    table = standardised(data) if normal else binary_table(data, "ising")
    (a, b) = np.triu_indices(len(data.items), 1)
    level = fit["level"]
    edge = fit["edge"]

    def correlations(values: Array) -> Array:
        return pd.DataFrame(values + 0 * table).corr().to_numpy()[a, b]

    def replicate(k: int) -> Array:
        if not normal:
            return gibbs(table, level[k], edge[k], _SWEEPS, rng)
        return rng.multivariate_normal(
            level[k], np.linalg.inv(np.eye(len(edge[k])) - edge[k]), len(table)
        )

    replicated = np.array([correlations(replicate(k)) for k in chosen])
    index = pd.MultiIndex.from_arrays([data.items[a], data.items[b]], names=["item_a", "item_b"])
    known = np.isfinite(observed := correlations(table))
    return check_table(observed[None, known], np.nan_to_num(replicated[:, known]), index[known])


def gof(idata: xr.DataTree, *, draws: int = 300, random_seed: Any = 0) -> NetworkChecks:
    """Check a network model's fit against data replicated from it, with the same gaps."""
    fit = NetworkFit(idata, None).exact("gof")
    rng = np.random.default_rng(random_seed)
    if draws < 1:
        raise ValueError(f"draws={draws} must be 1 or more.")
    if not fit.has_ties:
        chosen = rng.permutation(fit.stats["lp"].size)[:draws]
        return NetworkChecks((_of_items if "edge" in fit else _of_products)(fit, chosen, rng), {})
    answers = fit.description.items and item_gof.gof(
        response_part(idata), draws=draws, random_seed=rng
    )
    return NetworkChecks(*_of_ties(fit, draws, rng), answers)
