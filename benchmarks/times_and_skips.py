"""Times, skips and counts. Name the studies to run: gradients, real, figures."""

import sys
from typing import Any

import numpy as np
from common import in_parallel, quiet_fit, shared, timed

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget

TABLES: dict[str, tuple[str, dict[str, Any]]] = {
    "chess": ("chess_times.csv", {"time": "rt", "time_limit": 30}),
    "PIRLS": ("pirls_omissions.csv.gz", {"items": "R31*", "omitted": 9}),
    "ICAR": ("icar_choices.csv", {"omitted": 0}),
}
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "chess, no map": ("chess", "irt_rt", {}),
    "chess, shared": ("chess", "lsirm_rt", {"gamma": "spike_slab"}),
    "chess, separate": ("chess", "lsirm_rt", {"gamma": "spike_slab", "maps": "separate"}),
    "PIRLS, no map": ("PIRLS", "irt1pl", {"omissions": "model"}),
    "PIRLS": ("PIRLS", "lsirm2pl", {"omissions": "model"}),
    "ICAR": ("ICAR", "lsirm2pl", {"omissions": "model"}),
}


def table(name: str) -> Any:
    """Read a table."""
    file, options = TABLES[name]
    if name == "ICAR":
        options = options | {"key": shared("data/choice_keys.csv")}
    return lp.read_responses(shared(f"data/{file}"), **options)


def model(name: str) -> Any:
    """Build a model of one."""
    data, factory, options = MODELS[name]
    return lp.zoo[factory](table(data), **options)


def gradients() -> None:
    """Time the log posterior and its gradient on the kernel and on the plain graph, in turns."""
    counts = lp.simulate("lsirm2pl", n_persons=1000, n_items=20, family="count", random_seed=1)
    models = {name: model(name) for name in ("chess, no map", "chess, shared", "PIRLS")}
    for name, built in (models | {"counts": lp.lsirm2pl(counts.data)}).items():
        densities = [ItemTarget(built, fused=fused).density for fused in (True, False)]
        point = np.random.default_rng(0).normal(0, 0.5, ItemTarget(built).size)
        seconds = [
            [timed(lambda f=f, x=point: [f(x) for _ in range(30)])[1] for f in densities]
            for _ in range(9)
        ]
        fused, plain = np.median(seconds, axis=0)
        print(f"{name}: {1e6 * fused / 30:.0f} microseconds, {plain / fused:.1f} times as quick")


def one_fit(name: str) -> dict[str, Any]:
    """Fit with default settings."""
    idata, seconds = timed(lambda: quiet_fit(model(name), 1))
    return {
        "model": name,
        "converged": lp.diagnose(idata).ok,
        "seconds": seconds,
        "correlation": lp.trait_correlations(idata)["correlation"].item(),
    }


def real() -> None:
    """Tell whether each table converges."""
    print(in_parallel(one_fit, list(MODELS)).round(2).to_string())


def figures() -> None:
    """Print what is set against LNIRT and mirt."""
    uncensored = lp.read_responses(shared("data/chess_times.csv"), time="rt")
    for built in (lp.irt_rt(uncensored), model("PIRLS, no map")):
        print(lp.effect_table(quiet_fit(built, 1)).round(2))


if __name__ == "__main__":
    for study in sys.argv[1:] or ("gradients", "real", "figures"):
        {"gradients": gradients, "real": real, "figures": figures}[study]()
