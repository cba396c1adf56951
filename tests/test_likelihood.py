"""Every registered family goes through the same mathematics."""

import numpy as np
import oracle
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from conftest import MIXED_FAMILIES, mixed_data
from scipy import integrate, stats

import lsirm_pymc as lp
from lsirm_pymc.families import FAMILIES
from lsirm_pymc.families.bounded import Bounded
from lsirm_pymc.internals.lanes import WIDTH
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.fused.op import fused_log_likelihood
from lsirm_pymc.kernel.fused.persons import PersonLikelihood
from lsirm_pymc.kernel.fused.tiles import lay_out
from lsirm_pymc.kernel.plain import ItemLikelihood
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.kernel.structure import Structure

KINDS = FAMILIES | {"bounded": Bounded("estimated", "estimated"), "floor": Bounded()}
every_family = pytest.mark.parametrize("family", [*FAMILIES, "bounded"])
INTERPRETED = "FAST_COMPILE"


def design_of(data, families, ndim=2, **structure):
    return Design(data, [KINDS[name] for name in families], Structure(ndim, **structure))


def case(family, ndim=2, persons=19, items=5, **options):
    bounded = family == "bounded"
    simulated = lp.simulate(
        "lsirm2pl" if ndim else "irt2pl", n_persons=persons, n_items=items,
        family="binary" if bounded else family,
        ndim=ndim, missing=0.25, random_seed=ndim, **options,
    )  # fmt: skip
    values = {name: np.array(x) for name, x in simulated.truth.items() if name != "sigma_theta"}
    if bounded:
        values |= {
            "guessing": np.linspace(0.3, 0.1, items),
            "ceiling": np.linspace(0.8, 0.95, items),
        }
    design = design_of(simulated.data, [family] * items, ndim)
    if family == "count":
        values["dispersion"] = values["dispersion"][design.fitted]
    return design, values


def evaluate(design, values, how):
    """Compute the log likelihood and its gradients, by the plain graph or the kernel."""
    inputs = {name: pt.tensor(name, shape=(None,) * x.ndim) for name, x in values.items()}
    if how == "plain":
        total = ItemLikelihood(design).log_density(design.y, inputs).sum()
    else:
        total = fused_log_likelihood(design, inputs, design.y, how)
    outputs = [total, *pt.grad(total, list(inputs.values()))]
    total, *gradients = pytensor.function(list(inputs.values()), outputs, mode=INTERPRETED)(
        **values
    )
    return total, dict(zip(values, gradients, strict=True))


def by_oracle(design, values):
    families = ["bounded" if isinstance(x, Bounded) else x.name for x in design.families]
    names = ("loadings", "person_covariates", "item_covariates", "inner")
    structure = {name: getattr(design.structure, name) for name in names}
    return oracle.pointwise(design.data, families, values, **structure)


def assert_all_agree(design, values, precisions=("float64",)):
    expected, (plain, gradients) = (
        by_oracle(design, values).sum(),
        evaluate(design, values, "plain"),
    )
    assert plain == pytest.approx(expected, rel=1e-11)
    for how in precisions:
        total, fused = evaluate(design, values, how)
        tolerance = 1e-11 if how == "float64" else 2e-6
        assert total == pytest.approx(expected, rel=tolerance)
        for name, gradient in gradients.items():
            room = 50 * tolerance * max(1, np.abs(gradient).max())
            np.testing.assert_allclose(fused[name], gradient, rtol=0, atol=room, equal_nan=False)
    return gradients


@pytest.mark.parametrize(
    ("family", "ndim"),
    [*((name, 2) for name in [*FAMILIES, "bounded"]), *(("binary", n) for n in (0, 1, 3, 4))],
)
def test_kernel_graph_and_oracle_agree_with_finite_differences(family, ndim):
    design, values = case(family, ndim)
    gradients, rng = assert_all_agree(design, values), np.random.default_rng(0)
    for name, x in values.items():
        step = 1e-5 * rng.normal(size=x.shape)
        up, down = (by_oracle(design, values | {name: x + s}).sum() for s in (step, -step))
        assert (up - down) / 2 == pytest.approx((gradients[name] * step).sum(), rel=1e-5, abs=1e-10)


@every_family
def test_far_tails_and_coinciding_positions_in_both_precisions(family):
    design, values = case(family, items=70)  # more tiles than one run holds
    values["theta"][:4] = np.array([50, -50, 30, -30]) / values["alpha"].mean()
    values["z"][4:9] = values["w"][:5]
    assert_all_agree(design, values, ("float64", "float32"))


def test_one_table_mixes_families_and_category_counts():
    data, rng = mixed_data(), np.random.default_rng(0)
    design = design_of(data, [MIXED_FAMILIES.get(*pair) for pair in data.families.items()])
    assert len(design.parts) == 4 and len(set(np.bincount(design.cut_item))) > 2
    shapes = {"theta": 120, "beta": 9, "alpha": 9, "z": (120, 2), "w": (9, 2), "gamma": ()}
    values = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    values |= {
        "threshold": np.linspace(3, -3, len(design.cut_item)),
        "sigma": np.array([90.0, 1.2]),
    }
    assert_all_agree(design, values)


def test_a_floor_of_zero_and_a_ceiling_of_one_are_binary_even_far_out():
    design, values = case("bounded")
    values["theta"][:2] = np.array([70, -70]) / values["alpha"].min()
    plain = {name: x for name, x in values.items() if name not in ("guessing", "ceiling")}
    expected, slopes = evaluate(design_of(design.data, ["binary"] * 5), plain, "plain")
    floored = design_of(design.data, ["floor"] * 5)
    total, gradients = evaluate(floored, plain | {"guessing": np.zeros(5)}, "float32")
    assert total == pytest.approx(expected, rel=2e-6)
    np.testing.assert_allclose(gradients["theta"], slopes["theta"], atol=1e-4)


def structured(inner):
    """Two traits, covariates of both kinds and a term for each cell."""
    (design, values), rng = case("graded"), np.random.default_rng(0)
    tables = [rng.normal(size=shape) for shape in ((5, 2), (19, 1), (5, 2))]
    shapes = {"theta": (19, 2), "item_effects": (5, 1), "person_effects": (19, 2), "extra": (19, 5)}
    values |= {name: rng.normal(size=shape) for name, shape in shapes.items()}
    named = dict(zip(("loadings", "person_covariates", "item_covariates"), tables, strict=True))
    return design_of(design.data, ["graded"] * 5, inner=inner, **named), values


@pytest.mark.parametrize("inner", [False, True])
def test_traits_covariates_and_extra_terms_keep_the_kernel(inner):
    design, values = structured(inner)
    assert_all_agree(design, values)
    found = np.hstack([predictor_at(design, values).log_likelihood(i)[0] for i in range(5)])
    np.testing.assert_allclose(found, by_oracle(design, values))


def test_each_persons_likelihood_follows_their_own_parameters():
    design, values = structured(False)
    moved = values | {name: values[name] + 0.3 for name in ("theta", "z")}
    likelihood = PersonLikelihood(design)
    change = np.bincount(design.person, by_oracle(design, moved) - by_oracle(design, values))
    np.testing.assert_allclose(likelihood(moved)[0] - likelihood(values)[0], change, atol=1e-4)
    gradients = evaluate(design, values, "plain")[1]
    expected = np.hstack([gradients["theta"], gradients["z"]])
    np.testing.assert_allclose(likelihood(values)[1], expected, atol=1e-4)


def test_scattered_gaps_get_full_tiles_and_the_same_likelihood():
    simulated = lp.simulate("lsirm2pl", n_persons=400, n_items=150, missing=0.96, random_seed=0)
    design = design_of(simulated.data, ["binary"] * 150)
    assert lay_out(design, design.parts[0], design.y, "float32").y.size < 1.5 * len(design.y)
    assert_all_agree(
        design, {n: np.array(x) for n, x in simulated.truth.items() if n != "sigma_theta"}
    )


def test_gamma_zero_is_the_classical_model():
    design, values = case("binary")
    classical = {name: values[name] for name in ("theta", "alpha", "beta")}
    total, gradients = evaluate(design, values | {"gamma": np.array(0.0)}, "float64")
    assert total == pytest.approx(by_oracle(design, classical).sum(), rel=1e-12)
    assert not gradients["z"].any() and not gradients["w"].any()


@pytest.mark.parametrize("family", [name for name, kind in FAMILIES.items() if kind.has_thresholds])
def test_two_categories_are_binary(family):
    design, values = case(family, categories=2)
    binary = design_of(design.data, ["binary"] * 5)
    expected = evaluate(binary, {k: x for k, x in values.items() if k != "threshold"}, "float64")[0]
    for how in ("plain", "float64"):
        assert evaluate(design, values, how)[0] == pytest.approx(expected, rel=1e-12)


def predictor_at(design, values):
    return Predictor(design, {name: x[None] for name, x in values.items()})


@every_family
def test_probabilities_sum_to_one_and_give_the_expectation(family):
    design, values = case(family)
    predictor = predictor_at(design, values)
    np.testing.assert_allclose(
        np.hstack([predictor.log_likelihood(i)[0] for i in range(5)]), by_oracle(design, values)
    )
    for eta in (-50.0, -1.0, 0.3, 50.0):
        if family == "count":
            eta = min(eta, 4.0)
        mean = predictor.expected(0, np.array([[eta]])).item()
        y = (
            design.data.levels[0]
            if design.categorical[0]
            else np.linspace(mean - 12, mean + 12, 2001)
        )
        y = np.arange(5000.0) if family == "count" else y
        density = np.exp(predictor.log_density(0, y, np.full((1, len(y)), eta))[0])
        total = np.sum if design.families[0].discrete else lambda f, y=y: integrate.trapezoid(f, y)
        assert total(density) == pytest.approx(1, abs=1e-9)
        assert total(density * y) == pytest.approx(mean, abs=1e-8)
        if family in ("count", "log_speed"):
            variance = predictor.moments(0, np.array([[eta]]))[1].item()
            assert total(density * (y - mean) ** 2) == pytest.approx(variance, abs=1e-6)


@every_family
@pytest.mark.parametrize("source", ["graph", "numpy"])
def test_simulation_matches_the_density(family, source):
    design, values = case(family, persons=6000, items=2, theta=0.2, z=0.5)
    predictor, cells = predictor_at(design, values), design.cells_of(1)
    if source == "graph":
        given = {
            name: x for name, x in values.items() if name != "beta" or "threshold" not in values
        }
        with pm.Model():
            variable = lp.ItemResponse(
                "y", observed=design.data, family=design.families[0].name, **given
            )
        y = pm.draw(variable, random_seed=1, mode=INTERPRETED)[cells]
    else:
        y = predictor.replicate(np.random.default_rng(1))[0, cells]
    eta = predictor.eta(1, slice(1))
    if design.categorical[1]:
        levels = design.data.levels[1]
        expected = np.exp(predictor.log_density(1, levels, eta.repeat(len(levels), 1))[0]) * len(y)
        p = stats.chisquare(np.bincount(y.astype(int), minlength=len(levels)), expected).pvalue
    elif family == "count":
        size = 1 / values["dispersion"][1]
        law = stats.nbinom(size, size / (size + np.exp(eta.item())))
        within = np.random.default_rng(0).random(len(y)) * law.pmf(y)
        p = stats.kstest(law.cdf(y - 1) + within, "uniform").pvalue
    else:
        sd = values["sigma" if family == "continuous" else "residual_sd"][1]
        p = stats.kstest(y, stats.norm(predictor.expected(1, eta).item(), sd).cdf).pvalue
    assert p > 0.001


def test_censored_times_count_with_their_tail_also_far_out():
    design, values = case("log_speed", items=70, floor=-0.5)
    assert 0.2 < np.mean(design.y == -0.5) < 0.8
    assert_all_agree(design, values, ("float64", "float32"))
    values["theta"][:4] = [12, -12, 5, -5]
    assert_all_agree(design, values, ("float64", "float32"))

    predictor = predictor_at(design, values)
    eta = np.full((1, 200_000), -0.3)
    drawn = predictor.draw(0, eta, np.random.default_rng(0))
    mean, variance = (x[0, 0] for x in predictor.moments(0, eta[:, :1]))
    assert drawn.min() == -0.5 and abs(drawn.mean() - mean) < 4 * np.sqrt(variance / eta.size)
    assert drawn.var() == pytest.approx(variance, rel=0.02)


def test_large_counts_keep_their_digits_in_single_precision():
    design, values = case("count", persons=200, easiness=7, gamma=0.1, theta=0, dispersion=0.002)
    assert design.y.mean() > 500
    expected = by_oracle(design, values).sum()
    assert evaluate(design, values, "float32")[0] == pytest.approx(expected, abs=0.05)


def test_storage_follows_the_observed_cells():
    rng = np.random.default_rng(0)
    booklet = rng.integers(10, size=(2000, 1)) == np.arange(100) // 10
    table = np.where(booklet, rng.integers(2, size=booklet.shape), np.nan)
    with pytest.warns(lp.DataWarning, match="disconnected"):
        design = design_of(lp.responses(table), ["binary"] * 100)
    tiles = lay_out(design, design.parts[0], design.y, "float32")
    assert np.isfinite(tiles.y).sum() == booklet.sum()
    assert tiles.y.size <= booklet.sum() + 100 * 2 * WIDTH
