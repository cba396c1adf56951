"""How many axes `ndim="auto"` gives simulated maps; with `bfpt`, the clusters it finds there."""

import sys
import time
from typing import Any

import pymc as pm
from common import bfpt, in_parallel
from sklearn.metrics import adjusted_rand_score

import lsirm_pymc as lp
from lsirm_pymc.inference.evidence.axes import chosen_ndim, gains_by_axis, predictive
from lsirm_pymc.inference.fit import make_settings
from lsirm_pymc.stats.compare.findings import findings


def choose(case: tuple[int, int]) -> dict[str, Any]:
    """Choose the axes for a binary 2PL of 1,000 by 30 with gamma 1.5."""
    true, seed = case
    data = lp.simulate("lsirm2pl", n_persons=1000, n_items=30, ndim=true, random_seed=seed).data

    def model_with(ndim: int) -> pm.Model:
        return lp.lsirm2pl(data, ndim=ndim, gamma="spike_slab") if ndim else lp.irt2pl(data)

    settings, _ = make_settings(seed, 1)
    gains = gains_by_axis(lambda ndim, given: predictive(model_with(ndim), given), settings)
    shares = [round(gain.share, 3) for gain in gains]
    return {"true": true, "seed": seed, "chosen": chosen_ndim(gains), "shares": shares}


def five_traits() -> None:
    """Run the standard analysis on BFPT, and set its clusters against the traits."""
    began = time.perf_counter()
    idata = lp.analyse(bfpt(), random_seed=1, progressbar=False)["lsirm2pl"]
    print(f"{time.perf_counter() - began:.0f} s", findings(idata), lp.diagnose(idata), sep="\n")
    labels = lp.cluster_items(idata).labels
    print(f"Adjusted Rand index {adjusted_rand_score(labels.index.str[:3], labels):.2f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["bfpt"]:
        five_traits()
    else:
        rows = in_parallel(choose, [(true, 100 + k) for true in (2, 3, 4) for k in range(10)])
        print(rows.groupby("true")["chosen"].value_counts())
