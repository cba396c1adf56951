"""Blocks, mediation, influence, schools and layouts: each finds what is there, and no more."""

import itertools
import math

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from conftest import mcse, quick, read, shared
from scipy import stats
from scipy.spatial.distance import pdist
from scipy.special import gammaln, log_expit, logsumexp, softmax

import lsirm_pymc as lp
from lsirm_pymc.core.arrays import INTERPRETED
from lsirm_pymc.inference.compile.kinds import target_of
from lsirm_pymc.inference.fit import make_settings
from lsirm_pymc.inference.layouts.mass import log_mass
from lsirm_pymc.inference.layouts.search import Layout
from lsirm_pymc.results.posterior import Posterior
from lsirm_pymc.results.rhat import rank_rhat

pytestmark = pytest.mark.slow


def assert_within(draws, truth, sds=4):
    assert (np.abs(draws.mean(axis=0) - truth) <= sds * draws.std(axis=0)).all()


@pytest.mark.long
def test_the_blocks_have_the_posterior_that_enumeration_gives():
    ties = 1.0 * (
        np.random.default_rng(3).random((8, 8)) < 0.15 + 0.6 * np.kron(np.eye(2), np.ones((4, 4)))
    )
    np.fill_diagonal(ties, np.nan)
    levels = np.linspace(-15, 15, 601)
    prior = np.log(softmax(stats.norm.logpdf(levels, 0, 3)))
    labels = np.array(list(itertools.product((0, 1), repeat=8)))
    masses = []
    for label in labels:
        mass = gammaln(2 + np.bincount(label, minlength=2)).sum()
        for g, h in itertools.product((0, 1), repeat=2):
            between = ties[np.ix_(label == g, label == h)]
            tied, untied = (between == 1).sum(), (between == 0).sum()
            mass += logsumexp(prior + tied * log_expit(levels) + untied * log_expit(-levels))
        masses.append(mass)
    expected = softmax(masses) @ (labels[:, :1] == labels[:, 1:])

    membership = quick(lp.sbm(ties, blocks=2), draws=2000)["posterior/membership"].values
    together = (membership[:, :, :1] * membership[:, :, 1:]).sum(axis=-1)
    assert expected.min() < 0.4 and expected.max() > 0.8
    assert (np.abs(together.mean(axis=(0, 1)) - expected) < 4 * mcse(together) + 0.005).all()


@pytest.mark.long
def test_blocks_are_found_from_kinds_of_every_family():
    kinds = ["binary", "count", "graded", "continuous"]
    simulated = lp.simulate("sbm", n_persons=24, kinds=kinds, missing=0.2, random_seed=1)
    idata = quick(lp.sbm(simulated.data))
    found = pd.crosstab(
        lp.person_table(idata)["block"], simulated.truth["membership"].argmax(axis=1)
    )
    assert sorted(found.max()) == [8, 8, 8]
    for name in ("tie_dispersion_of_2", "tie_threshold_of_3", "tie_sigma_of_4", "effect_of_4"):
        assert_within(Posterior(idata)[name], simulated.truth[name])


@pytest.mark.parametrize("binary", [False, True])
def test_mediation_is_found_only_where_both_paths_run_alike(binary, tmp_path):
    options = {"n_persons": 160, "binary_outcome": binary, "random_seed": 1}
    tables = {}
    for case, from_z in {"along": [[0.6, 0]], "across": [[0, 0.6]]}.items():
        simulated = lp.simulate("network_mediation", outcome_slope=from_z, **options)
        network = simulated.data
        network.person_info["exposure"] *= 10
        network.person_info.loc[:4, "outcome"] = np.nan
        idata = quick(lp.network_mediation(network))
        fit = Posterior(idata)
        for effect in ("direct", "indirect", "total"):
            assert_within(fit[effect], simulated.truth[effect] / 10)
        products = (fit["z_slope"][:, 0] * fit["outcome_slope"][:, 0]).sum(axis=1)
        np.testing.assert_allclose(products, fit["indirect"], atol=1e-9)
        tables[case] = lp.mediation(idata)
        # With no controls, the total effect is the plain regression's.
        known = network.person_info.dropna()
        total = fit["total_on_probability" if binary else "total"]
        assert_within(total, stats.linregress(known["exposure"], known["outcome"]).slope, 1)
    assert tables["along"].loc["indirect", "probability"] > 0.99
    assert 0.01 < tables["across"].loc["indirect", "probability"] < 0.99
    assert "Mediation" in lp.report(idata, tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"exposure": "nothing"}, "exposure='nothing' must be a column"),
        ({"exposure": "house"}, "numbers or two groups.*house"),
        ({"controls": ["gappy"]}, "'gappy' has gaps, for 3"),
        ({"controls": ["twin"]}, "repeats others"),
        ({"outcome": "exposure"}, "repeat a column"),
        ({"outcome_family": "binary"}, "'outcome' has 12"),
    ],
)
def test_columns_that_no_mediation_can_use(options, words):
    network = lp.simulate("network_mediation", n_persons=12, random_seed=1).data
    info = network.person_info
    info["house"] = list("abc") * 4
    info["gappy"] = info["outcome"].mask(info.index == 3)
    info["twin"] = 1 - info["exposure"]
    with pytest.raises(ValueError, match=words):
        lp.network_mediation(network, **options)


def test_answers_do_not_move_the_persons_and_strangers_show_no_influence(tmp_path):
    simulated = lp.simulate("network_influence", n_persons=90, n_items=12, gamma=1.5, random_seed=1)
    network = simulated.data
    answers = network.responses.to_frame()
    dealt = answers.set_axis(np.random.default_rng(0).permutation(answers.index)).sort_index()
    model = lp.network_influence(network)
    before = model["held"].get_value().copy()
    real, null = quick(model), quick(lp.network_influence(network, read(dealt)))
    np.testing.assert_array_equal(model["held"].get_value(), before)
    np.testing.assert_array_equal(real["posterior/z_held"], null["posterior/z_held"])

    assert lp.influence(real).found and lp.influence(real).items["flagged"].sum() > 3
    assert not lp.influence(null).found and "no clear sign" in repr(lp.influence(null))
    fit = Posterior(real)
    for name in ("gamma", "tie_gamma", "effect"):
        assert_within(fit[name], simulated.truth[name])
    assert np.std(fit["z"].mean(axis=0) - fit["z_held"][0]) < 0.15
    checks = lp.gof(real, draws=100)
    assert not checks.statistics.loc["density", "flagged"]
    assert lp.loo(lp.response_part(real)).elpd > lp.loo(lp.response_part(null)).elpd + 10
    assert "answer alike" in lp.report(real, tmp_path / "report.html").read_text("utf-8")


def test_schools_have_their_pseudo_likelihood():
    data = lp.simulate("hierarchical_dlsjm", n_persons=23, n_items=5, groups=3, random_seed=1).data
    table = data.to_frame().mask(np.eye(23, 5, dtype=bool))
    school = data.person_info["school"].to_numpy() - 1
    model = lp.hierarchical_dlsjm(read(table.assign(school=school), covariates=["school"]))
    target = target_of(model)
    x = np.random.default_rng(0).normal(0, 0.5, target.size)
    v = target.at(x, target.stored)
    y, w = table.to_numpy(), v["w_school"].reshape(3, 5, 2)
    placed = np.flatnonzero((y == 1).any(axis=1))
    terms = []
    for j, k in itertools.combinations(placed, 2):
        z, other = (w[school[j]][y[person] == 1].mean(axis=0) for person in (j, k))
        if school[j] == school[k]:
            terms += zip(
                y[j] * y[k], v["beta_school"][school[j]] - math.dist(z, other), strict=True
            )
    for j, (i, h) in itertools.product(range(23), itertools.combinations(range(5), 2)):
        terms.append((y[j, i] * y[j, h], v["theta"][j] - math.dist(*w[school[j], [i, h]])))
    tied, eta = np.array([term for term in terms if not np.isnan(term[0])]).T
    sizes = np.bincount(school[placed])
    power = sizes.sum() / (sizes * (sizes - 1) / 2 + sizes * 2).sum()

    point = {model.rvs_to_values[model[key]].name: target.view(x, key) for key in target.slices}
    plain, prior = model.compile_fn([model.observedlogp, model.varlogp], mode=INTERPRETED)(point)
    assert plain == pytest.approx(power * log_expit((2 * tied - 1) * eta).sum())
    assert target.density(x)[0] == pytest.approx(plain + prior, abs=0.01)


@pytest.mark.long
def test_schools_share_the_simulated_map_and_differ_as_simulated(tmp_path):
    spreads = []
    for apart in (0.0, 0.8):
        options = {"n_persons": 300, "groups": 4, "sigma_w_school": apart, "random_seed": 1}
        simulated = lp.simulate("hierarchical_dlsjm", **options)
        idata = quick(lp.hierarchical_dlsjm(simulated.data))
        found, true = (
            np.split(w, 4)
            for w in (Posterior(idata)["w_school"].mean(axis=0), simulated.truth["w_school"])
        )
        assert (
            np.mean(
                [np.corrcoef(pdist(a), pdist(b))[0, 1] for a, b in zip(found, true, strict=True)]
            )
            > 0.7
        )
        spreads.append(lp.school_table(idata)["map_shift"])
    assert spreads[0].max() < spreads[1].min()
    assert "Schools" in lp.report(idata, tmp_path / "report.html").read_text("utf-8")


def test_annealing_gives_a_known_mass():
    """Without any tie to fit, the posterior is the prior, whose mass is 1."""
    model = lp.latent_distance(lp.simulate("latent_distance", n_persons=20, random_seed=1).data)
    target = target_of(model)
    target.hold_out(np.arange(len(target.y)) > 0)
    start = Layout(np.full((2, target.size), 0.2), np.full(target.size, 0.4), 0.0, None)
    found = log_mass(target, start, 1500, make_settings(1, 1)[0])
    draws = pm.draw([model["effect"], model["z"]], 2000, random_seed=1, mode=INTERPRETED)
    eta = draws[0][:, 0] - np.linalg.norm(draws[1][:, 0] - draws[1][:, 1], axis=1)
    expected = np.log(np.exp(log_expit((2 * target.y[0] - 1) * eta)).mean())
    assert found.value == pytest.approx(expected, abs=max(4 * found.error, 0.3))


def test_cliques_in_a_row_have_a_layout_for_each_order(tmp_path):
    """Three cliques that are alike can lie on one axis in three ways, which weigh the same."""
    clique = np.arange(36) // 12
    place = np.arange(36) % 12
    ties = 1.0 * ((clique[:, None] == clique) | (place[:, None] == place))
    np.fill_diagonal(ties, 0)
    idata = quick(lp.latent_distance(ties, ndim=1))
    weights = lp.modes(idata)["weight"]
    assert len(weights) == 3 and weights.between(0.15, 0.55).all()
    tables = (lp.person_table(idata, mode=k) for k in range(3))
    assert {x["z1"].groupby(clique).mean().argsort()[1] for x in tables} == {0, 1, 2}
    expected = lp.predict(idata).to_numpy()
    between = [
        expected[np.ix_(clique == g, clique == h)].mean() for g, h in ((0, 1), (0, 2), (1, 2))
    ]
    assert min(between) > 0.5 * max(between)
    assert "annealed" in lp.report(idata, tmp_path / "report.html").read_text("utf-8")


@pytest.mark.long
def test_the_sheep_have_their_published_coefficients():
    ages = pd.read_csv(shared("data/sheep_ages.csv"))
    ages["age"] -= ages["age"].mean()
    network = lp.network(shared("data/sheep_counts.csv"), person_info=ages)
    model = lp.ame(network, ndim=1, covariates=["sender(age)", "receiver(age)", "product(age)"])
    published = {
        "Intercept": -1.63, "sender(age)": 0.199, "receiver(age)": -0.337, "product(age)": 0.056,
        "tie_sigma": 0.97**0.5, "reciprocity": -0.73,
    }  # fmt: skip
    table = lp.effect_table(quick(model, draws=500)).loc[list(published)]
    assert pd.Series(published).between(table["lower"], table["upper"]).all()


def test_blocks_that_seldom_change_have_the_r_hat_of_arviz():
    draws = (np.random.default_rng(0).random((4, 500, 3)) < [0.003, 0.05, 0.5]).astype(float)
    draws[0, :, 2] = 1
    expected = array_stats.rhat(draws, chain_axis=0, draw_axis=1)
    np.testing.assert_allclose(rank_rhat(draws), expected, atol=1e-6)
    assert expected[0] < 1.01 < 1.05 < expected[2]


def test_a_person_who_missed_a_wave_has_no_degree_there():
    ties = lp.simulate("sbm", n_persons=24, random_seed=1).data.to_frame()
    ties = ties.add_prefix("p", axis=0).add_prefix("p", axis=1)
    table = lp.person_table(quick(lp.sbm(lp.network(waves=[ties, ties.iloc[2:, 2:]]))))
    assert table.filter(like="degree_at_1").notna().all(axis=None)
    assert table.filter(like="degree_at_2").isna().any(axis=1).tolist() == [True] * 2 + [False] * 22
