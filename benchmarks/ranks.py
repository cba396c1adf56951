"""Simulation-based calibration: is the truth's rank among posterior draws uniform?

Truth and data come from the model's own prior predictive distribution, through the plain PyMC
graph; the posterior comes from `fit`. The priors are narrowed to keep the tables realistic.
Name families, or run all. About a third of the log speeds are censored.
"""

import sys
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
from common import in_parallel, quiet_fit
from scipy.stats import chisquare

import lsirm_pymc as lp
from lsirm_pymc.families import FAMILIES

REPLICATES, DRAWS, BINS = 60, 99, 5
PRIORS = lp.Priors(beta_mean=(0, 1), beta_sd=1, sigma_theta=1, gamma=(0, 0.5), gap=(0, 0.5))


@cache
def prior_of(family: str) -> tuple[pm.Model, Any]:
    """Build a model of 30 persons by 6 items, and draw from its prior."""
    data = lp.simulate(
        "lsirm1pl", n_persons=30, n_items=6, family=family, categories=3, random_seed=0
    ).data
    model = lp.lsirm1pl(data, priors=PRIORS)
    if family == "log_speed":
        model = pm.do(model, {"floor": np.full(6, -0.7)})
    names = ["gamma", "beta", "w", "y"]
    drawn = pm.draw(
        [model[name] for name in names],
        REPLICATES,
        random_seed=list(FAMILIES).index(family),
        mode="FAST_COMPILE",
    )
    return model, dict(zip(names, drawn, strict=True))


def quantities(values: Any) -> dict[str, np.ndarray]:
    """Pick gamma, one beta and one item distance."""
    w = np.asarray(values["w"])
    return {
        "gamma": np.asarray(values["gamma"]),
        "beta": np.asarray(values["beta"])[..., 0],
        "distance": np.linalg.norm(w[..., 0, :] - w[..., 1, :], axis=-1),
    }


def rank(case: tuple[str, int]) -> dict[str, Any]:
    """Fit one prior draw's data, and rank its truth among thinned draws."""
    family, k = case
    model, prior = prior_of(family)
    idata = quiet_fit(pm.observe(model, {"y": prior["y"][k]}), k, draws=4 * DRAWS, chains=1)
    truth, draws = quantities(prior), quantities(idata["posterior"])
    return {"family": family} | {
        name: int((x[0, ::4] < truth[name][k]).sum()) for name, x in draws.items()
    }


if __name__ == "__main__":
    families = sys.argv[1:] or FAMILIES
    ranks = in_parallel(rank, [(family, k) for family in families for k in range(REPLICATES)])
    for family, table in ranks.groupby("family", sort=False):
        for name in table.columns[1:]:
            counts = np.bincount(table[name] * BINS // (DRAWS + 1), minlength=BINS)
            print(f"{family:15} {name:9} {counts}  chi-square p = {chisquare(counts).pvalue:.2f}")
