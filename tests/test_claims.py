"""Probabilities, intervals and flags find a true effect, and nothing where there is none."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import clustered_data, likert, quick, read, shared
from scipy import stats

import lsirm_pymc as lp
from lsirm_pymc.stats.compare.findings import findings
from lsirm_pymc.stats.maps.displacement import displacement
from lsirm_pymc.stats.maps.group_means import Latent, latent_regression
from lsirm_pymc.stats.maps.one_cloud import cloud_p_value, gap_p_value, normal_clouds
from lsirm_pymc.stats.maps.two_samples import loading_differences

pytestmark = pytest.mark.slow

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))


def at_most(alarms, rate):
    return stats.binomtest(int(np.sum(alarms)), len(alarms), rate, "greater").pvalue > 0.005


@pytest.fixture(scope="module")
def cloud():
    drawn = lp.simulate("lsirm2pl", n_persons=400, n_items=18, family="graded", random_seed=4)
    return quick(lp.lsirm2pl(drawn.data))


@pytest.mark.parametrize("ndim", [1, 2, 4])
@pytest.mark.parametrize("length", [0, 1, 3, 10])
def test_a_shifts_interval_covers_its_length(ndim, length):
    rng = np.random.default_rng(ndim)
    means = rng.normal(size=(300, ndim)) + length * np.eye(ndim)[0]
    found = pd.DataFrame([displacement(x + rng.normal(size=(1000, ndim)), 0.9) for x in means])
    assert at_most((found["shift_lower"] > length) | (found["shift_upper"] < length), 0.1)
    assert length or at_most(found["probability"] > 0.95, 0.05)


def test_group_means_are_those_of_the_exact_normal_model():
    """One group is measured half as well as the other, and both under one prior."""
    rng, group = np.random.default_rng(0), np.arange(4000) % 2
    seen = rng.normal(group - 0.5, 0.75**0.5) + rng.normal(0, noise := 1.0 + 0.5 * group)
    reliability = 1 / (1 + noise**2)
    latent = rng.normal(reliability * seen, np.sqrt(1 - reliability), (300, 4000))[..., None]
    means = latent_regression(
        Latent.of_draws(latent), 1, {k: np.flatnonzero(group == k) for k in (0, 1)}
    )
    error = np.sqrt(sum(seen[group == k].var() / 2000 for k in (0, 1)))
    difference = means[1] - means[0]
    assert difference.mean() == pytest.approx(
        np.diff([seen[::2].mean(), seen[1::2].mean()])[0], abs=error
    )
    assert difference.std() == pytest.approx(error, rel=0.25)


def test_coins_and_random_items_raise_no_alarm(clustered):
    rng, items = np.random.default_rng(0), clustered_data().items
    coins = [lp.contrast_groups(clustered, rng.random(400) < 0.3).contrasts for _ in range(60)]
    assert at_most(pd.concat(coins)["probability"] > 0.95, 0.05)
    groups = {k: list(rng.permutation(items)[:4]) for k in range(60)}
    assert at_most(lp.closeness(clustered, groups)["probability"] > 0.95, 0.05)


def test_permuting_the_persons_tells_a_changed_item_from_chance():
    table = likert(600, 12, traits=4)

    def p_values(seed, swap):
        first = np.random.default_rng(seed).permutation(600) < 250
        other = table[~first].assign(q1=table[swap][~first])
        observed, permuted = loading_differences(
            [read(table[first]), read(other)], table.columns, 3
        )
        return np.mean(permuted[0] >= observed[0])

    assert at_most([p_values(seed, "q1") < 0.05 for seed in range(40)], 0.05)
    assert p_values(0, "q12") < 0.01


@pytest.mark.parametrize("ndim", [1, 2, 4])
def test_one_cloud_is_told_from_two(ndim):
    rng = np.random.default_rng(ndim)
    clouds = rng.normal(size=(40, 20, ndim)) * np.linspace(2, 1, ndim)
    assert at_most([cloud_p_value(x, normal_clouds(x), 6) <= 0.05 for x in clouds], 0.05)
    two = clouds[0] + np.outer(np.arange(20) % 2, 20 * np.eye(ndim)[0])
    assert cloud_p_value(two, normal_clouds(two), 6) <= 0.05


@pytest.mark.parametrize("ndim", [1, 2, 4])
def test_a_gap_is_found_beside_a_few_points_and_not_in_a_cloud(ndim):
    clouds = np.random.default_rng(ndim).normal(size=(40, 20, ndim))
    assert at_most([gap_p_value(x, normal_clouds(x)) <= 0.05 for x in clouds], 0.05)
    apart = clouds[:5] + np.outer(np.arange(20) < 4, 12 * np.eye(ndim)[0])
    assert all(gap_p_value(x, normal_clouds(x)) <= 0.05 for x in apart)


@pytest.mark.parametrize("method", ["spectral", "neyman_scott"])
def test_one_cloud_has_no_clear_clusters(cloud, method):
    for find in (lp.cluster_items, lp.cluster_persons):
        found = find(cloud, method, draws=5)
        assert set(found.labels) == {1} and not found.clear and "No clear clusters" in repr(found)
        assert "No clear clusters" in lp.plot_map(cloud, color=found).axes[0].get_xlabel()
    assert "asked for" in repr(lp.cluster_items(cloud, method, n_clusters=3, draws=5))


def test_the_report_invents_no_clusters(cloud, tmp_path):
    page = lp.report(cloud, tmp_path / "a.html").read_text("utf-8")
    assert "No clear clusters" in page and "<th>cluster</th>" not in page


def test_information_implies_the_spread_that_persons_have(cloud):
    theta = lp.person_draws(cloud)["theta"]
    grid = stats.norm.ppf(np.arange(0.05, 1, 0.1))

    def implied(**options):
        information = lp.curves(cloud, theta=grid, **options).test_information["mean"]
        return np.mean(1 / (1 + information)) ** 0.5

    real = float(theta.var(["chain", "draw"]).mean()) ** 0.5
    assert implied() == pytest.approx(real, rel=0.12) and implied(position=(0, 0)) < 0.8 * real


@pytest.mark.long
@pytest.mark.parametrize("shift", [0, 1.5])
def test_groups_with_different_booklets_are_refitted(shift):
    rng, group = np.random.default_rng(1), np.arange(500) % 2
    z = rng.normal(size=(500, 2)) + np.outer(group - 0.5, [0, shift])
    truth = {"theta": rng.normal(group - 0.5), "z": z, "family": "graded"}
    table = lp.simulate(
        "lsirm1pl", n_persons=500, n_items=16, random_seed=rng, **truth
    ).data.to_frame()
    table.iloc[group == 0, :4] = table.iloc[group == 1, 12:] = np.nan
    found = lp.contrast_groups(quick(lp.lsirm1pl(read(table))), group, draws=300, chains=2, cores=1)
    (row,) = found.contrasts.itertuples()
    assert abs(row.shift - 1.5 * shift) < row.shift_upper - row.shift_lower
    assert (row.probability > 0.99) == bool(shift)


@pytest.mark.long
def test_a_lone_testlet_and_kinds_of_persons_are_found():
    rng = np.random.default_rng(0)
    extra = np.outer(rng.normal(0, 2.5, 500), np.arange(18) < 3)
    data = lp.simulate("irt2pl", n_persons=500, n_items=18, extra=extra, random_seed=rng).data
    idata = quick(lp.lsirm2pl(data))
    assert lp.cluster_items(idata, draws=2).labels.tolist() == [1] * 3 + [2] * 15
    assert lp.closeness(idata, {"testlet": list(data.items[:3])})["probability"].item() > 0.95
    z = np.array([[-1.3, 0], [0.8, 1], [0.6, -1.1]])[np.arange(450) % 3] + rng.normal(
        0, 0.2, (450, 2)
    )
    data = lp.simulate(
        "lsirm1pl", n_persons=450, n_items=24, z=z, family="graded", random_seed=rng
    ).data
    assert lp.cluster_persons(quick(lp.lsirm1pl(data)), draws=2).clear


@pytest.mark.long
def test_guessing_alone_makes_no_map():
    truth = {"alpha": np.full(15, 2.2), "guessing": np.full(15, 0.25)}
    data = lp.simulate("irt3pl", n_persons=1000, n_items=15, random_seed=1, **truth).data
    options = {"draws": 300, "chains": 2, "cores": 1, "progressbar": False, "random_seed": 1}
    fits = lp.analyse(data, ndim=2, **options)
    found = findings(fits["lsirm2pl"])
    assert found.evidence.verdict != "needed" and "allows for guessing" in repr(found)
    assert set(found.comparison.index) == {"lsirm2pl", "irt3pl", "irt2pl"}


@pytest.mark.long
@pytest.mark.parametrize("name", ["g308", "verbagg_binary"])
def test_real_maps_are_not_put_down_to_guessing(name):
    import claims

    assert claims.standard_verdict(read(shared(f"data/{name}.csv")), 1) == "needed"


@pytest.mark.long
@pytest.mark.parametrize(
    ("study", "count"),
    [("one_cloud", 2), ("clusters_and_groups", 3), ("explanatory", 3), ("bfpt_labels", 30)],
)
def test_a_small_version_of_the_study_of_error_rates(study, count):
    import claims
    import error_rates

    if study == "bfpt_labels":
        shared("data/bfpt.csv.gz")
    rows = pd.DataFrame([error_rates.replicate((study, seed + 1)) for seed in range(count)])
    by_kind = rows.T.groupby([kind for _, kind in rows])
    for kind, outcomes in by_kind:
        rate = outcomes.to_numpy().mean()
        if kind == claims.ALARM:
            assert rate < 0.05 + 3 * np.sqrt(0.05 * 0.95 / outcomes.size)
        elif kind == claims.COVERAGE:
            assert rate > 0.9 - 3 * np.sqrt(0.09 / outcomes.size)
        elif study == "one_cloud":  # its one claim has a power of 0.55
            assert rate >= 0.5
        else:
            assert rate > 0.5
