"""Testlets, bifactor models, items on several traits, anchors, and covariates of answers."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import quick, read
from scipy.special import expit

import lsirm_pymc as lp
from lsirm_pymc.results.items.fit import ItemFit

pytestmark = pytest.mark.slow

NAMES = [f"q{k}" for k in range(15)]
TESTLET = np.arange(15) // 5
INFO = pd.DataFrame({"text": np.array(["a", "b", None])[TESTLET]}, NAMES)


def answers(rng, eta):
    return pd.DataFrame(1 * (rng.random(eta.shape) < expit(eta))).add_prefix("q")


def errors(table, name, truth):
    """Give errors in posterior SDs."""
    lower, upper = (table[f"{name}_{end}".lstrip("_")] for end in ("lower", "upper"))
    return np.asarray((table[name or "mean"] - truth) / (upper - lower) * 3.29)


def assert_recovered(table, name, truth):
    found = errors(table, name, truth)
    assert np.abs(found).max() < 3.7 and np.mean(found**2) < 1 + 4 * np.sqrt(2 / found.size)


def reloaded(idata, folder):
    idata.to_netcdf(folder / "fit.nc")
    return az.from_netcdf(folder / "fit.nc")


def assert_scores_its_own_persons(idata, new, **options):
    scored = lp.score(idata, new, **options)
    fitted = lp.person_table(idata).loc[scored.index]
    assert np.abs((scored["ability"] - fitted["ability"]) / fitted["ability_se"]).mean() < 0.2


@pytest.mark.parametrize("name", ["irt1pl", "irt2pl"])
def test_testlets_get_their_own_sds(name):
    rng = np.random.default_rng(1)
    eta = rng.normal(size=(1500, 1)) + rng.normal(0, [1.3, 0.7, 0], (1500, 3))[:, TESTLET]
    data = read(answers(rng, eta + rng.normal(size=15)), item_info=INFO)
    idata = quick(lp.zoo[name](data, testlets="text"), draws=300)
    sds = lp.effect_table(idata).loc[["sigma_theta[a]", "sigma_theta[b]"]]
    assert_recovered(sds, "", [1.3, 0.7])
    persons = lp.person_table(idata)
    np.testing.assert_allclose(persons["ability"], persons["theta_general"], atol=1e-5)
    assert lp.reliability(idata)["difference_lower"]["marginal"] > 0
    assert not lp.dependence_checks(idata).checks["flagged"].any()


def test_a_bifactor_model_recovers_its_slopes_and_beats_one_trait(tmp_path):
    rng = np.random.default_rng(2)
    general, specific = rng.uniform(0.8, 1.8, 15), np.tile([1.8, 1.4, 1, 0.6, -0.5], 3)
    theta = rng.normal(size=(2000, 3))
    eta = np.outer(theta[:, 0], general)
    eta[:, :10] += theta[:, 1 + TESTLET[:10]] * specific[:10]
    table = answers(rng, eta)
    data = read(table, item_info=INFO)
    idata = reloaded(quick(lp.irt2pl(data, testlets="text", bifactor=True), draws=300), tmp_path)
    items = lp.item_table(idata)
    assert_recovered(items, "alpha_general", general)
    assert_recovered(items[5:10], "alpha_b", specific[5:10])
    assert items["alpha_b"].count() == 5
    true_loading = general[0] / np.sqrt(1.702**2 + general[0] ** 2 + specific[0] ** 2)
    assert_recovered(items[:1], "loading_general", true_loading)
    assert_scores_its_own_persons(idata, table.head(50))
    compared = lp.compare({"2PL": quick(lp.irt2pl(data)), "bifactor": idata}, by="person")
    assert -compared["elpd_diff"]["2PL"] > 4 * compared["dse"]["2PL"]

    as_traits = lp.irt2pl(data, traits={"g": NAMES, "a": NAMES[:5], "b": NAMES[5:10]})
    assert set(as_traits.named_vars) == set(ItemFit(idata).rebuilder()().named_vars)


def test_items_on_two_correlated_traits():
    rng = np.random.default_rng(3)
    slopes = np.repeat([[1.4, 0], [0.9, 1.1], [0, 1.4]], 5, axis=0)
    theta = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 1500)
    data = read(answers(rng, theta @ slopes.T))
    idata = quick(lp.irt2pl(data, traits={"x": NAMES[:10], "y": NAMES[5:]}), draws=300)
    items = lp.item_table(idata)
    assert_recovered(items[:10], "alpha_x", slopes[:10, 0])
    assert_recovered(items[5:], "alpha_y", slopes[5:, 1])
    assert_recovered(lp.effect_table(idata).loc[["trait_correlation[x, y]"]], "", 0.4)
    assert list(lp.reliability(idata).index.unique("trait")) == ["x", "y"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bifactor": True}, "testlets="),
        ({"testlets": "nothing"}, "nothing"),
        ({"testlets": dict.fromkeys(NAMES, "all")}, "but not all"),
        ({"testlets": "text", "traits": {"x": NAMES[:9], "y": NAMES[9:]}}, "single trait"),
        ({"traits": {"x": NAMES[:14], "y": NAMES[9:]}}, "gives y under two"),
    ],
)
def test_traits_that_cannot_be_are_refused(options, words):
    data = read(answers(np.random.default_rng(0), np.zeros((50, 15))), item_info=INFO)
    with pytest.raises(ValueError, match=words):
        lp.irt2pl(data, **options)


def test_a_link_is_a_fit_of_both_forms_together(tmp_path):
    rng = np.random.default_rng(4)
    later = np.arange(1600) >= 800
    table = answers(rng, rng.normal(0.5 * later)[:, None] + rng.normal(size=15)).astype(float)
    table.iloc[~later, 9:] = table.iloc[later, :6] = np.nan
    first = reloaded(quick(lp.irt1pl(table.iloc[~later, :9]), draws=800), tmp_path)
    linked = quick(lp.irt1pl(table.iloc[later, 6:], anchors=first), draws=800)
    both = read(table, person_info=pd.DataFrame({"later": later}))
    joint = quick(lp.irt1pl(both, formula="later"), draws=800)
    ours = linked["posterior/cohort_mean"].values
    theirs = joint["posterior/effect"].values[..., 1]
    assert abs(ours.mean() - theirs.mean()) < 0.4 * theirs.std()
    assert ours.std() == pytest.approx(theirs.std(), rel=0.2)
    assert_recovered(lp.effect_table(linked).loc[["cohort_mean"]], "", 0.5)
    assert lp.item_table(linked)[["anchor", "drifted"]].sum().tolist() == [3, 0]
    turned = table.iloc[later, 6:].assign(q6=1.0 * (rng.random(800) < 0.97))
    assert lp.item_table(quick(lp.irt1pl(turned, anchors=first)))["drifted"]["q6"]
    assert_scores_its_own_persons(linked, table.iloc[800:850, 6:])
    with pytest.raises(ValueError, match="same model"):
        lp.irt2pl(table.iloc[later, 6:], anchors=first)
    with pytest.raises(lp.DataError, match="shares 1 items"):
        lp.irt1pl(table.iloc[later, 8:], anchors=first)
    with pytest.raises(lp.DataError, match="'q6' was binary"):
        lp.irt1pl(2 * table.iloc[later, 6:], anchors=first)


@pytest.mark.long
@pytest.mark.parametrize("family", ["graded", "continuous"])
def test_a_new_form_lies_on_the_earlier_map(family, tmp_path):
    theta = np.random.default_rng(5).normal(np.repeat([0, 0.5], 500))
    drawn = lp.simulate(
        "lsirm2pl", n_persons=1000, n_items=30, family=family, theta=theta, random_seed=5
    )
    table = drawn.data.to_frame()
    levels = {"levels": range(5)} if family == "graded" else {}
    first = quick(lp.lsirm2pl(read(table.iloc[:500, :18], **levels)), draws=400)
    model = lp.lsirm2pl(read(table.iloc[500:, 12:], **levels), anchors=first)
    linked = reloaded(quick(model, draws=400), tmp_path)
    assert_recovered(lp.effect_table(linked).loc[["cohort_mean"]], "", 0.5)
    before, after = (lp.item_table(x)[["w1", "w2"]] for x in (first, linked))
    turn = np.linalg.lstsq(drawn.truth["w"][:18], before)[0]
    assert np.sqrt(np.mean((drawn.truth["w"][12:] @ turn - after) ** 2)) < 0.45
    assert "anchor items" in lp.report(linked, tmp_path / "report.html").read_text("utf-8")
    assert "link" in ItemFit(linked).rebuilder()().named_vars


def booklets():
    """Each person has an order of their own, and tires, more so in the second group."""
    rng = np.random.default_rng(6)
    position = rng.permuted(np.tile(np.arange(15), (700, 1)), axis=1)
    group = np.arange(700) % 2
    eta = rng.normal(size=(700, 1)) + rng.normal(size=15)
    table = answers(rng, eta - (0.05 + 0.06 * group[:, None]) * (position - 7))
    table = table.rename_axis("id").mask(rng.random(table.shape) < 0.1)
    long = table.reset_index().melt("id", var_name="item", value_name="resp")
    long["position"] = position.ravel("F")
    long["coin"] = rng.choice(["heads", "tails"], len(long))
    long["group"] = group[long["id"]]
    return table, pd.DataFrame(position, table.index, NAMES), long.sample(frac=1, random_state=0)


def test_a_covariate_may_vary_from_answer_to_answer(tmp_path):
    _, _, long = booklets()
    model = lp.irt2pl(read(long), formula="position * group + coin")
    idata = reloaded(quick(model, draws=300), tmp_path)
    effects = lp.effect_table(idata).loc[["position", "position:group", "coin[tails]"]]
    assert_recovered(effects, "", [-0.05, -0.06, 0])
    assert (effects["upper"][:2] < 0).all()
    assert_scores_its_own_persons(idata, long[long["id"] < 40])
    assert lp.loo(idata, by="person").n_data_points == 700
    with pytest.raises(lp.DataError, match="answer_info="):
        lp.score(idata, long.drop(columns="position"))
    with pytest.raises(lp.DataError, match="only have fixed"):
        lp.irt2pl(read(long), formula="(position | person)")


def test_a_wide_table_of_covariates_is_matched_by_id_and_name():
    table, position, long = booklets()
    wide = read(table, answer_info={"position": position.iloc[::-1, ::-1]})
    np.testing.assert_array_equal(
        wide.answer_info["position"], position.to_numpy()[wide.person, wide.item]
    )
    data = read(long)
    by_name = position.loc[data.persons, data.items].to_numpy()
    np.testing.assert_array_equal(data.answer_info["position"], by_name[data.person, data.item])
    with pytest.raises(lp.DataError, match="no column for q3"):
        read(table, answer_info={"position": position.drop(columns="q3")})


def test_a_stray_cell_does_not_turn_a_covariate_into_levels():
    long = booklets()[2].dropna().astype({"position": object})
    long.iloc[0, long.columns.get_loc("position")] = "#DIV/0!"
    with pytest.raises(lp.DataError, match="#DIV/0!"):
        lp.irt1pl(read(long), formula="position")
    assert len(lp.irt1pl(read(long), formula="C(position)").coords["answer_covariate"]) == 15
