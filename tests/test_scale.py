"""Langevin dynamics, thinned person draws, scoring, and JAX."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import (
    ITEM_MODEL_NAMES,
    MIXED_FAMILIES,
    clustered_data,
    explained_data,
    mixed_data,
    mixed_table,
    quick,
)
from scipy.spatial.distance import cdist
from scipy.special import log_expit, softmax

import lsirm_pymc as lp
from lsirm_pymc.core.arrays import INTERPRETED
from lsirm_pymc.inference.compile.kinds import target_of
from lsirm_pymc.inference.mcmc import store
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.posterior import Posterior

pytestmark = pytest.mark.slow

SMALL = lp.simulate("lsirm2pl", n_persons=200, n_items=8, random_seed=2).data


@pytest.fixture(scope="module")
def rough():
    return quick(lp.lsirm2pl(clustered_data()), method="approximate", draws=600, tune=None)


def test_the_approximate_posterior_is_close_to_nuts(rough, clustered):
    ours, exact = Posterior(rough), Posterior(clustered)
    for name in ("gamma", "beta", "alpha", "theta"):
        spread = exact[name].std(axis=0)
        assert (
            np.sqrt(np.mean(((ours[name].mean(axis=0) - exact[name].mean(axis=0)) / spread) ** 2))
            < 0.35
        )
        assert np.median(ours[name].std(axis=0) / spread) == pytest.approx(1, abs=0.2)
    a, b = (lp.item_distances(fit)["distance"] for fit in (rough, clustered))
    assert a.corr(b) > 0.995


def test_an_approximate_fit_is_marked_wherever_it_is_shown(rough, tmp_path):
    rough.to_netcdf(tmp_path / "fit.nc")
    idata = az.from_netcdf(tmp_path / "fit.nc")
    for function in (lp.summary, lp.diagnose, lp.cluster_items):
        assert "pproximate" in repr(function(idata))
    for function in (lp.item_table, lp.person_table, lp.effect_table, lp.item_distances):
        assert (function(idata)["posterior"] == "approximate").all()
    for plot in (lp.plot_map, lp.plot_items, lp.plot_persons, lp.plot_distances, lp.plot_curves):
        assert any(
            "Approximate" in text.get_text()
            for text in plot(idata).findobj(lambda x: hasattr(x, "get_text"))
        )
    assert "approximate posterior</h1>" in lp.report(idata, tmp_path / "page.html").read_text(
        "utf-8"
    )


def test_langevin_draws_serve_comparisons_and_checks(rough, clustered):
    ours, exact = (lp.loo(fit, by="person") for fit in (rough, clustered))
    assert ours.elpd == pytest.approx(exact.elpd, abs=4)
    assert lp.q3(rough).flagged_share < 0.05


@pytest.mark.long
@pytest.mark.parametrize(("gamma", "needed"), [(1.5, True), (1e-6, False)])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_small_approximate_fit_gives_a_verdict(gamma, needed, seed):
    data = lp.simulate("lsirm2pl", n_persons=400, n_items=15, gamma=gamma, random_seed=seed).data
    model = lp.lsirm2pl(data, gamma="spike_slab")
    idata = quick(model, seed, method="approximate", draws=None, tune=None)
    assert (lp.evidence(idata).verdict == "needed") == needed


@pytest.mark.parametrize("gamma", ["lognormal", "spike_slab"])
def test_thinning_the_persons_changes_nothing_else(gamma, monkeypatch, tmp_path):
    data = (
        SMALL
        if gamma == "lognormal"
        else lp.simulate("irt2pl", n_persons=100, n_items=6, random_seed=0).data
    )
    model = lp.lsirm2pl(data, gamma=gamma)
    whole = quick(model, draws=400, tune=100, chains=1)
    monkeypatch.setattr(store, "PERSON_BYTES", 1)
    monkeypatch.setitem(store.FEWEST_PERSON_DRAWS, "nuts", 200)
    quick(model, draws=400, tune=100, chains=1).to_netcdf(tmp_path / "fit.nc")
    split = az.from_netcdf(tmp_path / "fit.nc")
    assert "theta" not in split["posterior"] and ("slab" in split.children) == (
        gamma == "spike_slab"
    )
    for name in ("posterior/beta", "posterior/gamma", "sample_stats/lp"):
        np.testing.assert_allclose(split[name], whole[name], rtol=0, atol=1e-9)
    persons = lp.person_draws(split).isel(chain=0, draw=7)
    np.testing.assert_allclose(
        cdist(persons["z"], split["posterior/w"][0, 14]),
        cdist(whole["posterior/z"][0, 14], whole["posterior/w"][0, 14]),
        atol=1e-5,
    )
    for function, column in ((lp.item_table, "easiness"), (lp.person_table, "ability")):
        a, b = function(split), function(whole)
        assert list(a) == list(b)
        assert (
            (a[column] - b[column]).abs() < 0.1 * (b[f"{column}_upper"] - b[f"{column}_lower"])
        ).all()
    assert lp.add_log_likelihood(split)["log_likelihood/y"].sizes["draw"] == 200


@pytest.mark.parametrize("name", ["clustered", "mixed", "explained", "no_map_needed"])
def test_scoring_the_fitted_persons_gives_their_table_again(name, request):
    idata = request.getfixturevalue(name)
    data = ItemFit(idata).data
    scored, table = lp.score(idata, data), lp.person_table(idata)
    assert list(scored) == list(table) and scored.index.equals(table.index)
    for column in [c.removesuffix("_lower") for c in table if c.endswith("_lower")]:
        assert scored[column].corr(table[column]) > 0.99
        width = table[f"{column}_upper"] - table[f"{column}_lower"]
        assert (scored[column] - table[column]).abs().mean() < 0.05 * width.mean()
        assert (scored[f"{column}_upper"] - scored[f"{column}_lower"]).mean() == pytest.approx(
            width.mean(), rel=0.06
        )
    if name == "clustered":
        assert min(scored[axis].corr(table[axis]) for axis in ("z1", "z2")) > 0.98


def test_scoring_uses_a_prior_that_was_fixed_by_hand():
    data = lp.simulate("irt1pl", n_persons=100, n_items=6, random_seed=0).data
    idata = quick(pm.do(lp.irt1pl(data), {"sigma_theta": 3.0}), draws=500)
    scored, fitted = lp.score(idata, data, random_seed=0)["theta"], lp.person_table(idata)["theta"]
    assert np.polyfit(fitted, scored, 1)[0] == pytest.approx(1, abs=0.05)


def test_a_new_person_with_gaps_gets_the_posterior_that_quadrature_gives(classical):
    fit, grid = Posterior(classical), np.linspace(-6, 6, 241)
    eta = fit["alpha"][:, [17, 0, 2], None] * grid + fit["beta"][:, [17, 0, 2], None]
    weights = softmax(log_expit([[1], [-1], [1]] * eta).sum(axis=1) - grid**2 / 2, axis=1).mean(
        axis=0
    )
    new = pd.DataFrame(
        {"C6": 1, "A1": 0, "A3": 1, "B1": np.nan, "id": [f"p{k}" for k in range(60)]}
    )
    scored = lp.score(classical, new)
    assert scored["theta"].mean() == pytest.approx(
        weights @ grid, abs=4 * scored["theta"].sem() + 0.01
    )
    assert scored["theta_upper"].mean() == pytest.approx(
        np.interp(0.95, weights.cumsum(), grid + 0.025), abs=0.05
    )
    assert lp.score(classical, new.head(1)).loc["p0", "n"] == 3


def test_new_answers_are_read_on_the_fits_scales(mixed):
    some = mixed_table().iloc[:3, ::-1]
    np.testing.assert_allclose(
        lp.score(mixed, some)["sum_score"], lp.person_table(mixed)["sum_score"][:3]
    )
    with pytest.raises(lp.DataError, match=r"'g1'.*3"):
        lp.score(mixed, some.assign(g1=3))
    with pytest.raises(lp.DataError, match="none of the fit's items"):
        lp.score(mixed, some.add_prefix("x"))


def test_new_persons_need_their_covariates(explained):
    data = explained_data()[0]
    new = data.to_frame().head(5)
    with pytest.raises(lp.DataError, match="new persons lack"):
        lp.score(explained, new)
    with pytest.raises(lp.DataError, match="school elsewhere"):
        lp.score(explained, new.join(data.person_info).assign(school="elsewhere"))


def test_chunks_score_alike_on_any_number_of_processes(classical, monkeypatch):
    monkeypatch.setattr("lsirm_pymc.inference.scoring.score.CHUNK", 150)
    one, two = (lp.score(classical, clustered_data(), draws=50, cores=cores) for cores in (1, 2))
    pd.testing.assert_frame_equal(one, two)
    assert one["theta"].corr(lp.person_table(classical)["theta"]) > 0.97


JAX_CASES = {name: lambda name=name: lp.zoo[name](SMALL) for name in ITEM_MODEL_NAMES} | {
    "groups and waves": lambda: lp.lsirm1pl(
        lp.simulate("irt1pl", n_persons=40, n_items=4, groups=2, waves=2, random_seed=1).data,
        groups="group",
    ),
    "counts and times": lambda: lp.lsirm_rt(
        lp.simulate(
            "irt_rt", n_persons=40, n_items=4, family="count", time_limit=25, random_seed=1
        ).data
    ),
    "mixed": lambda: lp.lsirm2pl(mixed_data(), family=MIXED_FAMILIES, gamma="spike_slab"),
    "preset": lambda: lp.lsirm2pl(mixed_data(), family=MIXED_FAMILIES, priors="jeon2021"),
    "explained": lambda: lp.lsirm2pl(
        explained_data()[0],
        formula="age * mode + (mode | id) + (mode | school)",
        interaction="inner",
    ),
}


@pytest.mark.parametrize("name", JAX_CASES)
def test_jax_computes_the_models_density(name):
    model = JAX_CASES[name]()
    target, rng = target_of(model, backend="jax"), np.random.default_rng(0)
    x, step = rng.normal(0, 0.3, target.size), rng.normal(0, 1e-6, target.size)
    logp = model.compile_fn(model.logp(), mode=INTERPRETED)
    up, down = (
        logp({model.rvs_to_values[rv].name: target.view(point, rv.name) for rv in model.free_RVs})
        for point in (x + step, x - step)
    )
    value, gradient = target.density(x)
    assert value == pytest.approx((up + down) / 2) and gradient @ step == pytest.approx(
        (up - down) / 2, rel=1e-4
    )


def test_a_jax_fit_agrees_with_the_fused_one():
    a, b = (
        Posterior(quick(lp.irt2pl(SMALL), backend=backend, draws=300))["beta"]
        for backend in ("jax", "numba")
    )
    assert (np.abs(a.mean(axis=0) - b.mean(axis=0)) < 4.5 * b.std(axis=0) * np.sqrt(2 / 200)).all()
