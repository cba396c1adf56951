"""Verdicts of lsirm2pl(gamma="spike_slab") on simulated tables, with and without a map.

Only the curve is traced, since the verdict needs no posterior draws.
"""

from itertools import product
from typing import Any

import numpy as np
from common import in_parallel

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.evidence.path import trace_curve
from lsirm_pymc.inference.evidence.weight import Weight
from lsirm_pymc.inference.fit import make_settings
from lsirm_pymc.stats.compare.evidence import verdict_of

# Label: (gamma, persons, tables). The tables of each go round the eight kinds in turn.
CONDITIONS = {
    "no map": (0.0, 700, 40),
    "gamma 1.5": (1.5, 700, 20),
    "gamma 1": (1.0, 700, 8),
    "gamma 0.5": (0.5, 700, 8),
    "no map, skewed trait": (0.0, 700, 4),
    "gamma 0.4, 10,000 persons": (0.4, 10_000, 1),
}
KINDS = list(product((0.4, 0.0), (1.5, -1.5), ("binary", "graded")))


def judge(case: tuple[int, tuple[str, int]]) -> dict[str, Any]:
    """Simulate one table of 20 items, and give its verdict."""
    seed, (label, number) = case
    (gamma, persons, _), (slope_sd, easiness, family) = (
        CONDITIONS[label],
        KINDS[number % len(KINDS)],
    )
    rng = np.random.default_rng(seed)
    theta = (
        (rng.gamma(2, size=persons) - 2) / 2**0.5 if "skewed" in label else rng.normal(size=persons)
    )
    data = lp.simulate(
        "lsirm2pl",
        n_persons=persons,
        n_items=20,
        family=family,
        easiness=easiness,
        gamma=gamma,
        theta=theta,
        alpha=rng.lognormal(0, slope_sd, 20),
        random_seed=rng,
    ).data
    target = ItemTarget(lp.lsirm2pl(data, gamma="spike_slab"))
    curve = trace_curve(Weight(target), make_settings(seed, cores=1)[0])
    return {
        "condition": label,
        "family": family,
        "verdict": verdict_of(curve, target.design)[0],
        "log_bayes_factor": round(curve.log_bayes_factor[0], 2),
        "inclusion_mcse": round(curve.inclusion[1], 3),
    }


if __name__ == "__main__":
    cases = [(label, k) for label, (_, _, tables) in CONDITIONS.items() for k in range(tables)]
    results = in_parallel(judge, list(enumerate(cases)))
    groups = results.groupby(["condition", "family"], sort=False)
    table = groups["verdict"].value_counts().unstack(fill_value=0)
    table = table.join(groups["log_bayes_factor"].agg(["min", "max"])).join(
        groups["inclusion_mcse"].max()
    )
    print(table.to_string())
