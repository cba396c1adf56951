"""The likelihood with the persons integrated out, and the steps that rest on it."""

from itertools import product

import numpy as np
import oracle
import pandas as pd
import pytest
from conftest import MIXED_FAMILIES, assert_same_means, mixed_data, quick, read
from scipy import stats
from scipy.special import logsumexp

import lsirm_pymc as lp
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.families.bounded import Bounded
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.modes.collapsed import Reflections, collapsed_step
from lsirm_pymc.inference.modes.hamiltonian import NODES, Hamiltonian
from lsirm_pymc.inference.modes.local import LocalPosterior
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.regions import everywhere, features
from lsirm_pymc.kernel.marginal.item_side import trait_prior
from lsirm_pymc.kernel.marginal.nodes import Proposals

pytestmark = pytest.mark.slow


def with_covariates():
    rng = np.random.default_rng(0)
    table = lp.simulate(
        "irt2pl", n_persons=40, n_items=4, missing=0.1, random_seed=0
    ).data.to_frame()
    persons = pd.DataFrame({"age": rng.normal(size=40), "school": np.arange(40) % 5})
    items = pd.DataFrame({"kind": list("aabb"), "length": rng.normal(size=4)}, table.columns)
    return read(table, items=list(table), person_info=persons, item_info=items)


COVARIATES = "age * length + (length | school)"
MODELS = {
    "every family": lambda: lp.lsirm2pl(mixed_data(), family=MIXED_FAMILIES),
    "counts": lambda: lp.lsirm2pl(
        lp.simulate("irt2pl", n_persons=40, n_items=4, family="count", random_seed=0).data
    ),
    "no map": lambda: lp.irt4pl(with_covariates()),
    "three axes": lambda: lp.lsirm1pl(with_covariates(), ndim=3),
    "inner": lambda: lp.lsirm1pl(with_covariates(), interaction="inner", guessing=0.2),
    "traits and covariates": lambda: lp.lsirm1pl(
        with_covariates(), ndim=1, traits="kind", formula=COVARIATES
    ),
    "a slope by person": lambda: lp.irt1pl(with_covariates(), formula="age + (length | person)"),
}


def somewhere(name):
    """A model's marginal posterior, a random whole vector, and every variable there."""
    target = ItemTarget(MODELS[name]())
    position = np.random.default_rng(1).normal(0, 0.5, target.size)
    variables = {x.name: x for x in target.model.deterministics + target.model.free_RVs}
    values = target.evaluate(position[None, None], variables | target.inputs)
    return MarginalPosterior(target), position, {name: x[0, 0] for name, x in values.items()}


def brute_force(target, values, person):
    """Integrate one person's likelihood on a Gauss-Hermite grid."""
    design, structure, ndim = target.design, target.design.structure, target.form.ndim
    mean, root = trait_prior(NUMPY, design, values)
    # On one axis the distance has a kink, which takes many points.
    is_sharp = "dispersion" in values  # counts tell much of the trait
    counts = [9 if ndim and not is_sharp else 30] * len(root) + [
        {1: 100, 2: 16, 3: 9}.get(ndim)
    ] * ndim
    nodes, weights = zip(*map(np.polynomial.hermite_e.hermegauss, counts), strict=True)
    grid = np.array(list(product(*nodes)))
    log_weights = np.log(list(product(*(x / x.sum() for x in weights)))).sum(axis=1)
    table, logs = design.data.to_array(), []
    for x in grid:
        theta = mean[person] + root @ x[: len(root)]
        here = values | {"theta": {person: theta[0] if structure.loadings is None else theta}}
        if "z" in values:
            here["z"] = {person: x[len(root) :]}
        families = ["bounded" if isinstance(x, Bounded) else x.name for x in design.families]
        cells = oracle.pointwise(
            design.data, families, here, table, [person], inner=structure.inner, **structure.tables
        )
        logs.append(cells.sum())
    return logsumexp(logs + log_weights)


@pytest.mark.parametrize("name", MODELS)
def test_marginal_likelihood_agrees_with_brute_force(name):
    posterior, position, values = somewhere(name)
    rng, side, likelihood = np.random.default_rng(0), posterior.side(position), posterior.likelihood
    proposals = likelihood.proposals(side, 256, rng)
    found = likelihood.by_person(side, proposals.nodes(8192, rng))
    for person in (0, 3):
        exact = brute_force(posterior.target, values, person)
        assert found[person] == pytest.approx(exact, abs=0.01)
    some = likelihood.of(np.array([3, 11]))
    alone = some.by_person(side, proposals.of([3, 11]).nodes(8192, rng))
    np.testing.assert_allclose(alone, found[[3, 11]], atol=0.01)


@pytest.mark.parametrize("name", ["three axes", "traits and covariates", "a slope by person"])
def test_the_traits_prior_is_the_models(name):
    posterior, position, values = somewhere(name)
    mean, root = trait_prior(NUMPY, posterior.target.design, values)
    if "theta_raw" in values:
        np.testing.assert_allclose(mean + values["theta_raw"] @ root.T, values["theta"])
    else:
        assert root.item() == pytest.approx(values["sigma_theta"]) and not mean.any()
    if "z" in values:
        point = position[: posterior.target.n_shared]
        np.testing.assert_allclose(posterior.joined(point, posterior.persons(position)), position)


def test_a_person_without_answers_has_likelihood_one():
    posterior, position, _ = somewhere("every family")
    nodes = Proposals.prior(120, 3).nodes(1024, np.random.default_rng(0))
    assert posterior.likelihood.by_person(posterior.side(position), nodes)[7] == pytest.approx(
        0, abs=0.005
    )


@pytest.mark.parametrize("name", ["every family", "counts", "traits and covariates"])
def test_gradient_agrees_with_differences(name):
    posterior, position, _ = somewhere(name)
    point, rng = position[: posterior.target.n_shared], np.random.default_rng(0)
    likelihood, (log_prior, side) = posterior.likelihood, posterior.compiled(point)
    nodes = list(likelihood.proposals(side, 64, rng).nodes(64, rng))

    def density(x):
        return (
            likelihood.by_person(posterior.side(x), nodes).sum() + posterior.log_prior(x[None])[0]
        )

    value, of_side = likelihood.with_gradient(side, nodes)
    assert value + log_prior == pytest.approx(density(point))
    steps = 0.01 * np.eye(len(point))
    slopes = [(density(point + step) - density(point - step)) / 0.02 for step in steps]
    gradient = posterior.compiled.chain_rule(point, of_side)
    np.testing.assert_allclose(gradient, slopes, atol=0.02, rtol=0.005)


def test_nodes_can_pass_through_any_point():
    rng = np.random.default_rng(0)
    proposals = Proposals(rng.normal(size=(50, 4)), stats.wishart(8, np.eye(4) / 8).rvs(50, rng))
    x = proposals.centre + rng.normal(size=(50, 4))
    (nodes,) = proposals.nodes_through(x, 32)
    np.testing.assert_allclose(nodes.x[:, :, 0], x, atol=0.01)


def test_collapsed_steps_alone_sample_the_posterior():
    data = lp.simulate("lsirm2pl", n_persons=80, n_items=7, gamma=2.5, random_seed=2).data
    model, rng = lp.lsirm2pl(data), np.random.default_rng(0)
    by_nuts, target = quick(model, draws=1500)["posterior"], ItemTarget(model)
    free = [
        target.unconstrained(name, by_nuts[name].values).reshape(3000, -1) for name in target.shapes
    ]
    whole = np.hstack(free)
    local = LocalPosterior(MarginalPosterior(target), whole, rng)
    hamiltonian, reflections = Hamiltonian(local, everywhere), Reflections(local, everywhere, rng)
    draws = [whole[0]]
    for _ in range(700):
        draws.append(collapsed_step(local, draws[-1], hamiltonian, NODES, rng))
        draws.append(collapsed_step(local, draws[-1], reflections, 32, rng))
    ours, theirs = np.array(draws)[None, 100:], whole.reshape(2, 1500, -1)
    moved = ~np.isclose(np.diff(target.view(ours, "gamma")[0]), 0)
    assert moved[::2].mean() > 0.5 and moved[1::2].mean() > 0.5

    def summaries(x):
        sizes = [(target.view(x, name) ** 2).mean(axis=(-1, -2))[..., None] for name in "zw"]
        others = x[..., target.slices["beta_mean"].start : target.n_shared]
        return np.concatenate([features(target, x), others, *sizes], axis=-1)

    assert_same_means(summaries(ours), summaries(theirs))
