"""The evidence for a map in real tests on which other samplers disagree with themselves."""

import time
from typing import Any

import pandas as pd
from common import in_parallel, quiet_fit, shared

import lsirm_pymc as lp

# (file, model, priors, seed, gamma at the start); "filled" scores gaps as wrong.
CASES = [
    *[("g308", "lsirm1pl", "lsirm12pl", 101 * k, (0.03, 1.5)[k % 2]) for k in range(1, 21)],
    ("credential_700x40", "lsirm1pl", "lsirm12pl", 1, 1.0),
    ("credential_700x40 filled", "lsirm1pl", "lsirm12pl", 1, 1.0),
    *[
        (name, "lsirm2pl", None, 1, 1.0)
        for name in ("simulated_hard_rasch", "g308", "verbagg_binary")
    ],
]


def weigh(case: tuple[str, str, str | None, int, float]) -> dict[str, Any]:
    """Fit one case."""
    name, model, priors, seed, start = case
    table, began = pd.read_csv(shared(f"data/{name.split()[0]}.csv")), time.perf_counter()
    built = lp.zoo[model](
        table.fillna(0) if "filled" in name else table, gamma="spike_slab", priors=priors
    )
    found = lp.evidence(quiet_fit(built, seed, initvals={"gamma": start}))
    curve = found.curve["log_likelihood"]
    return {
        "data": name,
        "model": model,
        "priors": priors or "default",
        "seed": seed,
        "inclusion": round(found.inclusion_probability, 3),
        "log_bayes_factor": round(found.log_bayes_factor, 2),
        "mcse": round(found.log_bayes_factor_mcse, 2),
        "valley": round(float(curve[: curve.idxmax() + 1].min()), 1),
        "verdict": found.verdict,
        "seconds": round(time.perf_counter() - began),
    }


if __name__ == "__main__":
    rows = in_parallel(weigh, CASES)
    print(rows.to_string(index=False))
    seeds = rows.query("data == 'g308' and priors == 'lsirm12pl'")
    print(
        f"g308: mean {seeds['log_bayes_factor'].mean():.2f}, SD over seeds "
        f"{seeds['log_bayes_factor'].std():.2f}, RMS error {(seeds['mcse'] ** 2).mean() ** 0.5:.2f}"
    )
