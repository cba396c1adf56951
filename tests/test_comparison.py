"""Model comparison and predictive checks."""

import arviz as az
import numpy as np
import oracle
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from conftest import clustered_data, mixed_data, null_data, quick, read, shared
from scipy.special import logsumexp

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.kernel import predictor
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.checks.pairs import Correlator
from lsirm_pymc.stats.compare.psis import leave_one_out

pytestmark = pytest.mark.slow


def test_smoothing_matches_arviz_in_heavy_tails():
    values = -np.random.default_rng(0).exponential(np.linspace(0.1, 1.2, 12), (1000, 12))
    weights, shapes = array_stats.psislw(values, r_eff=0.6, axis=0)
    found, k = leave_one_out(values, 0.6)
    np.testing.assert_allclose(k, shapes, atol=1e-8)
    np.testing.assert_allclose(found, logsumexp(weights + values.T, axis=1), atol=1e-8)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_loo_and_waic_match_their_definitions(mixed):
    idata = lp.add_log_likelihood(mixed.copy())
    values = idata["log_likelihood/y"].values
    expected = oracle.pointwise(mixed_data(), ItemFit(mixed).form.families, oracle.one_draw(mixed))
    np.testing.assert_allclose(values[0, 3], expected)
    ours, theirs = lp.loo(mixed, reff=0.8), az.loo(idata, reff=0.8)
    np.testing.assert_allclose(ours.elpd_i, theirs.elpd_i, atol=1e-8)
    assert (ours.elpd, ours.se, ours.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p))
    assert lp.loo(mixed).elpd == pytest.approx(az.loo(idata).elpd, abs=0.02 * ours.se)
    values = values.reshape(-1, values.shape[-1])
    waic = (np.log(np.exp(values).mean(axis=0)) - values.var(axis=0, ddof=1)).sum()
    assert lp.waic(mixed).elpd == pytest.approx(waic) and "waic" in repr(lp.waic(mixed))


@pytest.mark.parametrize(
    ("family", "options"),
    [("binary", {}), ("binary", {"guessing": 0.2}), ("graded", {}), ("partial_credit", {})],
)
def test_single_precision_changes_no_log_probability_or_expectation(family, options, monkeypatch):
    monkeypatch.setattr(predictor, "_MANY", 0)
    data = lp.simulate("lsirm2pl", n_persons=61, n_items=4, family=family, random_seed=1).data
    target = ItemTarget(lp.lsirm2pl(data, family=family, **options))
    points = np.random.default_rng(0).normal(0, 0.8, (1, 50, target.size))
    inputs = {name: x[0] for name, x in target.evaluate(points, target.inputs).items()}
    exact = predictor.Predictor(target.design, inputs)
    quick = exact.quick()
    for item in range(4):
        cells = target.design.cells_of(item)
        eta = exact.eta(item, target.design.person[cells])
        expected = exact.log_density(item, target.design.y[cells], eta)
        found = quick.log_likelihood(item)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=2e-5, rtol=1e-5)
        np.testing.assert_allclose(exact.log_likelihood(item), expected)
        rounded = quick.expected(item, eta.astype("float32"))
        np.testing.assert_allclose(rounded, exact.expected(item, eta), atol=1e-5)


def test_loo_in_single_precision_is_that_in_double(clustered, monkeypatch):
    monkeypatch.setattr(predictor, "_MANY", np.inf)
    exact = lp.loo(clustered)
    monkeypatch.setattr(predictor, "_MANY", 0)
    quick = lp.loo(clustered)
    assert 0 < np.abs(quick.elpd_i - exact.elpd_i).max() < 1e-4
    np.testing.assert_allclose(quick.pareto_k, exact.pareto_k, atol=0.01)


@pytest.mark.parametrize("ic", ["loo", "waic"])
def test_the_true_model_comes_first(clustered, classical, ic):
    table = lp.compare({"2PL": classical, "LSIRM": clustered}, ic)
    assert list(table.index) == ["LSIRM", "2PL"]
    assert table.loc["2PL", "elpd_diff"] < -5 * table.loc["2PL", "dse"]
    assert table["clearly_worse"].tolist() == [False, True]
    gains = pd.Series(getattr(lp, ic)(clustered).elpd_i - getattr(lp, ic)(classical).elpd_i)
    by_person = gains.groupby(clustered["constant_data/cell_person"].values).sum()
    assert table["dse_persons"]["2PL"] == pytest.approx(by_person.std() * 400**0.5, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_1pl_is_clearly_worse_only_if_slopes_differ(seed):
    def clearly_worse(table):
        fits = {"1PL": quick(lp.irt1pl(table), seed), "2PL": quick(lp.irt2pl(table), seed)}
        return lp.compare(fits).query("clearly_worse").index.tolist()

    def simulated(alpha):
        return lp.simulate("irt2pl", n_persons=400, n_items=12, alpha=alpha, random_seed=seed).data

    assert clearly_worse(simulated(np.tile([0.3, 2.0], 6))) == ["1PL"]
    assert clearly_worse(simulated(np.ones(12))) == []


@pytest.mark.parametrize("seed", range(3))
def test_no_model_is_clearly_worse_on_real_answers_dealt_anew(seed):
    answers = read(shared("data/verbagg_binary.csv")).to_array()
    table = np.random.default_rng(seed).permuted(answers, axis=1)  # so that all items are alike
    fits = {"1PL": quick(lp.irt1pl(table), seed), "2PL": quick(lp.irt2pl(table), seed)}
    assert not lp.compare(fits)["clearly_worse"].any()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_arviz_compares_fits_that_have_a_log_likelihood(clustered, classical):
    fits = {"2PL": classical, "LSIRM": clustered}
    few = {name: fit.isel(draw=slice(100), missing_dims="ignore") for name, fit in fits.items()}
    theirs = az.compare(
        {name: lp.add_log_likelihood(fit.copy()) for name, fit in few.items()}, round_to="none"
    )
    np.testing.assert_allclose(lp.compare(few)["elpd"], theirs["elpd"], rtol=1e-3)


def test_testlets_are_flagged_less_under_a_map():
    data = read(shared("data/g308.csv"))
    testlet = pd.Series(np.repeat(range(6), [2, 6, 2, 5, 2, 3]), data.items)

    def flagged_within(model):
        pairs = lp.gof(quick(model)).pairs
        a, b = (testlet[pairs.index.get_level_values(k)].to_numpy() for k in (0, 1))
        return pairs["flagged"][a == b].mean()

    rasch, mapped = map(flagged_within, (lp.irt1pl(data), lp.lsirm2pl(data)))
    assert rasch > 0.5 and mapped < rasch / 2


def test_cells_are_matched_by_name(classical):
    turned = quick(lp.irt2pl(read(clustered_data().to_frame().iloc[::-1, ::-1])))
    assert lp.compare({"a": classical, "b": turned})["dse"].max() < 5


def test_unlike_fits_are_refused(classical):
    table = clustered_data().to_frame()
    changed = table.copy()
    changed.iloc[0, 0] = 1 - changed.iloc[0, 0]
    others = {
        "different cells": lp.irt2pl(read(table.iloc[1:])),
        "1 of the cells.*A1 and 0000": lp.irt2pl(read(changed)),
        "density": lp.irt2pl(read(table), family="continuous"),
    }
    for words, model in others.items():
        with pytest.raises(lp.DataError, match=words):
            lp.compare({"a": classical, "b": quick(model, draws=5, tune=20)})


@pytest.mark.filterwarnings("ignore::lsirm_pymc.FitWarning")
def test_kfold_holds_cells_out():
    idata = quick(lp.irt2pl(null_data()))
    found = lp.kfold(
        idata, 5, draws=200, tune=150, chains=2, cores=1, random_seed=0, progressbar=False
    )
    loo = lp.loo(idata)
    # With a fifth of the answers gone it does a little worse than LOO.
    assert loo.elpd - 0.4 * loo.p < found.elpd < loo.elpd + 0.15 * loo.p


@pytest.mark.filterwarnings("ignore::lsirm_pymc.FitWarning")
def test_choosing_the_dimension():
    found = lp.compare_dimensions(
        clustered_data(), (0, 2), draws=100, tune=150, chains=2, random_seed=0, progressbar=False
    )
    assert found.suggested == 2 and set(found.fits) == {0, 2} and "ndim = 2" in repr(found)


def test_pair_correlations_match_pandas(mixed):
    fit = ItemFit(mixed)
    found = Correlator(fit.design)(fit.data.value[fit.design.in_data][None])[0]
    expected = pd.DataFrame(fit.data.to_array()).corr().to_numpy()[np.triu_indices(9, 1)]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("check", [lp.q3, lp.gof])
def test_checks_flag_local_dependence_until_the_map_takes_it(clustered, classical, check):
    pairs = check(classical).pairs
    cluster = clustered_data().item_info["true_cluster"]
    within = np.equal(*(cluster[pairs.index.get_level_values(k)].to_numpy() for k in (0, 1)))
    assert (pairs["flagged"] & (pairs["p"] < 0.5))[within].mean() > 0.6
    assert check(clustered).flagged_share < 0.05


def test_checks_flag_about_the_nominal_share_and_skip_pairs_never_seen_together():
    table = lp.simulate("irt2pl", n_persons=600, n_items=30, random_seed=0).data.to_frame()
    table.iloc[:300, :5] = table.iloc[300:, 5:10] = np.nan
    idata = quick(lp.irt2pl(table))
    for found in (lp.q3(idata), lp.gof(idata)):
        unseen = found.pairs["n"] == 0
        assert unseen.sum() == 25 and found.pairs["p"].isna().equals(unseen)
        assert found.flagged_share == found.pairs["flagged"].sum() / 410
        assert 0.01 < found.flagged_share < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 410)


def test_gof_describes_the_observed_data(clustered, mixed):
    found, table = lp.gof(clustered), clustered_data().to_frame()
    np.testing.assert_allclose(found.item_means["observed"], table.mean())
    shares = table.sum(axis=1).value_counts(normalize=True)
    np.testing.assert_allclose(found.sum_scores["observed"][shares.index], shares)
    chance, right = lp.predict(clustered).to_numpy(), table.to_numpy() == 1
    assert found.auc == pytest.approx((chance[right][:, None] > chance[~right]).mean(), abs=0.003)
    assert "in-sample" in repr(found)
    assert list(lp.gof(mixed).categories.loc["g1"].index) == ["1", "2", "4", "5"]
