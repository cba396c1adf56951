"""`gof`: observed against replicated data, for a fit of any kind."""

from dataclasses import replace
from typing import cast

import numpy as np
import xarray as xr

from lsirm_pymc.core.aliases import Seed
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.parts import outcome_part, part_names
from lsirm_pymc.results.networks.answers import AnswerNetworkFit
from lsirm_pymc.results.networks.ties import TieFit
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.stats.checks.items import GoodnessOfFit, check_items
from lsirm_pymc.stats.checks.networks import NetworkChecks, check_answer_network, check_ties
from lsirm_pymc.stats.checks.pairs import to_check


def gof(
    idata: xr.DataTree, *, draws: int = 300, persons: int | None = None, random_seed: Seed = 0
) -> GoodnessOfFit | NetworkChecks:
    """Check a fit against data replicated from it, with the same persons, items and gaps.

    Parameters
    ----------
    idata : DataTree
    draws : int
    persons : int, optional
        As for `q3`.
    random_seed : int or Generator

    Returns
    -------
    GoodnessOfFit, or NetworkChecks for a network model

    References
    ----------
    Sinharay, Johnson and Stern (2006). Posterior predictive assessment of item response theory
    models. Applied Psychological Measurement, 30, 298-321.

    Examples
    --------
    >>> lp.gof(idata).pairs.query("flagged")
    """
    if draws < 1:
        raise ValueError(f"draws={draws} must be 1 or more.")
    rng = np.random.default_rng(random_seed)
    match open_fit(idata, mode=None).exact("gof"):
        case TieFit() as fit:
            return check_ties(fit, draws, rng)
        case AnswerNetworkFit() as fit:
            return check_answer_network(fit, draws, rng)
        case fit:
            some, note = to_check(cast(ItemFit, fit), persons, draws, rng)
            checked = check_items(some, draws, rng)
            parts = {x: ItemFit(outcome_part(idata, x), None) for x in part_names(some)[1:]}
            outcomes = {name: check_items(part, draws, rng) for name, part in parts.items()}
            return replace(checked, note=note, outcomes=outcomes)
