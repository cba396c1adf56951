"""The fused kernels, PyMC's graph and a fit's predictions all have the density of the cards."""

import numpy as np
import pymc as pm
import pytest
import tie_oracle
from scipy import stats

import lsirm_pymc as lp
from lsirm_pymc.core.arrays import INTERPRETED, NUMPY
from lsirm_pymc.data.networks.scales import TieScale
from lsirm_pymc.inference.compile.kinds import target_of
from lsirm_pymc.kernel.ties.layer import tie_family
from lsirm_pymc.kernel.ties.tie_families import Reverse

pytestmark = pytest.mark.slow

N = 19
NEAR = {"near": np.abs(np.subtract.outer(np.arange(N), np.arange(N))) / N}
FAMILIES = ["binary", "count", "graded", "continuous"]
CASES = {
    "kinds of every family": ("latent_distance", {"kinds": FAMILIES}, {"sender_receiver": True}),
    "reciprocal kinds": ("ame", {"kinds": FAMILIES}, {}),
    "undirected waves": ("bilinear", {"waves": 3, "directed": False, "family": "count"}, {}),
}


def built(case, n=N):
    name, simulated, options = CASES[case]
    covariates = {"near": NEAR["near"][:n, :n]}
    network = lp.simulate(
        name,
        n_persons=n,
        missing=0.15,
        random_seed=2,
        covariates=covariates,
        **simulated,
        **options,
    ).data
    if network.layered == "kind":  # in values of a user's own
        ties = network.ties
        kinds = {
            "a": ties[0],
            "b": ties[1].clip(max=15),
            "c": 2 * ties[2] + 1,
            "d": 300 * ties[3] - 40,
        }
        network = lp.network(kinds=kinds, family=dict(zip(kinds, FAMILIES, strict=True)))
    return name, network, lp.zoo[name](network, covariates=covariates, **options)


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_and_the_graph_agree_with_the_oracle(case):
    name, network, model = built(case)
    target = target_of(model)
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.3, target.size)
    values = target.at(x, target.inputs)
    expected = tie_oracle.log_likelihood(name, values, network, NEAR.values())

    point = {model.rvs_to_values[model[key]].name: target.view(x, key) for key in target.slices}
    densities = model.logp([model["x"], *model.free_RVs], sum=False)
    plain, *priors = map(np.sum, model.compile_fn(densities, mode=INTERPRETED)(point))
    fused, gradient = target.density(x)
    assert plain == pytest.approx(expected, abs=0.02)
    assert fused - sum(priors) == pytest.approx(plain, abs=0.01)
    for block in target.slices.values():
        step = np.zeros(target.size)
        step[block] = rng.normal(0, 2e-3, block.stop - block.start)
        change = (target.density(x + step)[0] - target.density(x - step)[0]) / 2
        assert change == pytest.approx(gradient @ step, rel=0.01, abs=5e-4)


def test_one_compiled_density_serves_every_size():
    small, large = (target_of(built("reciprocal kinds", n)[2]).density for n in (12, N))
    assert small.code is large.code


def reciprocal(family, **parameters):
    scale = TieScale(family, (0.0, 1.0, 2.0, 3.0) if family == "graded" else ())
    ties = tie_family(scale, True, "")
    values = {name: np.asarray(x) for name, x in (ties.simulated() | parameters).items()}
    return ties, values, ties.auxiliary(NUMPY, values)


@pytest.mark.parametrize(
    ("family", "parameters", "seen", "etas"),
    [
        ("count", {"tie_sigma": 2.0, "reciprocity": -0.9}, (0, 3), (1.0, -2.0)),
        ("count", {"tie_sigma": 1.0, "reciprocity": 0.95}, (150, 0), (3.0, 0.0)),
        ("count", {"tie_sigma": 1.5}, (0, 1), (6.0, -5.0)),
        ("graded", {"reciprocity": 9.0}, (3, 3), (-6.0, -7.0)),
        ("graded", {"reciprocity": -4.0}, (0, 2), (-3.0, 1.0)),
    ],
)
def test_residuals_are_integrated_out_in_the_tails_too(family, parameters, seen, etas):
    ties, values, auxiliary = reciprocal(family, **parameters)
    y, back, eta, eta_back = (np.array([float(x)]) for x in (*seen, *etas))
    found = ties.log_density(NUMPY, y, eta, Reverse(eta_back, back, np.array([True])), auxiliary)
    both, alone = (
        tie_oracle.of_pair(family, values, ties.scale.levels, pair, etas)
        for pair in (seen, (np.nan, seen[1]))
    )
    assert found.item() == pytest.approx(both - alone, abs=0.01)


def test_large_counts_are_about_log_normal():
    ties, values, auxiliary = reciprocal("count")
    y, back, eta, eta_back = (np.array([x]) for x in (2e6, 5e4, 13.0, 12.5))
    found = ties.log_density(NUMPY, y, eta, Reverse(eta_back, back, np.array([True])), auxiliary)
    r, sigma = values["reciprocity"], values["tie_sigma"]
    median = np.exp(eta + r * (np.log(back) - eta_back))
    expected = stats.lognorm.logpdf(y, sigma * np.sqrt(1 - r**2), scale=median)
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_draws_and_expectations_follow_the_reverse_tie(family):
    ties, _, auxiliary = reciprocal(family)
    rng = np.random.default_rng(1)
    eta, eta_back = np.full(40_000, 0.3), np.full(40_000, -0.4)
    there, back = ties.draw_pairs(rng, eta, eta_back, auxiliary)
    assert stats.pearsonr(there, back).statistic > 0.1
    for known in (True, False):
        reverse = Reverse(eta_back, back * known, np.full(len(eta), known))
        expected = ties.mean(eta, reverse, auxiliary)
        for values in (there, ties.draw(rng, eta, reverse, auxiliary)):
            for part in (back > 0, back <= 0) if known else (back == back,):
                assert abs(stats.ttest_1samp((values - expected)[part], 0).statistic) < 4


def test_the_prior_can_be_drawn_from():
    _, network, model = built("reciprocal kinds")
    drawn = network.by_layer(pm.draw(model["x"], random_seed=0, mode=INTERPRETED))
    assert set(drawn[0]) <= {0, 1} and set(drawn[2]) <= {1, 3, 5, 7} and drawn[1].min() >= 0
