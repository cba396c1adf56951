"""Studies of what the package says of groups and waves, in the form of those in `claims`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from claims import ALARM, BRIEF, COVERAGE, POWER, Outcomes, covered
from common import quiet_fit
from groups_and_waves import table
from scipy.special import expit

import lsirm_pymc as lp
from lsirm_pymc.core.geometry import expected_distance


def is_clear(probability: Any) -> Any:
    """Tell whether a 95% interval would leave out 0."""
    return np.abs(probability - 0.5) > 0.475


def trial_table(rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Write out 240 x 3 x 12 answers with no map. One arm gains 0.6 at the last wave.

    The lasting effects have SDs from 0.4 to 1.4, and low scorers drop out more.
    """
    n = 240
    arm = np.arange(n) % 2
    theta = rng.multivariate_normal(np.zeros(3), 0.7 + 0.3 * np.eye(3), n)
    theta[:, 2] += 0.6 * arm
    lasting = rng.normal(size=(n, 1, 12)) * np.linspace(0.4, 1.4, 12)
    eta = theta[..., None] * rng.lognormal(0.2, 0.25, 12) + rng.normal(size=12) + lasting
    y = 1 * (rng.random(eta.shape) < expit(eta))
    first = y[:, 0].sum(axis=1)
    stays = rng.random((n, 3)) < expit(1.5 + (first - first.mean()) / first.std())[:, None]
    stays[:, 0] = True
    person, wave = np.nonzero(stays)
    rows = pd.DataFrame(y[stays]).add_prefix("q").assign(id=person, wave=wave + 1, arm=arm[person])
    return lp.responses(rows, wave="wave", items="q*"), theta


def trial(seed: int) -> Outcomes:
    """That table under the 2PL."""
    data, theta = trial_table(np.random.default_rng(seed))
    idata = quiet_fit(lp.irt2pl(data, groups="arm"), seed, **BRIEF)
    change = lp.change(idata)
    groups = lp.group_differences(idata, ci_prob=0.95)
    persons = change.persons
    who, wave = (persons.index.get_level_values(level) for level in (0, 1))
    correlations = lp.effect_table(idata).filter(like="wave_correlation", axis=0)
    return {
        ("change, with dropout", ALARM): is_clear(change.waves.loc["everyone", 2]["probability"]),
        ("change, with dropout", POWER): change.waves.loc[1, 3]["probability"] > 0.975,
        ("change, with dropout", COVERAGE): covered(change.waves.loc[1, 3], "change", 0.6),
        ("difference in change", ALARM): is_clear(change.differences.loc[2, 1, 0]["probability"]),
        ("difference in change", POWER): change.differences.loc[3, 1, 0]["probability"] > 0.975,
        ("difference in change", COVERAGE): covered(
            change.differences.loc[3, 1, 0], "difference", 0.6
        ),
        ("difference between groups", ALARM): is_clear(groups.loc[1, 1, 0]["probability"]),
        ("ratio of SDs", ALARM): 1 - covered(groups, "sd_ratio", 1),
        ("a person's change", COVERAGE): covered(
            persons, "change", theta[who, wave - 1] - theta[who, 0]
        ),
        ("correlation of waves", COVERAGE): (
            correlations["lower"].le(0.7) & correlations["upper"].ge(0.7)
        ).mean(),
    }


def trial_verdict(seed: int) -> Outcomes:
    """Whether that table is said to need a map."""
    data, _ = trial_table(np.random.default_rng(seed))
    idata = quiet_fit(lp.lsirm2pl(data, groups="arm", gamma="spike_slab"), seed, **BRIEF)
    verdict = lp.evidence(idata).verdict
    shifts = lp.change(idata).differences["shift_probability"]
    return {
        ("needed, with groups and waves", ALARM): verdict == "needed",
        ("not needed, with groups and waves", POWER): verdict == "not needed",
        ("a shift, where there is no map", ALARM): (shifts > 0.95).mean(),
    }


def trial_on_a_map(seed: int) -> Outcomes:
    """One of two arms moves by 0.8 at the second wave, and is back at the third."""
    positions = np.zeros((2, 3, 2))
    positions[1, 1, 0] = 0.8
    simulated = lp.simulate(
        "lsirm1pl", n_persons=200, n_items=12, family="graded", categories=3, groups=2, waves=3,
        dropout=0.15, population_mean=0, population_sd=1, population_position=positions,
        random_seed=seed,
    )  # fmt: skip
    idata = quiet_fit(lp.lsirm1pl(simulated.data, groups="group"), seed, **BRIEF)
    w = simulated.truth["w"]
    net = 1.5 * (expected_distance(w) - expected_distance(w - positions[1, 1])).mean()
    moved, back = (lp.change(idata).differences.loc[wave, 2, 1] for wave in (2, 3))
    at_first = lp.group_differences(idata).loc[1, 2, 1]
    effects = lp.effect_table(idata)
    truth = {"gamma": 1.5, "position_stability": 0.7, "repeat_sd": 0.5}
    return {
        ("a shift in change", ALARM): back["shift_probability"] > 0.95,
        ("a shift in change", POWER): moved["shift_probability"] > 0.95,
        ("a shift in change", COVERAGE): covered(moved, "shift", 1.5 * 0.8),
        ("a shift between groups", ALARM): at_first["shift_probability"] > 0.95,
        ("change net of a map", ALARM): is_clear(back["probability"]),
        ("change net of a map", COVERAGE): covered(moved, "difference", net),
    } | {(x, COVERAGE): effects["lower"][x] < y < effects["upper"][x] for x, y in truth.items()}


def schools(seed: int) -> Outcomes:
    """Forty schools of 15, which differ or do not."""
    options = {"n_persons": 600, "n_items": 15, "groups": 40, "random_seed": seed}
    simulated = lp.simulate("irt1pl", **options)
    alike = lp.simulate("irt1pl", population_mean=0, population_sd=1, **options)
    idata, null = (
        quiet_fit(lp.irt1pl(x.data, groups="group"), seed, **BRIEF) for x in (simulated, alike)
    )
    groups = lp.group_table(idata)
    means = simulated.truth["population_mean"]
    found = lp.group_differences(idata)["probability"].to_numpy()
    return {
        ("a school's mean", ALARM): is_clear(lp.group_differences(null)["probability"]).mean(),
        ("a school's mean", POWER): is_clear(found[np.abs(means).argmax()]),
        ("a school's mean", COVERAGE): covered(groups, "ability", means),
        ("a school's SD", COVERAGE): covered(groups, "sd", simulated.truth["population_sd"]),
    }


def quiet_invariance(data: Any, groups: str, seed: int) -> Any:
    """Compare the steps of the 2PL."""
    with warnings.catch_warnings(action="ignore", category=lp.FitWarning):
        options = {"random_seed": seed, "cores": 1, "progressbar": False, **BRIEF}
        return lp.invariance(data, groups, model="irt2pl", **options)


def differing_items(seed: int) -> Outcomes:
    """Two groups of 700, 0.6 apart. Of 12 items, two are easier by 0.8 and one half as steep."""
    shift = np.zeros((12, 2))
    shift[:2, 1] = 0.8
    ratio = np.ones((12, 2))
    ratio[2, 1] = 0.5
    alpha = np.append([1.2, 1.2, 1.8], np.random.default_rng(seed).lognormal(0.2, 0.25, 9))
    data = lp.simulate(
        "irt2pl", n_persons=1400, n_items=12, groups=2, population_mean=[-0.3, 0.3],
        population_sd=1, alpha=alpha, beta_shift=shift, alpha_ratio=ratio, random_seed=seed,
    ).data  # fmt: skip
    found = quiet_invariance(data, "group", seed)
    differs = found.items["differs_in"]
    impact = lp.group_differences(found.fits["slope"])
    return {
        ("invariance, any of 9 items", ALARM): found.items["flagged"].iloc[3:].any(),
        ("invariance, easiness", POWER): differs.iloc[:2].str.contains("easiness").mean(),
        ("invariance, slope", POWER): "slope" in differs.iloc[2],
        ("invariance, the step of easiness", POWER): found.steps["clear"]["easiness"],
        ("invariance, the groups' difference", COVERAGE): covered(impact, "difference", 0.6),
    }


def moved_items(seed: int) -> Outcomes:
    """Two groups of 400, in one of which an item lies across the map. One covariate moves z."""
    rng = np.random.default_rng([seed, 1])
    w = rng.normal(size=(12, 2))
    w[0] = 1, 0
    move = np.zeros((12, 2, 2))
    move[0, 1] = -2, 0
    covariates = pd.DataFrame(rng.integers(2, size=(800, 2)), columns=["real", "coin"])
    z = rng.normal(size=(800, 2)) + np.outer(covariates["real"] - 0.5, [0, 0.6])
    data = lp.simulate(
        "lsirm1pl", n_persons=800, n_items=12, family="graded", categories=3, groups=2, z=z, w=w,
        w_shift=move, random_seed=seed,
    ).data  # fmt: skip
    data = replace(data, person_info=data.person_info.assign(**covariates))
    options = {"groups": "group", "differ": ["easiness", "position"]}
    idata = quiet_fit(lp.lsirm1pl(data, position_formula="real + coin", **options), seed, **BRIEF)
    items = lp.item_differences(idata)
    effects = lp.position_effects(idata)
    return {
        ("a moved item, any of 11", ALARM): items["flagged"].iloc[1:].any(),
        ("a moved item", POWER): "position" in items["differs_in"].iloc[0],
        ("position_effects", ALARM): effects["shift_probability"]["coin"] > 0.95,
        ("position_effects", POWER): effects["shift_probability"]["real"] > 0.95,
        ("position_effects", COVERAGE): covered(effects.loc["real"], "shift", 1.5 * 0.6),
    }


def anxiety_shuffled(seed: int) -> Outcomes:
    """The films dealt anew, and each person's waves in a random order."""
    rng = np.random.default_rng(seed)
    data, _ = table("anxiety")
    info = data.person_info
    respondent, ids = data.respondents
    film = rng.permutation(info.groupby(respondent)["film"].first().to_numpy())[respondent]
    wave = pd.Series(rng.random(len(info))).groupby(respondent).rank().astype(int).to_numpy()
    rows = data.to_frame().reset_index(drop=True).assign(id=ids[respondent], wave=wave, film=film)
    data = lp.responses(rows, wave="wave", items=list(data.items))
    idata = quiet_fit(lp.irt2pl(data, groups="film"), seed, **BRIEF)
    change = lp.change(idata)
    tables = {
        "change": change.waves.dropna(),
        "difference in change": change.differences,
        "difference between groups": lp.group_differences(idata),
    }
    return {(f"anxiety: {x}", ALARM): is_clear(y["probability"]).mean() for x, y in tables.items()}


def fims_shuffled(seed: int) -> Outcomes:
    """The countries dealt anew among 1,400 pupils."""
    rng = np.random.default_rng(seed)
    data = table("FIMS")[0].sample(1400, rng)
    info = data.person_info.assign(country=rng.permutation(data.person_info["country"].to_numpy()))
    found = quiet_invariance(replace(data, person_info=info), "country", seed)
    return {
        ("FIMS: invariance, any item", ALARM): bool(found.differing),
        ("FIMS: invariance, any step", ALARM): found.steps["clear"].any(),
    }
