"""Models written in plain PyMC around `ItemResponse`, and `align`."""

import arviz as az
import numpy as np
import oracle
import pandas as pd
import pymc as pm
import pytest
from conftest import ITEM_MODEL_NAMES, assert_same_means, code_blocks, quick, read
from scipy import stats
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget

pytestmark = pytest.mark.slow

SMALL = lp.simulate("lsirm2pl", n_persons=25, n_items=6, missing=0.1, random_seed=1).data
CORNERS = np.repeat([[1.4, 0], [-0.7, 1.2], [-0.7, -1.2]], 4, axis=0)
CLUSTERED = lp.simulate("lsirm1pl", n_persons=200, n_items=12, w=CORNERS, gamma=2, random_seed=1)


def from_card(name, data):
    names = {"lp": lp, "data": data}
    exec(code_blocks(f"models/{name}.md")[1], names)
    return names["by_hand"]


def coords(data):
    return {"person": data.persons, "item": data.items, "axis": [1, 2]}


def log_density(model, point):
    return model.compile_fn(model.logp(), mode="FAST_COMPILE")(point)


@pytest.mark.parametrize("name", ITEM_MODEL_NAMES)
def test_a_cards_model_has_the_log_density_of_its_factory(name):
    by_hand, factory = from_card(name, SMALL), lp.zoo[name](SMALL)
    assert {x.name for x in by_hand.value_vars} == {x.name for x in factory.value_vars}
    shapes = {
        x.name: by_hand.values_to_rvs[x].eval(mode="FAST_COMPILE").shape for x in by_hand.value_vars
    }
    rng = np.random.default_rng(0)
    for _ in range(3):
        point = {key: rng.normal(size=shape) for key, shape in shapes.items()}
        assert log_density(by_hand, point) == pytest.approx(log_density(factory, point), rel=1e-12)


def test_a_cards_model_gets_the_factorys_posterior_and_all_its_analyses():
    data = CLUSTERED.data
    by_hand, factory = quick(from_card("lsirm1pl", data)), quick(lp.lsirm1pl(data), seed=2)
    for name in ("gamma", "sigma_theta", "beta"):
        assert_same_means(by_hand["posterior"][name], factory["posterior"][name])
    assert lp.modes(by_hand)["weight"].tolist() == lp.modes(factory)["weight"].tolist() == [1]
    for by in ("cell", "person"):
        assert lp.loo(by_hand, by=by).elpd == pytest.approx(lp.loo(factory, by=by).elpd, abs=8)
    new = data.to_frame().head(20)
    scores = [lp.score(idata, new, cores=1, random_seed=1) for idata in (by_hand, factory)]
    np.testing.assert_allclose(scores[0]["ability"], scores[1]["ability"], atol=0.15)


def test_any_priors_are_sampled_aligned_and_reported(tmp_path):
    data = CLUSTERED.data
    with pm.Model(coords=coords(data)) as model:
        trait = pm.StudentT("trait", nu=5, dims="person")
        easiness = pm.Logistic("easiness", 3, 1, dims="item")
        weight = pm.Gamma("weight", 2, 1)
        places = pm.Normal("places", dims=("person", "axis"))
        # This prior is not round, but it has no favoured side.
        spots = pm.Laplace("spots", 0, 1, dims=("item", "axis"))
        lp.ItemResponse(
            "answers", theta=trait, beta=easiness, gamma=weight, z=places, w=spots, observed=data
        )
    quick(model, draws=300).to_netcdf(tmp_path / "fit.nc")
    idata = az.from_netcdf(tmp_path / "fit.nc")
    posterior = idata["posterior"]

    np.testing.assert_allclose(posterior["gamma"], posterior["weight"], rtol=1e-6)
    assert abs(posterior["gamma"].mean() - 2) < 3 * posterior["gamma"].std()
    assert az.rhat(idata, var_names=["w"])["w"].max() < 1.1
    assert np.corrcoef(pdist(posterior["w"].mean(["chain", "draw"])), pdist(CORNERS))[0, 1] > 0.9
    draw = oracle.one_draw(idata)
    np.testing.assert_allclose(
        cdist(draw["z"], draw["w"]), cdist(draw["places"], draw["spots"]), atol=1e-4
    )
    assert lp.loo(idata).elpd > lp.loo(quick(lp.irt1pl(data))).elpd + 50
    assert lp.plot_map(idata).axes
    assert "Laplace" in lp.report(idata, tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ValueError, match="model="):
        lp.kfold(idata)
    with pytest.raises(ValueError, match="normal"):
        lp.score(idata, data.to_frame().head())


def centres_of_clusters():
    centre = pm.Normal("centre", shape=(3, 2))
    return pm.Normal("z", shape=(200, 2)), pm.Normal("w", centre[np.arange(12) // 4], 0.3)


def an_sd_for_each_axis():
    sd = pm.HalfNormal("sd", shape=2)
    return sd * pm.Normal("z_raw", shape=(200, 2)), pm.Normal("w", shape=(12, 2))


def kept_on_one_side():
    w = pm.Normal("w", shape=(12, 2))
    pm.Potential(
        "side", -200 * (pm.math.minimum(w[0, 0], 0) ** 2 + pm.math.minimum(w[4, 1], 0) ** 2)
    )
    return pm.Normal("z", shape=(200, 2)), w


def one_item_pinned():
    w = pm.math.concatenate([CORNERS[:1], pm.Normal("others", shape=(11, 2))])
    return pm.Normal("z", shape=(200, 2)), w


@pytest.mark.parametrize(
    "positions", [centres_of_clusters, an_sd_for_each_axis, kept_on_one_side, one_item_pinned]
)
def test_alignment_leaves_every_draw_a_draw_of_the_posterior(positions):
    with pm.Model() as model:
        z, w = positions()
        theta, beta = pm.Normal("theta", shape=200), pm.Normal("beta", 3, 2, shape=12)
        lp.ItemResponse("y", theta=theta, beta=beta, gamma=2, z=z, w=w, observed=CLUSTERED.data)
    idata = quick(model, draws=100, chains=4)
    target = ItemTarget(model)
    joint = model.compile_fn(model.logp(jacobian=False), mode="FAST_COMPILE")
    for chain in range(4):
        values = oracle.one_draw(idata, chain, 50)
        point = {
            model.rvs_to_values[rv].name: target.unconstrained(rv.name, values[rv.name])
            for rv in model.free_RVs
        }
        assert joint(point) == pytest.approx(idata["sample_stats/lp"].values[chain, 50], abs=0.01)

    shown = lp.item_table(idata)[["w1", "w2"]].to_numpy()
    assert pdist(shown).mean() == pytest.approx(pdist(CORNERS).mean(), rel=0.25)
    np.testing.assert_allclose(lp.align(idata)["posterior/w"].mean(["chain", "draw"]), shown)
    assert ("w_aligned" in idata["posterior"]) == (positions is not centres_of_clusters)
    if positions is kept_on_one_side:
        assert shown[0, 0] > 0 and shown[4, 1] > 0
    if positions is one_item_pinned:
        np.testing.assert_allclose(shown[0], CORNERS[0], atol=0.02)


def test_a_trait_that_is_normal_only_near_its_mean_is_not_integrated_out():
    with pm.Model() as model:
        theta = pm.math.clip(pm.Normal("raw", shape=25), -3, 3)
        lp.ItemResponse("y", theta=theta, beta=pm.Normal("beta", shape=6), observed=SMALL)
    assert ItemTarget(model).normal_persons is None


def test_graded_and_continuous_items_take_their_parameters():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g1": rng.integers(1, 4, 30), "g2": rng.integers(1, 4, 30)})
    table["c"] = rng.normal(50, 10, 30)
    data = read(table, items=list(table))
    values = {
        "theta": rng.normal(size=30),
        "beta": np.array([0, 0, 0.3]),
        "threshold": np.array([[1.0, -0.5], [0.2, -2.0]]),
        "sigma": np.array([8.0]),
    }
    with pm.Model() as model:
        lp.ItemResponse("y", observed=data, **values)
    flat = values | {"threshold": values["threshold"].ravel()}
    expected = oracle.pointwise(data, ["graded", "graded", "continuous"], flat).sum()
    assert log_density(model, {}) == pytest.approx(expected, rel=1e-10)


def test_a_series_is_matched_by_its_labels():
    beta = pd.Series(np.linspace(-1, 1, 6), SMALL.items)
    with pm.Model() as model:
        lp.ItemResponse("y", theta=np.zeros(25), beta=beta[::-1], observed=SMALL)
    y = SMALL.to_array()
    expected = stats.bernoulli.logpmf(np.nan_to_num(y), expit(beta.to_numpy()))[~np.isnan(y)]
    assert log_density(model, {}) == pytest.approx(expected.sum())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"beta": None}, "needs beta="),
        ({"theta": np.zeros(6)}, r"theta= has the shape \(6,\); give \(25,\)"),
        ({"z": np.zeros((25, 2))}, "both z= and w="),
        ({"gamma": 1.0}, "both z= and w="),
        ({"z": np.zeros((25, 3)), "w": np.zeros((6, 2))}, "z= has the shape"),
        ({"theta": np.zeros((25, 2))}, "traits="),
        ({"slope": np.ones(6)}, "no use for slope="),
    ],
)
def test_faulty_arguments_are_named(change, words):
    given = {"theta": np.zeros(25), "beta": np.zeros(6)} | change
    with pm.Model(), pytest.raises((ValueError, TypeError), match=words):
        lp.ItemResponse("y", observed=SMALL, **given)


def test_coordinates_in_another_order_and_a_name_that_would_be_lost_are_refused():
    with pm.Model(coords={"item": SMALL.items[::-1]}), pytest.raises(ValueError, match="order"):
        lp.ItemResponse("y", theta=np.zeros(25), beta=np.zeros(6), observed=SMALL)
    with pm.Model(), pytest.raises(ValueError, match="theta_raw"):
        theta = 2 * pm.Normal("theta", shape=25)
        lp.ItemResponse("y", theta=theta, beta=np.zeros(6), observed=SMALL)


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_align_undoes_turns_and_changes_no_distance(ndim):
    rng = np.random.default_rng(ndim)
    points = rng.normal(size=(40, ndim)) + rng.normal(0, 0.1, (2, 200, 40, ndim))
    turned = points @ np.linalg.qr(rng.normal(size=(2, 200, ndim, ndim)))[0]
    turned *= rng.choice([-1, 1], (2, 200, 1, 1))
    raw = az.from_dict({"posterior": {"z": turned[:, :, :30], "w": turned[:, :, 30:]}})
    aligned = lp.align(raw)["posterior"]
    both = np.concatenate([aligned["z"], aligned["w"]], axis=2)
    assert both.std(axis=(0, 1)).max() < 0.12 < turned.std(axis=(0, 1)).mean()
    np.testing.assert_allclose(pdist(both[1, 7]), pdist(turned[1, 7]))
    np.testing.assert_array_equal(raw["posterior"]["z"], turned[:, :, :30])

    shifted = az.from_dict({"posterior": {"x": turned + rng.normal(0, 5, (2, 200, 1, ndim))}})
    assert lp.align(shifted, "x", centre=True)["posterior"]["x"].std(["chain", "draw"]).max() < 0.12
    with pytest.raises(ValueError, match="var_names="):
        lp.align(shifted)
