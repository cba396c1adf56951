"""Right or wrong, with a guessing floor and a ceiling: the 3PL and the 4PL."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import expit

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import Functions, Inputs, Tensor, shared
from lsirm_pymc.core.declarations import Hierarchy, declarations, declare, declare_prior
from lsirm_pymc.core.priors import Pair, Priors
from lsirm_pymc.core.scales import hierarchy_text
from lsirm_pymc.core.truth import Truth
from lsirm_pymc.errors import listing
from lsirm_pymc.families.base import Asymptote, Auxiliary, KernelCell, Part
from lsirm_pymc.families.categorical import TwoCategories
from lsirm_pymc.internals.lanes import (
    Lanes,
    add_to,
    decay,
    exponent,
    if_above,
    inlined,
    significand,
)

_LOG_2 = math.log(2)


@inlined
def _cell(
    y: Lanes, eta: Lanes, auxiliary: Array, first: int, last: int, gradient: Array
) -> tuple[Lanes, Lanes, Lanes]:
    # The answer given has the probability low (1 - s) + high s, with s = sigmoid(x).
    sign = if_above(y, 0.5, 1.0, -1.0)
    x = sign * eta
    low = if_above(y, 0.5, auxiliary[first], 1 - auxiliary[first + 1])
    high = if_above(y, 0.5, auxiliary[first + 1], 1 - auxiliary[first])
    small = decay(abs(x))
    rise = if_above(x, 0.0, 1.0, small)
    fall = if_above(x, 0.0, small, 1.0)
    numerator = low * fall + high * rise
    share = if_above(y, -0.5, 1.0 / numerator, 0.0)
    add_to(gradient, first, share * if_above(y, 0.5, fall, -rise))
    add_to(gradient, first + 1, share * if_above(y, 0.5, rise, -fall))
    slope = sign * (high - low) * small * share / (1.0 + small)
    # Without a floor the tail is exp(x), which is taken out whole since `decay` has a cap.
    tail = if_above(low, 0.0, 0.0, if_above(x, 0.0, 0.0, x))
    numerator = if_above(low, 0.0, numerator, high)
    return (
        if_above(y, -0.5, tail + _LOG_2 * (exponent(numerator) + 1.0), 0.0),
        if_above(y, -0.5, 2.0 * (1.0 + small) / significand(numerator), 1.0),
        slope,
    )


def _add_asymptote(
    name: str, given: str | tuple[float, ...], mean_prior: Pair, sd_prior: float
) -> TensorVariable:
    """Add `guessing` or `ceiling`: fixed, or logit-normal with a learned mean and SD."""
    if isinstance(given, tuple):
        declare_prior(f"{name} fixed at {listing(f'{x:g}' for x in sorted(set(given)))}")
        return shared(name, given)
    declare_prior(hierarchy_text(f"logit {name}", mean_prior, sd_prior))
    scale = f"of logit {name}"
    mean = declare(pm.Normal(f"{name}_mean", *mean_prior), "population", scale=scale)
    sd = declare(pm.HalfNormal(f"{name}_sd", sd_prior), "population", scale=scale)
    standard = declare(pm.Normal(f"{name}_raw", dims="item"), "latent")
    declarations().standardised[f"{name}_raw"] = Hierarchy(f"{name}_mean", f"{name}_sd")
    return pt.sigmoid(mean + sd * standard)


@dataclass(frozen=True)
class Bounded(TwoCategories):
    """Binary answers whose probability runs from an item's `guessing` to its `ceiling`.

    It is what ``guessing=`` makes of the binary family.
    """

    guessing: str | tuple[float, ...] = "estimated"
    ceiling: Asymptote = None

    name = "binary"
    kernel = KernelCell(_cell)

    @property
    def equation(self) -> str:  # type: ignore[override]
        top = "1" if self.ceiling is None else "ceiling_i"
        return f"P(y = 1) = guessing_i + ({top} - guessing_i) logistic(eta)"

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        if self.ceiling is None:
            return {"guessing": ("item",)}
        return {"guessing": ("item",), "ceiling": ("item",)}

    def add_parameters(
        self, part: Part, inputs: Mapping[str, TensorVariable], priors: Priors
    ) -> dict[str, TensorVariable]:
        sd = priors.asymptote_sd
        added = {"guessing": _add_asymptote("guessing", self.guessing, priors.guessing_mean, sd)}
        if self.ceiling is not None:
            added["ceiling"] = _add_asymptote("ceiling", self.ceiling, priors.ceiling_mean, sd)
        return added

    def simulate(self, truth: Truth, categories: int) -> None:
        truth.take("guessing", truth.rng.uniform(0.1, 0.3, truth.n_items))
        if self.ceiling is not None:
            truth.take("ceiling", truth.rng.uniform(0.88, 0.98, truth.n_items))

    def width(self, categories: int) -> int:
        return 2

    def auxiliary(self, xp: Functions, inputs: Inputs, part: Part) -> Tensor:
        low = inputs["guessing"][..., part.items]
        if self.ceiling is None:
            return part.item_by_item(xp, [low, xp.ones_like(low)])
        return part.item_by_item(xp, [low, inputs["ceiling"][..., part.items]])

    def columns(self, draws: Draws, part: Part) -> dict[str, Array]:
        return {name: draws[name][:, part.items] for name in self.dims}

    def count_parameters(self, part: Part) -> int:
        return len(part.items) * [self.guessing, self.ceiling].count("estimated")

    def log_density(self, xp: Functions, y: Tensor, eta: Tensor, auxiliary: Auxiliary) -> Tensor:
        guessing = auxiliary.pick(0)
        ceiling = auxiliary.pick(1)
        if_weak = xp.where(y > 0.5, guessing, 1 - guessing)
        if_strong = xp.where(y > 0.5, ceiling, 1 - ceiling)
        return xp.log(if_weak * xp.sigmoid(-eta) + if_strong * xp.sigmoid(eta))

    def at_least(self, eta: Array, auxiliary: Auxiliary) -> Array:
        return (auxiliary.pick(0) * expit(-eta) + auxiliary.pick(1) * expit(eta))[..., None]
