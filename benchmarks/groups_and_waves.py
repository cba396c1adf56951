"""Groups and waves on real tables. Name the studies to run: gradients, real, figures."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
from common import in_parallel, quiet_fit, shared, timed

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget

CALM = [
    "calm",
    "secure",
    "at.ease",
    "rested",
    "comfortable",
    "confident",
    "relaxed",
    "content",
    "joyful",
    "pleasant",
]
TABLES: dict[str, tuple[str, str | None, dict[str, Any]]] = {
    "FIMS": ("fims_countries.csv.gz", "country", {}),
    "PISA": ("pisa_schools.csv", "school", {"items": "R*"}),
    "PIRLS": ("pirls_omissions.csv.gz", "country", {"items": "R31*", "missing": [9]}),
    "anxiety": ("anxiety_waves.csv", "film", {"wave": "wave", "reverse": CALM}),
    "Glasgow": ("glasgow_items.csv", None, {"wave": "wave", "items": "leisure*"}),
}


def table(name: str) -> tuple[Any, str | None]:
    """Read a table, and name its groups."""
    file, groups, options = TABLES[name]
    return lp.read_responses(shared(f"data/{file}"), **options), groups


def gradients() -> None:
    """Time the 2PL's log posterior and gradient against that of the same cells, in turns."""
    for name in ("FIMS", "PISA", "PIRLS", "anxiety"):
        data, groups = table(name)
        models = {
            "plain": lp.lsirm2pl(replace(data, wave_columns=None)),
            "with groups": lp.lsirm2pl(data, groups=groups, repeats=False),
        }
        if len(data.waves):
            models["and lasting effects"] = lp.lsirm2pl(data, groups=groups)
        targets = {kind: ItemTarget(model) for kind, model in models.items()}
        seconds: dict[str, list[float]] = {kind: [] for kind in models}
        for _ in range(15):
            for kind, target in targets.items():
                point = np.random.default_rng(0).normal(0, 0.5, target.size)
                density = target.density
                seconds[kind].append(
                    timed(lambda f=density, x=point: [f(x) for _ in range(100)])[1]
                )
        plain = np.median(seconds.pop("plain"))
        ratios = {kind: f"{np.median(x) / plain:.2f}" for kind, x in seconds.items()}
        print(f"{name}: plain {1e4 * plain:.0f} microseconds; times that: {ratios}", flush=True)


def one_fit(name: str) -> dict[str, Any]:
    """Fit the 2PL with a map, with default settings."""
    data, groups = table(name)
    idata, seconds = timed(lambda: quiet_fit(lp.lsirm2pl(data, groups=groups), 1))
    found = lp.diagnose(idata)
    return {"table": name, "converged": found.ok, "modes": len(lp.modes(idata)), "seconds": seconds}


def real() -> None:
    """Tell whether each table converges."""
    print(in_parallel(one_fit, list(TABLES)).round().to_string())


def figures() -> None:
    """Print what the manual quotes."""
    data, groups = table("FIMS")
    print(lp.group_table(quiet_fit(lp.irt1pl(data, groups=groups), 1)).round(2))
    data, groups = table("anxiety")
    idata = quiet_fit(lp.lsirm2pl(data, groups=groups), 1)
    print(lp.group_differences(idata).loc[1].round(2).to_string())
    print(lp.change(idata, reference="comedy"))


if __name__ == "__main__":
    for study in sys.argv[1:] or ("gradients", "real", "figures"):
        {"gradients": gradients, "real": real, "figures": figures}[study]()
