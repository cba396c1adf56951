"""Studies of what the package claims. Each makes one replicate, and says how each claim fared.

A key is (function and case, kind), and its value a truth or a share.
"""

import warnings
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from common import bfpt, quiet_fit, shared
from scipy.spatial.distance import pdist

import lsirm_pymc as lp
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.evidence.axes import predictive
from lsirm_pymc.inference.evidence.guessing import weigh_guessing
from lsirm_pymc.inference.evidence.path import trace_curve
from lsirm_pymc.inference.evidence.weight import Weight
from lsirm_pymc.inference.fit import make_settings
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.compare.evidence import verdict_of
from lsirm_pymc.stats.maps.slopes import slope_structure

type Outcomes = dict[tuple[str, str], Any]

ALARM, POWER, COVERAGE, RATIO = "false alarms", "power", "coverage", "ratio"
PERSONS, ITEMS, GAMMA = 400, 18, 1.5
BRIEF = {"draws": 300, "chains": 2}

warnings.simplefilter("ignore", lp.FitWarning)


def covered(table: Any, name: str, truth: Any) -> float:
    """Give the share of a table's intervals that hold the truth."""
    lower, upper = (table[f"{name}_{end}".lstrip("_")] for end in ("lower", "upper"))
    return float(np.mean((lower <= truth) & (truth <= upper)))


def with_map(rng: np.random.Generator, **truth: Any) -> tuple[Any, dict[str, Any]]:
    """Simulate ratings of four categories under a map, and fit them."""
    options = {"n_persons": PERSONS, "n_items": ITEMS, "family": "graded", "categories": 4}
    drawn = lp.simulate("lsirm2pl", random_seed=rng, **options | {"gamma": GAMMA} | truth)
    return quiet_fit(lp.lsirm2pl(drawn.data), int(rng.integers(2**31)), **BRIEF), drawn.truth


def coin_and_random_items(idata: AnswerTable, rng: np.random.Generator, case: str = "") -> Outcomes:
    """Contrast groups by a coin, and ask whether random items lie together."""
    data = ItemFit(idata).data
    coin = rng.random(len(data.persons)) < rng.choice([0.5, 0.2])
    contrast = lp.contrast_groups(idata, coin).contrasts
    items = rng.permutation(data.items)
    groups = {"a": list(items[:5]), "b": list(items[5:9])}
    return {
        (f"contrast_groups{case}", ALARM): contrast["probability"].item() > 0.95,
        (f"contrast_groups, no shift{case}", COVERAGE): covered(contrast, "shift", 0),
        (f"closeness{case}", ALARM): lp.closeness(idata, groups)["probability"]["a"] > 0.95,
        (f"closeness, against={case}", ALARM): (
            lp.closeness(idata, groups, against="b")["probability"]["a"] > 0.95
        ),
    }


def one_cloud(seed: int) -> Outcomes:
    """Items from one normal cloud, answered by three samples; in the last, one item has moved."""
    rng = np.random.default_rng(seed)
    idata, truth = with_map(rng)
    items = {name: truth[name] for name in ("w", "alpha", "beta")}
    items["threshold"] = truth["threshold"].reshape(ITEMS, -1)
    again, new = with_map(rng, **items)
    w = truth["w"].copy()
    w[0] -= 1.5 * w[0] / np.linalg.norm(w[0])
    moved = lp.compare_maps(idata, with_map(rng, **items | {"w": w})[0])
    scores = lp.score(idata, ItemFit(again).data, cores=1)
    information = lp.curves(idata, theta=np.quantile(new["theta"], np.arange(0.05, 1, 0.1)))
    implied = np.mean(1 / (1 + information.test_information["mean"])) ** 0.5
    real = np.mean((scores["theta"] - new["theta"]) ** 2) ** 0.5
    distances = GAMMA * pdist(truth["w"])
    return coin_and_random_items(idata, rng) | {
        ("cluster_items, spectral", ALARM): lp.cluster_items(idata, draws=2).clear,
        ("cluster_items, neyman_scott", ALARM): (
            lp.cluster_items(idata, "neyman_scott", draws=2).clear
        ),
        ("cluster_persons", ALARM): lp.cluster_persons(idata, draws=2).clear,
        ("compare_maps", ALARM): lp.compare_maps(idata, again).differ,
        ("compare_maps", POWER): moved.differ and moved.items["moved"].iloc[0],
        ("slopes with structure", ALARM): slope_structure(ItemFit(idata)) is not None,
        ("gof, pairs", ALARM): lp.gof(idata, draws=200).flagged_share,
        ("gamma", COVERAGE): covered(lp.effect_table(idata).loc["gamma"], "", GAMMA),
        ("item_table, alpha", COVERAGE): covered(lp.item_table(idata), "alpha", truth["alpha"]),
        ("item_distances", COVERAGE): covered(lp.item_distances(idata), "distance", distances),
        ("person_table, theta", COVERAGE): covered(lp.person_table(idata), "theta", truth["theta"]),
        ("score, theta", COVERAGE): covered(scores, "theta", new["theta"]),
        ("SD that information implies, over the real one", RATIO): implied / real,
    }


def clusters_and_groups(seed: int) -> Outcomes:
    """Three clusters of items with slopes of their own, and two groups of persons."""
    rng = np.random.default_rng(seed)
    cluster, group = np.arange(ITEMS) % 3, rng.random(PERSONS) < 0.4
    w = np.array([[-1.3, 0], [0.8, 1], [0.6, -1.1]])[cluster] + rng.normal(0, 0.2, (ITEMS, 2))
    angle, apart = rng.uniform(0, 2 * np.pi), rng.uniform(0.5, 1)
    z = (
        rng.normal(size=(PERSONS, 2))
        + np.outer(group - 0.4, [np.cos(angle), np.sin(angle)]) * apart
    )
    idata, _ = with_map(rng, w=w, z=z, theta=rng.normal(0.5 * (group - 0.4)))
    contrast = lp.contrast_groups(idata, group).contrasts
    without = quiet_fit(lp.irt2pl(ItemFit(idata).data), seed, **BRIEF)
    pairs = lp.q3(without, draws=200).pairs["flagged"]
    return {
        ("cluster_items, spectral", POWER): lp.cluster_items(idata, draws=2).clear,
        ("cluster_items, neyman_scott", POWER): (
            lp.cluster_items(idata, "neyman_scott", draws=2).clear
        ),
        ("closeness", POWER): (lp.closeness(idata, cluster)["probability"] > 0.95).mean(),
        ("contrast_groups", POWER): contrast["probability"].item() > 0.95,
        ("contrast_groups", COVERAGE): covered(contrast, "shift", GAMMA * apart),
        ("contrast_groups, estimate over truth", RATIO): contrast["shift"].item() / GAMMA / apart,
        ("q3", POWER): pairs[pdist(cluster[:, None]) == 0].mean(),
        ("gof, pairs", POWER): lp.gof(without, draws=200)
        .pairs["flagged"][pdist(cluster[:, None]) == 0]
        .mean(),
    }


def faint_cloud(seed: int) -> Outcomes:
    """Binary items from one cloud, on a map that the answers show only roughly."""
    name, gamma = ("lsirm1pl", "lsirm2pl")[seed % 2], (0.7, 1.2)[seed // 2 % 2]
    data = lp.simulate(name, n_persons=300, n_items=20, gamma=gamma, random_seed=seed).data
    idata = quiet_fit(getattr(lp, name)(data), seed, **BRIEF)
    return {
        ("cluster_items, faint map", ALARM): lp.cluster_items(idata, draws=2).clear,
        ("cluster_persons, faint map", ALARM): lp.cluster_persons(idata, draws=2).clear,
    }


def lone_testlet(seed: int) -> Outcomes:
    """Four to six of 15, 20 or 30 binary items share an effect with an SD of 1.5."""
    rng = np.random.default_rng(seed)
    n_items = (15, 20, 30)[seed % 3]
    inside = np.arange(n_items) < rng.integers(4, 7)
    extra = np.outer(rng.normal(0, 1.5, 600), inside)
    data = lp.simulate("irt2pl", n_persons=600, n_items=n_items, extra=extra, random_seed=rng).data
    found = lp.cluster_items(quiet_fit(lp.lsirm2pl(data), seed, **BRIEF), draws=2)
    outcomes = {("cluster_items, a lone testlet", POWER): found.clear}
    if found.clear:
        is_exact = np.array_equal(found.labels == 1, inside) and found.labels.max() == 2
        outcomes["cluster_items, just that testlet and the rest", POWER] = is_exact
    return outcomes


def abler_group(seed: int) -> Outcomes:
    """Groups that differ in ability alone: with that in the formula, and with two booklets."""
    rng, group = np.random.default_rng(seed), np.arange(PERSONS) % 2
    truth = {"theta": rng.normal(1.5 * (group - 0.5)), "w": rng.normal([1, 0], 1, (ITEMS, 2))}
    drawn = lp.simulate("lsirm1pl", n_persons=PERSONS, n_items=ITEMS, random_seed=rng, **truth)
    table = drawn.data.to_frame().assign(group=group)
    model = lp.lsirm1pl(lp.responses(table, items="item*"), formula="group")
    table.iloc[group == 0, :5] = table.iloc[group == 1, 13:ITEMS] = np.nan
    models = {"formula": model, "booklets": lp.lsirm1pl(lp.responses(table, items="item*"))}
    found = {
        case: lp.contrast_groups(quiet_fit(x, seed, **BRIEF), "group", cores=1, **BRIEF).contrasts
        for case, x in models.items()
    }
    return {
        (f"contrast_groups, abler group, {case}", ALARM): x["probability"].item() > 0.95
        for case, x in found.items()
    }


def lumps(seed: int) -> Outcomes:
    """Two kinds of persons, and slopes that go by the items' places."""
    rng = np.random.default_rng(seed)
    z = rng.normal(0, [0.3, 1], (PERSONS, 2)) + np.outer(rng.choice([-1, 1], PERSONS), [1, 0])
    w = rng.normal(size=(ITEMS, 2))
    idata, _ = with_map(rng, z=z, w=w, gamma=2.5, alpha=np.where(w[:, 1] > 0, 2.5, 0.6))
    return {
        ("cluster_persons", POWER): lp.cluster_persons(idata, draws=2).clear,
        ("slopes with structure", POWER): slope_structure(ItemFit(idata)) is not None,
    }


def slopes_by_loo(seed: int) -> Outcomes:
    """The 2PL against the 1PL, with equal and with unequal slopes."""

    def clearly_ahead(spread: float) -> bool:
        alpha = np.exp(np.linspace(-spread, spread, 12))
        data = lp.simulate("irt2pl", n_persons=500, n_items=12, alpha=alpha, random_seed=seed).data
        fits = {x: quiet_fit(getattr(lp, x)(data), seed, **BRIEF) for x in ("irt1pl", "irt2pl")}
        return lp.compare(fits)["clearly_worse"]["irt1pl"]

    return {("compare", ALARM): clearly_ahead(0), ("compare", POWER): clearly_ahead(1)}


def verbagg_dealt_anew(seed: int) -> Outcomes:
    """Each person's answers to VerbAgg in a random order, so that all items are alike."""
    answers = lp.read_responses(shared("data/verbagg_binary.csv")).to_array()
    table = np.random.default_rng(seed).permuted(answers, axis=1)
    fits = {x: quiet_fit(getattr(lp, x)(table), seed, **BRIEF) for x in ("irt1pl", "irt2pl")}
    return {("compare, VerbAgg", ALARM): lp.compare(fits)["clearly_worse"].any()}


def explanatory(seed: int) -> Outcomes:
    """Two grades with booklets that share eight items, of which one has DIF; and testlets."""
    rng = np.random.default_rng(seed)
    n, upper = 800, np.arange(800) % 2
    theta, beta = rng.normal(0.8 * upper), rng.normal(-0.4, 0.7, 16)
    eta = theta[:, None] + beta + np.outer(upper, np.arange(16) == 4)
    table = pd.DataFrame(1.0 * (rng.logistic(size=eta.shape) < eta)).add_prefix("q")
    table.iloc[upper == 1, :4] = table.iloc[upper == 0, 12:] = np.nan
    data = lp.responses(table.assign(grade=upper), items="q*")
    options = {"random_seed": seed, "cores": 1, "progressbar": False}
    found = lp.dif(data, "grade", reference=0, model="irt1pl", ci_prob=0.9, **options | BRIEF)
    fair = found.table.drop("q4", level="item")

    n, sds, testlet = 400, np.array([0.5, 1, 1.5]), np.arange(15) % 3
    covariates = pd.DataFrame({"real": rng.normal(size=n), "idle": rng.normal(size=n)})
    eta = rng.normal(0.3 * covariates["real"])[:, None] + rng.normal(size=15)
    tables = [
        lp.responses(
            pd.DataFrame(1 * (rng.logistic(size=eta.shape) < eta + more)).add_prefix("q"),
            items="q*",
            person_info=covariates,
            item_info=pd.DataFrame({"text": testlet}, [f"q{k}" for k in range(15)]),
        )
        for more in (0, rng.normal(0, sds, (n, 3))[:, testlet])
    ]
    plain = quiet_fit(lp.irt1pl(tables[0], formula="real + idle"), seed, **BRIEF)
    nested = quiet_fit(lp.irt1pl(tables[1], formula="real + (1 | person:text)"), seed, **BRIEF)
    spreads = lp.effect_table(nested).filter(like="sigma_person_text", axis=0)
    return {
        ("dif, booklets, ci_prob=0.9", ALARM): fair["flagged"].mean(),
        ("dif, booklets", POWER): found.table["flagged"][1, "q4"],
        ("dif, booklets", COVERAGE): covered(fair, "shift", 0),
        ("dif, impact", COVERAGE): covered(found.impact, "difference", 0.8),
        ("hypothesis", ALARM): lp.hypothesis(plain, "idle > 0").probability > 0.95,
        ("hypothesis", POWER): lp.hypothesis(plain, "real > 0").probability > 0.95,
        ("effect_table", COVERAGE): covered(
            lp.effect_table(plain).loc[["real", "idle"]], "", [0.3, 0]
        ),
        ("SDs of testlets", COVERAGE): covered(spreads, "", sds),
        ("q3", ALARM): lp.q3(plain, draws=200).flagged_share,
    }


def dimensions(seed: int) -> Outcomes:
    """One trait, and two; and a test with and without a reverse-keyed item."""

    def rejected(**options: Any) -> bool:
        data = lp.simulate("irt2pl", n_persons=500, n_items=12, random_seed=seed, **options).data
        return lp.unidimensionality(data, 39, random_seed=seed).rejected

    table = lp.simulate(
        "irt2pl", n_persons=500, n_items=12, family="graded", random_seed=seed
    ).data.to_frame()
    turned = lp.responses(table.assign(item1=4 - table["item1"]))
    return {
        ("reverse-keyed items", ALARM): bool(lp.responses(table).suspect_reversed),
        ("reverse-keyed items", POWER): turned.suspect_reversed == ("item1",),
        ("unidimensionality", ALARM): rejected(),
        ("unidimensionality", POWER): rejected(traits=2),
    }


def standard_verdict(data: lp.Responses, seed: int) -> str:
    """Give the verdict of `analyse` with two axes, and skip the sampling that it does not need."""

    def model_with(axes: int, guessing: bool) -> Any:
        floor = "estimated" if guessing else None
        if axes:
            return lp.lsirm2pl(data, ndim=axes, gamma="spike_slab", guessing=floor)
        return (lp.irt3pl if guessing else lp.irt2pl)(data)

    def predicted(axes: int, settings: Any, guessing: bool) -> np.ndarray:
        return predictive(model_with(axes, guessing), settings)

    settings, _ = make_settings(seed, 1)
    target = ItemTarget(model_with(2, weigh_guessing(predicted, settings).matters))
    return verdict_of(trace_curve(Weight(target), settings), target.design)[0]


def guessing(seed: int) -> Outcomes:
    """A one-trait 3PL test of 2,500 x 20."""
    rng = np.random.default_rng(seed)
    truth = {"alpha": rng.lognormal(0.4, 0.3, 20), "guessing": rng.uniform(0.15, 0.3, 20)}
    data = lp.simulate("irt3pl", n_persons=2500, n_items=20, random_seed=rng, **truth).data
    return {("the verdict, with guessing", ALARM): standard_verdict(data, seed) == "needed"}


def guessing_and_a_map(seed: int) -> Outcomes:
    """A test of 700 x 20 with both guessing and a map."""
    options = {"n_persons": 700, "n_items": 20, "gamma": GAMMA, "guessing": np.full(20, 0.2)}
    data = lp.simulate("lsirm2pl", random_seed=seed, **options).data
    return {("the verdict, with guessing", POWER): standard_verdict(data, seed) == "needed"}


@cache
def bfpt_fit() -> Any:
    """Fit the first 1,000 persons of BFPT, once in each process."""
    return quiet_fit(lp.lsirm1pl(bfpt().head(1000)), 1, **BRIEF)


def bfpt_labels(seed: int) -> Outcomes:
    """BFPT with random labels."""
    return coin_and_random_items(bfpt_fit(), np.random.default_rng(seed), " (BFPT)")


def verbagg_halves(seed: int) -> Outcomes:
    """VerbAgg's persons in random halves."""
    table = pd.read_csv(shared("data/verbagg_graded.csv"))
    coin = np.random.default_rng(seed).permutation(len(table)) % 2
    halves = [quiet_fit(lp.lsirm1pl(table[coin == k]), seed, **BRIEF) for k in (0, 1)]
    data = lp.responses(table)
    data = replace(data, person_info=data.person_info.assign(coin=coin))
    found = lp.dif(data, "coin", random_seed=seed, cores=1, progressbar=False, **BRIEF)
    compared = lp.compare_maps(*halves)
    return {
        ("compare_maps (VerbAgg)", ALARM): compared.differ,
        ("compare_maps, each item (VerbAgg)", ALARM): (compared.items["probability"] > 0.95).mean(),
        ("dif (VerbAgg)", ALARM): found.table["flagged"].mean(),
    }


def ties(seed: int) -> Outcomes:
    """A network of 30 persons with a real and an idle covariate of pairs."""
    rng = np.random.default_rng(seed)
    real, idle = (1.0 * np.equal.outer(*[rng.integers(2, size=30)] * 2) for _ in range(2))
    drawn = lp.simulate("latent_distance", n_persons=30, covariates={"real": real}, random_seed=rng)
    model = lp.latent_distance(drawn.data, covariates={"real": real, "idle": idle})
    idata = quiet_fit(model, seed, **BRIEF)
    effects = lp.effect_table(idata).loc[["real", "idle"]]
    return {
        ("hypothesis, ties", ALARM): lp.hypothesis(idata, "idle > 0").probability > 0.95,
        ("hypothesis, ties", POWER): lp.hypothesis(idata, "real > 0").probability > 0.95,
        ("effect_table, ties", COVERAGE): covered(effects, "", [1, 0]),
        ("gof, ties", ALARM): lp.gof(idata).statistics["flagged"].mean(),
    }


def edges(seed: int) -> Outcomes:
    """A chain of six items, as an Ising or a Gaussian graphical model."""
    name = ("ising", "ggm")[seed % 2]
    drawn = lp.simulate(name, n_persons=400, n_items=6, random_seed=seed)
    table = lp.edge_table(quiet_fit(getattr(lp, name)(drawn.data), seed, **BRIEF))
    truth = drawn.truth["edge"][np.triu_indices(6, 1)]
    return {
        ("edge_table, ci_prob=0.9", ALARM): table["clear"][truth == 0].mean(),
        ("edge_table", POWER): table["clear"][truth != 0].mean(),
        ("edge_table", COVERAGE): covered(table, "edge", truth),
    }
