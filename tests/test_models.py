"""The factories give ordinary PyMC models with the stated priors."""

import math

import numpy as np
import pymc as pm
import pytest
from conftest import ITEM_MODEL_NAMES, MIXED_FAMILIES, mixed_data
from scipy import stats

import lsirm_pymc as lp

DATA = lp.simulate(
    "lsirm2pl", n_persons=12, n_items=4, family="graded", categories=4, random_seed=1
).data


def draw(model, names, count=1500):
    drawn = pm.draw([model[name] for name in names], count, random_seed=1, mode="FAST_COMPILE")
    return dict(zip(names, drawn, strict=True))


@pytest.mark.parametrize("name", ITEM_MODEL_NAMES)
def test_every_model_simulates_and_builds_without_initial_values(name):
    simulated = lp.simulate(name, n_persons=15, n_items=4, random_seed=0)
    model = lp.zoo[name](simulated.data)
    assert ("w" in model.named_vars) == ("w" in simulated.truth) == name.startswith("lsirm")
    assert ("alpha" in model.named_vars) == ("alpha" in simulated.truth) == ("1pl" not in name)
    assert not any(model.rvs_to_initial_values.values())
    assert "ItemResponse" in pm.model_to_graphviz(model).source.replace(
        "Item_response", "ItemResponse"
    )


def test_default_prior_draws_are_ordered_and_free_of_mean_distance():
    drawn = draw(lp.lsirm2pl(DATA), ["threshold", "beta", "gamma", "w", "y"])
    thresholds = drawn["threshold"].reshape(-1, 4, 3)
    assert (np.diff(thresholds) < 0).all() and set(np.unique(drawn["y"])) == {0, 1, 2, 3}
    np.testing.assert_allclose(thresholds.mean(axis=-1), drawn["beta"], atol=1e-9)
    net = drawn["beta"][:, 0] - drawn["gamma"] * np.sqrt(
        math.pi / 2 + (drawn["w"][:, 0] ** 2).sum(-1)
    )
    assert abs(net.mean()) < 4 * math.sqrt(18 / len(net))
    assert stats.kstest(np.log(drawn["gamma"]), stats.norm(0.5, 1).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("preset", "sd", "variance"), [("lsirm12pl", 1, 0.001), ("jeon2021", 2, 1)]
)
@pytest.mark.parametrize("family", ["graded", "partial_credit"])
def test_presets_have_the_published_density(preset, sd, variance, family):
    model, rng = lp.lsirm2pl(DATA, family=family, priors=preset), np.random.default_rng(0)
    names = ["theta", "sigma_theta", "alpha", "threshold", "gamma", "z", "w"]
    graphs = [
        model.logp(model.free_RVs, jacobian=False),
        *model.replace_rvs_by_values([model[n] for n in names]),
    ]
    function = model.compile_fn(graphs, inputs=model.value_vars, mode="FAST_COMPILE")
    sizes = {
        "theta": 12,
        "alpha_free_log__": 3,
        "z": (12, 2),
        "w": (4, 2),
        "beta_net": 4,
        "gap_log__": 8,
        "step": 8,
    }
    ours, *values = function(
        {v.name: rng.normal(size=sizes.get(v.name, ())) for v in model.value_vars}
    )
    theta, spread, alpha, threshold, gamma, z, w = values
    assert alpha[0] == 1
    published = (
        stats.norm(0, spread).logpdf(theta).sum()
        + stats.invgamma(variance, scale=variance).logpdf(spread**2)
        + stats.lognorm(1, scale=math.exp(0.5)).logpdf([*alpha[1:], gamma]).sum()
        + stats.norm(0, sd).logpdf(threshold).sum()
        + (family == "graded") * 4 * math.log(6)
        + stats.norm.logpdf(np.vstack([z, w])).sum()
    )
    assert ours == pytest.approx(published, abs=1e-6)


def test_preset_thresholds_are_drawn_as_sorted_normals():
    first = draw(lp.irt1pl(DATA, priors="jeon2021"), ["threshold"])["threshold"][:, 3]
    assert stats.kstest(first, lambda x: stats.norm(0, 2).cdf(x) ** 3).pvalue > 0.001


def test_spike_and_slab_prior_and_unset_fields():
    model = lp.lsirm1pl(DATA, gamma="spike_slab", priors=lp.Priors(slab_weight=0.2))
    log_gamma = np.log(draw(model, ["gamma"])["gamma"])
    mixture = stats.kstest(
        log_gamma, lambda x: 0.8 * stats.norm.cdf(x, -3) + 0.2 * stats.norm.cdf(x, 0.5)
    )
    assert mixture.pvalue > 0.001


def test_prior_predictive_responses_are_in_the_users_units():
    model = lp.lsirm2pl(mixed_data(), family=MIXED_FAMILIES)
    design, y = model["y"].owner.op.likelihood.design, draw(model, ["y"], 200)["y"]
    assert 300 < np.median(y[:, design.cells_of(list(design.data.items).index("c1"))]) < 700
    assert set(np.unique(y[:, design.cells_of(0)])) == {0, 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ndim": 0}, "irt1pl"),
        ({"ndim": 1.5}, "whole number"),
        ({"gamma": -1}, "spike_slab"),
        ({"gamma": "slab"}, "spike_slab"),
        ({"priors": "r"}, "lsirm12pl"),
        ({"family": "likert"}, "graded"),
        ({"family": "binary"}, "'item1' has 4"),
        ({"family": {"nope": "graded"}}, "nope"),
    ],
)
def test_bad_options_name_the_remedy(options, words):
    with pytest.raises(ValueError, match=words):
        lp.lsirm1pl(DATA, **options)


@pytest.mark.parametrize(
    "field",
    [{"gamma": (0, -1)}, {"beta": 2}, {"beta_sd": (1, 2)}, {"slab_weight": 1}, {"sigma": "wide"}],
)
def test_bad_priors_name_the_field(field):
    with pytest.raises(ValueError, match=next(iter(field))):
        lp.Priors(**field)


def test_simulate_takes_parameters_and_repeats():
    def make(**options):
        return lp.simulate("lsirm1pl", n_persons=4000, n_items=3, random_seed=4, **options)

    np.testing.assert_array_equal(make().data.value, make().data.value)
    shares = make(gamma=0, theta=0, beta=[-1, 0, 2]).data.to_frame().mean()
    np.testing.assert_allclose(
        shares, stats.logistic.cdf([-1, 0, 2]), atol=4 * 0.5 / math.sqrt(4000)
    )
    with pytest.raises(ValueError, match="alpha"):
        make(alpha=2)
