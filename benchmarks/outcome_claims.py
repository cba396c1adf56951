"""Studies of what the package says of times, skips and counts, in the form of `claims`."""

from dataclasses import replace
from typing import Any

import numpy as np
from claims import ALARM, BRIEF, COVERAGE, POWER, Outcomes, covered
from common import quiet_fit
from group_claims import is_clear
from times_and_skips import table

import lsirm_pymc as lp
from lsirm_pymc.data.cells import CellValues


def timed_exam(seed: int) -> Outcomes:
    """400 x 12, with a fifth of the times at the limit and a fifth of the items skipped.

    Ability correlates -0.4 with speed and 0.6 with answering, and those two not at all.
    """
    matrix = np.array([[1, -0.4, 0.6], [-0.4, 1, 0], [0.6, 0, 1]])
    simulated = lp.simulate(
        "irt_rt", n_persons=400, n_items=12, time_limit=25, omissions="model",
        outcome_correlation=matrix, random_seed=seed,
    )  # fmt: skip
    truth = simulated.truth
    idata = quiet_fit(lp.irt_rt(simulated.data, omissions="model"), seed, **BRIEF)
    found = lp.trait_correlations(idata)
    items = lp.item_table(idata)
    persons = lp.person_table(idata)
    return {
        ("trait_correlations", ALARM): is_clear(found["probability"].iloc[2]),
        ("trait_correlations", POWER): is_clear(found["probability"].iloc[:2]).mean(),
        ("trait_correlations", COVERAGE): covered(found, "correlation", [-0.4, 0.6, 0]),
        ("easiness", COVERAGE): covered(items, "easiness", truth["beta"]),
        ("time intensity", COVERAGE): covered(items, "time_intensity", -truth["time_beta"]),
        ("ability", COVERAGE): covered(persons, "ability", truth["theta"]),
        ("speed", COVERAGE): covered(persons, "speed", truth["speed"]),
        ("answering", COVERAGE): covered(persons, "answering", truth["answering"]),
    }


def skips_on_a_map(seed: int) -> Outcomes:
    """500 x 15 under a map, with skips that follow theta or do not, in turns."""
    correlation = 0.6 * (seed % 2)
    simulated = lp.simulate(
        "lsirm1pl", n_persons=500, n_items=15, omissions="model", outcome_correlation=correlation,
        random_seed=seed,
    )  # fmt: skip
    idata = quiet_fit(lp.lsirm1pl(simulated.data, omissions="model"), seed, **BRIEF)
    found = lp.trait_correlations(idata)
    z = np.random.default_rng(0).normal(size=(20_000, 1, 2))
    penalty = 1.5 * np.linalg.norm(z - simulated.truth["w"], axis=2).mean(axis=1)
    net = correlation / np.sqrt(1 + penalty.var())
    claim = "trait_correlations, on a map"
    return {
        (claim, POWER if correlation else ALARM): is_clear(found["probability"].item()),
        (claim, COVERAGE): covered(found, "correlation", net),
        ("gamma, with skips", COVERAGE): covered(lp.effect_table(idata).loc["gamma"], "", 1.5),
    }


def verdicts(data: Any, seed: int, truth: dict[str, float]) -> Outcomes:
    """Judge the verdict on the answers and that on the times."""
    idata = quiet_fit(lp.lsirm_rt(data, gamma="spike_slab"), seed, **BRIEF)
    found: Outcomes = {}
    for one in lp.evidence(idata).by_outcome:
        gamma = truth[one.outcome]
        found[f"needed for the {one.outcome}", POWER if gamma else ALARM] = one.verdict == "needed"
        if gamma:
            found[f"gamma of the {one.outcome}", COVERAGE] = one.gamma[1] < gamma < one.gamma[2]
    return found


def timed_maps(seed: int) -> Outcomes:
    """300 x 15 with a limit, and a map for both outcomes, for one or for none, in turns."""
    gamma, time_gamma = [(0.0, 0.0), (1.5, 0.0), (0.0, 0.35), (1.5, 0.35)][seed % 4]
    time_gamma *= (-1) ** (seed // 4)
    data = lp.simulate(
        "lsirm_rt", n_persons=300, n_items=15, gamma=gamma, time_gamma=time_gamma, time_limit=45,
        random_seed=seed,
    ).data  # fmt: skip
    return verdicts(data, seed, {"answers": gamma, "times": time_gamma})


def outlying_times(seed: int) -> Outcomes:
    """400 x 15 in which 3% of the times are a tenth, with a map of the times or none, in turns."""
    time_gamma = 0.35 * (seed % 2)
    data = lp.simulate(
        "lsirm_rt", n_persons=400, n_items=15, gamma=0, time_gamma=time_gamma, random_seed=seed
    ).data
    times = data.time_frame()
    times = times.mask(np.random.default_rng([seed, 1]).random(times.shape) < 0.03, times / 10)
    found = verdicts(
        lp.responses(data.to_frame(), time=times), seed, {"answers": 0, "times": time_gamma}
    )
    return {(f"{claim}, with outliers", kind): x for (claim, kind), x in found.items()}


def counts(seed: int) -> Outcomes:
    """300 x 12 counts, with a map and without in turns."""
    gamma = 0.6 * (seed % 2)
    simulated = lp.simulate(
        "lsirm2pl", n_persons=300, n_items=12, family="count", gamma=gamma, random_seed=seed
    )
    idata = quiet_fit(lp.lsirm2pl(simulated.data, gamma="spike_slab"), seed, **BRIEF)
    dispersion = covered(lp.item_table(idata), "dispersion", simulated.truth["dispersion"])
    return {
        ("needed, for counts", POWER if gamma else ALARM): lp.evidence(idata).verdict == "needed",
        ("dispersion", COVERAGE): dispersion,
        ("person_fit, for counts", ALARM): lp.person_fit(idata)["flagged"].mean(),
        ("item_fit, for any count", ALARM): lp.item_fit(idata)["flagged"].any(),
    }


def chess_shuffled(seed: int) -> Outcomes:
    """The players' rows of times dealt anew, and then also each item's times, on 15 items."""
    rng = np.random.default_rng(seed)
    whole = table("chess")
    items = rng.choice(whole.items, 15, replace=False)
    answers = whole.to_frame()[items]
    times = whole.time_frame()[items].to_numpy()
    data = lp.responses(answers, time=rng.permutation(times), time_limit=30)
    found = lp.trait_correlations(quiet_fit(lp.irt_rt(data), seed, **BRIEF))
    data = lp.responses(answers, time=rng.permuted(times, axis=0), time_limit=30)
    idata = quiet_fit(lp.lsirm_rt(data, gamma="spike_slab"), seed, **BRIEF)
    return {
        ("chess: a correlation", ALARM): is_clear(found["probability"].item()),
        ("chess: needed for the times", ALARM): lp.evidence(idata).times.verdict == "needed",
    }


def pirls_shuffled(seed: int) -> Outcomes:
    """500 pupils who skipped nothing get the skips of 500 others."""
    rng = np.random.default_rng(seed)
    whole = table("PIRLS")
    data = whole.of_persons(np.flatnonzero(whole.n_answers == len(whole.items))).sample(500, rng)
    person, item, value = whole.sample(500, rng).skipped
    data = replace(data, skipped=CellValues.in_order(rng.permutation(500)[person], item, value))
    found = lp.trait_correlations(quiet_fit(lp.irt1pl(data, omissions="model"), seed, **BRIEF))
    return {("PIRLS: a correlation", ALARM): is_clear(found["probability"].item())}
