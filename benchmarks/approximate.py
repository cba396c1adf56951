"""The approximate method against NUTS on real tables, and against the truth on simulated ones.

Name the studies to run: real, coverage, coverage_100k, coverage_million, null, skewed, million,
peer. `million` also runs release 0.1.0 if LSIRM_RELEASE is a checkout of it, and `peer` needs
fast-mlsirm.
"""

import os
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

if "LSIRM_ONLY_RELEASE" in os.environ:
    sys.path.insert(0, os.environ["LSIRM_RELEASE"])

from common import alone, bfpt, in_parallel, peak_gb, quiet_fit, tdri_complete, timed
from scipy.spatial.distance import pdist

import lsirm_pymc as lp


def parameters(idata: Any) -> dict[str, np.ndarray]:
    """Give draws of the heaviest mode's beta, gamma and item distances, and any slopes."""
    draws = idata["mode_0" if "mode_0" in idata.children else "posterior"]
    names = [name for name in ("beta", "alpha", "gamma", "w") if name in draws]
    found = {name: np.concatenate(draws[name].values) for name in names}
    found["distances"] = found["gamma"][:, None] * np.array(list(map(pdist, found.pop("w"))))
    return found


def against_nuts(name: str) -> dict[str, Any]:
    """Fit the 1PL to a real table by both methods, pooling three runs of NUTS."""
    model = lp.lsirm1pl({"TDRI": tdri_complete, "BFPT": bfpt}[name]())
    runs, slow = timed(lambda: [parameters(quiet_fit(model, seed)) for seed in (1, 2, 3)])
    exact = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    ours, quick = timed(lambda: parameters(quiet_fit(model, 1, method="approximate")))
    shifts, ratios = (
        np.hstack([compare(ours[x], exact[x]) / exact[x].std(axis=0) for x in exact])
        for compare in (lambda a, b: a.mean(axis=0) - b.mean(axis=0), lambda a, _: a.std(axis=0))
    )
    return {
        "table": name,
        "times as quick": slow / len(runs) / quick,
        "RMS shift": np.sqrt(np.mean(shifts**2)),
        "largest shift": np.abs(shifts).max(),
        "lowest SD ratio": ratios.min(),
        "highest SD ratio": ratios.max(),
    }


def real() -> None:
    """Compare means, in posterior SDs, and SDs."""
    print(in_parallel(against_nuts, ["BFPT", "TDRI"]).round(2).to_string())


def against_truth(simulated: Any, idata: Any) -> dict[str, float]:
    """Measure errors, and how often 90% intervals cover the truth."""
    truth = simulated.truth | {"distances": simulated.truth["gamma"] * pdist(simulated.truth["w"])}
    found = {}
    for name, draws in parameters(idata).items():
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        found[f"covers {name}"] = float(np.mean((lower <= truth[name]) & (truth[name] <= upper)))
        found[f"error of {name}"] = float(np.sqrt(np.mean((draws.mean(0) - truth[name]) ** 2)))
        if name == "gamma":
            found["bias of gamma, in SDs"] = float((draws.mean() - truth[name]) / draws.std())
    return found


def one_table(case: tuple[int, int, int]) -> dict[str, float]:
    """Fit a simulated table. Seeds go through the 1PL and the 2PL, binary and graded."""
    persons, items, seed = case
    name = ("lsirm1pl", "lsirm2pl")[seed % 2]
    family = ("binary", "graded")[seed % 4 > 1]
    options = {"n_items": items, "family": family, "categories": 3, "random_seed": seed}
    simulated = lp.simulate(name, n_persons=persons, **options)
    idata = quiet_fit(lp.zoo[name](simulated.data), seed, method="approximate")
    found = {"persons": persons, "converged": lp.diagnose(idata).ok}
    return found | against_truth(simulated, idata)


def coverage(sizes: list[int], tables: int) -> None:
    """Average over tables of 20 items."""
    cases = [(persons, 20, seed) for persons in sizes for seed in range(tables)]
    print(in_parallel(one_table, cases).groupby("persons").mean().T.round(3).to_string())


def verdict(case: tuple[float, int]) -> dict[str, Any]:
    """Judge 100,000 x 20 answers with no map, whose trait has this skewness."""
    skewness, seed = case
    rng = np.random.default_rng([seed, 1])
    theta = rng.normal(size=100_000)
    if skewness:
        shape = 4 / skewness**2
        theta = np.sign(skewness) * (rng.gamma(shape, size=len(theta)) - shape) / np.sqrt(shape)
    data = lp.simulate(
        "irt2pl", n_persons=len(theta), n_items=20, theta=theta, random_seed=seed
    ).data
    row: dict[str, Any] = {"skewness": skewness}
    for trait_shape in ("normal", "estimated")[: 1 + bool(skewness)]:
        model = lp.lsirm2pl(data, gamma="spike_slab", trait_shape=trait_shape)
        found = lp.evidence(quiet_fit(model, seed, method="approximate"))
        row |= {trait_shape: found.verdict, f"log BF, {trait_shape}": found.log_bayes_factor}
    return row


def verdicts(cases: list[tuple[float, int]]) -> None:
    """List the verdicts."""
    print(in_parallel(verdict, cases).round(1).to_string())


def one_million(family: str) -> dict[str, float]:
    """Fit the 2PL to 1,000,000 x 50 on all cores, after a small fit that compiles it."""
    for persons in (20_000, 1_000_000):
        simulated = lp.simulate(
            "lsirm2pl", n_persons=persons, n_items=50, family=family, random_seed=1
        )
        model = lp.lsirm2pl(simulated.data)
        limit = 1 if persons < 1_000_000 else None
        began = time.perf_counter()
        idata = quiet_fit(model, 1, method="approximate", cores=None, max_time=limit)
    cost = {"seconds": time.perf_counter() - began, "GB": peak_gb()}
    return cost | against_truth(simulated, idata)


def million() -> None:
    """Time both families by the clock, and the release on the binary table."""
    rows = {family: alone(one_million, family) for family in ("binary", "graded")}
    if "LSIRM_RELEASE" in os.environ:
        print(pd.DataFrame(rows).round(3), flush=True)
        os.environ["LSIRM_ONLY_RELEASE"] = "1"
        rows["binary, 0.1.0"] = alone(one_million, "binary")
    print(pd.DataFrame(rows).round(3))


def peer() -> None:
    """Set time and recovered distances beside the marginal estimator of fast-mlsirm."""
    try:
        import fast_mlsirm
    except ImportError:
        print("fast-mlsirm is not installed.")
        return
    simulated = lp.simulate("lsirm2pl", n_persons=20_000, n_items=30, random_seed=1)
    truth = simulated.truth["gamma"] * pdist(simulated.truth["w"])

    def ours() -> np.ndarray:
        idata = quiet_fit(lp.lsirm2pl(simulated.data), 1, method="approximate", cores=None)
        return parameters(idata)["distances"].mean(axis=0)

    def theirs() -> np.ndarray:
        config = fast_mlsirm.FitConfig(estimator="mmle")
        found = fast_mlsirm.fit(simulated.data.to_array(), np.zeros(30, int), config).params
        return np.exp(found.tau) * pdist(found.zeta)

    ours()  # compiling is no part of it
    for name, run in (("lsirm_pymc", ours), (f"fast-mlsirm {fast_mlsirm.__version__}", theirs)):
        distances, seconds = timed(run)
        print(
            f"{name}: {seconds:.0f} s of processor time; distances correlate "
            f"{np.corrcoef(distances, truth)[0, 1]:.4f} with the truth, and are off by "
            f"{np.sqrt(np.mean((distances - truth) ** 2)):.3f}",
            flush=True,
        )


if __name__ == "__main__":
    studies = {
        "real": real,
        "coverage": partial(coverage, [5000], 20),
        "coverage_100k": partial(coverage, [100_000], 40),
        "coverage_million": partial(coverage, [1_000_000], 8),
        "null": partial(verdicts, [(0, seed) for seed in range(20)]),
        "skewed": partial(verdicts, [(-1.4, 1), (1.4, 2)]),
        "million": million,
        "peer": peer,
    }
    for study in sys.argv[1:] or studies:
        studies[study]()
