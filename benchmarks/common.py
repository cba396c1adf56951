"""What the benchmarks and studies share: the real data, and a few measures."""

import os
import resource
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

import lsirm_pymc as lp

SHARED = Path(os.environ.get("LSIRM_SHARED", Path(__file__).parents[2] / "shared"))
BFPT_REVERSED = [2, 4, 6, 8, 10, 11, 13, *range(15, 22), 23, 25, 27, 32, 34, 36, 42, 44, 46]

warnings.simplefilter("ignore", lp.DataWarning)


def shared(name: str) -> Path:
    """Locate a file of the real data or reference tables, which are not in the repository."""
    if not (SHARED / name).exists():
        sys.exit(f"{SHARED / name} is missing. Set LSIRM_SHARED to the folder that holds {name}.")
    return SHARED / name


def tdri_complete() -> pd.DataFrame:
    """Read the 726 complete rows of TDRI."""
    return pd.read_csv(shared("data/tdri.csv")).dropna().astype(int)


def bfpt() -> pd.DataFrame:
    """Read BFPT, with 0 as missing and its reverse-keyed items turned round."""
    table = pd.read_csv(shared("data/bfpt.csv.gz")).replace(0, np.nan)
    turned = table.columns[np.subtract(BFPT_REVERSED, 1)]
    return table.assign(**{name: 6 - table[name] for name in turned})


def scaled_distances(posterior: Any) -> np.ndarray:
    """Compute gamma times each item distance, as (chain, draw, pair)."""
    w, gamma = posterior["w"].values, posterior["gamma"].values
    a, b = np.triu_indices(w.shape[2], 1)
    return gamma[..., None] * np.linalg.norm(w[:, :, a] - w[:, :, b], axis=-1)


def bulk_ess(draws: np.ndarray) -> np.ndarray:
    """Compute the bulk ESS of (chain, draw, ...)."""
    return array_stats.ess(draws, chain_axis=0, draw_axis=1)


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    """Return a result and the processor seconds it took."""
    began = time.process_time()
    return run(), time.process_time() - began


def peak_gb() -> float:
    """Give the most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9


def alone(run: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, which has its own peak of memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run, *arguments).result()


def quiet_fit(model: Any, seed: int, **options: Any) -> xr.DataTree:
    """Fit on one core, without a progress bar or warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lp.FitWarning)
        return lp.fit(model, **{"random_seed": seed, "cores": 1, "progressbar": False} | options)


def in_parallel(run: Callable[[Any], dict[str, Any]], cases: Sequence[Any]) -> pd.DataFrame:
    """Run each case in one of LSIRM_JOBS processes (default: one a core), printing as they end."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    jobs, rows = int(os.environ.get("LSIRM_JOBS", os.cpu_count() or 1)), []
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for row in pool.map(run, cases):
            brief = {name: x for name, x in row.items() if not isinstance(x, np.ndarray)}
            print(brief, file=sys.stderr, flush=True)
            rows.append(row)
    return pd.DataFrame(rows)
