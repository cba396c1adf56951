"""Each network model has the density that it states, and recovers what was simulated from it."""

import itertools
import math

import arviz as az
import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import tie_oracle
from conftest import quick, read
from scipy import stats
from scipy.spatial.distance import cdist, pdist
from scipy.special import log_expit
from sklearn.metrics import adjusted_rand_score

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.kinds import target_of
from lsirm_pymc.inference.mcmc.coordinates import Coordinates
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.results.posterior import Posterior
from lsirm_pymc.stats.checks.networks import tie_statistics

pytestmark = pytest.mark.slow

SAME = {"same": np.equal.outer(np.arange(50) % 2, np.arange(50) % 2) * 1.0}
# Case: the model, options for both simulating and fitting, and options for simulating alone.
CASES = {
    "latent_distance": ("latent_distance", {}, {}),
    "clusters": (
        "latent_distance",
        {"clusters": 3, "sender_receiver": True, "covariates": SAME},
        {"missing": 0.1},
    ),
    "jlsm": ("jlsm", {}, {}),
    "jlsm_plain": ("jlsm", {"distance": "plain"}, {}),
    "sbm": ("sbm", {"degree_correction": True, "covariates": SAME}, {"missing": 0.1}),
    "jlsm_lsirm": ("jlsm", {"response": "lsirm1pl"}, {}),
    "latent_projection": ("latent_projection", {}, {}),
    "bilinear": ("bilinear", {}, {}),
    "ame": ("ame", {}, {"missing": 0.1}),
    "eigenmodel": ("ame", {}, {"directed": False}),
    "network_sem": ("network_sem", {}, {}),
    "blockmodel": ("blockmodel", {}, {}),
}


def simulated(name, n_persons=50, **options):
    """Simulate as the model's card does, so that both use the same compiled code."""
    return lp.simulate(name, n_persons=n_persons, random_seed=1, **options)


def by_pymc(idata, model):
    few = idata.isel(draw=[5], missing_dims="ignore").copy()
    options = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False}
    found = pm.compute_log_likelihood(few, model=model, **options)["log_likelihood"]
    values = {name: x.values[0, 0] for name, x in few["posterior"].items()}
    return {name: float(x[0].sum()) for name, x in found.items()}, values


def reloaded(model, tmp_path, **options):
    quick(model, **options).to_netcdf(tmp_path / "fit.nc")
    return az.from_netcdf(tmp_path / "fit.nc")


def assert_within(draws, truth, sds=4):
    assert (np.abs(draws.mean(axis=0) - truth) <= sds * draws.std(axis=0)).all()


def double_centred(table):
    table = np.where(np.eye(len(table)), np.nan, table)
    return table - np.nanmean(table, axis=0) - np.nanmean(table, axis=1, keepdims=True)


SLOWEST = {"jlsm_plain", "blockmodel", "clusters", "network_sem"}


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.long] * (c in SLOWEST)) for c in CASES]
)
def test_a_model_of_ties_from_simulation_to_figure(case, tmp_path):
    name, options, others = CASES[case]
    simulation = simulated(name, **options, **others)
    network, truth = simulation.data, simulation.truth
    model = lp.zoo[name](network, **options)
    idata = reloaded(model, tmp_path, draws=150, tune=150)
    fit = Posterior(idata)

    # PyMC computes from the free variables, and the oracle from the aligned ones.
    found, values = by_pymc(idata, model)
    covariates = options.get("covariates", {}).values()
    plain = options.get("distance") == "plain"
    expected = tie_oracle.log_likelihood(name, values, network, covariates, plain)
    assert found["x"] == pytest.approx(expected)
    if case in ("jlsm", "jlsm_plain"):
        eta = values["response_intercept"] - cdist(values["z"], values["w"]) ** (2 - plain)
        assert found["y"] == pytest.approx(
            log_expit((2 * network.responses.to_array() - 1) * eta).sum()
        )

    scalars = (
        "effect",
        "reciprocity",
        "distance_effect",
        "response_intercept",
        "tie_gamma",
        "gamma",
    )
    for parameter in set(scalars) & set(truth):
        assert_within(fit[parameter], truth[parameter])
    means = {key: fit[key].mean(axis=0) for key in fit.names}
    pairs = list(itertools.permutations(range(50), 2))
    true = [tie_oracle.predictor(name, truth, *pair, covariates, plain=plain) for pair in pairs]
    at = tuple(np.transpose(pairs))
    (ties,) = open_fit(idata).distributions(fit.joint(300))
    drawn = ties.eta(*map(np.array, at))
    drawn = stats.logistic.ppf(drawn) if name == "blockmodel" else drawn
    lower, upper = np.quantile(drawn, [0.05, 0.95], axis=0)
    assert 0.8 < np.mean((lower < true) & (true < upper)) < 0.98
    chance = lp.predict(idata).to_numpy()[at]
    # The truth resembles the prediction as much as a posterior draw does.
    likeness = stats.pearsonr(stats.logistic.cdf(np.vstack([true, drawn])), chance, axis=1)[0]
    assert_within(likeness[1:], likeness[0])
    # It does so pair by pair, beyond how active and how popular each person is.
    predicted, actual = (np.zeros((50, 50)) for _ in range(2))
    predicted[at], actual[at] = chance, stats.logistic.cdf(true)
    rng = np.random.default_rng(0)
    shuffled = [predicted[np.ix_(order, order)] for order in rng.random((200, 50)).argsort()]
    found, *by_chance = (
        np.corrcoef(double_centred(table)[at], double_centred(actual)[at])[0, 1]
        for table in (predicted, *shuffled)
    )
    assert found > max(by_chance)
    # Once aligned, the chains agree on coordinates, and not only on distances.
    for points in {"z", "u", "v", "w", "outlook" if name == "sbm" else "membership"} & set(
        fit.names
    ):
        assert az.rhat(idata, var_names=[points])[points].median() < 1.1

    persons = lp.person_table(idata)
    if case == "clusters":
        assert adjusted_rand_score(persons["cluster"], truth["cluster"]) > 0.8
    if case == "blockmodel":
        assert adjusted_rand_score(persons["block"], truth["membership"].argmax(axis=1)) > 0.7
        assert_within(fit["block_probability"], truth["block_probability"])
    if case == "sbm":
        assert adjusted_rand_score(persons["block"], truth["membership"].argmax(axis=1)) > 0.9
    if case == "eigenmodel":
        assert list(np.sign(means["eigenvalue"])) == [1, -1]
    checks = lp.gof(idata, draws=100)
    assert {"density", "transitivity"} < set(checks.statistics.index) and checks.statistics[
        "flagged"
    ].sum() <= 1
    assert ("reciprocity" in checks.statistics.index) == network.directed
    assert (checks.responses is None) == (network.responses is None)
    assert len(lp.plot_gof(checks).axes) == 2 + network.directed
    assert len(lp.plot_map(idata, mode=0).axes[0].texts) >= 50
    assert "Methods" in lp.report(idata, tmp_path / "report.html").read_text("utf-8")
    assert "simulated" in repr(lp.summary(idata)) and lp.diagnose(idata).max_rhat < 1.3
    if network.responses:
        assert (
            len(lp.item_table(idata)) == 10 and lp.loo(lp.response_part(idata)).n_data_points == 500
        )


def test_ties_are_held_out_imputed_and_drawn_with_regions():
    network = simulated("latent_distance", missing=0.1).data
    idata = quick(lp.latent_distance(network))
    held_out, loo = (
        lp.kfold(idata, k=5, draws=100, tune=150, cores=1, random_seed=1, progressbar=False),
        lp.loo(idata),
    )
    assert held_out.n_data_points == loo.n_data_points
    assert np.corrcoef(held_out.elpd_i, loo.elpd_i)[0, 1] > 0.9
    assert loo.elpd - 0.1 * abs(loo.elpd) < held_out.elpd < loo.elpd + 5

    tables = np.array(lp.predict(idata, draws=200, random_seed=0))
    seen = ~np.isnan(network.ties)
    gaps = ~seen & ~np.eye(50, dtype=bool)
    assert (tables[:, seen] == network.ties[seen]).all()
    np.testing.assert_allclose(
        tables[:, gaps].mean(axis=0), lp.predict(idata).to_numpy()[gaps], atol=0.15
    )
    plain, with_regions = (lp.plot_map(idata, regions=x).axes[0] for x in (False, True))
    assert len(with_regions.patches) == len(plain.patches) + 50


@pytest.mark.long
def test_responses_help_to_predict_held_out_ties():
    network = simulated("jlsm", n_items=20).data
    held = np.triu(np.random.default_rng(0).random((50, 50)) < 0.6, 1)
    training = lp.network(network.to_frame().mask(held | held.T))
    fits = {
        "joint": quick(lp.jlsm(training, network.responses)),
        "alone": quick(lp.latent_distance(training)),
    }
    joint, alone = (
        stats.bernoulli.logpmf(network.ties[held], lp.predict(fit).to_numpy()[held])
        for fit in fits.values()
    )
    assert stats.ttest_rel(joint, alone).statistic > 3
    table = lp.compare(fits)
    assert table.index[0] == "joint" and table["elpd"].iloc[0] == pytest.approx(
        lp.waic(fits["joint"]).elpd, abs=3
    )
    with pytest.raises(lp.DataError, match="response_part"):
        lp.compare({"joint": fits["joint"], "answers": lp.response_part(fits["joint"])})
    with pytest.raises(ValueError, match="item response fits"):
        lp.q3(fits["alone"])


def test_drawn_ties_have_the_stated_reciprocity():
    n, zero = 40, np.zeros((40, 2))
    fixed = {
        "effect": np.array([-1.0]),
        "u": zero,
        "v": zero,
        "sender": zero[:, 0],
        "receiver": zero[:, 0],
        "reciprocity": 2.0,
    }
    network = simulated("ame", n, **fixed).data
    drawn = np.zeros((n, n))
    drawn[network.layers[0].cells] = pm.draw(
        pm.do(lp.ame(network), fixed)["x"], random_seed=1, mode="FAST_COMPILE"
    )
    weights = np.array([1, 2 * np.exp(-1), np.exp(-2 + 2)])
    for ties in (network.ties, drawn):
        counts = np.bincount((ties + ties.T)[np.triu_indices(n, 1)].astype(int))
        assert stats.chisquare(counts, counts.sum() * weights / weights.sum()).pvalue > 0.001


def test_statistics_are_those_of_networkx():
    graph, known = nx.gnp_random_graph(30, 0.2, 1, directed=True), ~np.eye(30, dtype=bool)
    found, degrees = tie_statistics(nx.to_numpy_array(graph)[None], known, True)
    assert found["density"] == pytest.approx(nx.density(graph)) and found[
        "reciprocity"
    ] == pytest.approx(nx.reciprocity(graph))
    assert degrees["in-degree"][0] @ np.arange(30) ** 2 == pytest.approx(
        np.mean([d**2 for _, d in graph.in_degree])
    )
    plain = tie_statistics(nx.to_numpy_array(graph.to_undirected())[None], known, False)[0]
    assert plain["transitivity"] == pytest.approx(nx.transitivity(graph.to_undirected()))


def test_dlsjm_has_its_pseudo_likelihood_and_finds_the_items_again(tmp_path, classical):
    simulation = simulated("dlsjm")
    model, y = lp.dlsjm(simulation.data), simulation.data.to_array()
    idata = reloaded(model, tmp_path)
    found, v = by_pymc(idata, model)
    np.testing.assert_allclose(
        v["w"], [v["z"][column == 1].mean(axis=0) for column in y.T], atol=1e-9
    )
    for layer, table, level, points in (
        ("person_pairs", y, "beta", "z"),
        ("item_pairs", y.T, "theta", "w"),
    ):
        expected = sum(
            log_expit(
                (2 * table[a] * table[b] - 1) * (v[level] - math.dist(v[points][a], v[points][b]))
            ).sum()
            for a, b in itertools.combinations(range(len(table)), 2)
        )
        assert found[layer] == pytest.approx(expected)
    centres = [simulation.truth["z"][column == 1].mean(axis=0) for column in y.T]
    assert np.corrcoef(pdist(lp.item_table(idata)[["w1", "w2"]]), pdist(centres))[0, 1] > 0.7
    assert (
        "pseudo-likelihood" in repr(lp.summary(idata))
        and len(lp.gof(idata, draws=50).statistics) == 10
    )
    with pytest.raises(lp.DataError, match="pseudo-likelihood"):
        lp.compare({"dlsjm": idata, "2PL": classical})


@pytest.mark.parametrize("name", ["ggm", "ising"])
def test_item_networks_recover_their_edges_with_honest_intervals(name, tmp_path):
    simulation = simulated(name, 600)
    idata = reloaded(lp.zoo[name](simulation.data), tmp_path, draws=300)
    above = np.triu_indices(10, 1)
    draws, truth = Posterior(idata)["edge"][:, *above], simulation.truth["edge"][above]
    assert np.sqrt(
        np.mean(((draws.mean(axis=0) - truth) / draws.std(axis=0)) ** 2)
    ) == pytest.approx(1, abs=3 / np.sqrt(90))
    edges = lp.edge_table(idata)
    assert edges["clear"][truth > 0].all() and edges["clear"][truth == 0].mean() < 0.2
    assert lp.gof(idata, draws=100).statistics["flagged"].mean() < 0.1
    assert len(lp.plot_map(idata).axes[0].texts) == 10 and len(lp.item_table(idata)) == 10
    assert ("pseudo-likelihood" in repr(lp.summary(idata))) == (name == "ising")
    with pytest.raises(lp.DataError, match="cannot be compared"):
        lp.compare({"a": idata, "b": idata})


def test_gaps_are_integrated_out_of_a_ggm_and_refused_by_ising():
    table = simulated(
        "ggm", 500, n_items=3, edge=0.6 * (np.eye(3, k=1) + np.eye(3, k=-1))
    ).data.to_frame()
    gapped = table.assign(item2=table["item2"].where(table["item1"] < 0.5))  # missing at random
    draws = Posterior(quick(lp.ggm(read(gapped))))["edge"]
    assert_within(draws[:, [0, 0, 1], [1, 2, 2]], [0.6, 0, 0.6], 3)
    with pytest.raises(lp.DataError, match="dropna"):
        lp.ising(read(pd.DataFrame(gapped > 0).astype(float).where(gapped.notna())))


def test_a_drift_of_the_whole_map_is_not_tied_to_its_spread():
    target = target_of(
        lp.latent_distance(lp.simulate("latent_distance", n_persons=30, random_seed=1).data)
    )
    rng = np.random.default_rng(0)
    draws = rng.normal(0, 0.05, (200, target.size)) + rng.normal(size=target.size)
    draws += np.linspace(0, 0.5, 200)[:, None]
    learned = Coordinates.plain(target).learned(draws)
    shift, stretch = learned.weights[0, 1:].reshape(2, -1)
    assert not shift.any() and stretch.all()
