"""How the time of a gradient and peak memory grow with the observed cells; and a very wide table.

Run `scaling.py` for the first, and `scaling.py wide` for 50 persons by 10,000 items.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import alone, peak_gb, quiet_fit, timed

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget

# Persons, items, and the share of the cells that are filled.
SHAPES = [
    (1000, 100, 1.0),
    (10_000, 100, 1.0),
    (1000, 1000, 1.0),
    (1000, 1000, 0.02),
    (1000, 10_000, 0.02),
]


def measure(persons: int, items: int, filled: float) -> dict[str, float]:
    """Time the 2PL's gradient, and see how much memory a short fit adds."""
    quiet_fit(lp.lsirm2pl(lp.example().data), 1, draws=20, tune=20, chains=1)
    before = peak_gb()
    data = lp.simulate(
        "lsirm2pl", n_persons=persons, n_items=items, missing=1 - filled, random_seed=1
    ).data
    model = lp.lsirm2pl(data)
    density, point = (
        (target := ItemTarget(model)).density,
        np.random.default_rng(0).normal(0, 0.5, target.size),
    )
    seconds = min(timed(lambda: [density(point)[0] for _ in range(20)])[1] for _ in range(20)) / 20
    quiet_fit(model, 1, draws=20, tune=20, chains=1)
    return {
        "cells": len(data.value),
        "parameters": target.size,
        "ms a gradient": 1e3 * seconds,
        "ns a cell": 1e9 * seconds / len(data.value),
        "MB at the peak": 1e3 * peak_gb(),
        "MB added": 1e3 * (peak_gb() - before),
    }


def wide() -> None:
    """Go from a default fit to a report, on all cores."""
    simulated = lp.simulate("lsirm1pl", n_persons=50, n_items=10_000, random_seed=1)
    began = time.perf_counter()
    idata = quiet_fit(lp.lsirm1pl(lp.responses(simulated.data.to_frame())), 1, cores=None)
    print(
        f"fit: {(time.perf_counter() - began) / 60:.1f} minutes. {lp.diagnose(idata)}", flush=True
    )
    with tempfile.TemporaryDirectory() as folder:
        size = lp.report(idata, Path(folder) / "report.html").stat().st_size
    print(
        f"with a report of {size / 1e6:.1f} MB: {(time.perf_counter() - began) / 60:.1f} minutes, "
        f"{peak_gb():.1f} GB; gamma {float(idata['posterior/gamma'].mean()):.2f}, truth 1.5"
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["wide"]:
        wide()
    else:
        print(
            pd.DataFrame({shape: alone(measure, *shape) for shape in SHAPES}).T.round(2).to_string()
        )
