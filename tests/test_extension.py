"""The family and the model of docs/extending.md, which live outside the package."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import code_blocks, quick, read
from scipy import stats
from scipy.special import expit

import lsirm_pymc as lp
from lsirm_pymc import extend
from lsirm_pymc.families import FAMILIES
from lsirm_pymc.models.registry import MODELS

pytestmark = pytest.mark.slow

DEFINITIONS = "\n".join(code_blocks("docs/extending.md")[:2])


@pytest.fixture(scope="module")
def page():
    names = {}
    exec(DEFINITIONS, names)
    yield names
    del FAMILIES["slider"], lp.zoo["robust_lsirm"]
    del MODELS["robust_lsirm"], MODELS["robust_lsirm_without_map"]


@pytest.fixture(scope="module")
def fitted(page, tmp_path_factory):
    simulated = lp.simulate(
        "robust_lsirm", family="slider", n_persons=120, n_items=8, gamma=1.0, missing=0.1,
        random_seed=1,
    )  # fmt: skip
    path = tmp_path_factory.mktemp("extension") / "fit.nc"
    quick(page["robust"](simulated.data, family="slider")).to_netcdf(path)
    return simulated, az.from_netcdf(path)


def test_the_page_imports_only_public_names():
    imports = [line for line in DEFINITIONS.splitlines() if "import" in line and "lsirm" in line]
    assert imports == ["import lsirm_pymc as lp", "from lsirm_pymc import extend"]


def test_from_fit_to_report(fitted, tmp_path):
    simulated, idata = fitted
    posterior, truth = idata["posterior"], simulated.truth
    for name in ("gamma", "theta_scale", "precision"):
        draws = posterior[name]
        errors = (draws.mean(["chain", "draw"]) - truth[name]) / draws.std(["chain", "draw"])
        assert np.abs(errors).max() < 3.5, name
    assert "theta_scale" in lp.effect_table(idata).index
    np.testing.assert_allclose(
        lp.item_table(idata)["precision"], posterior["precision"].mean(["chain", "draw"]), rtol=0.02
    )

    draws = {name: posterior[name].values.reshape(400, -1) for name in ("theta", "beta", "gamma")}
    z, w = (posterior[name].values.reshape(400, -1, 2) for name in "zw")
    distance = np.linalg.norm(z[:, :, None] - w[:, None], axis=-1)
    eta = draws["theta"][..., None] + draws["beta"][:, None] - draws["gamma"][..., None] * distance
    np.testing.assert_allclose(lp.predict(idata), expit(eta).mean(axis=0), atol=0.02)
    precision = posterior["precision"].values.reshape(400, 1, -1)
    density = stats.beta.pdf(
        simulated.data.to_array(), precision * expit(eta), precision * expit(-eta)
    )
    expected = np.nansum(np.log(density.mean(axis=0)) - np.log(density).var(axis=0))
    assert lp.waic(idata).elpd == pytest.approx(expected, abs=3)

    text = lp.report(idata, tmp_path / "report.html").read_text("utf-8")
    for said in ("heavy-tailed traits", "StudentT(4)", "log precision", "Beta(mean logistic"):
        assert said in text


def test_a_saved_fit_asks_for_its_family_and_not_for_its_model(fitted, monkeypatch):
    monkeypatch.delitem(MODELS, "robust_lsirm")
    assert len(lp.item_table(fitted[1])) == 8
    with pytest.raises(ValueError, match=r"robust_lsirm.*register"):
        lp.kfold(fitted[1], k=2)
    monkeypatch.delitem(FAMILIES, "slider")
    with pytest.raises(ValueError, match=r"slider.*registered"):
        lp.item_table(fitted[1])


def test_a_family_without_a_cell_mixes_with_the_kernel_and_has_persons_integrated_out(page):
    rng = np.random.default_rng(0)
    theta = rng.normal(size=150)
    sliders, binary = (
        lp.simulate("irt1pl", n_persons=150, n_items=4, family=family, theta=theta, random_seed=rng)
        .data.to_frame()
        .add_prefix(family)
        for family in ("slider", "binary")
    )
    table = pd.concat([sliders, binary], axis=1)
    data = read(table, items=list(table))
    idata = quick(lp.irt1pl(data, family=dict.fromkeys(sliders, "slider")))
    persons = lp.person_table(idata)
    assert np.corrcoef(persons["theta"], theta)[0, 1] > 0.85
    scored = lp.score(idata, table.head(30), cores=1, random_seed=1)
    np.testing.assert_allclose(scored["theta"], persons["theta"][:30], atol=0.15)
    by_person = lp.loo(idata, by="person").elpd
    assert lp.loo(idata).elpd - 150 < by_person < lp.loo(idata).elpd


def test_analyse_compares_a_model_with_itself_less_the_map(page):
    data = lp.simulate("robust_lsirm", n_persons=100, n_items=8, random_seed=0).data
    brief = {"draws": 20, "tune": 50, "chains": 2, "cores": 1, "progressbar": False}
    fits = lp.analyse(data, model="robust_lsirm", ndim=2, gamma="lognormal", random_seed=0, **brief)
    assert list(fits) == ["robust_lsirm", "robust_lsirm_without_map"]
    plain = fits["robust_lsirm_without_map"]["posterior"]
    assert "theta_scale" in plain and "w" not in plain


class ThreeSteps(extend.Categorical):
    name = "probit3"
    equation = "P(y >= k) = Phi(eta - k + 1.5)"
    n_categories = 3

    def log_density(self, xp, y, eta, auxiliary):
        low, high = xp.log_normal_cdf(-eta - 0.5), xp.log_normal_cdf(eta - 0.5)
        middle = xp.log(1 - xp.exp(low) - xp.exp(high) + 1e-12)
        return xp.where(xp.equal(y, 0), low, xp.where(xp.equal(y, 1), middle, high))

    def at_least(self, eta, auxiliary):
        return stats.norm.cdf(eta[..., None] + [0.5, -0.5])


def test_a_family_of_categories(monkeypatch):
    monkeypatch.setitem(FAMILIES, "probit3", ThreeSteps())
    simulated = lp.simulate("irt1pl", n_persons=200, n_items=6, family="probit3", random_seed=0)
    idata = quick(lp.irt1pl(simulated.data))
    beta = idata["posterior/beta"]
    errors = (beta.mean(["chain", "draw"]) - simulated.truth["beta"]) / beta.std(["chain", "draw"])
    assert np.abs(errors).max() < 3.5
    table = simulated.data.to_frame()
    np.testing.assert_allclose(lp.predict(idata).mean(), table.mean(), atol=0.05)
    assert (lp.curves(idata).information["mean"] > 0).all()
    with pytest.raises(lp.DataError, match=r"3 categories.*item1.*has 2"):
        lp.irt1pl(read(table.assign(item1=table["item1"] > 0)), family="probit3")


def test_answers_outside_the_support_are_refused(page):
    table = lp.simulate("irt1pl", n_persons=50, n_items=4, family="slider", random_seed=0)
    table = table.data.to_frame()
    table.iloc[3, 2] = 1.0
    with pytest.raises(lp.DataError, match=r"strictly between 0 and 1.*item3"):
        lp.lsirm1pl(read(table), family="slider")


def test_faulty_definitions_are_refused(page):
    with pytest.raises(TypeError, match="instance"):
        extend.register_family(page["Slider"])
    with pytest.raises(ValueError, match="another name"):
        extend.register_model(extend.ItemModel("irt1pl", "", page["robust"].components))
    with pytest.raises(ValueError, match="theta"):
        extend.ItemModel("twice", "", (*page["robust"].components, extend.Traits()))
    data = lp.simulate("irt1pl", n_persons=30, n_items=4, random_seed=0).data
    with pytest.raises(ValueError, match="formula"):
        page["robust"](data, formula="(1 | person)  + 1")
    with pm.Model(), pytest.raises(ValueError, match="role"):
        extend.declare(pm.Normal("x"), "hyper")
