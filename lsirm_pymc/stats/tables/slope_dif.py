"""Differences between groups in the items' slopes.

Each group is fitted alone. Its slopes are then all off by one factor, the SD of its trait, which
the anchor items cancel.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.results.intervals import interval
from lsirm_pymc.results.items.fit import ItemFit

LARGE_RATIO = 1.3
_SLOPE_SD = 1.0  # of log alpha
_DRAWS = 4000


def fit_alone(model: pm.Model, sample: Callable[[pm.Model], xr.DataTree]) -> ItemFit:
    """Fit one group. Its slopes are hardly pooled, which would flatten a small group's more."""
    if "alpha_sd" in model.named_vars:
        model = pm.do(model, {"alpha_sd": _SLOPE_SD})
    return ItemFit(sample(model))


def log_slopes(fit: ItemFit) -> Array:
    """Give a fixed number of draws of log alpha, in the answers' own units."""
    draws = np.log(fit["alpha"] * fit.design.unit)
    return draws[np.linspace(0, len(draws) - 1, _DRAWS).astype(int)]


def slope_ratios(
    apart: Array, traits: list[str], shared: Array, studied: Array, ci_prob: float
) -> pd.DataFrame:
    """Summarise two groups' difference in log slopes, for each `shared` item or the `studied`."""
    net = np.full(apart.shape, np.nan)
    for trait in set(traits):
        of_trait = np.array(traits) == trait
        if (anchors := of_trait & shared & ~studied).any():
            net[:, of_trait] = apart[:, of_trait] - np.median(apart[:, anchors], 1, keepdims=True)
    net = net[:, studied & shared].mean(axis=1, keepdims=True) if studied.any() else net[:, shared]
    logs = pd.DataFrame(interval(net, "slope_ratio", ci_prob))
    is_clear = logs["slope_ratio_lower"] * logs["slope_ratio_upper"] > 0
    is_large = logs["slope_ratio"].abs() >= np.log(LARGE_RATIO)
    return logs.apply(np.exp).assign(slope_flagged=is_clear & is_large)
