"""The models of response times and skipped items."""

from itertools import product

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import quick, read, shared
from scipy import stats
from scipy.special import log_expit, logsumexp, softmax

import lsirm_pymc as lp
from lsirm_pymc.cli import main
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.scoring.persons import sample_persons
from lsirm_pymc.results.items.fit import ItemFit

pytestmark = pytest.mark.slow

SMALL = {"n_persons": 24, "n_items": 5, "omissions": "model", "random_seed": 2}
TIMED = SMALL | {"time_limit": 25}
CASES = {
    "skips": ("lsirm1pl", SMALL | {"ndim": 1}, {"ndim": 1}),
    "shared, groups": ("lsirm_rt", TIMED | {"groups": 2}, {"groups": "group"}),
    "separate": ("lsirm_rt", TIMED | {"maps": "separate"}, {"maps": "separate", "ndim": 1}),
}


def somewhere(case):
    name, simulating, fitting = CASES[case]
    data = lp.simulate(name, **simulating).data
    target = ItemTarget(lp.zoo[name](data, omissions="model", **fitting), dtype="float64")
    return data, target, np.random.default_rng(1).normal(0, 0.4, target.size)


def variables(target, position):
    return target.at(position, target.stored)


def by_hand(data, v, j):
    """One person's log likelihood. Their own variables may have a first axis of points."""
    answers, times = data.to_array()[j], data.time_frame().to_numpy()[j]
    ones = np.ones(len(answers))

    def distance(z, w):
        return np.linalg.norm(z[..., None, :] - w, axis=-1)

    eta = v["theta"][..., None] * v.get("alpha", ones) + v["beta"]
    eta = eta - v["gamma"] * distance(v["z"], v["w"])
    timed_out = times >= 25
    counts = ~np.isnan(answers) & ~timed_out
    total = log_expit((2 * answers - 1) * eta)[..., counts].sum(axis=-1)
    answering = v["answering"][..., None] * v.get("answering_alpha", ones) + v["answering_beta"]
    total += log_expit(np.where(np.isnan(answers), -answering, answering)).sum(axis=-1)
    if "speed" not in v:
        return total
    mean = -v["time_beta"] - v["speed"][..., None] * v["time_alpha"]
    mean += v["time_gamma"] * distance(v.get("time_z", v["z"]), v.get("time_w", v["w"]))
    law = stats.norm(mean, v["time_sigma"])
    cells = np.where(timed_out, law.logsf(np.log(25)), law.logpdf(np.log(times)))
    return total + cells[..., ~np.isnan(times)].sum(axis=-1)


OWN = ("theta", "z", "speed", "answering", "time_z")


@pytest.mark.parametrize("case", CASES)
def test_the_density_is_the_stated_model(case):
    data, target, position = somewhere(case)
    v = variables(target, position)
    expected = sum(
        by_hand(data, v | {name: v[name][j] for name in OWN if name in v}, j) for j in range(24)
    )
    prior = target.at(position, {"prior": target.log_density_of(target.model.free_RVs)})["prior"]
    value, gradient = target.density(position)
    assert value == pytest.approx(expected + prior, rel=1e-9)
    step = np.random.default_rng(0).normal(0, 1e-6, target.size)
    rise = target.density(position + step)[0] - target.density(position - step)[0]
    assert rise / 2 == pytest.approx(gradient @ step, rel=1e-5)


def prior_persons(target, v, j, count):
    """Draw a person from the population that the model's variables describe."""
    rng = np.random.default_rng(0)
    names = ["theta", *(outcome.trait for outcome in target.outcomes)]
    standard = rng.multivariate_normal(np.zeros(len(names)), v["outcome_correlation"], count).T
    drawn = {
        name: rng.normal(size=(count, v[name].shape[1])) for name in ("z", "time_z") if name in v
    }
    for name, values in zip(names, standard, strict=True):
        mean, sd = 0, v.get("sigma_theta" if name == "theta" else f"{name}_sd", 1)
        if target.form.groups:
            stem = "population" if name == "theta" else f"{name}_group"
            mean, sd = v[f"{stem}_mean"][j % 2], v[f"{stem}_sd"][j % 2]
        drawn[name] = mean + sd * values
    if target.form.groups:
        drawn["z"] += v["population_position"][j % 2]
    return drawn


@pytest.mark.parametrize("case", CASES)
def test_integrating_and_scoring_persons_agree_with_weighted_prior_draws(case):
    data, target, position = somewhere(case)
    v = variables(target, position)
    posterior = MarginalPosterior(target)
    point, rng = position[: target.n_shared], np.random.default_rng(0)
    np.testing.assert_allclose(posterior.joined(point, posterior.persons(position)), position)
    side, likelihood = posterior.side(point), posterior.likelihood
    found = likelihood.by_person(side, likelihood.proposals(side, 512, rng).nodes(16384, rng))
    (one,) = posterior.inputs(point[None])
    draws = {name: np.repeat(x[None], 1500, axis=0) for name, x in one.items()}
    scored = sample_persons(target.design, draws, rng, target.outcomes)

    for j in (0, 3, 7):
        drawn = prior_persons(target, v, j, 300_000)
        logs = by_hand(data, v | drawn, j)
        weights = np.exp(logs - logsumexp(logs))
        assert found[j] == pytest.approx(logsumexp(logs) - np.log(len(logs)), abs=0.04)
        for name, values in drawn.items():
            mean = weights @ values
            sd = np.sqrt(weights @ (values - mean) ** 2)
            assert (np.abs(scored[name][:, j].mean(axis=0) - mean) < 0.2 * sd).all(), name
            np.testing.assert_allclose(scored[name][:, j].std(axis=0), sd, rtol=0.15)


def test_the_unit_of_time_changes_no_density():
    data = lp.simulate("lsirm_rt", **TIMED).data
    tables = (
        read(data.to_frame(), time=data.time_frame() * unit, time_limit=25 * unit)
        for unit in (1, 1000, 1 / 60)
    )
    targets = [ItemTarget(lp.lsirm_rt(table), dtype="float64") for table in tables]
    position = np.random.default_rng(1).normal(0, 0.4, targets[0].size)
    values, gradients = zip(*(target.density(position) for target in targets), strict=True)
    np.testing.assert_allclose(values, values[0])
    np.testing.assert_allclose(gradients, [gradients[0]] * 3, atol=1e-8)


def test_answers_at_the_limit_and_times_of_skips_are_left_out():
    data = lp.simulate("irt_rt", n_persons=100, n_items=5, time_limit=20, random_seed=1).data
    answers, times = data.to_frame(), data.time_frame().round(0).clip(1)
    late = times >= 20
    skips = ~late & (np.random.default_rng(0).random(late.shape) < 0.1)
    # Time-outs may carry the code of a skip, and a time that is a little off.
    coded = answers.mask(skips | late, 9)
    logged = times.mask(skips, 3).mask(late, 19.98)
    found = read(coded, time=logged, time_limit=20, omitted=9)
    clean = read(answers.mask(skips, 9), time=times.mask(skips), time_limit=20, omitted=9)
    targets = [ItemTarget(lp.irt_rt(x, omissions="model")) for x in (found, clean)]
    assert len(targets[0].y) == (~late & ~skips).sum().sum() < 400
    for a, b in zip(*(target.outcomes for target in targets), strict=True):
        np.testing.assert_array_equal(a.design.y, b.design.y)


def test_a_skip_gets_the_lowest_score_also_where_nobody_has_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(60, 5))).add_prefix("q")
    table = table.assign(q0=rng.choice([1, 9], 60), q1=rng.choice([1, 2, 9], 60))
    skipping = read(table, omitted=9, items="q*")
    found = ItemTarget(lp.irt1pl(skipping, omissions="wrong")).design
    expected = ItemTarget(lp.irt1pl(read(table.replace(9, 0), items="q*"))).design
    np.testing.assert_array_equal(found.y, expected.y)
    assert found.families == expected.families


def test_skips_scored_wrong_are_the_table_with_zeros():
    data = lp.simulate("irt1pl", **SMALL).data
    found = ItemTarget(lp.irt1pl(data, omissions="wrong")).design.data
    np.testing.assert_array_equal(found.to_array(), np.nan_to_num(data.to_array()))
    np.testing.assert_array_equal(ItemTarget(lp.irt1pl(found)).design.data.value, data.value)


def exam(persons=500, seed=1, **truth):
    options = {"n_items": 12, "time_limit": 25, "omissions": "model", "random_seed": seed}
    return lp.simulate("irt_rt", n_persons=persons, **options | truth)


CORRELATIONS = np.array([[1, -0.4, 0.6], [-0.4, 1, 0], [0.6, 0, 1]])


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    path = tmp_path_factory.mktemp("timed") / "fit.nc"
    data = exam(outcome_correlation=CORRELATIONS).data
    quick(lp.irt_rt(data, omissions="model"), draws=300).to_netcdf(path)
    return az.from_netcdf(path)


def covered(table, name, truth):
    return np.mean((table[f"{name}_lower"] < truth) & (truth < table[f"{name}_upper"]))


def test_a_censored_exam_with_skips_recovers_its_parameters(timed):
    simulated = exam(outcome_correlation=CORRELATIONS)
    truth = simulated.truth
    assert len(simulated.data.timed_out.value) > 800 and simulated.data.n_skipped > 800
    for name in ("beta", "alpha", "time_beta", "time_alpha", "time_sigma", "answering_beta"):
        draws = timed["posterior"][name]
        z = (draws.mean(("chain", "draw")) - truth[name]) / draws.std(("chain", "draw"))
        assert np.abs(z).max() < 3.8, name
    found = lp.trait_correlations(timed, ci_prob=0.995)
    assert covered(found, "correlation", [-0.4, 0.6, 0]) == 1
    assert found["probability"].iloc[0] < 0.005 and found["probability"].iloc[1] > 0.995
    persons = lp.person_table(timed)
    for column, name in (("ability", "theta"), ("speed", "speed"), ("answering", "answering")):
        assert covered(persons, column, truth[name]) == pytest.approx(0.9, abs=0.05), name
    items = lp.item_table(timed)
    assert covered(items, "median_time", np.exp(-truth["time_beta"])) > 0.6
    np.testing.assert_allclose(items["skipped"] > 0, True)


def test_new_persons_are_scored_with_their_times_and_skips(timed, tmp_path):
    data = exam(outcome_correlation=CORRELATIONS).data.of_persons(np.arange(60))
    own = lp.person_table(timed).iloc[:60]
    scored = lp.score(timed, data, cores=1)
    for name in ("ability", "speed", "answering"):
        assert (np.abs(scored[name] - own[name]) < 0.4 * own[f"{name}_se"]).all(), name
    table = data.to_frame().fillna(9)
    from_table = lp.score(timed, table, time=data.time_frame(), omitted=9, cores=1)
    np.testing.assert_allclose(from_table["speed"], scored["speed"])
    with pytest.raises(lp.DataError, match="same unit"):
        lp.score(timed, table, time=1000 * data.time_frame(), omitted=9)
    with pytest.warns(lp.DataWarning, match="no times"):
        untimed = lp.score(timed, table, omitted=9, cores=1)
    assert untimed["speed_se"].mean() > 1.7 * scored["speed_se"].mean()


def test_criteria_and_checks_take_in_every_outcome(timed):
    fit = ItemFit(timed)
    parts = [lp.outcome_part(timed, name) for name in ("answers", "times", "answering")]
    whole = lp.waic(timed)
    assert whole.n_data_points == len(fit.observations()) == sum(len(x.y) for x in fit.designs)
    assert whole.elpd == pytest.approx(sum(lp.waic(part).elpd for part in parts))
    assert lp.loo(timed, by="person").elpd < whole.elpd
    with pytest.raises(lp.DataError, match="outcome_part"):
        lp.compare({"all": timed, "answers": parts[0]})
    checks = lp.gof(timed, draws=100)
    assert [x.flagged_share < 0.1 for x in checks.outcomes.values()] == [True, True]
    np.testing.assert_allclose(
        lp.person_table(parts[1])["ability"], lp.person_table(timed)["speed"]
    )


def timed_table(seed, are_tied):
    """If `are_tied`, hard items are slow, and the first four share a pace of their own."""
    rng = np.random.default_rng(seed)
    difficulty = rng.normal(size=24)
    intensity = 0.4 * are_tied * difficulty + rng.normal(0, 0.15, 24)
    answers = rng.logistic(size=(300, 24)) < rng.normal(size=(300, 1)) - difficulty
    log_time = 3 + intensity + rng.normal(0, 0.3, (300, 1)) + rng.normal(0, 0.4, (300, 24))
    log_time[:, :4] += are_tied * rng.normal(0, 0.3, (300, 1))
    return read(1 * answers, time=np.exp(log_time))


@pytest.mark.parametrize(("are_tied", "seed"), list(product([True, False], range(3))))
def test_ties_among_the_items_times_are_found_only_where_they_are(are_tied, seed):
    idata = quick(lp.irt_rt(timed_table(seed, are_tied)), seed)
    correlation = lp.effect_table(idata, ci_prob=0.99).loc["difficulty_time_correlation"]
    assert (correlation["lower"] > 0) == are_tied and correlation["upper"] > 0
    times = lp.gof(idata, draws=200).outcomes["times"]
    first_four = times.pairs["flagged"].iloc[[0, 1, 2, 23, 24, 45]]
    assert first_four.all() if are_tied else times.flagged_share < 0.05 + 3 * (0.05 / 276) ** 0.5


def test_groups_differ_in_speed_where_they_do():
    truth = {"population_mean": 0, "population_sd": 1, "speed_group_mean": [-0.4, 0.4]}
    data = exam(400, groups=2, **truth).data
    idata = quick(lp.irt_rt(data, groups="group", omissions="model"))
    found = lp.group_differences(idata, ci_prob=0.995)
    assert found["speed_difference_lower"].item() > 0.3
    assert covered(found, "speed_difference", 0.8) and covered(found, "answering_difference", 0)
    assert covered(lp.group_table(idata, ci_prob=0.995), "speed", [-0.4, 0.4]) == 1


def test_person_fit_on_counts_flags_only_the_odd():
    options = {
        "family": "count",
        "dispersion": np.resize([0.1, 0.1, 0.8], 12),
        "easiness": 1,
        "random_seed": 1,
    }
    table = lp.simulate("irt2pl", n_persons=500, n_items=12, **options).data.to_frame()
    table.iloc[:5] = np.random.default_rng(0).choice([0, 40], (5, 12))
    flagged = lp.person_fit(quick(lp.irt2pl(read(table, items="item*"), family="count")))["flagged"]
    assert flagged.iloc[:5].mean() > 0.7 and flagged.iloc[5:].mean() < 0.025


def test_other_times_than_the_datas_are_refused_before_sampling():
    model = lp.irt_rt(exam(30).data)
    other = pm.observe(model, {"log_speed": ItemTarget(model).outcomes[0].design.y + 1})
    with pytest.raises(ValueError, match="other values than the data have"):
        quick(other)


def test_held_out_times_are_not_fitted():
    _, target, position = somewhere("shared, groups")
    data, other, _ = somewhere("shared, groups")
    persons = np.concatenate([target.design.person, *(x.design.person for x in target.outcomes)])
    other.hold_out(persons == 3)
    v = variables(target, position)
    row = by_hand(data, v | {name: v[name][3] for name in OWN if name in v}, 3)
    assert target.density(position)[0] - other.density(position)[0] == pytest.approx(row)


@pytest.mark.long
def test_ignoring_skips_that_follow_ability_flatters_those_who_skip():
    options = {"n_persons": 600, "n_items": 12, "omissions": "model", "random_seed": 1}
    brief = {"draws": 200, "tune": 200, "chains": 2, "cores": 1, "progressbar": False}
    found = {}
    for correlation in (0.7, 0.0):
        data = lp.simulate("irt1pl", outcome_correlation=correlation, **options).data
        with pytest.warns(lp.FitWarning):
            found[correlation] = lp.compare_omissions(data, model="irt1pl", random_seed=1, **brief)
    related, unrelated = found.values()
    assert related.correlation["correlation_lower"] > 0.5
    assert abs(unrelated.correlation["correlation"]) < 0.2
    assert (
        related.summary["shift"]["model"] < -0.3 and abs(unrelated.summary["shift"]["model"]) < 0.2
    )
    assert unrelated.summary["shift"]["wrong"] < -0.5
    assert "Ability and answering correlate 0." in str(related) and len(related.plot().axes) == 2


@pytest.mark.long
@pytest.mark.parametrize(("gamma", "time_gamma"), list(product((1.5, 0.0), (-0.35, 0.0))))
def test_each_outcome_has_its_own_verdict(gamma, time_gamma):
    simulated = lp.simulate(
        "lsirm_rt", n_persons=300, n_items=15, gamma=gamma, time_gamma=time_gamma, time_limit=45,
        random_seed=3,
    )  # fmt: skip
    idata = quick(lp.lsirm_rt(simulated.data, gamma="spike_slab"), draws=300)
    found = lp.evidence(idata)
    # The path and the draws are two ways to the posterior of the size of the times' gamma.
    size, height = found.times.curve[["gamma", "log_likelihood"]].T.to_numpy()
    implied = softmax(height + stats.norm.logpdf(size, 0, 0.5)) @ size
    assert implied == pytest.approx(np.abs(idata["posterior/time_gamma"].values).mean(), abs=0.025)
    for one, truth in zip(found.by_outcome, (gamma, time_gamma), strict=True):
        assert (one.verdict == "needed") == (truth != 0), one
        assert one.gamma[0] == pytest.approx(truth, abs=0.2 * abs(truth) + 0.1)


@pytest.mark.long
def test_outlying_times_are_no_map():
    data = lp.simulate("irt_rt", n_persons=400, n_items=15, random_seed=1).data
    times = data.time_frame()
    times = times.mask(np.random.default_rng(0).random(times.shape) < 0.04, times / 15)
    data = read(data.to_frame(), time=times)
    assert "far from their item's others" in data.notes[0]
    assert lp.evidence(quick(lp.lsirm_rt(data, gamma="spike_slab"))).times.verdict != "needed"


@pytest.mark.long
def test_the_command_finds_that_times_have_a_map_of_their_own(tmp_path, capsys):
    options = {"maps": "separate", "time_limit": 45, "omissions": "model", "time_gamma": 0.6}
    simulated = lp.simulate(
        "lsirm_rt", n_persons=250, n_items=14, gamma=0, random_seed=1, **options
    )
    data = simulated.data
    cells = {"resp": data.to_frame().fillna(9).stack(), "rt": data.time_frame().stack()}
    pd.DataFrame(cells).rename_axis(["id", "item"]).to_csv(tmp_path / "long.csv")
    words = "--time rt --time-limit 45 --omitted 9 --omissions model --ndim 2"
    words += " --draws 100 --tune 100 --chains 2 --cores 1 --seed 1 --quiet --max-time 600"
    assert (
        main(["fit", str(tmp_path / "long.csv"), "--out", str(tmp_path / "out"), *words.split()])
        == 0
    )
    told = capsys.readouterr().out
    assert "needed for the times" in told and "for the answers" in told and "has its own" in told
    persons = pd.read_csv(tmp_path / "out" / "persons.csv")
    assert persons["speed"].corr(pd.Series(simulated.truth["speed"])) > 0.5
    page = (tmp_path / "out" / "report.html").read_text()
    assert all(
        x in page for x in ("Response times", "Skipped items", "censored", "map of the times")
    )
    assert (tmp_path / "out" / "time_map.png").exists()


@pytest.mark.long
def test_chess_and_pirls_give_the_published_correlations():
    chess = read(pd.read_csv(shared("data/chess_times.csv")), time="rt")
    assert "time_limit=30" in chess.notes[0]
    found = lp.trait_correlations(quick(lp.irt_rt(chess)))
    assert found["correlation"].item() == pytest.approx(0.64, abs=0.08)
    pirls = lp.read_responses(shared("data/pirls_omissions.csv.gz"), items="R31*", omitted=9)
    found = lp.trait_correlations(quick(lp.irt1pl(pirls, omissions="model")))
    assert found["correlation"].item() == pytest.approx(0.40, abs=0.05)
