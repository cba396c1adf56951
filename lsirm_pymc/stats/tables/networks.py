"""Summaries, tables and predictions of a network model's fit."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from lsirm_pymc.inference.diagnosis import diagnose
from lsirm_pymc.results.abilities import position_columns
from lsirm_pymc.results.network_fit import NetworkFit, response_part
from lsirm_pymc.results.posterior import CI_PROB, interval, with_info
from lsirm_pymc.stats.tables import parameters as item_tables
from lsirm_pymc.stats.tables import summary as item_summary

PSEUDO = (
    "This is a pseudo-likelihood: it uses each response more than once, so its intervals are not "
    "exact and it cannot be compared with other models."
)


def summary(idata: xr.DataTree, *, ci_prob: float = CI_PROB) -> item_summary.Summary:
    """Summarise a fit: its equations, data, effects and convergence."""
    fit = NetworkFit(idata)
    description = fit.description
    heading = [description.name + ", altered by the user" * fit.record["altered"]]
    heading += [f"  {equation}" for equation in description.equations] + [
        PSEUDO
    ] * description.pseudo
    heading += fit.network.describe() if fit.has_ties else []
    heading += fit.responses.describe() if "responses" in idata.children else []
    if fit.n_modes > 1:
        heading.append(f"The figures below are for {fit.mode_name}.")
    table = item_summary.parameters(idata, ci_prob).drop("tie_level", errors="ignore")
    for name in filter(
        fit.__contains__, ("eigenvalue", "cluster_weight", "cluster_sd", "block_probability")
    ):
        for label, draws in fit.entries(name).items():
            table.loc[label] = [*interval(draws, name, ci_prob).values(), draws.std()]
    return item_summary.Summary(
        tuple(heading), table, diagnose(idata), None, np.nan, float(fit.stats["lp"].max())
    )


def _columns(
    fit: NetworkFit, names: tuple[str, ...], points: str, ci_prob: float
) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name in filter(fit.__contains__, points):
        columns |= position_columns({name: fit[name]}, name)
    for name in filter(fit.__contains__, names):
        columns |= interval(fit[name], name, ci_prob)
    return columns


def _has_item_model(fit: NetworkFit) -> bool:
    return fit.description.items is not None and not fit.description.squared_responses


def person_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the persons' positions, effects, memberships and degrees."""
    fit = NetworkFit(idata, mode)
    if "edge" in fit:
        raise ValueError("An item network has no parameters of persons. See edge_table.")
    if _has_item_model(fit):
        table = item_tables.person_table(response_part(idata), ci_prob=ci_prob, mode=mode)
    else:
        columns = _columns(fit, ("sender", "receiver", "sociality", "theta"), "zuv", ci_prob)
        for name, kind in (("membership", "block"), ("cluster_probability", "cluster")):
            if name in fit:
                shares = fit[name].mean(axis=0)
                columns |= {kind: shares.argmax(axis=1) + 1} | {
                    f"{kind}_{k + 1}": x for k, x in enumerate(shares.T)
                }
        table = fit.marked(pd.DataFrame(columns, fit.persons.persons))
    if fit.has_ties:
        sides = {"out_degree": 1, "in_degree": 0} if fit.network.directed else {"degree": 1}
        table = table.assign(
            **{name: (fit.network.ties == 1).sum(axis=k) for name, k in sides.items()}
        )
    info = fit.persons.person_info
    joined = fit.responses.person_info.columns if _has_item_model(fit) else []
    return with_info(table, info.drop(columns=joined))


def item_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate the items' positions and parameters; in an item network, their strength."""
    fit = NetworkFit(idata, mode)
    data = fit.responses
    if _has_item_model(fit):
        return item_tables.item_table(response_part(idata), ci_prob=ci_prob, mode=mode)
    columns = _columns(fit, ("beta", "level"), "w", ci_prob)
    if "edge" in fit:
        columns |= interval(np.abs(fit["edge"]).sum(axis=2), "strength", ci_prob)
    return with_info(fit.marked(pd.DataFrame(columns, data.items)), data.item_info)


def edge_table(idata: xr.DataTree, *, ci_prob: float = 0.95) -> pd.DataFrame:
    """Tabulate the edges of an item network.

    Parameters
    ----------
    idata : DataTree
        A fit of `ggm` or `ising`.
    ci_prob : float

    Returns
    -------
    DataFrame
        Indexed by pair of items: the ``edge`` (a partial correlation, or a log odds ratio) with its
        interval, and whether that is ``clear`` of 0.
    """
    fit = NetworkFit(idata)
    if "edge" not in fit:
        raise ValueError(f"{fit.description.name} has no edges between items. Fit ggm or ising.")
    items = fit.responses.items
    a, b = np.triu_indices(len(items), 1)
    index = pd.MultiIndex.from_arrays([items[a], items[b]], names=["item_a", "item_b"])
    table = pd.DataFrame(interval(fit["edge"][:, a, b], "edge", ci_prob), index)
    return fit.marked(table.assign(clear=table["edge_lower"] * table["edge_upper"] > 0))


def predict(idata: xr.DataTree) -> pd.DataFrame:
    """Give the probability of each tie, missing ones too, from row to column."""
    fit = NetworkFit(idata, None)
    sums = [(expit(eta).sum(axis=0), len(eta)) for eta in fit.given_the_rest(2000)]
    table: Any = sum(total for total, _ in sums) / sum(count for _, count in sums)
    np.fill_diagonal(table, np.nan)
    return pd.DataFrame(table, fit.network.persons, fit.network.persons)
