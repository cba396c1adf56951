"""Studies of what the package tells an exam board, in the form of those in `claims`."""

from typing import Any

import numpy as np
import pandas as pd
from claims import ALARM, BRIEF, COVERAGE, POWER, RATIO, Outcomes, covered
from common import quiet_fit, shared
from scipy.special import expit, softmax

import lsirm_pymc as lp
from lsirm_pymc.stats.exam.review import Review, weak_items

NAMES = [f"q{k}" for k in range(60)]


def answers(rng: np.random.Generator, chances: np.ndarray, **options: Any) -> Any:
    """Draw binary answers with these chances."""
    table = pd.DataFrame(1 * (rng.random(chances.shape) < chances)).add_prefix("q")
    return lp.responses(table, items="q*", **options)


def two_pl(rng: np.random.Generator, persons: int, items: int) -> tuple[np.ndarray, ...]:
    """Draw theta, alpha and beta."""
    return rng.normal(size=persons), rng.lognormal(0.2, 0.25, items), rng.normal(0, 0.9, items)


def keys(seed: int) -> Outcomes:
    """Thirty items whose wrong options differ in appeal. One key is wrong, and one item useless."""
    rng = np.random.default_rng(seed)
    slopes = np.column_stack([rng.lognormal(0.2, 0.3, 30), rng.normal(0, 0.3, (30, 3))])
    slopes[1] = 0
    levels = rng.normal(0, 0.5, (30, 4)) + np.outer(rng.normal(1, 0.8, 30), [1, 0, 0, 0])
    levels[1] = 0
    chances = softmax(rng.normal(size=(500, 1, 1)) * slopes + levels, axis=2)
    chosen = (chances.cumsum(axis=2) < rng.random((500, 30, 1))).sum(axis=2)
    table = pd.DataFrame(np.array(list("ABCD"))[chosen]).add_prefix("q")
    data = lp.responses(table, key="B" + 29 * "A")
    better = lp.distractors(data).query("better_key").index
    weak = weak_items(lp.responses(table, key=30 * "A"))
    return {
        ("better key, any of 29 items", ALARM): len(better.drop("q0", level=0, errors="ignore"))
        > 0,
        ("better key", POWER): ("q0", "A") in better,
        ("weak item, by item", ALARM): len(weak.keys() - {"q1"}) / 29,
        ("weak item", POWER): "q1" in weak,
    }


def misfit(seed: int) -> Outcomes:
    """A 2PL of 1,000 x 30 with gaps; and the same with a U-shaped item and 30 random persons."""
    rng = np.random.default_rng(seed)
    theta, alpha, beta = two_pl(rng, 1000, 30)
    chances = expit(np.outer(theta, alpha) + beta)
    table = answers(rng, chances).to_frame()
    fair = quiet_fit(lp.irt2pl(table.mask(rng.random(table.shape) < 0.1)), seed, **BRIEF)
    estimate = lp.person_table(fair)
    chances[:, 0] = expit(0.8 * theta**2 + 0.5 * theta - 1)
    chances[:30] = 0.5
    spoilt = quiet_fit(lp.irt2pl(answers(rng, chances)), seed, **BRIEF)
    alpha[:] = 1.2
    alpha[0] = 0.4
    rasch = quiet_fit(lp.irt1pl(answers(rng, expit(np.outer(theta, alpha) + beta))), seed, **BRIEF)
    of_rasch = lp.item_fit(rasch)["flagged"]
    items = lp.item_fit(fair)
    true = np.corrcoef(theta, estimate["theta"])[0, 1] ** 2
    return {
        ("item_fit, any of 30 items", ALARM): items["flagged"].any(),
        ("item_fit, p by sum score", ALARM): (items["sum_score_p"] < 0.05).mean(),
        ("item_fit, a U-shaped item", POWER): lp.item_fit(spoilt)["flagged"]["q0"],
        ("item_fit, a flat item in a 1PL", POWER): of_rasch["q0"],
        ("item_fit, any of its 29 others", ALARM): of_rasch.drop("q0").any(),
        ("person_fit, at 0.01", ALARM): lp.person_fit(fair)["flagged"].mean(),
        ("person_fit", POWER): lp.person_fit(spoilt)["flagged"][:30].mean(),
        ("reliability", COVERAGE): covered(lp.reliability(fair).loc["empirical"], "estimate", true),
    }


def misfit_under_a_map(seed: int) -> Outcomes:
    """Ratings of 400 x 18 under a map, with nothing amiss."""
    drawn = lp.simulate("lsirm2pl", n_persons=400, n_items=18, family="graded", random_seed=seed)
    idata = quiet_fit(lp.lsirm2pl(drawn.data), seed, **BRIEF)
    true = np.corrcoef(drawn.truth["theta"], lp.person_table(idata)["theta"])[0, 1] ** 2
    found = lp.reliability(idata)
    return {
        ("item_fit under a map, any item", ALARM): lp.item_fit(idata)["flagged"].any(),
        ("person_fit under a map, at 0.01", ALARM): lp.person_fit(idata)["flagged"].mean(),
        ("reliability under a map", COVERAGE): covered(found.loc["empirical"], "estimate", true),
        ("marginal reliability under a map", RATIO): found["estimate"]["marginal"] / true,
    }


def adaptive(seed: int) -> Outcomes:
    """Each of 800 persons gets 10 of 30 items, a harder one after each right answer."""
    rng = np.random.default_rng(seed)
    theta, difficulty = rng.normal(size=800), np.linspace(-2, 2, 30)
    table = np.full((800, 30), np.nan)
    level = np.zeros(800)
    for step in range(10):
        apart = np.abs(level[:, None] - difficulty) + rng.normal(0, 0.2, table.shape)
        item = np.where(np.isnan(table), apart, np.inf).argmin(axis=1)
        right = rng.random(800) < expit(1.5 * (theta - difficulty[item]))
        table[np.arange(800), item] = right
        level += (2 * right - 1) / np.sqrt(2 + 2 * step)
    idata = quiet_fit(lp.irt2pl(table), seed, **BRIEF)
    true = np.corrcoef(theta, lp.person_table(idata)["theta"])[0, 1] ** 2
    return {
        ("anything to do, adaptive", ALARM): len(Review(idata).actions) > 0,
        ("marginal reliability, adaptive", RATIO): lp.reliability(idata)["estimate"]["marginal"]
        / true,
    }


def dependence(seed: int) -> Outcomes:
    """A 2PL of 600 x 25; and with a fifth of the persons out of time, one testlet and a twin."""
    rng = np.random.default_rng(seed)
    theta, alpha, beta = two_pl(rng, 600, 25)
    eta = np.outer(theta, alpha) + beta
    info = pd.DataFrame({"passage": [None] * 7 + ["a"] * 4 + ["b"] * 4 + [None] * 10}, NAMES[:25])

    def checked(chances: np.ndarray) -> Any:
        data = answers(rng, chances, item_info=info)
        return lp.dependence_checks(quiet_fit(lp.irt2pl(data), seed, **BRIEF))

    fair = checked(expit(eta))
    eta[:, 7:11] += rng.normal(0, 1.3, (600, 1))
    eta[:, 16:18] += rng.normal(0, 2, (600, 1))
    chances = expit(eta)
    chances[:120, 20:] = 0.1
    spoilt = checked(chances)
    outcomes: Outcomes = {
        (name, kind): found.checks["flagged"][name]
        for kind, found in ((ALARM, fair), (POWER, spoilt))
        for name in ("speededness", "testlets")
    }
    outcomes["dependent pairs, any", ALARM] = len(fair.pairs) > 0
    outcomes["dependent pairs", POWER] = ("q16", "q17") in spoilt.pairs.index
    return outcomes


def pooled(estimates: pd.Series, variance: float) -> dict[str, float]:
    """Give a 90% interval by Rubin's rules."""
    error = np.sqrt(variance + (1 + 1 / len(estimates)) * estimates.var())
    return {"lower": estimates.mean() - 1.7 * error, "upper": estimates.mean() + 1.7 * error}


def groups(seed: int) -> Outcomes:
    """Groups of 1,000 and 500, 0.5 apart, on 12 items. One slope is 0.4 times as steep in one."""
    rng = np.random.default_rng(seed)
    theta, alpha, beta = two_pl(rng, 1500, 12)
    group = np.arange(1500) % 3 == 0
    theta = theta * np.sqrt(1 - 0.25 * group.var()) + 0.5 * (group - group.mean())
    info = pd.DataFrame({"group": group, "coin": rng.random(1500) < 0.5})
    eta = np.outer(theta, alpha) + beta
    fair = quiet_fit(lp.irt2pl(answers(rng, expit(eta), person_info=info)), seed, **BRIEF)
    values = lp.plausible_values(fair, 20, random_seed=seed)
    apart, by_coin = (values[x].mean() - values[~x].mean() for x in (group, info["coin"]))

    eta[group, 0] = beta[0] + 0.4 * alpha[0] * theta[group]
    options = {"random_seed": seed, "cores": 1, "progressbar": False}
    found = lp.dif(answers(rng, expit(eta), person_info=info), "group", **options | BRIEF).table
    return {
        ("plausible difference", RATIO): apart.mean() / 0.5,
        ("plausible SD", RATIO): values.std().mean(),
        ("plausible difference", COVERAGE): covered(pooled(apart, 1 / 1000 + 1 / 500), "", 0.5),
        ("plausible difference, a coin", COVERAGE): covered(pooled(by_coin, 4 / 1500), "", 0),
        ("dif in slopes", ALARM): found["slope_flagged"].iloc[1:].mean(),
        ("dif in slopes", POWER): found["slope_flagged"].iloc[0],
    }


def two_forms(seed: int) -> Outcomes:
    """Forms of 24 items with 8 shared, for 600 persons each. The second cohort is 0.5 abler.

    Then once more, with an anchor that is 0.8 easier.
    """
    rng = np.random.default_rng(seed)
    theta, alpha, beta = two_pl(rng, 1200, 40)
    theta[600:] = 0.5 + 1.2 * theta[600:]
    table = answers(rng, expit(np.outer(theta, alpha) + beta)).to_frame()
    first = quiet_fit(lp.irt2pl(table.iloc[:600, :24]), seed, **BRIEF)
    linked = quiet_fit(lp.irt2pl(table.iloc[600:, 16:], anchors=first), seed, **BRIEF)
    effects = lp.effect_table(linked)
    beta_moved = beta + 0.8 * (np.arange(40) == 16)
    table = answers(rng, expit(np.outer(theta, alpha) + beta_moved)).to_frame()
    moved = quiet_fit(lp.irt2pl(table.iloc[600:, 16:], anchors=first), seed, **BRIEF)
    return {
        ("a drifted anchor, any of 8", ALARM): lp.item_table(linked)["drifted"].any(),
        ("a drifted anchor", POWER): lp.item_table(moved)["drifted"]["q16"],
        ("anchors, the cohort's mean", RATIO): effects["mean"]["cohort_mean"] / 0.5,
        ("anchors, the cohort's mean", COVERAGE): covered(effects.loc["cohort_mean"], "", 0.5),
        ("anchors, the cohort's SD", COVERAGE): covered(effects.loc["sigma_theta"], "", 1.2),
        ("anchors, new items", COVERAGE): covered(lp.item_table(linked)[8:], "beta", beta[24:]),
    }


def sat12_shuffled(seed: int) -> Outcomes:
    """SAT12 with its items in random order, random testlets and random groups of persons."""
    rng = np.random.default_rng(seed)
    raw = pd.read_csv(shared("data/sat12_choices.csv"), index_col="id")
    key = pd.read_csv(shared("data/choice_keys.csv"), index_col="item")["key"][raw.columns]
    items = rng.permutation(raw.columns)
    data = lp.responses(
        raw[items],
        key=key,
        item_info=pd.DataFrame({"passage": rng.permutation(32) % 8}, items),
        person_info=pd.DataFrame({"coin": rng.random(600) < 0.5}, raw.index),
    )
    found = lp.dif(data, "coin", random_seed=seed, cores=1, progressbar=False, **BRIEF)
    flagged = lp.dependence_checks(found.fit).checks["flagged"]
    mixed_up = lp.responses(raw.apply(rng.permutation), key=key)
    return {
        ("speededness, SAT12", ALARM): flagged["speededness"],
        ("testlets, SAT12", ALARM): flagged["testlets"],
        ("dif in slopes, SAT12", ALARM): found.table["slope_flagged"].mean(),
        ("better key, SAT12 shuffled, any", ALARM): lp.distractors(mixed_up)["better_key"].any(),
    }
