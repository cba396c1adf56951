"""Sampling new persons, each apart from the others, while the items go through their draws."""

import numpy as np

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.trait_shape import shaped
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.fused.persons import PersonLikelihood
from lsirm_pymc.kernel.predictor import STEP

_WARM_UP = 40
_LEAPS = 5


def _squares(x: Array) -> Array:
    return np.einsum("jk,jk->j", x, x)


class _Chains:
    """One chain for each person, on x: their theta and z, standardised by the prior.

    Besides the items' inputs, a draw has the ``mean`` and the Cholesky ``root`` of the traits.
    """

    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self._structure = design.structure
        self._likelihood = PersonLikelihood(design)
        self._rng = rng
        self._n_traits = design.structure.n_traits
        n_persons = len(design.data.persons)
        self.x = np.zeros((n_persons, self._n_traits + design.structure.ndim))
        # The curvature is the mean squared gradient; it starts from a bound that is safely high.
        n_answers = np.bincount(design.person, minlength=n_persons)
        self._curvature = 1 + n_answers[:, None] * np.ones(self.x.shape)

    def _shaped(self, x: Array) -> Array:
        return shaped(x, self._draw["trait_shape"]) if "trait_shape" in self._draw else x

    def inputs(self, x: Array) -> dict[str, Array]:
        """Give the theta and z that x stands for, under the present draw."""
        theta = self._draw["mean"] + self._shaped(x[:, : self._n_traits]) @ self._draw["root"].T
        inputs = {"theta": theta[:, 0] if self._structure.loadings is None else theta}
        if self._structure.ndim:
            inputs["z"] = x[:, self._n_traits :].copy()
        return inputs

    def _density(self, x: Array) -> tuple[Array, Array]:
        value, gradient = self._likelihood({**self._draw, **self.inputs(x)})
        gradient[:, : self._n_traits] = gradient[:, : self._n_traits] @ self._draw["root"]
        if "trait_shape" in self._draw:
            rise = self._shaped(x[:, 0] + STEP) - self._shaped(x[:, 0] - STEP)
            gradient[:, 0] *= rise / (2 * STEP)
        return value - 0.5 * _squares(x), gradient - x

    def take_draw(self, draw: Draws, theta: Array | None) -> None:
        """Go on to another draw of the items. The answers pin `theta`, so that stays put."""
        self._draw = draw
        if theta is not None and "trait_shape" not in draw:
            about_mean = theta.reshape(-1, self._n_traits) - draw["mean"]
            self.x[:, : self._n_traits] = np.linalg.solve(draw["root"], about_mean.T).T
        self._value, self._gradient = self._density(self.x)

    def _accept_some(
        self, proposed: Array, value: Array, gradient: Array, log_ratio: Array
    ) -> None:
        accepted = self._rng.exponential(size=len(value)) > self._value - value - log_ratio
        self.x[accepted] = proposed[accepted]
        self._value[accepted] = value[accepted]
        self._gradient[accepted] = gradient[accepted]

    def jump(self) -> None:
        """Propose a draw from the prior, which lets a person cross to another side of the map."""
        proposed = self._rng.normal(size=self.x.shape)
        log_ratio = 0.5 * (proposed**2 - self.x**2).sum(axis=1)
        self._accept_some(proposed, *self._density(proposed), log_ratio)

    def glide(self) -> None:
        """Take one step of Hamiltonian Monte Carlo."""
        step = self._rng.uniform(0.1, 0.7, (len(self.x), 1)) / np.sqrt(self._curvature)
        momentum = self._rng.normal(size=self.x.shape)
        kinetic_before = 0.5 * _squares(momentum)
        proposed = self.x
        gradient = self._gradient
        for _ in range(_LEAPS):
            momentum = momentum + step / 2 * gradient
            proposed = proposed + step * momentum
            value, gradient = self._density(proposed)
            momentum += step / 2 * gradient
        self._accept_some(proposed, value, gradient, kinetic_before - 0.5 * _squares(momentum))

    def tune(self) -> None:
        """Learn the curvature from the present gradient."""
        self._curvature += 0.15 * (np.maximum(self._gradient**2, 1) - self._curvature)


def sample_persons(design: Design, draws: Draws, rng: np.random.Generator) -> dict[str, Array]:
    """Draw theta and z once for each of the `draws`."""
    chains = _Chains(design, rng)
    first = {name: values[0] for name, values in draws.items()}
    for _ in range(_WARM_UP):
        chains.take_draw(first, theta=None)
        chains.jump()
        chains.glide()
        chains.tune()

    kept: list[dict[str, Array]] = []
    for number in range(len(draws["root"])):
        draw = {name: values[number] for name, values in draws.items()}
        chains.take_draw(draw, kept[-1]["theta"] if kept else None)
        chains.jump()
        chains.glide()
        kept.append(chains.inputs(chains.x))
    return {name: np.array([inputs[name] for inputs in kept]) for name in kept[0]}
