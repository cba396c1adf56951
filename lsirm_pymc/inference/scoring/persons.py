"""Sampling new persons, each apart from the others, while the items go through their draws."""

from collections.abc import Sequence

import numpy as np

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.fused.persons import PersonLikelihood
from lsirm_pymc.kernel.marginal.placing import Placing
from lsirm_pymc.kernel.outcomes import Outcome, placings_of

_WARM_UP = 40
_LEAPS = 5
_MOST_GLIDES = 3  # for each draw; waves make a respondent's coordinates correlate


def _squares(x: Array) -> Array:
    return np.einsum("jk,jk->j", x, x)


class _Chains:
    """One chain for each respondent, on the x of `Placing` and then any ``repeat_raw``.

    With outcomes, x goes on as `OutcomePlacing` takes it.
    Besides the items' inputs, a draw has the persons' prior.
    """

    def __init__(
        self, design: Design, outcomes: Sequence[Outcome], first: Draws, rng: np.random.Generator
    ) -> None:
        n_waves = Placing.of(design.structure, first, len(design.data.persons)).n_waves
        self.glides = min(n_waves + len(outcomes), _MOST_GLIDES)
        self._has_repeats = "repeat_sd" in first
        self._outcomes = outcomes
        self._of_outcomes = {x: PersonLikelihood(x.design) for x in outcomes if len(x.design.y)}
        self._structure = structure = design.structure
        self._likelihood = PersonLikelihood(design)
        self._rng = rng
        self._respondent, self._wave = structure.occasions(len(design.data.persons))
        self._size = n_waves * (structure.n_traits + structure.ndim)
        n_respondents = self._respondent.max() + 1
        size = self._size + self._has_repeats * len(design.fitted)
        if outcomes:
            size = len(placings_of(outcomes, structure, first)[0].weights)
        self.x: Array = np.zeros((n_respondents, size))
        # The curvature is the mean squared gradient; it starts from a bound that is safely high.
        persons = np.concatenate([design.person, *(x.design.person for x in outcomes)])
        n_answers = np.bincount(self._respondent[persons], minlength=n_respondents)
        self._curvature = 1 + n_answers[:, None] * np.ones(self.x.shape)

    def _in_rows(self, x: Array) -> Array:
        if self._structure.wave is None:
            return x[:, : self._size, None]
        return self._placing.in_rows(x[:, : self._size, None], self._respondent, self._wave)

    def inputs(self, x: Array) -> dict[str, Array]:
        """Give the theta, z and any lasting effects that x stands for, under the present draw."""
        values = self._placing.values(self._in_rows(x))[..., 0]
        theta, z = np.hsplit(values, [self._structure.n_traits])
        inputs = {"theta": theta[:, 0] if self._structure.loadings is None else theta}
        if self._structure.ndim:
            inputs["z"] = z
        if self._has_repeats:
            inputs["repeat_raw"] = x[:, self._size :].copy()
        for outcome, placing in self._placings.items():
            inputs[outcome.trait] = placing.mean + placing.sd * (x @ placing.weights)
            if placing.axes:
                inputs[outcome.variables["z"]] = x[:, placing.axes].copy()
        return inputs

    def _add_outcomes(self, values: Draws, value: Array, in_position: Array) -> Array:
        """Add their log likelihood, and its gradient in a shared z. Give the rest of that in x."""
        in_x = np.zeros(self.x.shape)
        for outcome, likelihood in self._of_outcomes.items():
            placing = self._placings[outcome]
            of_outcome, gradient, _ = likelihood(outcome.inputs(values))
            value += of_outcome
            in_x += np.outer(placing.sd * gradient[:, 0], placing.weights)
            if placing.axes:
                in_x[:, placing.axes] += gradient[:, 1:]
            elif outcome.design.structure.ndim:
                in_position += gradient[:, 1:]
        return in_x

    def _density(self, x: Array) -> tuple[Array, Array]:
        values = {**self._draw, **self.inputs(x)}
        value, gradient, of_repeats = self._likelihood(values)
        if self._outcomes:
            in_x = self._add_outcomes(values, value, gradient[:, 1:])
        gradient = self._placing.chain_rule(self._in_rows(x)[..., 0], gradient)
        if self._outcomes:
            in_x[:, : self._size] += gradient
            gradient = in_x
        if self._structure.wave is not None:
            value = np.bincount(self._respondent, value)
            by_wave = np.zeros((len(x), self._placing.n_waves, gradient.shape[1]))
            by_wave[self._respondent, self._wave] = gradient
            of_waves = by_wave.reshape(len(x), -1) @ self._placing.over_waves
            gradient = np.hstack([of_waves, of_repeats.reshape(len(x), x.shape[1] - self._size)])
        return value - 0.5 * _squares(x), gradient - x

    def take_draw(self, draw: Draws, theta: Array | None) -> None:
        """Go on to another draw of the items. The answers pin `theta`, so that stays put."""
        self._draw = draw
        self._placing = placing = Placing.of(self._structure, draw, len(self._respondent))
        placings = placings_of(self._outcomes, self._structure, draw)
        self._placings = dict(zip(self._outcomes, placings, strict=True))
        if theta is not None and placing.shape is None and placing.n_waves == 1:
            traits = slice(self._structure.n_traits)
            about_mean = theta.reshape(len(theta), -1) - placing.mean[:, traits]
            standard = about_mean / placing.sd[:, traits]
            self.x[:, traits] = np.linalg.solve(placing.root[traits, traits], standard.T).T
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


def sample_persons(
    design: Design, draws: Draws, rng: np.random.Generator, outcomes: Sequence[Outcome] = ()
) -> dict[str, Array]:
    """Draw theta, z and the traits of any outcomes, once for each of the `draws`."""
    first = {name: values[0] for name, values in draws.items()}
    chains = _Chains(design, outcomes, first, rng)
    for _ in range(_WARM_UP):
        chains.take_draw(first, theta=None)
        chains.jump()
        chains.glide()
        chains.tune()

    kept: list[dict[str, Array]] = []
    for number in range(len(draws["beta"])):
        draw = {name: values[number] for name, values in draws.items()}
        chains.take_draw(draw, kept[-1]["theta"] if kept else None)
        chains.jump()
        for _ in range(chains.glides):
            chains.glide()
        kept.append(chains.inputs(chains.x))
    return {name: np.array([inputs[name] for inputs in kept]) for name in kept[0]}
