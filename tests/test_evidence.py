"""Is the map needed? The curve, the verdict, and the weights of spike and slab."""

import numpy as np
import pytest
from conftest import clustered_data, null_data, quick
from scipy import integrate, stats
from scipy.special import log_expit, logsumexp

import lsirm_pymc as lp
from lsirm_pymc.families.binary import Binary
from lsirm_pymc.inference.evidence.curve import Curve, Level, prior_slope
from lsirm_pymc.inference.evidence.curve import log_prior as mixture
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.structure import Structure
from lsirm_pymc.stats.compare.evidence import verdict_of

pytestmark = pytest.mark.slow

GRID, PRIORS = np.linspace(0, 2.5, 26), lp.Priors()


def valley(gamma):
    """A curve that dips, peaks near 0.9 and falls, as real ones can."""
    return -160 * gamma**2 + 370 * gamma**3 - 210 * gamma**4


def curve_of(function, error=0.0):
    slope = (function(GRID + 1e-6) - function(GRID - 1e-6)) / 2e-6
    return Curve(GRID, slope, np.full(len(GRID), error), PRIORS)


def test_bayes_factor_and_inclusion_match_quadrature():
    spike, slab = (
        integrate.quad(
            lambda g, m=mean: np.exp(valley(g)) * stats.lognorm.pdf(g, 1, scale=np.exp(m)),
            0,
            3,
            points=[0.05, 0.9],
        )[0]
        for mean in (-3, 0.5)
    )
    curve = curve_of(valley)
    assert curve.log_bayes_factor[0] == pytest.approx(np.log(slab), abs=0.1)
    assert curve.inclusion[0] == pytest.approx(slab / (slab + spike), abs=0.02)
    assert np.exp(curve.cut()) == pytest.approx(0.425, abs=0.02)  # the root of the slope


def test_a_level_mends_slopes_that_lag_in_a_worse_arrangement():
    true = curve_of(valley, error=0.01)
    lagging = Curve(GRID, true.slope - 8 * (abs(GRID - 0.65) < 0.1), true.error, PRIORS)
    assert lagging.log_bayes_factor[0] < true.log_bayes_factor[0] - 1
    level = Level(true.cut(), true.level_at(true.cut()).value, 0.2)
    mended = Curve(GRID, lagging.slope, true.error, PRIORS, level)
    assert mended.log_bayes_factor == pytest.approx((true.log_bayes_factor[0], 0.2), abs=0.03)


def test_the_mixture_has_the_stated_log_odds_and_slope():
    for x in (-2.0, 0.3):
        spike, slab = mixture(PRIORS, x)
        assert slab - spike == pytest.approx(3.5 * x + 4.375)
        up, down = (logsumexp(mixture(PRIORS, x + h)) for h in (1e-6, -1e-6))
        assert prior_slope(PRIORS, x) == pytest.approx((up - down) / 2e-6)


def test_verdicts():
    large, small = (
        Design(
            lp.simulate("irt1pl", n_persons=n, n_items=8, random_seed=0).data,
            [Binary()] * 8,
            Structure(2),
        )
        for n in (200, 20)
    )

    def peak(gamma):
        return 8 - 8 * (gamma - 1) ** 2

    assert verdict_of(curve_of(peak), large)[0] == "needed"
    assert verdict_of(curve_of(lambda g: -20 * g**2), large)[0] == "not needed"
    assert verdict_of(curve_of(lambda g: 0 * g), large)[0] == "unclear"
    assert verdict_of(curve_of(peak, error=12.0), large) == (
        "unclear",
        "the Monte Carlo error of the Bayes factor spans a cut-off",
    )
    assert "too small" in verdict_of(curve_of(peak), small)[1]


def test_curve_matches_brute_force_on_a_tiny_table():
    """With six cells, p(y | gamma) is a plain average over prior draws."""
    y, rng, n = np.array([[1, 0], [0, 1], [1, 0]]), np.random.default_rng(0), 400_000
    found = lp.evidence(quick(lp.lsirm2pl(y, gamma="spike_slab"), draws=50))
    z, w = rng.normal(size=(n, 3, 1, 2)), rng.normal(size=(n, 1, 2, 2))
    alpha = np.exp(
        rng.normal(size=(n, 1, 1)) + abs(rng.normal(0, 0.5, (n, 1, 1))) * rng.normal(size=(n, 1, 2))
    )
    net = rng.normal(0, 3, (n, 1, 1)) + abs(rng.normal(0, 3, (n, 1, 1))) * rng.normal(
        size=(n, 1, 2)
    )
    main = alpha * rng.normal(size=(n, 3, 1)) + net
    pull = np.linalg.norm(z - w, axis=-1) - np.sqrt(np.pi / 2 + (w**2).sum(axis=-1))

    def log_marginal(gamma):
        return logsumexp(log_expit((2 * y - 1) * (main - gamma * pull)).sum(axis=(1, 2)))

    for row in found.grid.query("0 < gamma < 4").itertuples():
        assert row.log_likelihood == pytest.approx(
            log_marginal(row.gamma) - log_marginal(0), abs=4 * row.mcse + 0.03
        )


def test_a_chain_that_sticks_is_not_taken_for_an_exact_slope(monkeypatch):
    monkeypatch.setattr("lsirm_pymc.inference.evidence.slope._ACCEPT", (0.01, 0.9, 0.99))
    y = np.array([[1, 0], [0, 1], [1, 0]])
    grid = lp.evidence(quick(lp.lsirm2pl(y, gamma="spike_slab"), draws=50)).grid.query("gamma < 2")
    assert (grid["slope_mcse"] > 0.01).all()
    assert abs(grid["slope"][0]) < 4 * grid["slope_mcse"][0]


def test_a_real_map_is_needed_wherever_chains_start():
    model = lp.lsirm2pl(clustered_data(), gamma="spike_slab")
    idata = quick(model, draws=100, initvals={"gamma": 0.02})
    found = lp.evidence(idata)
    assert found.verdict == "needed" and found.inclusion_probability > 0.99
    assert found.gamma[0] == pytest.approx(1.8, abs=0.4)
    # This map has one arrangement at every gamma, so the path alone must agree with the masses.
    grid = found.grid
    by_path = Curve(*(grid[x].to_numpy() for x in ("gamma", "slope", "slope_mcse")), PRIORS)
    value, error = by_path.log_bayes_factor
    assert "level" in idata["evidence"]
    assert abs(found.log_bayes_factor - value) < 4 * np.hypot(error, found.log_bayes_factor_mcse)
    assert found.curve["gamma"][found.curve["log_likelihood"].idxmax()] == pytest.approx(
        found.gamma[0], abs=0.3
    )


def test_draws_weigh_spike_and_slab_as_the_curve_does(no_map_needed):
    found, gamma = lp.evidence(no_map_needed), no_map_needed["posterior/gamma"].values
    assert found.verdict == "not needed" and found.mcse < 0.05
    from_draws = stats.logistic.cdf(3.5 * np.log(gamma) + 4.375).mean()
    assert from_draws == pytest.approx(found.inclusion_probability, abs=0.02 + 3 * found.mcse)
    assert no_map_needed["slab/gamma"].min() > no_map_needed["spike/gamma"].max()
    caption = " ".join(lp.plot_map(no_map_needed).axes[0].get_xlabel().split())
    assert "not needed" in caption and "assumption" in caption


def test_evidence_needs_a_spike_and_slab_fit(clustered):
    with pytest.raises(ValueError, match="spike_slab"):
        lp.evidence(clustered)
    with pytest.raises(ValueError, match="irt1pl or irt2pl"):
        lp.null_check(clustered)


@pytest.mark.long
def test_null_check_claims_no_map():
    checked = lp.null_check(
        quick(lp.irt2pl(null_data())), 2, random_seed=0, cores=1, progressbar=False
    )
    assert (checked.replicates["verdict"] == "not needed").all()
    assert (checked.replicates["log_bayes_factor"] < 0).all()
    assert checked.replicates["log_bayes_factor"].nunique() == 2
    assert checked.false_alarm_rate == 0 and "0 of 2" in repr(checked)


@pytest.mark.long
def test_null_check_counts_false_alarms():
    """Tables with two traits have no map, but a model with one trait must take them for one."""
    data = lp.simulate("irt2pl", n_persons=500, n_items=16, traits=2, alpha=2, random_seed=2).data
    null = quick(lp.irt2pl(data, traits="trait"))
    asked = lp.lsirm2pl(data, gamma="spike_slab")
    checked = lp.null_check(null, 2, model=asked, random_seed=0, cores=1, progressbar=False)
    assert checked.false_alarm_rate == 1 and "2 of 2" in repr(checked)


def test_a_path_reserves_no_more_room_than_the_machine_has():
    import psutil

    from lsirm_pymc.inference.evidence.path import _budget

    total = psutil.virtual_memory().total
    assert 2 * 8 * 60_000 * _budget(60_000) < total and _budget(100) == 40_000
    with pytest.raises(ValueError, match="lognormal"):
        _budget(total // 100)
