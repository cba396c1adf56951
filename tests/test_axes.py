"""Prediction of new persons, and what the standard analysis builds on it."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import clustered_data, null_data, quick, read, shared, with_testlets
from scipy.special import log_expit, logsumexp

import lsirm_pymc as lp
from lsirm_pymc.inference.evidence.axes import (
    Gain,
    chosen_ndim,
    gains_by_axis,
    is_settled,
    predictive,
)
from lsirm_pymc.inference.fit import make_settings
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.compare.findings import findings
from lsirm_pymc.stats.maps.slopes import shared_by_neighbours, slope_structure
from lsirm_pymc.workflows import analyse as workflow
from lsirm_pymc.workflows.comparison import ranking

pytestmark = pytest.mark.slow


def test_loo_by_person_agrees_with_quadrature(classical):
    posterior, y = classical["posterior"], clustered_data().to_array()
    alpha, beta = (posterior[name].values.reshape(-1, 1, 18) for name in ("alpha", "beta"))
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    eta = alpha * nodes[:, None] + beta
    at_nodes = log_expit(eta) @ y.T + log_expit(-eta) @ (1 - y.T)
    rows = logsumexp(at_nodes, axis=1, b=weights[:, None] / weights.sum())
    found = lp.loo(classical, by="person")
    assert found.elpd_i.dims == ("person",) and found.pareto_k.max() < 0.7
    np.testing.assert_allclose(found.elpd_i, -logsumexp(-rows, 0, b=1 / len(rows)), atol=0.02)


@pytest.mark.long
def test_kfold_by_person_agrees_with_loo(clustered):
    options = {"draws": 150, "tune": 100, "chains": 2, "cores": 1, "progressbar": False}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lp.FitWarning)
        by_folds = lp.kfold(clustered, 4, by="person", random_seed=0, **options)
    by_loo = lp.loo(clustered, by="person")
    difference = (by_folds.elpd_i - by_loo.elpd_i).values
    # Each refit has three quarters of the persons, which costs a sixth of the effective parameters.
    assert abs(difference.sum() + by_loo.p / 6) < 4 * np.sqrt(400) * difference.std()
    assert np.corrcoef(by_folds.elpd_i, by_loo.elpd_i)[0, 1] > 0.98


def test_compare_by_person_finds_a_map_in_any_order_of_persons(clustered, classical):
    shuffled = read(clustered_data().to_frame().sample(frac=1, random_state=0))
    fits = {"map": clustered, "none": classical, "shuffled": quick(lp.irt2pl(shuffled))}
    table = lp.compare(fits, by="person")
    assert table.index[0] == "map" and -table["elpd_diff"]["none"] > 4 * table["dse"]["none"]
    assert table["dse"]["shuffled"] == pytest.approx(table["dse"]["none"], rel=0.05)


def test_compare_by_person_finds_no_map_where_there_is_none(no_map_needed):
    table = lp.compare({"map": no_map_needed, "none": quick(lp.irt2pl(null_data()))}, by="person")
    assert table["elpd"]["map"] - table["elpd"]["none"] < 4


def test_long_rows_do_not_underflow_the_ranking(classical):
    result = lp.loo(classical, by="person")
    results = {
        name: type(result)(**vars(result) | {"elpd": -400 * low, "elpd_i": result.elpd_i - low})
        for name, low in (("better", 900), ("worse", 905))
    }
    assert ranking(results)["weight"]["better"] > 0.99


def test_what_cannot_be_predicted_by_person_is_refused(classical, mixed):
    with lp.irt2pl(clustered_data()) as model:
        pm.Potential("alike", -0.5 * (model["theta"][0] - model["theta"][1]) ** 2)
    changed = quick(model, draws=50)
    with pytest.raises(ValueError, match=r'independent.*by="cell"'):
        lp.loo(changed, by="person")
    with pytest.raises(ValueError, match="by='item'"):
        lp.loo(classical, by="item")
    with pytest.raises(ValueError, match="WAIC is by cell"):
        lp.compare({"a": classical, "b": classical}, "waic", by="person")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lp.FitWarning)
        assert lp.loo(mixed, by="person").n_data_points == 119  # one gave no answer


def test_analyse_compares_by_person_when_cells_are_unreliable(monkeypatch, clustered, classical):
    fits = iter([clustered.copy(), classical])
    monkeypatch.setattr(workflow, "fit", lambda *arguments, **options: next(fits))
    monkeypatch.setattr(workflow, "unreliable_share", lambda idata: 0.1)
    result = lp.analyse(clustered_data(), ndim=2)
    found = findings(result["lsirm2pl"])
    assert list(result) == ["lsirm2pl", "irt2pl"] and "a new person's answers" in repr(found)
    assert found.comparison["elpd"]["irt2pl"] == lp.loo(classical, by="person").elpd
    assert "unreliable" not in repr(found)


@pytest.mark.parametrize(
    ("shares", "settled", "ndim"),
    [
        ([0.0], True, 2),
        ([0.2], False, 3),
        ([0.2, 0.05], False, 3),
        ([0.2, 0.05, 0.0], True, 4),
        ([0.2, 0.05, 0.03], True, 3),
        ([0.01], True, 2),
        ([0.2, 0.2, 0.1, 0.1], True, 6),
    ],
)
def test_the_rule_for_axes(shares, settled, ndim):
    gains = [Gain(3 + k, 1000 * share, 3.0, share) for k, share in enumerate(shares)]
    assert (is_settled(gains), chosen_ndim(gains)) == (settled, ndim)


def axes_for(data, seed):
    def model_with(ndim):
        return lp.lsirm2pl(data, ndim=ndim, gamma="spike_slab") if ndim else lp.irt2pl(data)

    def predicted(ndim, settings):
        return predictive(model_with(ndim), settings)

    return chosen_ndim(gains_by_axis(predicted, make_settings(seed, 1)[0]))


@pytest.mark.long
@pytest.mark.parametrize(("ndim", "seed"), [(2, 10), (2, 11), (3, 10), (3, 11)])
def test_auto_finds_the_simulated_axes(ndim, seed):
    data = lp.simulate("lsirm2pl", n_persons=800, n_items=24, ndim=ndim, random_seed=seed).data
    assert axes_for(data, seed) == ndim


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
def test_auto_adds_no_axis_to_a_real_table_with_its_answers_permuted(seed):
    table, rng = pd.read_csv(shared("data/verbagg_binary.csv")), np.random.default_rng(seed)
    assert axes_for(read(table.apply(lambda column: rng.permutation(column))), seed) == 2


def test_a_view_of_two_axes_says_what_it_shows(tmp_path):
    data = lp.simulate("lsirm2pl", n_persons=200, n_items=12, ndim=3, random_seed=0).data
    idata = quick(lp.lsirm2pl(data, ndim=3, gamma="spike_slab"), draws=60, tune=100)
    w = lp.item_table(idata)[["w1", "w2", "w3"]]
    (view,) = lp.maps(idata, axes=(1, 3))
    assert view.share == pytest.approx(w[["w1", "w3"]].var().sum() / w.var().sum(), abs=0.01)
    assert f"shows {view.share:.0%} of" in " ".join(view.captions)
    page = lp.report(idata, tmp_path / "page.html").read_text("utf-8")
    assert page.count("Further axes of the map") == 1


def test_slopes_that_follow_a_testlet_are_told(clustered, tmp_path):
    idata = quick(lp.lsirm2pl(with_testlets(4, 500)))
    assert "slopes have taken on structure" in lp.report(idata, tmp_path / "a.html").read_text(
        "utf-8"
    )
    assert slope_structure(ItemFit(clustered)) is None


def test_a_trait_that_one_small_testlet_carries_is_told():
    rng, testlet = np.random.default_rng(3), np.arange(15) % 5
    eta = rng.normal(size=(300, 5))[:, testlet] * np.array([4, 2, 2, 2, 2])[testlet]
    table = pd.DataFrame((rng.logistic(size=eta.shape) < eta).astype(int)).add_prefix("q")
    assert "taken on structure" in slope_structure(ItemFit(quick(lp.lsirm2pl(table))))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_unequal_slopes_beside_a_map_are_no_structure(seed):
    alpha = np.random.default_rng(seed).lognormal(0, 0.5, 20)
    data = lp.simulate("lsirm2pl", n_persons=500, n_items=20, alpha=alpha, random_seed=seed).data
    assert slope_structure(ItemFit(quick(lp.lsirm2pl(data)))) is None


def test_slopes_in_random_places_show_no_structure():
    rng = np.random.default_rng(0)
    found = [
        shared_by_neighbours(rng.normal(size=20), rng.normal(size=(20, 2))) for _ in range(100)
    ]
    assert sum(p_value <= 0.01 for _, p_value in found) <= 4
