"""The prior and the likelihood of groups and waves, against their equations written out."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import oracle
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import log_expit, logsumexp

import lsirm_pymc as lp
from lsirm_pymc.core.arrays import INTERPRETED
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.kernel.fused.persons import PersonLikelihood
from lsirm_pymc.kernel.marginal.quadrature import Quadrature
from lsirm_pymc.kernel.predictor import Predictor

pytestmark = pytest.mark.slow

FAMILIES = ["binary", "graded", "partial_credit", "continuous"] * 2
ASPECTS = ["easiness", "slope", "position"]


def table(groups, waves, families=FAMILIES, persons=36):
    options = {"groups": groups, "waves": waves, "dropout": 0.25, "missing": 0.1, "categories": 3}
    options |= {"n_persons": persons, "n_items": len(families), "random_seed": 1}
    data = lp.simulate("lsirm2pl", family="graded", **options).data
    noise = np.random.default_rng(0).normal(size=len(data.value))
    family = np.array(families)[data.item]
    value = np.where(family == "binary", data.value > 0, data.value)
    value = np.where(family == "continuous", value + noise, value)
    scales = tuple(
        replace(x, family=y, levels=()) for x, y in zip(data.scales, families, strict=True)
    )
    info = data.person_info.assign(age=noise[: len(data.persons)])
    return replace(data, value=value, scales=scales, person_info=info)


@cache
def somewhere(name):
    everything = {"groups": "group", "differ": ASPECTS, "position_formula": "age"}
    model = {
        "groups": lambda: lp.lsirm2pl(table(3, 1), **everything),
        "trial": lambda: lp.lsirm2pl(table(3, 3), **everything),
        "two waves": lambda: lp.irt1pl(table(1, 2, ["binary"] * 5)),
        "waves on a map": lambda: lp.lsirm1pl(table(1, 3, ["binary"] * 5)),
        "schools": lambda: lp.lsirm1pl(table(9, 2), groups="group", traits=list("aaaabbbb")),
        "testlets": lambda: lp.irt2pl(table(2, 2), groups="group", testlets=list("aabbccdd")),
        "inner": lambda: lp.lsirm2pl(table(2, 1), interaction="inner", **everything),
        "shaped": lambda: lp.irt2pl(table(2, 2), groups="group", trait_shape="estimated"),
    }[name]()
    target = ItemTarget(model, dtype="float64")
    point = np.random.default_rng(2).normal(0, 0.5, target.size)
    return target, point, target.at(point, target.stored)


def seen_by(values, group, respondent):
    """One row's own items, in the terms of the oracle."""
    own = dict(values)
    if "beta_shift" in values:
        own["alpha"] = values["alpha"] * values["alpha_ratio"][:, group]
        own["w"] = values["w"] + values["w_shift"][:, group]
    extra = values["beta_shift"][:, group] if "beta_shift" in values else 0 * values["beta"]
    if "repeat_raw" in values:
        extra = extra + values["repeat_sd"] * values["repeat_raw"][respondent]
    return own | {"extra": np.tile(extra, (len(values["theta"]), 1))}


def rows_by_oracle(target, values):
    data = target.design.data
    info = data.person_info
    groups = info["group"] - 1
    ids = info.get("id", groups)
    return np.array([
        oracle.pointwise(data, FAMILIES, seen_by(values, g, r), persons=[j]).sum()
        for j, (g, r) in enumerate(zip(groups, ids, strict=True))
    ])  # fmt: skip


def interpreted(values, shapes, total):
    """Stands for `native_function`, which would compile this graph for minutes."""
    gradients = pytensor.grad(total, values, disconnected_inputs="ignore")
    function = pytensor.function(values, [total, *gradients], mode=INTERPRETED)
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])

    def density(point):
        value, *gradients = function(
            *map(np.reshape, np.split(point, ends[:-1]), shapes, strict=True)
        )
        return float(value), np.concatenate([x.ravel() for x in gradients])

    return density


@pytest.fixture(autouse=True)
def nothing_is_compiled(monkeypatch):
    monkeypatch.setattr("lsirm_pymc.inference.compile.target.native_function", interpreted)


@pytest.mark.parametrize("name", ["groups", "schools", "testlets", "shaped"])
def test_the_compiled_rows_are_those_of_the_graph(name):
    target, point, _ = somewhere(name)
    plain, fused = (
        interpreted(target._values, target.shapes.values(), sum((x**3).sum() for x in graphs))(
            point
        )
        for graphs in map(
            target.model.replace_rvs_by_values,
            map(list, zip(*target.declared.shortcuts.items(), strict=True)),
        )
    )
    assert fused[0] == pytest.approx(plain[0])
    np.testing.assert_allclose(fused[1], plain[1], atol=1e-9)


def test_the_kernel_the_graph_and_numpy_give_the_written_likelihood():
    target, point, values = somewhere("trial")
    expected = rows_by_oracle(target, values).sum()
    inputs = {name: values[name][None] for name in target.inputs}
    predictor = Predictor(target.design, inputs)
    assert sum(predictor.log_likelihood(i).sum() for i in range(8)) == pytest.approx(expected)

    model = target.model
    at = {model.rvs_to_values[model[x]].name: target.view(point, x) for x in target.shapes}
    plain = model.compile_fn(model.logp(sum=False), mode=INTERPRETED)(at)
    assert plain[model.basic_RVs.index(model["y"])].sum() == pytest.approx(expected)
    value, gradient = target.density(point)
    assert value == pytest.approx(sum(x.sum() for x in plain))
    for name, place in target.slices.items():
        step = np.zeros(target.size)
        step[place] = np.random.default_rng(0).normal(0, 1e-6, place.stop - place.start)
        rise = target.density(point + step)[0] - target.density(point - step)[0]
        assert rise == pytest.approx(2 * gradient @ step, rel=1e-4, abs=1e-10), name


@pytest.mark.parametrize("has_cell", [True, False])
def test_scoring_has_the_gradients_of_the_written_likelihood(has_cell, monkeypatch):
    target, _, values = somewhere("trial")
    if not has_cell:
        monkeypatch.setattr(type(target.design.families[1]), "kernel", None)
    _, of_rows, of_repeats = PersonLikelihood(target.design)(values)
    gradients = {"theta": of_rows[:, 0], "z": of_rows[:, 1:], "repeat_raw": of_repeats}
    for name, gradient in gradients.items():
        step = np.random.default_rng(0).normal(0, 1e-5, gradient.shape)
        above, below = (
            rows_by_oracle(target, values | {name: values[name] + x}) for x in (step, -step)
        )
        assert (above - below).sum() == pytest.approx(2 * (gradient * step).sum(), rel=1e-3)


@pytest.mark.parametrize("name", ["groups", "trial", "schools", "testlets", "inner", "shaped"])
def test_the_persons_integrate_out(name):
    target, point, _ = somewhere(name)
    posterior = MarginalPosterior(target)
    np.testing.assert_allclose(posterior.joined(point, posterior.persons(point)), point)


def test_a_group_members_marginal_likelihood_is_the_integral_on_a_grid():
    target, point, values = somewhere("groups")
    posterior = MarginalPosterior(target)
    rng = np.random.default_rng(0)
    side = posterior.side(point[: target.n_shared])
    nodes = posterior.likelihood.proposals(side, 256, rng).nodes(8192, rng)
    found = posterior.likelihood.by_person(side, nodes)

    line = np.linspace(-5, 5, 31)
    grid = np.array(list(product(line, repeat=3)))
    weights = stats.norm.logpdf(grid).sum(axis=1) + 3 * np.log(line[1] - line[0])
    age = target.design.data.person_info["age"]
    for j in (0, 1, 2):  # one of each group
        theta = values["theta_mean"][j] + values["population_mean"][j]
        z = values["population_position"][j] + (age[j] - age.mean()) * values["position_slope"][0]
        inputs = {
            x: np.broadcast_to(values[x], (len(grid), *values[x].shape)) for x in target.inputs
        }
        inputs["theta"] = np.tile(theta + values["population_sd"][j] * grid[:, :1], 3)
        inputs["z"] = np.tile((z + grid[:, 1:])[:, None], (1, 3, 1))
        predictor = Predictor(target.design, inputs)
        total = weights.copy()
        for cell in np.flatnonzero(target.design.person == j):
            item = target.design.item[cell]
            eta = predictor.eta(item, np.array([j]))
            total += predictor.log_density(item, target.design.y[[cell]], eta)[:, 0]
        assert found[j] == pytest.approx(logsumexp(total), abs=0.01)


@pytest.mark.parametrize("name", ["two waves", "waves on a map"])
def test_a_respondents_marginal_likelihood_is_the_mean_over_the_written_prior(name):
    target, point, _ = somewhere(name)
    point = point.copy()
    target.view(point, "repeat_sd")[...] = np.log(1.3)
    values = target.at(point, target.stored)
    posterior = MarginalPosterior(target)
    rng = np.random.default_rng(0)
    side = posterior.side(point[: target.n_shared])
    quadrature = Quadrature(posterior.likelihood, [side], rng)
    found = quadrature.by_person(side, quadrature.nodes(4096, rng))

    n = 400_000
    sd = values["population_sd"]
    theta = rng.multivariate_normal(
        values["population_mean"], values["wave_correlation"] * np.outer(sd, sd), n
    )
    eta = theta[..., None] + values["beta"] + values["repeat_sd"] * rng.normal(size=(n, 1, 5))
    if "w" in values:
        rho = values["position_stability"]
        about_mean = rng.normal(size=(n, 2))
        for wave, mean in enumerate(values["population_position"]):
            distances = np.linalg.norm((mean + about_mean)[:, None] - values["w"], axis=2)
            eta[:, wave] -= values["gamma"] * distances
            about_mean = rho * about_mean + np.sqrt(1 - rho**2) * rng.normal(size=(n, 2))
    data = target.design.data
    answers = data.to_array()
    for respondent in range(6):
        rows = np.flatnonzero(data.person_info["id"] == respondent)
        waves = data.person_info["wave"].to_numpy(int)[rows] - 1
        total = np.nansum(log_expit((2 * answers[rows] - 1) * eta[:, waves]), axis=(1, 2))
        error = np.exp(total).std() / np.exp(total).mean() / np.sqrt(n)
        assert found[respondent] == pytest.approx(logsumexp(total, b=1 / n), abs=4 * error + 0.02)


def test_no_group_is_special_in_the_prior_and_their_weighted_mean_is_zero():
    data = table(1, 1, ["binary"] * 5)
    data = replace(
        data, person_info=data.person_info.assign(g=np.repeat(list("abcd"), [20, 8, 4, 4]))
    )
    means = pm.draw(lp.irt1pl(data, groups="g")["population_mean"], 4000, 0, mode=INTERPRETED)
    np.testing.assert_allclose(means @ [20, 8, 4, 4], 0, atol=1e-9)
    for a, b in [(0, 1), (0, 3), (2, 3)]:
        assert (means[:, a] - means[:, b]).std() == pytest.approx(3 * np.sqrt(2), rel=0.05)


def test_groups_and_differences_turn_with_the_map():
    target, point, values = somewhere("trial")
    assert target.can_weigh
    turn = stats.ortho_group.rvs(2, random_state=0)
    turned = MarginalPosterior(target).turned(point, {"w": turn})
    assert target.density(turned)[0] == pytest.approx(target.density(point)[0])
    for name, found in target.at(turned, target.stored).items():
        has_axes = target.dims_of(name)[-1:] == ("axis",)
        np.testing.assert_allclose(
            found, values[name] @ turn if has_axes else values[name], atol=1e-9
        )


def with_column(data, **columns):
    return replace(data, person_info=data.person_info.assign(**columns))


def test_what_cannot_be_fitted_is_named():
    data = table(3, 2)
    group = data.person_info["group"]
    wave = data.person_info["wave"]
    own_items = (data.item < 4) == (wave.to_numpy() == 1)[data.person]
    cells = {name: getattr(data, name)[own_items] for name in ("person", "item", "value")}
    cases = {
        "columns of person_info": (data, {"groups": "gruop"}),
        "need no groups=": (data, {"groups": "wave"}),
        "makes 1 groups": (with_column(data, g=1), {"groups": "g"}),
        "put a number into formula": (table(3, 1), {"groups": "age"}),
        "differ only in case": (
            with_column(data, g=group.map(dict(enumerate("-aAb")))),
            {"groups": "g"},
        ),
        "changes between the waves": (with_column(data, g=wave.astype(int)), {"groups": "g"}),
        "'g' is missing": (with_column(data, g=group.where(group < 3)), {"groups": "g"}),
        "can have no effect": (data, {"formula": "wave"}),
        "already has a mean": (data, {"groups": "group", "formula": "(1 | group)"}),
        "shares no item": (replace(data, **cells), {}),
        "Name those with groups=": (data, {"differ": "easiness"}),
        "no slopes": (data, {"groups": "group", "differ": "slope"}),
        "Choose among": (data, {"groups": "group", "differ": "intercept"}),
        "person_info alone": (data, {"position_formula": "item"}),
    }
    for words, (given, options) in cases.items():
        with pytest.raises(ValueError, match=words):
            lp.lsirm1pl(given, **options)


def test_a_group_need_be_written_at_the_first_wave_only():
    data = table(3, 2)
    info = data.person_info
    model = lp.irt1pl(with_column(data, g=info["group"].where(info["wave"] == 1)), groups="g")
    np.testing.assert_array_equal(ItemTarget(model).design.structure.group, info["group"] - 1)
    assert model.coords["group"] == (1, 2, 3)


def test_a_prior_of_over_thirty_variables_can_be_computed_without_compiling():
    target = ItemTarget(lp.lsirm2pl(table(9, 2), groups="group", differ=ASPECTS))
    assert len(target.shapes) > 32
    assert np.isfinite(MarginalPosterior(target).log_prior(np.zeros((1, target.n_shared)))).all()
