"""The posterior of a table with many persons: the exact prior times a quadratic likelihood.

The persons are integrated out, so the items' draws cost the same at any size. Each person is then
drawn given the items at the posterior's peak, whose error is slight beside a person's own.
"""

import math

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.declarations import Hierarchy
from lsirm_pymc.inference.approximate import quadratic
from lsirm_pymc.inference.approximate.quadratic import Quadratic
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.mcmc.store import FEWEST_PERSON_DRAWS
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.kernel.marginal.blocks import PersonBlock, random_blocks
from lsirm_pymc.results.run import Run

_DRAWS = 500  # of each chain
_MOST_PARAMETERS = 1500
# SDs of log gamma and of a coordinate. Past them, simulations show that the quadratic misleads.
_WIDEST = {"gamma": 0.025, "w": 0.25}
_LEAPS = 8
_LEAP_SIZES = (0.25, 0.1, 0.04)  # in posterior SDs; the short ones reach into a prior's funnel
_HOPELESS = 1e4  # a fall of the log density at which a trajectory is given up


def _applies(target: ItemTarget) -> bool:
    """Tell whether there are persons enough, and their scores can be computed."""
    n_persons = len(target.design.data.persons)
    if n_persons < quadratic.GROUP * quadratic.FINE_GROUPS * target.n_shared:
        return False
    if target.n_shared > _MOST_PARAMETERS or target.fitted_to is not target.y:
        return False
    if target.form.ndim and not target.is_free("w"):
        return False
    return target.design.has_kernel_cells and target.normal_persons is not None


def _map_is_sharp(target: ItemTarget, root: Array) -> bool:
    sds = np.linalg.norm(root, axis=1)
    names = [name for name in _WIDEST if target.is_free(name)]
    return all(target.view(sds, name).max() < _WIDEST[name] for name in names)


class _Chain:
    """Hamiltonian Monte Carlo on the prior times the quadratic, from a point near the peak."""

    def __init__(
        self,
        posterior: MarginalPosterior,
        likelihood: Quadratic,
        point: Array,
        rng: np.random.Generator,
    ) -> None:
        self._target = posterior.target
        self._prior = posterior.compiled.log_prior
        self._hierarchies = {
            name: scalars
            for name, scalars in self._target.hierarchies.items()
            if {name, *scalars} <= set(posterior.names)
        }
        self._likelihood = likelihood
        self._point = point
        self._rng = rng

    def _density(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._likelihood.at(point)
        prior, of_prior = self._prior(point)
        return value + prior, gradient + of_prior

    def _move(self, root: Array, leap: float) -> None:
        point = self._point
        before, gradient = self._density(point)
        first = momentum = self._rng.normal(size=len(point))
        for _ in range(_LEAPS):
            momentum = momentum + leap / 2 * gradient @ root
            point = point + leap * (root @ momentum)
            value, gradient = self._density(point)
            if not value > before - _HOPELESS:
                return
            momentum = momentum + leap / 2 * gradient @ root
        gain = value - before - (momentum @ momentum - first @ first) / 2
        if -self._rng.exponential() < gain:
            self._point = point

    def _stretch(self, name: str, scalars: Hierarchy) -> None:
        """Change a prior's SD together with its values' spread, which crosses its funnel."""
        view = self._target.view
        change = self._rng.normal(0, 0.7)
        point = self._point.copy()
        values = view(point, name)
        mean = view(point, scalars.mean)
        values[:] = mean + (values - mean) * np.exp(change)
        view(point, scalars.sd)[...] += change
        gain = self._density(point)[0] - self._density(self._point)[0] + values.size * change
        if -self._rng.exponential() < gain:
            self._point = point

    def run(self, root: Array, iterations: int) -> Array:
        """Give the next points, with root root' for the posterior's covariance."""
        points = np.empty((iterations, len(self._point)))
        for k in range(iterations):
            for leap in _LEAP_SIZES:
                self._move(root, leap * self._rng.uniform(0.5, 1.5))
                for name, scalars in self._hierarchies.items():
                    self._stretch(name, scalars)
            points[k] = self._point
        return points


def _covariance_root(posterior: MarginalPosterior, likelihood: Quadratic, point: Array) -> Array:
    precision = quadratic.precision_at(posterior, point, likelihood.information)
    return np.linalg.cholesky(np.linalg.inv(precision))


def _item_draws(
    posterior: MarginalPosterior, likelihood: Quadratic, peak: Array, settings: Settings
) -> Array:
    """Give (chain, draw) points. Warm-up takes the covariance again as the priors' SDs settle."""
    chains = [_Chain(posterior, likelihood, peak, x) for x in settings.rng.spawn(settings.chains)]
    root = _covariance_root(posterior, likelihood, peak)
    for _ in range(2):
        points = np.concatenate([chain.run(root, settings.tune) for chain in chains])
        root = _covariance_root(posterior, likelihood, points.mean(axis=0))
    return np.array([chain.run(root, settings.draws or _DRAWS) for chain in chains])


def _with_persons(
    posterior: MarginalPosterior,
    blocks: list[PersonBlock],
    peak: Array,
    points: Array,
    settings: Settings,
) -> Array:
    """Add persons to some (chain, draw) points, to make a target's whole vectors."""
    target = posterior.target
    side = posterior.compiled(peak)[1]
    flat = points.reshape(-1, len(peak))
    vectors = np.empty((len(flat), target.size), "float32")
    # Their places first hold the persons' latent vectors, block after block.
    latent = vectors[:, len(peak) :].reshape(len(flat), -1, side.size)
    ends = np.cumsum([len(block.rows) for block in blocks])

    def draw(number: int, _: np.random.Generator) -> None:
        drawn = blocks[number].resample(side, len(flat))
        latent[:, ends[number] - len(drawn) : ends[number]] = drawn.swapaxes(0, 1)

    settings.map(draw, range(len(blocks)))
    order = np.argsort(np.concatenate([block.rows for block in blocks]))
    for k, point in enumerate(flat):
        vectors[k] = posterior.joined(point, latent[k].take(order, axis=0))
    return vectors.reshape(*points.shape[:2], -1)


def sample_on_marginal(target: ItemTarget, start: Array, settings: Settings) -> Run | None:
    """Sample the mode near the item parameters `start`; None if no quadratic would serve."""
    if not _applies(target):
        return None
    settings.bar.set_description_str("Climbing the marginal likelihood")
    posterior = MarginalPosterior(target)
    blocks = random_blocks(target.design, settings.rng)
    if any((block.design.fitted != target.design.fitted).any() for block in blocks):
        return None
    found = quadratic.fit_quadratic(posterior, blocks, start.astype(float), settings)
    if found is None:
        return None
    likelihood, peak = found
    if not _map_is_sharp(target, _covariance_root(posterior, likelihood, peak)):
        return None

    points = _item_draws(posterior, likelihood, peak, settings)
    flat = points.reshape(-1, len(peak))
    densities = posterior.log_prior(flat) + [likelihood.at(point)[0] for point in flat]
    shape = points.shape[:2]
    stats = {"lp": densities.reshape(shape), "diverging": np.zeros(shape, bool)}
    every = math.ceil(len(flat) / FEWEST_PERSON_DRAWS[settings.method])
    with_persons = _with_persons(posterior, blocks, peak, points[:, ::every], settings)
    mode = np.zeros(settings.chains, int)
    return Run(points, with_persons, every, stats, mode, thin=1, stopped="draws")
