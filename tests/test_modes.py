"""Modes: found, weighed, mixed by weight, and never averaged."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import clustered_data, quick, shared, with_testlets
from scipy import stats
from scipy.spatial.distance import pdist
from scipy.special import log_expit, logsumexp

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.fit import make_settings
from lsirm_pymc.inference.modes.bridge import Bridge, solve_bridge
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.regions import lobes, separation
from lsirm_pymc.inference.modes.search import Candidate, search
from lsirm_pymc.inference.modes.standardise import Layout, cross_fitted
from lsirm_pymc.inference.modes.visits import Explorer
from lsirm_pymc.inference.modes.weigh import _may_count, sample_modes
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.record import Estimate

pytestmark = pytest.mark.slow


def test_bridge_finds_a_known_integral_with_honest_errors():
    """A skewed density with a funnel, whose integral is exp(3)."""
    size = 30
    layout = Layout(np.arange(size) == 0, np.minimum(np.arange(size), 1), np.arange(size) // 3)

    def log_density(x):
        rest = stats.gumbel_r.logpdf(x[:, 1:], scale=np.exp(x[:, :1])).sum(axis=1)
        return 3 + stats.t.logpdf(x[:, 0], 8, scale=0.5) + rest

    scores = []
    for rng in map(np.random.default_rng, range(30)):
        spread = 0.5 * rng.standard_t(8, (600, 1))
        draws = np.hstack([spread, np.exp(spread) * rng.gumbel(size=(600, size - 1))])
        value, error = Bridge(log_density, *cross_fitted(draws, layout)).estimate(200, rng)
        scores.append((value - 3) / error)
    assert abs(np.mean(scores)) < 0.7 and 0.6 < np.std(scores) < 1.5


def test_bridge_bears_a_few_draws_from_deep_in_a_funnel():
    """The log SD of a half-normal has a long tail, and a chain visits it all at once."""
    size = 16
    layout = Layout(np.arange(size) == 0, np.minimum(np.arange(size), 1), np.arange(size))

    def log_density(x):
        sd = np.exp(x[:, :1])
        of_log_sd = stats.halfnorm.logpdf(sd[:, 0]) + x[:, 0]
        return of_log_sd + stats.norm.logpdf(x[:, 1:], 0, sd).sum(axis=1)

    for rng in map(np.random.default_rng, range(5)):
        sd = abs(rng.normal(size=(1000, 1)))
        sd[-10:] = 1e-7
        draws = np.hstack([np.log(sd), sd * rng.normal(size=(1000, size - 1))])
        value, error = Bridge(log_density, *cross_fitted(draws, layout)).estimate(200, rng)
        assert error < 0.5 and abs(value) < 4 * error


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_mass_is_the_marginal_likelihood_of_a_tiny_table(ndim):
    """With twelve cells, p(y) is a plain average over prior draws."""
    y = np.array([[1, 0, 1, 1], [0, 1, 0, 0], [1, 0, 0, 1]])
    rng, n = np.random.default_rng(0), 1_000_000
    priors = lp.Priors(beta=(1, 1), sigma_theta=1.0, gamma=(0, 0.3))
    z, w = rng.normal(size=(n, 3, 1, ndim)), rng.normal(size=(n, 1, 4, ndim))
    eta = abs(rng.normal(size=(n, 1, 1))) * rng.normal(size=(n, 3, 1)) + rng.normal(1, 1, (n, 1, 4))
    eta -= rng.lognormal(0, 0.3, (n, 1, 1)) * np.linalg.norm(z - w, axis=-1)
    exact = logsumexp(log_expit((2 * y - 1) * eta).sum(axis=(1, 2)), b=1 / n)
    (found,) = lp.modes(quick(lp.lsirm1pl(y, ndim=ndim, priors=priors), draws=1000)).itertuples()
    assert found.mcse < 0.25 and found.log_mass == pytest.approx(exact, abs=4 * found.mcse)


def middle_testlet(idata, mode):
    """Which testlet lies between the other two."""
    return lp.item_table(idata, mode=mode)["w1"].to_numpy().reshape(3, -1).mean(axis=1).argsort()[1]


def test_three_modes_that_are_equal_by_symmetry_get_a_third_each(three_modes):
    table = lp.modes(three_modes)
    assert list(table) == ["weight", "log_mass", "mcse"] and len(table) == 3
    assert table["weight"].sum() == pytest.approx(1) and table["weight"].is_monotonic_decreasing
    assert (abs(table["log_mass"] - table["log_mass"].mean()) < 4 * table["mcse"]).all()
    assert table["mcse"].max() < 0.5
    assert sorted(middle_testlet(three_modes, mode) for mode in range(3)) == [0, 1, 2]


def test_the_posterior_mixes_modes_by_weight_and_no_table_averages_them(three_modes, tmp_path):
    weights, mode = lp.modes(three_modes)["weight"], three_modes["sample_stats/mode"].values
    np.testing.assert_allclose(np.bincount(mode.ravel()) / mode.size, weights, atol=0.01)
    w = three_modes["posterior/w"].values
    for number in range(3):
        own = pdist(lp.item_table(three_modes, mode=number)[["w1"]])
        assert np.corrcoef(pdist(w[mode == number].mean(axis=0)), own)[0, 1] > 0.99
    assert lp.item_table(three_modes).equals(lp.item_table(three_modes, mode=0))
    assert lp.item_table(three_modes, mode=None)["w1"].equals(lp.item_table(three_modes)["w1"])
    titles = [ax.get_title() for ax in lp.plot_map(three_modes).axes]
    assert [title.split("weight ")[1] for title in titles] == [f"{x:.0%}" for x in weights]
    assert "3 modes that count" in repr(lp.diagnose(three_modes))
    page = lp.report(three_modes, tmp_path / "page.html").read_text("utf-8")
    assert f"{weights[2]:.1%}" in page
    with pytest.raises(ValueError, match="mode=3 does not exist"):
        lp.item_table(three_modes, mode=3)
    assert np.isfinite(lp.loo(three_modes, by="person").elpd)


def test_a_plain_map_has_one_mode_and_a_model_without_one_no_mass(clustered, classical):
    assert lp.modes(clustered)["weight"].tolist() == [1] and lp.modes(clustered)["mcse"][0] < 1
    assert lp.modes(classical)["weight"].tolist() == [1]
    assert lp.modes(classical)["log_mass"].isna().all()


@pytest.mark.long
def test_a_map_with_more_axes_than_items_is_sampled_unweighed():
    table = clustered_data().to_frame().iloc[:30, :2]
    idata = quick(lp.lsirm2pl(table, ndim=3, gamma="spike_slab"), draws=50, tune=100)
    assert lp.modes(idata)["log_mass"].isna().all() and np.isfinite(idata["posterior/w"]).all()


def test_draws_outside_the_weighed_set_are_left_out():
    """Half of a standard normal holds half of its mass."""
    rng = np.random.default_rng(0)
    own, fitted = (np.where(rng.normal(size=n) > 0, 0.0, -np.inf) for n in ((4, 500), 2000))
    value, error = solve_bridge(own + 0.01 * rng.normal(size=own.shape), fitted)
    assert value == pytest.approx(np.log(0.5), abs=4 * error) and error < 0.05


def test_a_search_that_is_cut_short_says_so():
    with pytest.warns(lp.FitWarning, match="search for modes stopped"):
        lp.fit(lp.lsirm2pl(clustered_data()), max_time=1e-3, chains=2, progressbar=False)


def test_modes_that_were_taken_for_one_are_parted_and_weighed():
    target = ItemTarget(lp.lsirm1pl(with_testlets(3, 200, symmetric=True), ndim=1))
    explorer = Explorer(MarginalPosterior(target), None)
    settings, _ = make_settings(0, 1, draws=300, tune=200)
    first, second, *_ = search(explorer, settings).candidates
    starts = np.array([first.starts[0], second.starts[0]])
    merged = Candidate(np.vstack([first.points, second.points]), starts)
    one, other = sample_modes(explorer, [merged], None, settings).masses
    assert abs(one.value - other.value) < 4 * np.hypot(one.error, other.error)


def test_a_changed_models_weights_are_unknown():
    model = lp.lsirm1pl(with_testlets(3, 200, symmetric=True), ndim=1)
    places = np.repeat([-1.5, 0, 1.5], 5)[:, None]
    starts = [{"w": np.roll(places, shift, axis=0), "gamma": 2.0} for shift in (0, 5)]
    with model:
        pm.Potential("nudge", -0.5 * model["theta"][0] ** 2)
    fitted = quick(model, 2, initvals=starts, chains=2, draws=300)
    table = lp.modes(fitted)
    assert len(table) == 2 and table.isna().all(axis=None)
    assert "weights are unknown" in repr(lp.diagnose(fitted))
    assert all("weight unknown" in one.title for one in lp.maps(fitted))


def test_lobes_are_found_and_a_ridge_has_none():
    for rng in map(np.random.default_rng, range(10)):
        noise, direction = rng.normal(size=(1000, 80)), rng.normal(size=80)
        for ridge in (rng.normal(size=1000), rng.random(1000) * 3, rng.exponential(size=1000)):
            assert lobes(noise + np.outer(ridge, direction)) is None
        side = rng.random(1000) < 0.2
        found = lobes(noise + np.outer(side, direction))
        assert max(np.mean(found == side), np.mean(found != side)) > 0.99
        assert abs(separation(noise[:60], noise[60:120])) < 1.5
        assert separation(noise[:60], noise[60:120] + direction) > 5


def test_modes_are_dropped_only_while_together_they_are_light():
    def counts(weights, error=0.01, errors=0):
        return _may_count([Estimate(np.log(x), error) for x in weights], errors).tolist()

    assert counts([0.96, 0.04]) == [True, False]
    assert counts([0.89, 0.04, 0.04, 0.03]) == [True, True, True, False]
    assert counts([0.99, 0.01], error=1.0, errors=2) == [True, True]


def mean_distances(idata):
    return np.mean([pdist(w) for w in ItemFit(idata)["w"][::10]], axis=0)


@pytest.mark.long
def test_a_seeds_first_run_is_like_its_later_ones(tmp_path):
    """The first compiles what the second reads from the cache."""
    program = (
        "import lsirm_pymc as lp\n"
        "data = lp.simulate('lsirm2pl', n_persons=80, n_items=6, random_seed=3).data\n"
        "idata = lp.fit(lp.lsirm2pl(data), draws=200, tune=60, chains=2, random_seed=0)\n"
        "print(float(idata['posterior/gamma'].mean()))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(2)
    )
    assert float(first) == float(second)


@pytest.mark.long
def test_seeds_agree_on_five_strong_testlets():
    model = lp.lsirm2pl(with_testlets(5, 600))
    fits = [lp.fit(model, random_seed=seed, cores=1, progressbar=False) for seed in range(2)]
    assert all(lp.diagnose(idata).ok for idata in fits)
    assert np.corrcoef(list(map(mean_distances, fits))).min() > 0.98


@pytest.mark.long
def test_verbagg_lands_in_its_heaviest_mode_on_every_seed():
    model = lp.lsirm2pl(pd.read_csv(shared("data/verbagg_binary.csv")))
    for seed in range(3):
        assert ItemFit(quick(model, seed, draws=400))["gamma"].mean() == pytest.approx(
            2.29, abs=0.1
        )
