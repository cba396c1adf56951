"""Guessing, traits, covariates and DIF are recovered; curves and hypotheses are right."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import explained_data, quick, read, shared
from scipy.special import expit

import lsirm_pymc as lp
from lsirm_pymc.results.posterior import Posterior

pytestmark = pytest.mark.slow


def assert_recovers(idata, truth):
    """Each true value lies within 3.5 posterior SDs."""
    table = lp.effect_table(idata).loc[list(truth)]
    scores = (table["mean"] - pd.Series(truth)) / table["sd"]
    assert scores.abs().max() < 3.5, scores
    return table


def assert_covers(draws, truth):
    """A vector's errors are as large as the posterior says, and it is better than a constant."""
    errors = draws.mean(axis=0) - truth
    assert np.sqrt(np.mean((errors / draws.std(axis=0)) ** 2)) < 1 + 3.5 / np.sqrt(2 * errors.size)
    assert errors.std() < np.std(truth)


def test_every_part_of_a_formula_is_recovered(explained):
    _, truth, parts = explained_data()
    table = assert_recovers(explained, truth)
    assert (table["lower"] * table["upper"] > 0).drop("Intercept").all()
    fit = Posterior(explained)
    for name, values in parts.items():
        assert_covers(fit[name].reshape(-1, *values.shape), values)
    assert "(1 | school)" in repr(lp.summary(explained))


def test_tables_and_report_tell_each_trait(explained, tmp_path):
    persons, items = lp.person_table(explained), lp.item_table(explained)
    theta = explained["posterior/theta"].mean(["chain", "draw"])
    np.testing.assert_allclose(persons["ability_do"], theta.sel(trait="do"))
    np.testing.assert_allclose(persons["theta_want"], theta.sel(trait="want"))
    assert list(items["trait"]) == list(items["mode"])
    np.testing.assert_allclose(items["discrimination"], items["alpha"])
    page = lp.report(explained, tmp_path / "report.html").read_text("utf-8")
    assert "LKJ(1)" in page and "trait_correlation[do, want]" in page


def test_hypotheses_are_counted_from_the_draws(explained):
    fit = Posterior(explained)
    effect = fit.entries("effect")
    found = lp.hypothesis(explained, "sex[m]:mode[want] > 2 * abs(age) + beta[item1] - 1e-1")
    wanted = effect["sex[m]:mode[want]"] - 2 * np.abs(effect["age"]) - fit["beta"][:, 0] + 0.1
    np.testing.assert_allclose(found.draws, wanted)
    assert found.probability == np.mean(wanted > 0)
    assert found.estimate == pytest.approx(wanted.mean())
    for ci_prob in (0.5, 0.9):
        found = lp.hypothesis(explained, "age > 0.05", ci_prob=ci_prob)
        below, above = effect["age"] < 0.05 + found.lower, effect["age"] > 0.05 + found.upper
        assert [below.mean(), above.mean()] == pytest.approx([(1 - ci_prob) / 2] * 2, abs=0.003)
    assert lp.hypothesis(explained, "trait_correlation[want,do] < 0").probability == 0
    assert np.isnan(lp.hypothesis(explained, "alpha[item1] = alpha[item10]").probability)
    for claim, words in (
        ("height > 0", "height.*age"),
        ("age", "exactly one"),
        ("beta[x] > 0", r"beta\[x\]"),
    ):
        with pytest.raises(ValueError, match=words):
            lp.hypothesis(explained, claim)


@pytest.mark.long
def test_floors_and_ceilings_are_recovered():
    simulated = lp.simulate("irt4pl", n_persons=1500, n_items=16, alpha=2.5, random_seed=1)
    idata = quick(lp.irt4pl(simulated.data))
    fit, items = Posterior(idata), lp.item_table(idata)
    for name in ("guessing", "ceiling"):
        errors = (fit[name].mean(axis=0) - simulated.truth[name]) / fit[name].std(axis=0)
        assert np.sqrt(np.mean(errors**2)) < 1.6 and fit[name].std(axis=0).mean() < 0.05
    assert_covers(fit["beta"], simulated.truth["beta"])
    ends = lp.curves(idata, ["item1"], theta=[-40, 40]).expected["mean"]
    np.testing.assert_allclose(
        ends, items.loc["item1", ["guessing", "ceiling"]].astype(float), atol=0.005
    )


def test_a_users_own_term_is_recovered_and_is_stored_with_the_fit():
    rng = np.random.default_rng(0)
    tired = rng.normal(size=(400, 1)) * np.linspace(-1, 1, 10)
    data = lp.simulate(
        "irt1pl", n_persons=400, n_items=10, extra=-0.8 * tired, random_seed=rng
    ).data
    idata = quick(lp.irt1pl(data, extra=lambda data: pm.Normal("fatigue", 0, 2) * tired))
    assert assert_recovers(idata, {"fatigue": -0.8}).loc["fatigue", "upper"] < -0.5
    fit = Posterior(idata)
    eta = fit["theta"][..., None] + fit["beta"][:, None] + fit["fatigue"][:, None, None] * tired
    np.testing.assert_allclose(lp.predict(idata), expit(eta).mean(axis=0))
    for refit, words in ((lp.kfold, "model="), (lambda fit: lp.score(fit, data), "extra=")):
        with pytest.raises(ValueError, match=words):
            refit(idata)


@pytest.mark.long
def test_two_traits_pass_for_a_map_until_they_are_declared():
    data = lp.simulate("irt2pl", n_persons=400, n_items=16, traits=2, alpha=1.5, random_seed=2).data
    one, two = (
        lp.evidence(quick(lp.lsirm2pl(data, gamma="spike_slab", traits=traits), draws=40, tune=60))
        for traits in (None, "trait")
    )
    assert one.verdict == "needed" and one.log_bayes_factor > 5
    assert two.verdict == "not needed" and two.log_bayes_factor < 0


@pytest.mark.long
def test_dif_is_told_from_a_difference_in_ability():
    rng, shift = np.random.default_rng(1), np.array([1.0, -1.0, *[0] * 10])
    focal = np.arange(1500) % 3 == 0
    theta, extra = rng.normal(0.6 * focal), np.outer(focal, shift)
    table = lp.simulate(
        "irt1pl", n_persons=1500, n_items=12, theta=theta, extra=extra, random_seed=rng
    ).data.to_frame()
    data = read(table, person_info=pd.DataFrame({"my group": np.where(focal, "a", "b")}))
    options = {"model": "irt1pl", "random_seed": 1, "cores": 1, "progressbar": False}
    screen = lp.dif(data, "my group", **options)
    assert screen.reference == "b" and list(screen.table.query("flagged").loc["a"].index) == [
        "item1",
        "item2",
    ]
    error = (screen.table["shift_upper"] - screen.table["shift_lower"]) / 3.92
    assert (np.abs(screen.table["shift"] - shift) < 3.5 * error).all()
    assert abs(screen.impact.loc["a", "difference"] - 0.6) < 0.25
    assert len(lp.plot_dif(screen).axes[0].get_yticks()) == 12

    rest = read(table.drop(columns="item2"), person_info=data.person_info)
    (row,) = lp.dif(rest, "my group", ["item1"], reference="a", **options).table.itertuples()
    assert abs(row.shift + 1) < 3.5 * error.iloc[0] and row.flagged and row.probability < 0.01


def test_curves_follow_the_textbook_formulas(classical):
    fit, grid = Posterior(classical), np.array([-1.0, 0.0, 2.0])
    names = classical["posterior"]["item"].values[:6]  # so few that every draw is used
    slope = fit["alpha"][:, :6, None]
    chance = expit(slope * grid + fit["beta"][:, :6, None])
    information = slope**2 * chance * (1 - chance)
    found = lp.curves(classical, names, theta=grid)
    np.testing.assert_allclose(found.expected["mean"], chance.mean(axis=0).ravel(), 1e-4)
    np.testing.assert_allclose(found.information["mean"], information.mean(axis=0).ravel(), 1e-4)
    np.testing.assert_allclose(
        found.test_information["upper"], np.quantile(information.sum(axis=1), 0.95, axis=0), 1e-4
    )


def test_curves_on_a_map_are_averaged_over_persons_or_taken_at_a_place(clustered):
    fit = Posterior(clustered)
    main, gamma, w = fit["alpha"][:, 0] + fit["beta"][:, 0], fit["gamma"], fit["w"][:, 0]
    everyone = expit(
        main[:, None] - gamma[:, None] * np.linalg.norm(fit["z"] - w[:, None], axis=-1)
    )
    there = expit(main - gamma * np.linalg.norm(w - [1, 1], axis=-1))
    for position, wanted in ((None, everyone), ((1, 1), there), ("A1", expit(main))):
        found = lp.curves(clustered, "A1", position=position, theta=[1.0]).expected["mean"].item()
        assert found == pytest.approx(wanted.mean(), abs=0.003)


@pytest.mark.parametrize("kind", ["expected", "categories", "information", "test_information"])
def test_curves_are_drawn_for_every_family(mixed, kind):
    found = lp.curves(mixed)
    np.testing.assert_allclose(found.categories["mean"].groupby(["item", "theta"]).sum(), 1)
    table = getattr(found, kind)
    count = len(table) // 61
    assert sum(len(ax.lines) for ax in lp.plot_curves(found, kind).axes) == count
    assert len(lp.plot_curves(found, kind, overlay=True).axes) == 1
    assert len(lp.plot_curves_interactive(found, kind).data) == 2 * count


def test_lsat_agrees_with_maximum_likelihood():
    items = lp.item_table(quick(lp.irt2pl(read(shared("data/lsat.csv"))), draws=1000))
    published = {
        "difficulty": [-3.360, -1.370, -0.280, -1.866, -3.124],
        "discrimination": [0.825, 0.723, 0.891, 0.689, 0.658],
    }
    for name, values in published.items():
        assert ((items[f"{name}_lower"] < values) & (values < items[f"{name}_upper"])).all()
