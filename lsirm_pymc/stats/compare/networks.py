"""LOO, WAIC and model comparison over a network's ties."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.errors import DataError
from lsirm_pymc.families.base import NUMPY
from lsirm_pymc.results.network_fit import NetworkFit, is_network_fit
from lsirm_pymc.results.posterior import affordable
from lsirm_pymc.stats.compare.criteria import Block, loo_of, waic_of


def _with_ties(idata: xr.DataTree) -> NetworkFit:
    fit = NetworkFit(idata, None).exact("A comparison by LOO or WAIC")
    name = fit.description.name
    if fit.description.pseudo:
        raise DataError(
            f"{name} is a pseudo-likelihood, which uses each response more than once. Its fit "
            "cannot be compared with another model's; see gof."
        )
    if not fit.has_ties:
        raise DataError(
            f"{name} predicts whole rows of answers, so it cannot be compared by cell; see gof."
        )
    return fit


def _log_likelihood(idata: xr.DataTree) -> tuple[list[Block], int]:
    fit = _with_ties(idata)
    a, b = fit.network.cells
    sign = 1 - 2 * fit.network.ties[a, b]
    draws = affordable(len(a), 4e7, 400, 4000)
    values = np.vstack([-NUMPY.softplus(sign * eta[:, a, b]) for eta in fit.given_the_rest(draws)])
    parts = np.array_split(values, 1 + values.size // 500_000, axis=1)
    return [part.copy for part in parts], len(values)


def loo(idata: xr.DataTree, *, reff: float | None = None, by: str = "cell") -> Any:
    """Estimate how well a fit predicts each known tie from everything else."""
    if by != "cell":
        raise ValueError(f"by={by!r} is for item response fits. A network is predicted tie by tie.")
    blocks, draws = _log_likelihood(idata)
    remedy = "Hide some ties with lp.network(..., missing=), and score lp.predict on them."
    return loo_of(blocks, reff or 1.0, draws, remedy)


def waic(idata: xr.DataTree) -> Any:
    """Compute WAIC over the known ties."""
    return waic_of(*_log_likelihood(idata))


def _ties(fit: NetworkFit) -> pd.DataFrame:
    """List a fit's known ties, sorted by ids, each indexed by its place in the fit."""
    network = fit.network
    cells = fit.network.cells
    ids = np.array(network.persons.map(str))[np.array(cells)]
    a, b = ids if network.directed else np.sort(ids, axis=0)
    return pd.DataFrame({"a": a, "b": b, "tie": network.ties[cells]}).sort_values(["a", "b"])


def compare(fits: Mapping[str, xr.DataTree], ic: str = "loo", **options: Any) -> pd.DataFrame:
    """Rank fits to one network by how well they predict its ties."""
    ties = {name: _ties(_with_ties(idata)) for name, idata in fits.items() if is_network_fit(idata)}
    if len(ties) < max(len(fits), 2):
        raise DataError(
            "Network models are compared on their ties, with two or more that have them. To "
            "compare a joint model on its answers, pass lp.response_part(fit)."
        )
    if ic not in (criteria := {"loo": loo, "waic": waic}):
        raise ValueError(f"ic={ic!r} is not offered for networks. Choose from {list(criteria)}.")
    results = {}
    first = next(iter(ties))
    for name, cells in ties.items():
        if not np.array_equal(cells, ties[first]):
            raise DataError(
                f"{first!r} and {name!r} were fitted to different ties. Use one network for both."
            )
        result = criteria[ic](fits[name], **options)  # type: ignore[operator]
        results[name] = replace(result, elpd_i=result.elpd_i[cells.index.to_numpy()])
    return arviz_stats.compare(results, round_to="none")
