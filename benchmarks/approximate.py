"""The approximate method against NUTS on real tables, and against the truth on simulated ones.

Name the studies to run: real, coverage, large, million. Mean-field variational inference, the other
candidate, is measured beside it on the real tables.
"""

import sys
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import bfpt, in_parallel, peak_gb, quiet_fit, tdri_complete, timed
from scipy.spatial.distance import pdist

import lsirm_pymc as lp
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.results.saved import saved_record


def reading(idata: AnswerTable) -> tuple[float, np.ndarray]:
    """Give gamma and the item distances of a fit's first mode."""
    table = lp.effect_table(idata)
    return table.loc["gamma", "mean"], lp.item_distances(idata)["distance"].to_numpy()


def mean_field(model: Any, steps: int = 8000) -> tuple[float, np.ndarray]:
    """Fit independent normals by stochastic gradients (Adam), and read gamma and the distances."""
    target, rng = ItemTarget(model), np.random.default_rng(1)
    state = np.array([rng.normal(0, 0.3, target.size), np.full(target.size, -2.0)])
    first, second = np.zeros((2, *state.shape))
    for step in range(1, steps + 1):
        noise = rng.normal(size=target.size) * np.exp(state[1])
        pull = target.density(state[0] + noise)[1]
        gradient = np.array([pull, pull * noise + 1])
        first += 0.1 * (gradient - first)
        second += max(0.01, 1 / step) * (gradient**2 - second)
        state += 0.05 * (1 - step / steps) * first / (np.sqrt(second) + 1e-8)
    return float(np.exp(target.view(state[0], "gamma"))), pdist(target.view(state[0], "w"))


def real() -> None:
    """Set both candidates against default NUTS fits of the 1PL."""
    for name, table in (("TDRI", tdri_complete()), ("BFPT", bfpt())):
        model = lp.lsirm1pl(table)
        quiet_fit(model, 0, method="approximate", draws=20)  # compiling is no part of it
        exact, slow = timed(lambda m=model: quiet_fit(m, 1))
        gamma, distances = reading(exact)
        print(
            f"{name}, NUTS: {slow:.0f} s, gamma {gamma:.2f}, {len(lp.diagnose(exact).modes)} modes"
        )
        runs = {
            f"Langevin, seed {k}": lambda m=model, k=k: reading(
                quiet_fit(m, k, method="approximate")
            )
            for k in (1, 2, 3)
        }
        for method, run in (runs | {"mean field": lambda m=model: mean_field(m)}).items():
            (found, apart), seconds = timed(run)
            print(
                f"  {method}: {slow / seconds:.1f} times as quick, gamma {found / gamma - 1:+.1%}, "
                f"distances correlate {np.corrcoef(apart, distances)[0, 1]:.3f}",
                flush=True,
            )


def against_truth(simulated: Any, idata: AnswerTable) -> dict[str, float]:
    """Measure errors, and how often 90% intervals cover the truth."""
    truth, posterior = simulated.truth, idata["posterior"]
    items, pairs, persons = lp.item_table(idata), lp.item_distances(idata), lp.person_draws(idata)
    distances, theta = truth["gamma"] * pdist(truth["w"]), persons["theta"][..., :10_000]

    def covers(values: Any, low: Any, high: Any) -> float:
        return float(np.mean((low <= values) & (values <= high)))

    def rms(errors: Any) -> float:
        return float(np.sqrt(np.mean(errors**2)))

    ends, over = [0.05, 0.95], ["chain", "draw"]
    found = {
        "gamma": float(posterior["gamma"].mean()),
        "correlation": float(np.corrcoef(pairs["distance"], distances)[0, 1]),
        "error of beta": rms(items["beta"] - truth["beta"]),
        "error of distances": rms(pairs["distance"] - distances),
        "covers gamma": covers(truth["gamma"], *posterior["gamma"].quantile(ends).values),
        "covers beta": covers(truth["beta"], items["beta_lower"], items["beta_upper"]),
        "covers distances": covers(distances, pairs["distance_lower"], pairs["distance_upper"]),
        "covers theta": covers(truth["theta"][:10_000], *theta.quantile(ends, over).values),
    }
    if "alpha" in truth:
        found["error of alpha"] = rms(items["alpha"] - truth["alpha"])
        found["covers alpha"] = covers(truth["alpha"], items["alpha_lower"], items["alpha_upper"])
    return found


def one_table(task: tuple[int, int]) -> dict[str, float]:
    """Fit one simulated table of so many persons by 30 items."""
    persons, seed = task
    name = ("lsirm1pl", "lsirm2pl")[seed % 2]
    family = "graded" if persons > 5000 and seed % 4 > 1 else "binary"
    simulated = lp.simulate(name, n_persons=persons, n_items=30, family=family, random_seed=seed)
    idata = quiet_fit(lp.zoo[name](simulated.data), seed, method="approximate")
    return against_truth(simulated, idata) | {"on the marginal": saved_record(idata).on_marginal}


def coverage(persons: int) -> None:
    """Average over 20 simulated tables."""
    tables = in_parallel(one_table, [(persons, seed) for seed in range(20)])
    print(tables.mean().round(3).to_string())


def million() -> None:
    """Fit the 2PL to 10,000 and to 1,000,000 persons on the same 50 items, on all cores."""
    rows, items = {}, {}
    for persons in (10_000, 1_000_000):
        simulated = lp.simulate("lsirm2pl", n_persons=persons, n_items=50, random_seed=1, **items)
        items, began = {n: simulated.truth[n] for n in ("alpha", "beta", "w")}, time.perf_counter()
        idata = quiet_fit(lp.lsirm2pl(simulated.data), 1, method="approximate", cores=None)
        cost = {"minutes": (time.perf_counter() - began) / 60, "GB": peak_gb()}
        rows[persons] = cost | against_truth(simulated, idata)
        print(lp.diagnose(idata), flush=True)
    print(pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    studies = {
        "real": real,
        "coverage": partial(coverage, 5000),
        "large": partial(coverage, 100_000),
        "million": million,
    }
    for study in sys.argv[1:] or studies:
        studies[study]()
