"""What we rely on in the private parts of nutpie, Numba, PyTensor and PyMC.

When a new version of one of them breaks the package, these tests say where.
"""

import ast
import re
import threading
import tomllib
from pathlib import Path

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert
from scipy import stats

from lsirm_pymc.internals import lanes, native, nuts
from lsirm_pymc.internals.distributions import Likelihood, NetworkRV
from lsirm_pymc.internals.numba_ops import cached_on_disk
from lsirm_pymc.internals.products import Product

ROOT = Path(__file__).parents[1]
PRIVATE = ("nutpie", "llvmlite", "numba.core", "pytensor.link", "pymc.logprob")


def test_private_interfaces_are_imported_in_one_package_and_have_upper_bounds():
    for file in (ROOT / "lsirm_pymc").rglob("*.py"):
        if file.parent.name == "internals":
            continue
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                assert not module.startswith(PRIVATE), f"{file.name} imports {module}"
                assert not [x for x in node.names if re.match("_[a-z]", x.name)], file.name
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for name in ("pymc", "pytensor", "nutpie", "numba", "llvmlite"):
        assert [line for line in required if re.fullmatch(rf"{name}>=.*,<\d+\.\d+", line)], name


@numba.cfunc(nuts.DENSITY_SIGNATURE)
def _normal_with_a_wall(size, point, gradient, value, data):
    """A normal about data[0], which reports a divergence beyond data[1]."""
    mean, wall = numba.carray(data, (2,), np.float64)
    gradient[0] = mean - point[0]
    value[0] = -0.5 * (point[0] - mean) ** 2
    return nuts.DIVERGED if point[0] > wall else nuts.FINE


def run_chain(wall, count=1200):
    positions, enough, go_on = [], threading.Event(), threading.Event()

    def receive(position):
        positions.append(position[0])
        if len(positions) == count:
            enough.set()
            go_on.wait()

    chain = nuts.BackgroundChain(
        _normal_with_a_wall, data := np.array([3.0, wall]), 1, lambda seed: data[:1] - 0.5,
        receive, tune=200, draws=100_000, seed=0,
    )  # fmt: skip
    assert enough.wait(60)
    chain.check_running()
    assert len(positions) == count, "the chain must stand still until `receive` returns"
    go_on.set()
    return np.array(positions[200:count]), chain.stop()


def test_nutpie_samples_our_function_and_hands_over_every_iteration():
    positions, found = run_chain(wall=np.inf)
    assert abs(positions.mean() - 3) < 0.25 and abs(positions.std() - 1) < 0.15
    assert len(found["energy"]) >= 1199 and not found["diverging"][200:].any()
    assert {"depth", "n_steps", "step_size", "reached_max_treedepth"} < set(found)


def test_nutpie_takes_our_code_for_a_divergence_and_goes_on():
    positions, found = run_chain(wall=4.0)
    assert positions.max() <= 4 and found["diverging"][200:].any()


def test_a_graph_becomes_a_c_function_whose_code_serves_any_data():
    def compiled(matrix):
        x = pt.dmatrix("x")
        total = pt.sin(pytensor.shared(matrix) @ x).sum()
        return native.native_function([x], [(matrix.shape[1], 2)], total)

    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=shape) for shape in ((3, 4), (6, 5))]
    functions = [compiled(matrix) for matrix in matrices]
    assert functions[0].code is functions[1].code
    for function, matrix in zip(functions, matrices, strict=True):
        x = rng.normal(size=(matrix.shape[1], 2))
        value, gradient = function(x.ravel())
        assert value == pytest.approx(np.sin(matrix @ x).sum())
        np.testing.assert_allclose(gradient, (matrix.T @ np.cos(matrix @ x)).ravel())

    @numba.njit
    def from_compiled_code(address, x, out, table):
        return native.call_native(address, x, out, table)

    out = np.empty(x.size)
    assert from_compiled_code(function.address, x.ravel(), out, function.table_address) == value
    np.testing.assert_array_equal(out, gradient)


def test_a_failed_check_in_a_graph_gives_no_density_and_raises_nothing():
    x = pt.dscalar("x")
    function = native.native_function([x], [()], pm.logp(pm.Normal.dist(0, x), 0.0))
    assert function(np.array([1.0]))[0] == pytest.approx(stats.norm.logpdf(0))
    assert not np.isfinite(function(np.array([-1.0]))[0])
    asserting = native.native_function([x], [()], Assert()(x, x > 0) ** 2)
    assert asserting(np.array([3.0])) == (9, 6)
    assert np.isnan(asserting(np.array([-3.0]))[0])


def test_an_ops_compiled_code_can_be_called_from_python():
    product = cached_on_disk(Product().make_node(pt.dmatrix(), pt.dmatrix()))
    left, right = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(4, 3).T
    np.testing.assert_allclose(product(left, right), left @ right)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-13)])
def test_lanes_compute_what_numpy_does(dtype, tolerance):
    @numba.njit
    def compute(table, out):
        x = lanes.load(table, 0)
        lanes.store(out, 0, lanes.decay(abs(x)))
        lanes.store(out, 1, lanes.if_above(x, 0.0, lanes.sqrt(abs(x)), x * x - 1.0))
        lanes.store(out, 2, lanes.exponent(abs(x)))
        lanes.store(out, 3, lanes.significand(abs(x)))

    x = np.linspace(-7.3, 5.9, lanes.WIDTH, dtype=dtype)
    out = np.empty((4, lanes.WIDTH), dtype)
    compute(x[None], out)
    half, power = np.frexp(abs(x))
    expected = [np.exp(-abs(x)), np.where(x > 0, np.sqrt(abs(x)), x * x - 1), power - 1, 2 * half]
    np.testing.assert_allclose(out, expected, rtol=tolerance)


class Shifted(Likelihood):
    y = np.array([0.5, -1.0, 2.0])

    def log_density(self, y, inputs):
        return -0.5 * (y - inputs["mean"]) ** 2

    def draw(self, rng, inputs):
        return inputs["mean"] + rng.normal(size=3)


def test_pymc_takes_our_distribution_for_one_of_its_own():
    with pm.Model() as model:
        inputs = {"mean": pm.Normal("mean")}
        op = NetworkRV.of(Shifted(), inputs)
        op.blueprint = "kept"
        model.register_rv(op.variable(inputs), "y", observed=Shifted.y)
    fixed = pm.do(model, {"mean": 10.0})
    assert fixed["y"].owner.op.blueprint == "kept"
    assert fixed.compile_logp()({}) == pytest.approx(-0.5 * ((Shifted.y - 10) ** 2).sum())
    drawn = pm.draw(fixed["y"], 500, random_seed=0)
    assert stats.kstest(drawn.ravel(), stats.norm(10).cdf).pvalue > 0.001
    np.testing.assert_array_equal(drawn, pm.draw(fixed["y"], 500, random_seed=0))
