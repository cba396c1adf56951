"""Speed as ratios: the fused likelihood against the plain PyMC graph and against lsirm12pl.

Every side has one core and is timed in processor seconds. ESS is the smallest bulk ESS among gamma,
sigma_theta, beta or the thresholds, and gamma times the item distances, over four chains.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import nutpie
import pandas as pd
from common import bfpt, bulk_ess, quiet_fit, scaled_distances, tdri_complete, timed

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.fit import make_settings
from lsirm_pymc.inference.routes import sample_target

TUNE, DRAWS = 300, 600
TABLES = {"binary": tdri_complete, "graded": lambda: bfpt().dropna().iloc[:700, :40].astype(int)}


def smallest_ess(posterior: Any) -> float:
    """Find the smallest bulk ESS of the compared quantities."""
    names = ("gamma", "sigma_theta", "threshold" if "threshold" in posterior else "beta")
    arrays = [scaled_distances(posterior), *(posterior[name].values for name in names)]
    return min(float(np.min(bulk_ess(array))) for array in arrays)


def gradients(model: Any, cells: int) -> None:
    """Time the whole log posterior and its gradient, the sides taking turns."""
    sides = {
        "plain": ItemTarget(model, fused=False),
        "fused": ItemTarget(model),
        "fused float64": ItemTarget(model, dtype="float64"),
    }
    point = np.random.default_rng(0).normal(0, 0.5, sides["plain"].size)
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(15):
        for name, target in sides.items():
            density = target.density
            seconds[name].append(timed(lambda f=density: [f(point) for _ in range(50)])[1] / 50)
    plain = np.median(seconds["plain"])
    for name, times in seconds.items():
        each = np.median(times)
        print(f"  gradient, {name}: {1e9 * each / cells:.1f} ns a cell, {plain / each:.1f} x plain")


def fused(model: Any, seed: int) -> dict[str, float]:
    """Run `fit`, and its search and chains again with nothing around them."""
    idata, whole = timed(lambda: quiet_fit(model, seed, draws=DRAWS, tune=TUNE))
    target, settings = ItemTarget(model), make_settings(seed, cores=1, draws=DRAWS, tune=TUNE)[0]
    _ = target.density
    seconds = timed(lambda: sample_target(target, settings))[1]
    return {"ess": smallest_ess(idata["posterior"]), "seconds": seconds, "whole": whole}


def plain(model: Any, seed: int) -> dict[str, float]:
    """Run nutpie on the model's own graph."""
    compiled, compiling = timed(lambda: nutpie.compile_pymc_model(model))
    options = {"draws": DRAWS, "tune": TUNE, "chains": 4, "cores": 1, "progress_bar": False}
    trace, seconds = timed(lambda: nutpie.sample(compiled, seed=seed, **options))
    return {
        "ess": smallest_ess(trace["posterior"]),
        "seconds": seconds,
        "whole": seconds + compiling,
    }


def peer_result(folder: Path) -> dict[str, float]:
    """Read what peer.R wrote."""
    chains = [pd.read_csv(folder / f"chain{k}.txt", sep=" ", header=None) for k in range(1, 5)]
    seconds = float((folder / "seconds.txt").read_text())
    return {"ess": float(bulk_ess(np.array(chains)).min()), "seconds": seconds, "whole": seconds}


def peer(
    table: pd.DataFrame, family: str, seed: int, iterations: int, ess: float
) -> dict[str, float]:
    """Run lsirm12pl, doubling its iterations until its ESS passes `ess`; time the last run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "table.csv", index=False)
        while True:
            words = [
                Path(__file__).with_name("peer.R"),
                folder / "table.csv",
                family,
                iterations,
                seed,
                folder,
            ]
            threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            subprocess.run(
                ["Rscript", *map(str, words)],
                check=True,
                stdout=subprocess.DEVNULL,
                env=os.environ | threads,
            )
            if (result := peer_result(folder))["ess"] > ess:
                return result
            iterations *= 2


def has_peer() -> bool:
    """Tell whether R has lsirm12pl."""
    command = ["Rscript", "-e", "library(lsirm12pl)"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def compare(family: str, options: argparse.Namespace) -> None:
    """Print the ratios for one table."""
    table = TABLES[family]()
    model = lp.lsirm1pl(table, priors="lsirm12pl")
    print(f"{family}, {table.shape[0]} x {table.shape[1]}", flush=True)
    gradients(model, table.size)
    runs = {
        "fused": lambda seed: fused(model, seed),
        "plain": lambda seed: plain(model, seed),
        "lsirm12pl": lambda seed: peer(
            table, family, seed, options.peer_iterations, options.peer_ess
        ),
    }
    rates = {}
    for side in options.sides:
        seeds = options.peer_seeds if side == "lsirm12pl" else options.seeds
        results = pd.DataFrame([runs[side](seed) for seed in range(1, seeds + 1)])
        rates[side] = results[["seconds", "whole"]].rdiv(results["ess"], axis=0).median()
        each = ", ".join(f"{run.ess:.0f} in {run.seconds:.0f} s" for run in results.itertuples())
        print(
            f"  ESS, {side}: {each}; median {rates[side]['seconds']:.3g} a second, "
            f"{rates[side]['whole']:.3g} for the whole call",
            flush=True,
        )
    for side in [side for side in rates if side != "fused" and "fused" in rates]:
        ratio = rates["fused"] / rates[side]
        print(
            f"  ESS a second: {ratio['seconds']:.0f} times {side}; "
            f"whole call {ratio['whole']:.0f} times"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument(
        "--sides",
        nargs="*",
        choices=["fused", "plain", "lsirm12pl"],
        default=["fused", "plain", "lsirm12pl"],
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=3)
    parser.add_argument("--peer-iterations", type=int, default=60_000, help="to start from")
    parser.add_argument("--peer-ess", type=float, default=100, help="that lsirm12pl must pass")
    arguments = parser.parse_args()
    if "lsirm12pl" in arguments.sides and not has_peer():
        print("lsirm12pl is not installed in R, so there is no ratio against it.")
        arguments.sides.remove("lsirm12pl")
    for name in arguments.tables:
        compare(name, arguments)
