"""Where `lsirm fit --ndim 2` spends its seconds, on all cores. Name tables, or run all."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from common import alone, bfpt, peak_gb, shared

from lsirm_pymc import cli
from lsirm_pymc.inference import routes
from lsirm_pymc.internals import native
from lsirm_pymc.workflows import analyse as workflow
from lsirm_pymc.workflows import folder

TABLES = {
    "VerbAgg": lambda: pd.read_csv(shared("data/verbagg_binary.csv")),
    "TDRI": lambda: pd.read_csv(shared("data/tdri.csv")),
    "BFPT": bfpt,
}
STAGES = [
    (native.NativeFunction, "__init__", "Compiling"),  # partly within the stages below
    (routes, "search", "Searching for modes"),
    (routes, "trace_curve", "Tracing the evidence"),
    (routes, "sample_modes", "Sampling and weighing modes"),
    (routes, "levelled", "Levelling the evidence"),
    (routes, "_unweighed", "The model without a map"),
    (workflow, "_comparison", "LOO"),
    (folder, "write_results", "Tables and report"),
]


def profile(name: str) -> dict[str, float]:
    """Run the command on one table, with a clock around each stage."""
    seconds: Counter[str] = Counter()

    def clocked(function: Callable[..., Any], stage: str) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            began, result = time.perf_counter(), function(*args, **kwargs)
            seconds[stage] += time.perf_counter() - began
            return result

        return wrapper

    for owner, attribute, stage in STAGES:
        setattr(owner, attribute, clocked(getattr(owner, attribute), stage))
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import lsirm_pymc.workflows.folder"], check=True)
    seconds["Importing"] = time.perf_counter() - began
    with tempfile.TemporaryDirectory() as out:
        TABLES[name]().to_csv(path := Path(out) / "answers.csv", index=False)
        cli.main(["fit", str(path), "--out", out, "--ndim", "2", "--seed", "1", "--quiet"])
    total = time.perf_counter() - began
    return {**seconds, "Total": total, "GB": peak_gb()}


if __name__ == "__main__":
    print(pd.DataFrame({name: alone(profile, name) for name in sys.argv[1:] or TABLES}).round(1))
