"""Whether seeds agree on a map's modes. Name studies, or run all."""

import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from common import in_parallel, quiet_fit, shared
from scipy.spatial.distance import pdist

import lsirm_pymc as lp
from lsirm_pymc.results.items.fit import ItemFit


def testlets(count: int) -> pd.DataFrame:
    """Simulate 800 persons on testlets of five binary items, whose effects have an SD of 2."""
    rng = np.random.default_rng(100 + count)
    eta = np.outer(rng.normal(size=800), rng.lognormal(0, 0.2, 5 * count))
    eta += np.repeat(rng.normal(0, 2, (800, count)), 5, axis=1) + rng.normal(0, 0.8, 5 * count)
    return pd.DataFrame((rng.logistic(size=eta.shape) < eta).astype(int)).add_prefix("q")


# Name: (table, model, seeds).
STUDIES = {
    "verbagg_2pl": (lambda: pd.read_csv(shared("data/verbagg_binary.csv")), lp.lsirm2pl, 10),
    "tdri_1pl": (lambda: pd.read_csv(shared("data/tdri.csv")), lp.lsirm1pl, 10),
    "testlets_4": (lambda: testlets(4), lp.lsirm2pl, 10),
    "testlets_5": (lambda: testlets(5), lp.lsirm2pl, 10),
    "testlets_6": (lambda: testlets(6), lp.lsirm2pl, 10),
    "tdri_2pl": (lambda: pd.read_csv(shared("data/tdri.csv")), lp.lsirm2pl, 5),
}


def fit_once(case: tuple[str, int]) -> dict[str, Any]:
    """Fit one study with one seed, under the defaults."""
    name, seed = case
    table, factory, _ = STUDIES[name]
    began = time.process_time()
    idata = quiet_fit(factory(table()), seed)
    found, sampled = lp.modes(idata, dropped=True), range(len(lp.modes(idata)))
    behind = found["log_mass"][0] - found["log_mass"]
    return {
        "study": name,
        "seed": seed,
        "seconds": round(time.process_time() - began),
        "converged": lp.diagnose(idata).ok,
        "log_mass": round(float(found["log_mass"][0]), 1),
        "gamma": [round(float(ItemFit(idata, k)["gamma"].mean()), 2) for k in sampled],
        "behind": [f"{x:.1f} ({e:.1f})" for x, e in zip(behind, found["mcse"], strict=True)],
        "distances": np.mean([pdist(w) for w in ItemFit(idata)["w"][::5]], axis=0),
    }


if __name__ == "__main__":
    names = sys.argv[1:] or list(STUDIES)
    rows = in_parallel(fit_once, [(x, seed + 1) for x in names for seed in range(STUDIES[x][2])])
    print(rows.drop(columns="distances").to_string(index=False))
    for name, study in rows.groupby("study"):
        lowest = np.corrcoef(list(study["distances"])).min()
        print(f"{name}: item distances of two seeds correlate at least {lowest:.3f}")
