"""The approximate method with the persons integrated out: its parts, its posterior, its results."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import MIXED_FAMILIES, explained_data, mixed_data, quick, read, shared
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist
from scipy.special import log_expit, logsumexp

import lsirm_pymc as lp
from lsirm_pymc.core.geometry import expected_distance
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.marginal import drawing
from lsirm_pymc.inference.marginal.climb import Foothold
from lsirm_pymc.inference.marginal.dealing import deal
from lsirm_pymc.inference.marginal.model import MarginalModel
from lsirm_pymc.inference.marginal.surrogate import Surrogate
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.kernel.marginal.scores import scores_of
from lsirm_pymc.pools import open_pool
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.posterior import Posterior
from lsirm_pymc.workflows.analyse import method_for

pytestmark = pytest.mark.slow

N = 12_000


def approximately(model, seed=1, **options):
    defaults = {"method": "approximate", "draws": None, "tune": None, "chains": None}
    return quick(model, seed, **defaults | options)


def simulated_map():
    """Half the persons, of the group "moved", lie 0.4 further along the first axis."""
    rng = np.random.default_rng(0)
    moved = np.arange(N) % 2 == 1
    z = rng.normal(size=(N, 2)) + np.outer(moved - 0.5, [0.4, 0])
    options = {"w": rng.uniform(-1.3, 1.3, (16, 2)), "z": z, "gamma": 2, "missing": 0.1}
    simulated = lp.simulate("lsirm2pl", n_persons=N, n_items=16, random_seed=1, **options)
    info = simulated.data.person_info.assign(group=np.where(moved, "moved", "still"))
    return replace(simulated.data, person_info=info), simulated.truth


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Its fit, after a trip through a file."""
    idata = approximately(lp.lsirm2pl(simulated_map()[0], gamma="spike_slab"))
    path = tmp_path_factory.mktemp("many") / "fit.nc"
    idata.to_netcdf(path)
    return az.from_netcdf(path)


# ---- The parts

MODELS = {
    "every family": lambda: lp.lsirm2pl(mixed_data(), family=MIXED_FAMILIES),
    "formula": lambda: lp.lsirm2pl(
        explained_data()[0], formula="age * mode + (mode | school)", interaction="inner"
    ),
    "guessing and shape": lambda: lp.lsirm2pl(
        lp.simulate("irt3pl", n_persons=300, n_items=6, random_seed=0).data,
        guessing="estimated",
        trait_shape="estimated",
    ),
}


def somewhere(name):
    model = MarginalModel(ItemTarget(MODELS[name]()))
    return model, model.origin + np.random.default_rng(0).normal(0, 0.3, model.size)


@pytest.mark.parametrize("name", MODELS)
def test_each_persons_scores_are_the_slopes_of_their_log_likelihood(name):
    model, point = somewhere(name)
    rng = np.random.default_rng(0)
    side = model.side(point)
    block = model.block(np.arange(40))
    nodes = list(block.proposals(side, 64, rng).nodes(64, rng))
    values, rows = scores_of(block, side, nodes, rng, by_person=True, pairs=False)

    # The model's own item side has a row of covariates for each person.
    whole = MarginalPosterior(model.target)
    expected = whole.likelihood.of(np.arange(40)).by_person(whole.side(point), nodes)
    np.testing.assert_allclose(values, expected, atol=1e-3)
    step = rng.normal(0, 2e-3, model.size)
    above, below = (model.side(point + sign * step) for sign in (1, -1))
    change = block.by_person(above, nodes) - block.by_person(below, nodes)
    np.testing.assert_allclose(rows @ (above.flat() - below.flat()), change, atol=2e-4)
    total = scores_of(block, side, nodes, rng, by_person=False, pairs=False).rows
    np.testing.assert_allclose(total[0], rows.sum(axis=0), atol=2e-3)


def test_pair_scores_are_the_second_derivatives_of_the_likelihood():
    model, point = somewhere("every family")
    rng = np.random.default_rng(0)
    side = model.side(point)
    block = model.block(np.arange(40))
    nodes = list(block.proposals(side, 256, rng).nodes(256, rng))
    values, rows = scores_of(block, side, nodes, rng, by_person=True, pairs=True)
    noise = rng.normal(0, 0.05, len(side.beta))  # which is added or taken away, evenly
    shifted = [block.by_person(side._replace(beta=side.beta + x), nodes) for x in (noise, -noise)]
    change = np.exp(np.array(shifted) - values).mean(axis=0) - 1
    covariance = np.outer(noise, noise)[np.triu_indices(len(noise))]
    np.testing.assert_allclose(rows[:, len(side.flat()) :] @ covariance, change, atol=2e-4)


@pytest.mark.parametrize("name", MODELS)
def test_the_approximations_gradient_agrees_with_differences(name):
    model, point = somewhere(name)
    rng = np.random.default_rng(0)
    with open_pool(1, None) as pool:
        approximation = Foothold(model, deal(model, pool, rng).table, point, None).approximation
    there = point + rng.normal(0, 0.2, model.size)
    steps = 0.01 * np.eye(model.size)
    above, below = (approximation.with_gradients(there + x)[0] for x in (steps, -steps))
    (gradient,) = approximation.with_gradients(there[None])[1]
    np.testing.assert_allclose(gradient, (above - below) / 0.02, atol=0.03, rtol=0.003)


@pytest.mark.parametrize("ndim", [1, 2, 5])
def test_the_expected_distance_is_the_mean_over_normal_persons(ndim):
    rng = np.random.default_rng(0)
    w = rng.normal(size=(4, ndim))
    distances = np.linalg.norm(rng.normal(size=(200_000, 1, ndim)) - w, axis=-1)
    np.testing.assert_allclose(expected_distance(w), distances.mean(axis=0), atol=0.008)


def test_the_method_follows_the_size_of_the_table():
    small, large = (
        lp.simulate("irt1pl", n_persons=n, n_items=3, random_seed=0).data for n in (9999, 10_000)
    )
    assert [method_for(x)[0] for x in (small, large)] == ["nuts", "approximate"]
    assert method_for(large, "nuts")[0] == "nuts"


# ---- One fit


def test_it_recovers_the_items_and_finds_the_map(many):
    fit = Posterior(many)
    truth = simulated_map()[1]
    assert fit.record.accuracy and lp.diagnose(many).ok and "theta" not in fit
    for name in ("alpha", "beta"):
        errors = (fit[name].mean(axis=0) - truth[name]) / fit[name].std(axis=0)
        assert 0.5 < np.sqrt(np.mean(errors**2)) < 1.6
    assert abs(fit["gamma"].mean() - 2) < 3.5 * fit["gamma"].std()
    assert np.corrcoef(lp.item_distances(many)["distance"], pdist(truth["w"]))[0, 1] > 0.98
    assert lp.evidence(many).verdict == "needed" and len(lp.modes(many)) == 1


def test_persons_keep_their_rows_their_spread_and_the_items_orientation(many):
    truth = simulated_map()[1]
    z = truth["z"] @ orthogonal_procrustes(truth["w"], Posterior(many)["w"].mean(axis=0))[0]
    table = lp.person_table(many)
    assert 0.88 < table.eval("theta_lower < @truth['theta'] < theta_upper").mean() < 0.92
    for k, axis in enumerate(("z1", "z2")):
        assert ((table[axis] - z[:, k]) / table[f"{axis}_sd"]).std() == pytest.approx(1, abs=0.05)
    draws = lp.person_draws(many)
    lower, upper = np.quantile(draws["z"], [0.05, 0.95], axis=(0, 1))
    assert 0.86 < np.mean((lower < z) & (z < upper)) < 0.92


def assert_scoring_agrees(idata):
    """Scoring samples each person by Hamiltonian Monte Carlo, and uses no nodes."""
    scored = lp.score(idata, ItemFit(idata).data.of_persons(np.arange(500)), cores=1)
    table = lp.person_table(idata).head(500)
    assert list(scored) == list(table)
    for column in [name.removesuffix("_lower") for name in table if name.endswith("_lower")]:
        ours, theirs = (x[f"{column}_upper"] - x[f"{column}_lower"] for x in (table, scored))
        assert (scored[column] - table[column]).abs().mean() < 0.03 * ours.mean()
        assert ours.mean() == pytest.approx(theirs.mean(), rel=0.05)


def test_the_summaries_agree_with_scoring(many):
    assert_scoring_agrees(many)


def test_loo_by_person_agrees_with_a_grid_and_the_number_of_parameters():
    data = lp.simulate("irt2pl", n_persons=3000, n_items=8, random_seed=0).data
    idata = approximately(lp.irt2pl(data))
    fit = Posterior(idata)
    theta, weights = np.polynomial.hermite_e.hermegauss(31)
    eta = fit["alpha"][::2, :, None] * theta + fit["beta"][::2, :, None]
    y = data.to_array()
    at_nodes = y @ log_expit(eta) + (1 - y) @ log_expit(-eta)
    by_draw = logsumexp(at_nodes, axis=2, b=weights / weights.sum())
    expected = -logsumexp(-by_draw, axis=0, b=1 / len(by_draw))
    found = lp.loo(idata, by="person")
    assert found.elpd == pytest.approx(expected.sum(), abs=2)
    assert found.p == pytest.approx(by_draw.var(axis=0).sum(), rel=0.15)
    assert (found.elpd_i - expected).std() < 0.04 and "elpd_loo" in repr(found)


def test_checks_and_comparisons_tell_the_right_model_from_the_wrong(many):
    plain = approximately(lp.irt2pl(simulated_map()[0]))
    assert lp.q3(many, draws=100, persons=4000).flagged_share < 0.1
    assert lp.q3(plain, draws=100, persons=4000).flagged_share > 0.5
    checked = lp.gof(many, draws=100, persons=4000)
    assert checked.flagged_share < 0.1 and "4,000 of the persons" in repr(checked)
    assert lp.gof(plain, draws=100, persons=4000).flagged_share > 0.5
    table = lp.compare({"plain": plain, "map": many}, by="person")
    assert table.loc["plain", "elpd_diff"] < -10 * table.loc["plain", "dse"]


def test_a_group_contrast_finds_a_shift_and_none_among_shuffled_labels(many):
    row = lp.contrast_groups(many, "group").contrasts.iloc[0]
    assert row.probability > 0.999 and abs(row["shift"] - 0.8) < row.shift_upper - row.shift_lower
    rng = np.random.default_rng(0)
    shuffled = [lp.contrast_groups(many, rng.integers(2, size=N)) for _ in range(60)]
    probabilities = np.array([x.contrasts["probability"].iloc[0] for x in shuffled])
    assert (probabilities > 0.9).mean() < 0.22 and 0.35 < probabilities.mean() < 0.65


def test_other_results_need_no_stored_draws_of_persons(many, tmp_path):
    data = ItemFit(many).data
    expected = lp.predict(many)
    np.testing.assert_allclose(expected.mean(), data.to_frame().mean(), atol=0.01)
    (filled,) = lp.predict(many, draws=1, random_seed=0)
    assert filled.notna().all(axis=None) and filled.index.equals(data.persons)
    near = lp.person_distances(many, data.persons[[9, 4]])
    assert list(near.index.unique(0)) == [9, 4] and near["distance"].gt(0).all()
    assert lp.curves(many, "item1").expected["mean"].is_monotonic_increasing
    assert lp.cluster_persons(many).labels.max() == 1
    page = lp.report(many, tmp_path / "page.html").read_text("utf-8")
    assert "integrated out" in page and "item-pair correlations" in page


def test_what_takes_each_cell_is_refused_with_a_remedy(many):
    for function in (lp.loo, lp.waic, lp.kfold, lp.add_log_likelihood):
        with pytest.raises(ValueError, match='by="person"'):
            function(many)


def test_a_shape_is_refused_where_it_has_no_meaning():
    data = lp.simulate("irt2pl", n_persons=50, n_items=4, traits=list("aabb"), random_seed=0).data
    with pytest.raises(ValueError, match="single trait"):
        lp.irt2pl(data, traits="trait", trait_shape="estimated")
    with pytest.raises(ValueError, match="'normal' or 'estimated'"):
        lp.irt2pl(data, trait_shape="skewed")


def test_draws_do_not_depend_on_the_cores():
    data = lp.simulate("irt1pl", n_persons=2000, n_items=6, family="graded", random_seed=0).data
    one, two = (approximately(lp.irt1pl(data), cores=cores, draws=50) for cores in (1, 2))
    assert one["posterior"].equals(two["posterior"])
    assert one["person_summary"].equals(two["person_summary"])


# ---- Against NUTS


def assert_posterior_of_nuts(model, names, **options):
    ours = Posterior(approximately(model))
    exact = quick(model, draws=700, **options)
    assert ours.record.accuracy
    for name in names:
        theirs = Posterior(exact)[name]
        spread = theirs.std(axis=0)
        assert np.abs((ours[name].mean(axis=0) - theirs.mean(axis=0)) / spread).max() < 0.4
        # Each side's SDs have a Monte Carlo error of up to a tenth.
        np.testing.assert_allclose(ours[name].std(axis=0), spread, rtol=0.35)
        assert np.size(spread) == 1 or abs(np.median(ours[name].std(axis=0) / spread) - 1) < 0.15
    return ours.idata, exact


@pytest.mark.long
@pytest.mark.parametrize(
    ("family", "parameter"),
    [
        ("binary", "alpha_sd"),
        ("graded", "threshold"),
        ("partial_credit", "threshold"),
        ("continuous", "sigma"),
    ],
)
def test_every_family_gives_the_posterior_of_nuts(family, parameter):
    options = {"family": family, "categories": 3, "missing": 0.1, "random_seed": 1}
    data = lp.simulate("irt2pl", n_persons=3000, n_items=8, **options).data
    ours, _ = assert_posterior_of_nuts(lp.irt2pl(data, family=family), ["alpha", "beta", parameter])
    assert_scoring_agrees(ours)


@pytest.mark.long
def test_traits_and_a_formula_give_the_posterior_of_nuts():
    rng = np.random.default_rng(0)
    traits = ["a"] * 5 + ["b"] * 5
    simulated = lp.simulate("irt2pl", n_persons=3000, n_items=10, traits=traits, random_seed=1)
    info = simulated.data.person_info.assign(
        age=simulated.truth["theta"].sum(axis=1) + rng.normal(0, 2, 3000),
        school=rng.choice(list("ABCDEF"), 3000),
    )
    data = replace(simulated.data, person_info=info)
    model = lp.irt2pl(data, traits="trait", formula="age + age:trait + (1 | school)")
    ours, _ = assert_posterior_of_nuts(model, ["alpha", "beta", "effect", "school_effect"])
    assert_scoring_agrees(ours)


@pytest.mark.long
def test_a_skewed_trait_gives_the_posterior_of_nuts():
    theta = np.random.default_rng(0).gamma(4, 0.5, 3000) - 2
    data = lp.simulate("irt2pl", n_persons=3000, n_items=15, theta=theta, random_seed=1).data
    ours, exact = assert_posterior_of_nuts(
        lp.irt2pl(data, trait_shape="estimated"), ["alpha", "beta"]
    )
    assert_scoring_agrees(ours)
    assert 0.6 < pd.Series(exact["posterior/theta"].values[0, ::20].ravel()).skew() < 1.4


@pytest.mark.long
def test_a_map_gives_the_posterior_and_the_evidence_of_nuts():
    w = np.random.default_rng(0).uniform(-1.3, 1.3, (12, 2))
    data = lp.simulate("lsirm1pl", n_persons=2000, n_items=12, w=w, gamma=2, random_seed=1).data
    fits = assert_posterior_of_nuts(lp.lsirm1pl(data, gamma="spike_slab"), ["gamma", "beta"])
    ours, exact = map(lp.evidence, fits)
    errors = np.hypot(ours.log_bayes_factor_mcse, exact.log_bayes_factor_mcse)
    assert abs(ours.log_bayes_factor - exact.log_bayes_factor) < 3 * errors
    assert lp.loo(fits[0], by="person").elpd == pytest.approx(
        lp.loo(fits[1], by="person").elpd, abs=6
    )


@pytest.mark.long
def test_a_faint_map_gives_the_evidence_of_nuts():
    data = lp.simulate("irt1pl", n_persons=3000, n_items=10, random_seed=1).data
    model = lp.lsirm1pl(data, gamma="spike_slab")
    ours, exact = lp.evidence(approximately(model)), lp.evidence(quick(model))
    errors = np.hypot(ours.log_bayes_factor_mcse, exact.log_bayes_factor_mcse)
    assert abs(ours.log_bayes_factor - exact.log_bayes_factor) < 3 * errors < 2


@pytest.mark.long
def test_steered_chains_mend_a_surrogate_that_is_wrong(monkeypatch):
    monkeypatch.setattr(drawing, "_SMALL", 0)
    data = lp.simulate("irt2pl", n_persons=3000, n_items=8, random_seed=1).data
    right = Posterior(approximately(lp.irt2pl(data)))
    informed = Surrogate.informed
    monkeypatch.setattr(Surrogate, "informed", lambda self, x: 2.5 * informed(self, x))
    mended = Posterior(approximately(lp.irt2pl(data)))
    assert mended.record.accuracy.steered and not right.record.accuracy.steered
    for name in ("alpha", "beta"):
        spread = right[name].std(axis=0)
        assert np.abs((mended[name].mean(axis=0) - right[name].mean(axis=0)) / spread).max() < 0.4
        assert np.median(mended[name].std(axis=0) / spread) == pytest.approx(1, abs=0.12)


@pytest.mark.long
def test_a_rare_category_neither_stops_nor_slows_a_fit():
    options = {"family": "graded", "categories": 3, "random_seed": 1}
    table = lp.simulate("irt2pl", n_persons=10_000, n_items=10, **options).data.to_frame()
    table.loc[table.index[table["item1"] == 2][:2], "item1"] = 3
    data = read(table)
    for model in (lp.irt2pl(data), lp.lsirm2pl(data, gamma="spike_slab")):
        record = Posterior(approximately(model)).record
        assert record.converged and not record.accuracy.steered


@pytest.mark.long
def test_guessing_is_recovered():
    simulated = lp.simulate("irt3pl", n_persons=30_000, n_items=15, random_seed=1)
    fit = Posterior(approximately(lp.irt3pl(simulated.data)))
    assert fit.record.converged and not fit.record.accuracy.steered
    for name in ("alpha", "beta", "guessing"):
        errors = (fit[name].mean(axis=0) - simulated.truth[name]) / fit[name].std(axis=0)
        assert np.sqrt(np.mean(errors**2)) < 1.8


@pytest.mark.long
def test_a_model_written_by_hand_is_searched_and_recovered(monkeypatch):
    monkeypatch.setattr(drawing, "_LANGEVIN_IS_QUICKER", 0)
    data, truth = simulated_map()
    with pm.Model(coords={"person": data.persons, "item": data.items, "axis": [1, 2]}) as model:
        lp.ItemResponse(
            "y",
            theta=pm.Normal("theta", dims="person"),
            alpha=pm.HalfNormal("alpha", 2, dims="item"),
            beta=pm.Normal("beta", 0, 5, dims="item"),
            gamma=pm.HalfNormal("gamma", 2),
            z=pm.Normal("z", dims=("person", "axis")),
            w=pm.Normal("w", dims=("item", "axis")),
            observed=data,
        )
    idata = approximately(model, draws=60)
    assert ItemFit(idata).summarised
    # Of a long run's own draws, one in twenty correlates under 0.946 with their mean.
    assert np.corrcoef(lp.item_distances(idata)["distance"], pdist(truth["w"]))[0, 1] > 0.94
    for name in ("gamma", "alpha"):
        draws = ItemFit(idata)[name]
        assert np.sqrt(np.mean((draws.mean(axis=0) - truth[name]) ** 2 / draws.var(axis=0))) < 2


# ---- Verdicts and flags


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("gamma", "verdict"), [(0.6, "needed"), (1e-6, "not needed")])
def test_the_verdict_finds_a_faint_map_and_none_where_there_is_none(gamma, verdict, seed):
    data = lp.simulate("lsirm2pl", n_persons=30_000, n_items=15, gamma=gamma, random_seed=seed).data
    idata = approximately(lp.lsirm2pl(data, gamma="spike_slab"), seed, draws=150)
    assert lp.evidence(idata).verdict == verdict


@pytest.mark.long
def test_a_skewed_trait_is_no_map():
    theta = np.random.default_rng(0).gamma(2, 1, 20_000) - 2
    data = lp.simulate("irt1pl", n_persons=20_000, n_items=15, theta=theta, random_seed=1).data
    found = lp.evidence(approximately(lp.lsirm1pl(data, gamma="spike_slab"), draws=100))
    assert found.verdict == "unclear" and 'trait_shape="estimated"' in found.reason
    options = {"draws": 100, "random_seed": 1, "progressbar": False, "cores": 1}
    idata = lp.analyse(data, model="lsirm1pl", ndim=2, **options)["lsirm1pl"]
    assert ItemFit(idata).form.trait_shape == "estimated"
    assert lp.evidence(idata).verdict == "not needed"


@pytest.mark.long
def test_a_real_table_has_a_map_and_has_none_when_shuffled():
    table = pd.read_csv(shared("data/bfpt.csv.gz")).replace(0, np.nan).dropna().iloc[:, 5:15] > 3
    table = table.astype(int)
    rng = np.random.default_rng(0)
    # Among persons with the same total, this keeps the trait and breaks all else.
    shuffled = table.groupby(table.sum(axis=1)).transform(lambda x: rng.permutation(x.to_numpy()))
    real, null = (
        lp.evidence(approximately(lp.lsirm2pl(read(x), gamma="spike_slab"), draws=150)).verdict
        for x in (table, shuffled)
    )
    assert real == "needed" and null != "needed"


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
def test_dif_finds_the_shifted_item_and_no_other(seed):
    group = np.random.default_rng(seed).integers(2, size=20_000)
    extra = np.outer(group, [0.6] + [0] * 11)
    data = lp.simulate("irt2pl", n_persons=20_000, n_items=12, extra=extra, random_seed=seed).data
    data = replace(data, person_info=data.person_info.assign(group=group))
    options = {"method": "approximate", "random_seed": seed, "progressbar": False}
    found = lp.dif(data, "group", reference=0, **options)
    assert ItemFit(found.fit).summarised
    assert found.table["flagged"].tolist() == [True] + [False] * 11
    row = found.table.iloc[0]
    assert abs(row["shift"] - 0.6) < row.shift_upper - row.shift_lower


@pytest.mark.long
def test_summarised_persons_have_the_exam_statistics():
    rng = np.random.default_rng(0)
    group = np.arange(12_000) % 2 == 0
    theta = rng.normal(group - 0.5, 0.75**0.5)
    extra = np.outer(rng.normal(size=12_000), np.arange(10) < 4)
    options = {"n_persons": 12_000, "n_items": 10, "theta": theta, "extra": extra}
    table = lp.simulate("irt2pl", random_seed=1, **options).data.to_frame()
    data = read(table, person_info=pd.DataFrame({"group": group}, table.index))
    idata = approximately(lp.irt2pl(data, testlets={"a": list(table.columns[:4])}))
    persons = lp.person_table(idata)
    np.testing.assert_allclose(persons["ability"], persons["theta_general"], atol=0.01)
    true = np.corrcoef(theta, persons["ability"])[0, 1] ** 2
    assert lp.reliability(idata)["estimate"]["empirical"] == pytest.approx(true, abs=0.03)
    values = lp.plausible_values(idata).filter(like="general")
    assert (values[group].mean() - values[~group].mean()).mean() == pytest.approx(1, abs=0.06)
    np.testing.assert_allclose(values.std(), 1, atol=0.04)
    assert (
        not lp.item_fit(idata)["flagged"].any() and lp.person_fit(idata)["flagged"].mean() < 0.015
    )
