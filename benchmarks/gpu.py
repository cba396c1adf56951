"""The JAX backend on its default device, against the fused kernel on one core.

A gradient is timed as the sampler calls it, with the copying to the device and back, and in a loop
that stays on the device. Times are by the clock, on simulated 2PL tables of 50 items.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from common import quiet_fit

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget

REPEATS = 20


def seconds(run: Callable[[], Any], repeats: int) -> float:
    """Give the median time of a call, after a first one that may compile."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:]))


def model_of(persons: int, family: str) -> Any:
    """Simulate a table, and build its model."""
    size = {"n_persons": persons, "n_items": 50}
    return lp.lsirm2pl(lp.simulate("lsirm2pl", family=family, random_seed=1, **size).data)


def gradients(model: Any) -> dict[str, float]:
    """Time one gradient in milliseconds, and compare the two backends' values."""
    fused = ItemTarget(model)
    by_jax = ItemTarget(model, backend="jax").density
    point = np.random.default_rng(0).normal(0, 0.5, fused.size)

    def step(number: int, x: jax.Array) -> jax.Array:
        return x + 1e-9 * by_jax.on_device(x)[1]

    loop = jax.jit(lambda x: jax.lax.fori_loop(0, REPEATS, step, x))
    resident = jax.device_put(point)
    gradient = fused.density(point)[1]
    return {
        "fused": 1e3 * seconds(lambda: fused.density(point), REPEATS),
        "jax": 1e3 * seconds(lambda: by_jax(point), REPEATS),
        "jax, no copying": 1e3 * seconds(lambda: loop(resident).block_until_ready(), 3) / REPEATS,
        "difference": np.linalg.norm(by_jax(point)[1] - gradient) / np.linalg.norm(gradient),
    }


def whole_fit(model: Any, backend: str) -> dict[str, float]:
    """Time `fit` on two cores, with four chains of 300 draws."""
    began = time.perf_counter()
    idata = quiet_fit(model, 1, backend=backend, draws=300, cores=2)
    return {
        "seconds": time.perf_counter() - began,
        "gamma": float(idata["posterior/gamma"].mean()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--persons", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--fit", type=int, metavar="PERSONS", help="also time a whole fit")
    arguments = parser.parse_args()
    print(jax.devices()[0].device_kind, flush=True)
    for family in ("binary", "graded"):
        for persons in arguments.persons:
            found = pd.Series(gradients(model_of(persons, family)))
            print(family, persons, found.map("{:.3g}".format).to_dict(), flush=True)
    if arguments.fit:
        for backend in ("jax", "numba"):
            print(backend, whole_fit(model_of(arguments.fit, "graded"), backend), flush=True)
