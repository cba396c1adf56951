"""Fits with groups and waves: recovery, the tables on them, and all that other fits can do."""

import re
import warnings
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import quick, read, shared

import lsirm_pymc as lp
from lsirm_pymc.cli import main

pytestmark = pytest.mark.slow

# The second arm gains 0.8 and moves, and then the first catches up.
MEANS = [[0, 0, 0.8], [0, 0.8, 0.8]]
POSITIONS = np.zeros((2, 3, 2))
POSITIONS[1, 1] = 1, 0
ANGLES = np.arange(12) * np.pi / 6
RING = 1.5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
ARMS = {1: "control", 2: "<b>=treated</b>"}


def trial_of(persons, seed, **parameters):
    options = {"population_mean": MEANS, "population_sd": 1, "population_position": POSITIONS}
    options |= {"groups": 2, "waves": 3, "dropout": 0.15, "family": "graded", "categories": 3}
    simulated = lp.simulate(
        "lsirm1pl", n_persons=persons, n_items=12, w=RING, random_seed=seed, **options | parameters
    )
    info = simulated.data.person_info
    arms = pd.Categorical(info["group"].map(ARMS), ARMS.values())
    return replace(simulated, data=replace(simulated.data, person_info=info.assign(group=arms)))


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    path = tmp_path_factory.mktemp("trial") / "fit.nc"
    quick(lp.lsirm1pl(trial_of(200, 1).data, groups="group"), draws=300).to_netcdf(path)
    return az.from_netcdf(path)


@pytest.fixture(scope="module")
def schools():
    data = lp.simulate("irt1pl", n_persons=600, n_items=15, groups=30, random_seed=1).data
    return quick(lp.irt1pl(data, groups="group"))


def z_of(draws, truth):
    return (draws.mean(("chain", "draw")) - truth) / (draws.std(("chain", "draw")) + 1e-9)


def test_a_trial_recovers_its_parameters(trial):
    truth = trial_of(200, 1).truth
    posterior = trial["posterior"]
    for name in ("gamma", "repeat_sd", "position_stability", "wave_correlation", "population_sd"):
        assert np.abs(z_of(posterior[name], truth[name])).max() < 3.5, name
    # Items to one side of the persons let z stand in for theta, so only the ability is pinned.
    penalty = truth["gamma"] * np.linalg.norm(truth["z"][:, None] - RING, axis=2).mean(axis=1)
    persons = lp.person_table(trial)
    errors = persons["ability"] - (truth["theta"] - penalty)
    covered = (errors - errors.mean()).abs() < 1.645 * persons["ability_se"]
    assert covered.mean() == pytest.approx(0.9, abs=0.05)
    assert np.isfinite(lp.modes(trial)["log_mass"]).all()


@pytest.mark.long
def test_plausible_values_stay_in_range_when_answers_tell_little():
    data = lp.simulate("lsirm1pl", n_persons=100, n_items=8, groups=10, waves=2, random_seed=1).data
    idata = quick(lp.lsirm1pl(data, groups="group"), draws=60, tune=100)
    spread = lp.plausible_values(idata).to_numpy().std()
    assert spread == pytest.approx(idata["posterior/theta"].values.std(), rel=0.5)


def test_change_is_found_where_it_is_and_is_net_of_the_map(trial):
    found = lp.change(trial, ci_prob=0.99)
    treated = ARMS[2]
    rng = np.random.default_rng(0)
    z = rng.normal(size=(20_000, 1, 2))
    penalty = [1.5 * np.linalg.norm(z + m - RING, axis=2).mean() for m in POSITIONS[1, :2]]
    effect = 0.8 - (penalty[1] - penalty[0])
    assert effect < 0.6
    at_two, at_three = (found.differences.loc[wave, treated, "control"] for wave in (2, 3))
    assert max(0, at_two["difference_lower"]) < effect < at_two["difference_upper"]
    assert (
        at_two["shift_lower"] < 1.5 < at_two["shift_upper"] and at_two["shift_probability"] > 0.99
    )
    assert at_three["difference_lower"] < 0 < at_three["difference_upper"]
    assert at_three["shift_probability"] < 0.995
    assert (
        found.waves.loc["everyone", "n"].tolist()
        == trial_of(200, 1).data.person_info["wave"].value_counts(sort=False).tolist()
    )
    assert "Change since wave 1, with 99% intervals" in repr(found)

    other_way = lp.change(trial, since=2, reference=treated).differences.loc[1, "control", treated]
    assert other_way["difference"] == pytest.approx(at_two["difference"])
    with pytest.raises(ValueError, match="since=9"):
        lp.change(trial, since=9)


def test_a_move_is_dotted_and_may_be_none_only_where_it_is_not_clear(trial):
    moves = lp.maps(trial)[0].groups.set_index("group")["shift_probability"].dropna()
    assert (moves[ARMS[2]] > 0.95).all() and (moves["control"] < 0.95).all()
    paths = lp.plot_change(trial).axes[1]
    arrows = [text.arrow_patch for text in paths.texts if text.arrow_patch]
    assert [arrow.get_linestyle() == ":" for arrow in arrows] == [True, True, False, False]
    assert len(lp.plot_change(trial, paths=False).axes) == 1
    waves = lp.change(trial).waves.dropna(subset="shift")
    assert waves["shift_lower"].dtype == float
    assert (waves["shift_lower"] > 0).equals(waves["shift_probability"] >= 0.9)


def test_the_methods_tell_of_the_design(trial, classical):
    text = lp.methods_paragraph(trial)
    stayed = (trial_of(200, 1).data.person_info["wave"] == 3).sum()
    told = ["control (n = 100)", f"3 (n = {stayed})", "missed a wave were kept", "Samejima, F."]
    told += ["alike in all groups and at all waves", "difference between their changes"]
    assert [words for words in told if words not in text] == []
    assert f"R-hat {lp.diagnose(trial).max_rhat:.3f}" in text and "infit" not in text
    assert not re.search("wave|group|Samejima", lp.methods_paragraph(classical))


def test_the_tables_of_groups_and_of_persons_agree(trial):
    persons = lp.person_table(trial)
    means = persons.groupby(["group", "wave"], observed=True)["ability"].mean()
    groups = lp.group_table(trial)
    np.testing.assert_allclose(groups["ability"], means[groups.index], atol=0.1)
    by_wave = persons.pivot(index="id", columns="wave", values="ability")
    changes = lp.change(trial).persons.xs(3, level="wave")["change"]
    np.testing.assert_allclose(changes, (by_wave[3] - by_wave[1]).dropna(), atol=0.02)


def test_scoring_the_fitted_persons_gives_their_own_estimates(trial):
    data = trial_of(200, 1).data
    table = data.person_info.join(data.to_frame()).sample(frac=1, random_state=0)
    scored = lp.score(trial, table.reset_index(drop=True), cores=1)
    own = lp.person_table(trial).loc[table.index]
    assert list(scored.index) == list(table.index)
    assert np.std((scored["ability"] - own["ability"]) / own["ability_se"]) < 0.2
    assert (scored["ability_se"] / own["ability_se"]).mean() == pytest.approx(1, abs=0.05)
    assert np.corrcoef(scored["z1"], own["z1"])[0, 1] > 0.99
    for words, given in {
        "have none": table.query("wave == 1").drop(columns="wave"),
        "lack 'group'": table.drop(columns="group"),
        "the fit has control": table.assign(group="other"),
        "the waves are 1, 2, 3": table.assign(wave=table["wave"].astype(int) + 1),
    }.items():
        with pytest.raises(lp.DataError, match=words):
            lp.score(trial, given.reset_index(drop=True))


def test_a_person_is_predicted_with_all_their_waves(trial):
    by_person = lp.loo(trial, by="person")
    assert by_person.n_data_points == 200 and (by_person.pareto_k > 0.7).mean() <= 0.01
    assert by_person.p == pytest.approx(12 * 4 + 20, rel=0.4)


def test_a_fit_with_waves_goes_through_everything_else(trial, tmp_path):
    for run in (
        lp.item_table,
        lp.threshold_table,
        lp.predict,
        lp.plausible_values,
        lp.effect_table,
    ):
        assert len(run(trial))
    assert not lp.item_fit(trial)["flagged"].any() and lp.q3(trial).flagged_share < 0.1
    assert not lp.cluster_persons(trial, draws=5).clear
    assert len(lp.curves(trial, "item1").expected)
    assert lp.person_draws(trial)["z"].sizes["person"] == len(trial_of(200, 1).data.persons)
    assert len(lp.plot_change(trial).axes) == 3 and len(lp.maps(trial)[0].groups) == 6
    lp.plot_map(trial, axes=[1])
    page = lp.report(trial, tmp_path / "report.html").read_text("utf-8")
    assert "Differences between the groups&#39; changes" in page and ARMS[2] not in page
    assert "of 200 persons to 12 items at 3 waves" in page
    with pytest.raises(ValueError, match="group_differences"):
        lp.contrast_groups(trial, "group")


def test_pooled_groups_are_shrunk_and_set_against_everyone(schools):
    truth = lp.simulate("irt1pl", n_persons=600, n_items=15, groups=30, random_seed=1).truth
    table = lp.group_differences(schools).xs("everyone", level="against")
    unpooled_error = np.sqrt(1.4 / 20)  # of 20 persons, each measured with a reliability of 0.7
    assert np.std(table["difference"] - truth["population_mean"]) < 1.1 * unpooled_error
    covered = table["difference_lower"].le(truth["population_mean"]) & table["difference_upper"].ge(
        truth["population_mean"]
    )
    assert covered.sum() >= 20  # 27 are expected, and fewer than 20 once in 10,000
    spread = schools["posterior"]["group_mean_spread"]
    assert abs(z_of(spread, truth["population_mean"].std())) < 3


def test_a_person_from_an_unknown_school_is_like_all(schools):
    table = lp.group_table(schools)
    best = table["ability"].idxmax()
    answers = pd.DataFrame({"id": list("abc"), "group": [best, 99, 1], "item1": [None, None, 1]})
    with pytest.warns(lp.DataWarning, match="no group 99"):
        scored = lp.score(schools, answers)
    assert scored["ability"]["a"] == pytest.approx(table["ability"][best], abs=0.25)
    assert scored["ability"]["b"] == pytest.approx(0, abs=0.25)


def test_change_allows_for_a_group_that_lacks_a_wave_and_for_a_covariate_that_grows():
    means = np.add.outer([0, 1, 2], [0, 0.5, 1])
    options = {"groups": 3, "waves": 3, "population_sd": 1, "random_seed": 1}
    data = lp.simulate("irt1pl", n_persons=300, n_items=12, population_mean=means, **options).data
    table = data.person_info.join(data.to_frame()).astype({"wave": int})
    # Age tells theta at the first wave, and everyone gets older.
    at_first = table.filter(like="item").mean(axis=1).groupby(table["id"]).transform("first")
    table["age"] = table["wave"] + 10 * at_first + table["id"] % 7
    table = table.query("not (group == 1 and wave == 3 or group == 3 and wave == 1)")
    data = read(table, wave="wave", items="item*")
    idata = quick(lp.irt1pl(data, groups="group", formula="age"), draws=300)
    assert idata["posterior"]["effect"].sel(term="age").mean() > 0.1
    assert lp.diagnose(idata).max_rhat < 1.1
    found = lp.change(idata, ci_prob=0.99).waves
    assert (1, 3) not in found.index and np.isnan(found.loc[3, "change"]).all()
    for wave, truth in ((2, 0.5), (3, 1.0)):
        row = found.loc["everyone", wave]
        assert truth - 0.8 < row["change_lower"] < truth < row["change_upper"] < truth + 0.8
    with pytest.raises(lp.DataError, match="no answers from the group"):
        lp.score(idata, table[:1].assign(wave=3))


def test_invariance_names_the_items_that_differ_and_no_others():
    shift = np.zeros((10, 2))
    shift[:2, 1] = 1
    options = {"n_persons": 1200, "n_items": 10, "groups": 2, "population_mean": [-0.4, 0.4]}
    brief = {"draws": 300, "chains": 2, "cores": 1, "progressbar": False, "random_seed": 1}
    with warnings.catch_warnings(action="ignore", category=lp.FitWarning):
        found, null = (
            lp.invariance(
                lp.simulate("irt1pl", beta_shift=x, random_seed=1, **options).data,
                "group",
                model="irt1pl",
                **brief,
            )
            for x in (shift, 0)
        )
    assert found.differing == ["item1", "item2"] and found.steps["clear"]["easiness"]
    assert "item1, item2" in repr(found)
    assert not null.differing and not null.steps["clear"].any()
    # The items that differ would add 0.2 to the difference between the groups.
    differences = [lp.group_differences(x)["difference"].item() for x in found.fits.values()]
    assert differences[0] - differences[1] > 0.1


@pytest.mark.long
def test_the_command_takes_groups_and_waves(tmp_path, capsys):
    data = trial_of(80, 2).data
    data.person_info.join(data.to_frame()).to_csv(tmp_path / "trial.csv", index=False)
    options = (
        "--wave wave --groups group --model lsirm1pl --ndim 2 --draws 100 --chains 2 --cores 1"
    )
    command = ["fit", str(tmp_path / "trial.csv"), "--out", str(tmp_path / "out"), "--seed", "1"]
    assert main([*command, *options.split(), "--quiet"]) == 0
    printed = capsys.readouterr().out
    assert "The map is needed" in printed and "Differences between the groups' changes" in printed
    written = pd.read_csv(tmp_path / "out" / "change_differences.csv")
    assert set(written["wave"]) == {2, 3} and (tmp_path / "out" / "change.png").exists()


@pytest.mark.long
def test_fims_matches_mirt():
    data = read(shared("data/fims_countries.csv.gz"))
    table = lp.group_table(quick(lp.irt1pl(data, groups="country")))
    np.testing.assert_allclose(table["sd"], [0.81, 1.14], atol=0.05)
    assert table["ability"].diff()["Japan"] == pytest.approx(0.92, abs=0.05)
