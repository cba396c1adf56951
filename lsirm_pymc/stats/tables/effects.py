"""The table of effects, SDs, correlations and other parameters of the population."""

from itertools import compress

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import issymmetric

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.declarations import STRICTLY_JUDGED, Role
from lsirm_pymc.results.intervals import CI_PROB, interval, noting_ci_prob
from lsirm_pymc.results.posterior import Posterior


def entries_of(fit: Posterior, role: Role) -> dict[str, Array]:
    """Gather the draws of every entry of the variables that have a role."""
    names = [name for name in fit.names if fit.description.roles.get(name) == role]
    return {label: draws for name in names for label, draws in fit.entries(name).items()}


def population(fit: Posterior, *roles: Role) -> dict[str, Array]:
    """Gather the draws of gamma, the effects, and then the others that have these roles.

    A symmetric matrix is one of correlations, and gives only what lies above its diagonal.
    """
    names = [name for name in fit.names if fit.description.roles.get(name) in roles]
    found: dict[str, Array] = {}
    for name in sorted(names, key=lambda name: (name != "gamma", name != "effect")):
        entries = fit.entries(name)
        labels = fit.labels(name)
        if (
            len(labels) == 2
            and np.array_equal(labels[0], labels[1])
            and issymmetric(fit[name][0], atol=1e-9)
        ):
            above = ~np.tri(len(labels[0]), dtype=bool).ravel()
            entries = dict(compress(entries.items(), above))
        found |= entries
    return found


def tabulate_entries(fit: Posterior, entries: Draws, ci_prob: float) -> pd.DataFrame:
    """Give each entry's mean, interval and SD, and its scale if any has one."""
    rows = {
        name: [*interval(draws, name, ci_prob).values(), draws.std()]
        for name, draws in entries.items()
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=["mean", "lower", "upper", "sd"])
    scales = fit.description.scales
    if table.index.isin(scales).any():
        table["scale"] = [scales.get(name, "") for name in table.index]
    return table


@noting_ci_prob
def effect_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB, mode: int = 0) -> pd.DataFrame:
    """Tabulate a formula's effects, with the model's SDs, correlations and other scalars.

    Parameters
    ----------
    idata, ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by the names that `hypothesis` takes, with ``mean``, ``lower``, ``upper`` and
        ``sd``. Effects are in logits; under a 2PL, those of persons alone are on theta's scale.
        ``scale`` names any that are on a log or logit scale.

    Examples
    --------
    >>> explained = lp.fit(lp.irt1pl(lp.example().data, formula="true_cluster"))
    >>> lp.effect_table(explained)
    """
    fit = Posterior(idata, mode)
    table = tabulate_entries(fit, population(fit, *STRICTLY_JUDGED), ci_prob)
    return fit.marked(table.rename_axis("parameter"))
