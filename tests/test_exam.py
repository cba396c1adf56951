"""Reliability, misfit, dependence and plausible values."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import likert, quick, read
from scipy import stats
from scipy.special import expit

import lsirm_pymc as lp
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.exam.reliability import cronbach_alpha
from lsirm_pymc.stats.exam.review import Review

pytestmark = pytest.mark.slow

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

GROUP = np.arange(1500) % 2 == 0


@pytest.fixture(scope="module")
def short_test():
    """Ten items, two groups that are 1 apart, and columns that were made of the answers."""
    theta = np.random.default_rng(0).normal(GROUP - 0.5, 0.75**0.5)
    drawn = lp.simulate("irt2pl", n_persons=1500, n_items=10, theta=theta, random_seed=1)
    table = drawn.data.to_frame()
    total = table.sum(axis=1)
    info = pd.DataFrame({"group": GROUP, "total": total, "passed": total > 3}, table.index)
    return quick(lp.irt2pl(read(table, person_info=info)), draws=400), drawn.truth


def test_alpha_is_the_textbooks():
    table = likert(200, 6)
    textbook = 6 / 5 * (1 - table.var().sum() / table.sum(axis=1).var())
    alpha, *draws = cronbach_alpha(read(table), list(range(6)), 2000)
    assert alpha == pytest.approx(textbook)
    feldt = (1 - alpha) * np.sqrt(2 * 6 / (5 * 200))
    assert np.std(draws) == pytest.approx(feldt, rel=0.25)


def test_reliability_is_what_the_true_items_and_persons_give(short_test):
    idata, truth = short_test
    found = lp.reliability(idata)
    grid = stats.norm.ppf(np.arange(0.005, 1, 0.01))
    chances = expit(np.outer(grid, truth["alpha"]) + truth["beta"])
    information = (chances * (1 - chances)) @ truth["alpha"] ** 2
    true = np.corrcoef(truth["theta"], lp.person_table(idata)["theta"])[0, 1] ** 2
    estimate = found["estimate"]
    assert estimate["marginal"] == pytest.approx(np.mean(information / (1 + information)), abs=0.03)
    assert estimate["empirical"] == pytest.approx(true, abs=0.04)
    assert estimate["standard error at +0 SD"] == pytest.approx(information[50] ** -0.5, rel=0.08)
    assert "difference" not in found and not Review(idata).actions


def test_dependent_pairs_that_share_items_are_told_as_one_set(classical):
    told = [action.subject for action in Review(classical).actions if "go together" in action.why]
    clusters = ItemFit(classical).data.item_info["true_cluster"]
    assert {", ".join(items) for items in clusters.groupby(clusters).groups.values()} <= set(told)


def test_booklets_are_as_reliable_as_their_length_allows():
    drawn = lp.simulate("irt2pl", n_persons=1200, n_items=24, missing=0.6, random_seed=1)
    found = lp.reliability(quick(lp.irt2pl(drawn.data)))["estimate"]
    assert np.ptp(found[["alpha", "marginal", "empirical"]]) < 0.05


def test_ignoring_a_map_overstates_reliability(clustered):
    found = lp.reliability(clustered)
    assert (found["difference_lower"][["alpha of the trait", "marginal"]] > 0).all()
    assert found["difference_upper"]["standard error at +0 SD"] < 0
    estimate = found["estimate"]
    assert estimate["marginal"] == pytest.approx(estimate["empirical"], abs=0.07)


def test_persons_have_a_standard_error_and_a_percentile(short_test):
    idata, truth = short_test
    table = lp.person_table(idata)
    errors = (table["ability"] - truth["theta"]) / table["ability_se"]
    assert errors.std() == pytest.approx(1, abs=0.08)
    by_pattern = table["ability"].groupby(ItemFit(idata).data.to_array() @ 2 ** np.arange(10))
    ranks = by_pattern.transform("mean").rank(pct=True)
    np.testing.assert_allclose(table["percentile"], 100 * ranks, atol=3)
    assert np.ptp(table.query("sum_score == 10")["percentile"]) < 0.2
    scored = lp.score(idata, ItemFit(idata).data.to_frame().head(30))
    assert (scored["percentile"] - table["percentile"].head(30)).abs().max() < 8


def test_plausible_values_are_not_shrunk(short_test):
    idata, truth = short_test

    def apart(table):
        return (table[GROUP].mean() - table[~GROUP].mean()).mean()

    with pytest.warns(lp.DataWarning, match="total, passed"):
        values = lp.plausible_values(idata, 20)
    assert values.shape == (1500, 20) and values.attrs["conditioned_on"] == ["group"]
    assert apart(values) == pytest.approx(apart(pd.DataFrame(truth["theta"])), abs=0.1)
    assert values.std().mean() == pytest.approx(1, abs=0.04)
    assert apart(lp.plausible_values(idata, 20, by=[])) < 0.8


@pytest.mark.parametrize("name", ["mixed", "explained", "three_modes", "no_map_needed"])
def test_every_kind_of_fit_has_these_tables(name, request):
    idata = request.getfixturevalue(name)
    data = ItemFit(idata).data
    items = lp.item_fit(idata)
    persons = lp.person_fit(idata)
    assert items.index.equals(data.items) and persons.index.equals(data.persons)
    assert items["flagged"].dtype == persons["flagged"].dtype == bool
    assert items["infit"][data.informative].between(0.8, 1.2).all()
    assert persons["flagged"].mean() < 0.04
    assert lp.reliability(idata)["estimate"].notna().all()
    assert lp.plausible_values(idata, 2).notna().all(axis=None)


def test_curves_show_observed_points_in_order_of_difficulty(short_test):
    idata, truth = short_test
    found = lp.curves(idata)
    for item, points in found.observed.groupby("item"):
        curve = found.expected.loc[item, "mean"]
        expected = np.interp(points.index.get_level_values("theta"), curve.index, curve)
        assert np.abs(points["mean"] - expected).max() < 0.08
    figure = lp.plot_curves(found, observed=True, sort=True, parameters=True)
    printed = [float(ax.get_title().split("b = ")[1]) for ax in figure.axes]
    assert printed == sorted(printed)
    np.testing.assert_allclose(printed, np.sort(-truth["beta"] / truth["alpha"]), 0.25, 0.25)


@pytest.mark.long
@pytest.mark.parametrize(
    ("study", "count"),
    [
        ("keys", 10),
        ("misfit", 2),
        ("adaptive", 2),
        ("dependence", 3),
        ("groups", 3),
        ("sat12_shuffled", 2),
    ],
)
def test_a_small_version_of_the_study_of_error_rates(study, count):
    import claims
    import error_rates
    from conftest import shared

    if study == "sat12_shuffled":
        shared("data/sat12_choices.csv")
    rows = pd.DataFrame([error_rates.replicate((study, seed + 1)) for seed in range(count)])
    for (claim, kind), outcomes in rows.items():
        if kind == claims.ALARM:
            nominal = 0.01 if "0.01" in claim else 0.05
            by_chance = (
                2 * nominal
                if (outcomes % 1).any()
                else stats.binom.isf(0.01, count, nominal) / count
            )
            assert outcomes.mean() <= by_chance, claim
        elif kind == claims.POWER:
            assert outcomes.mean() > 0.3, claim
        elif kind == claims.RATIO:
            assert outcomes.mean() == pytest.approx(1, abs=0.25), claim


@pytest.mark.parametrize("last_key", ["A", "B"])
def test_the_verdict_names_a_wrong_key_and_reading_a_double_mark(last_key):
    scores = lp.simulate("irt1pl", n_persons=300, n_items=8, random_seed=1).data.to_frame()
    wrong = np.random.default_rng(1).choice(list("BCD"), scores.shape)
    table = pd.DataFrame(np.where(scores == 1, "A", wrong), columns=scores.columns)
    is_miskeyed = last_key == "B"
    if is_miskeyed:
        table.iloc[0, 0] = "A,C"
    data = read(table, key="A" * 7 + last_key)
    assert any("no option" in note and "A,C" in note for note in data.notes) == is_miskeyed
    found = lp.evidence(quick(lp.lsirm2pl(data, gamma="spike_slab"), draws=60, max_time=5))
    assert any("wrong key" in x and "item8" in x for x in found.cautions) == is_miskeyed
