"""`school_table`: how each school's map and levels differ from the shared ones."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.distance import pdist, squareform

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.models.networks.hierarchical_dlsjm import Schools
from lsirm_pymc.results.intervals import CI_PROB, interval, noting_ci_prob
from lsirm_pymc.results.networks.fit import NetworkFit
from lsirm_pymc.results.opening import open_fit


@noting_ci_prob
def school_table(idata: xr.DataTree, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
    """Tabulate the schools of a hierarchical doubly latent space model.

    Parameters
    ----------
    idata : DataTree
        A fit of `hierarchical_dlsjm`.
    ci_prob : float

    Returns
    -------
    DataFrame
        Each school's number of persons ``n``, and its mean ``beta_shift`` from the shared betas.
        ``map_shift`` is the root mean square difference between its items' mean distances and the
        shared ones, and ``most_moved`` the item that adds most to that. They describe the schools,
        and test nothing.
    """
    fit = open_fit(idata)
    if not (isinstance(fit, NetworkFit) and fit.form.schools):
        raise ValueError(
            f"school_table takes a fit of hierarchical_dlsjm, and not of {fit.description.name}."
        )
    data = fit.responses
    schools = Schools(data, fit.form.schools)
    draws = fit.joint(400, ("w", "w_school"))

    def mean_distances(points: Array) -> Array:
        return squareform(np.mean([pdist(w) for w in points], axis=0))

    in_common = mean_distances(draws["w"])
    by_school = np.split(draws["w_school"], len(schools.names), axis=1)
    squares = np.array([(mean_distances(w) - in_common) ** 2 for w in by_school])
    shift = (fit["beta_school"] - fit["beta"][:, None]).mean(axis=2)
    columns = {
        "n": np.bincount(schools.school),
        **interval(shift, "beta_shift", ci_prob),
        "map_shift": np.sqrt(squares.sum(axis=2).mean(axis=1) / (len(data.items) - 1)),
        "most_moved": data.items[squares.sum(axis=2).argmax(axis=1)],
    }
    return fit.marked(pd.DataFrame(columns, pd.Index(schools.names, name=fit.form.schools)))
