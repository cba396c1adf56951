"""The gamma along which a path runs: that of the answers, or that of the times."""

from dataclasses import dataclass

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.evidence.curve import prior_slope
from lsirm_pymc.inference.mcmc.coordinates import FIXED, Limit
from lsirm_pymc.kernel.predictor import Predictor

ZERO = 1e-4  # stands for gamma = 0, as the sampler works with its log


@dataclass(frozen=True, eq=False)
class Weight:
    """The answers' gamma, which is sampled as its log."""

    target: ItemTarget

    @property
    def index(self) -> int:
        """Its place in the target's vector."""
        return self.target.slices["gamma"].start

    @property
    def priors(self) -> Priors:
        """The spike and slab by which it is judged."""
        return self.target.form.priors

    @property
    def unit(self) -> float:
        """The value that does to these observations what 1 does to binary ones."""
        design = self.target.design
        answers = (self.target.y[np.isin(design.item, part.items)] for part in design.parts)
        return max(x.family.unit_of_eta(y) for x, y in zip(design.parts, answers, strict=True))

    @property
    def names(self) -> tuple[str, str, str] | None:
        """The free variables behind the trait, z and w, if those are normal."""
        persons = self.target.normal_persons
        if persons is None or persons.positions is None or not self.target.is_free("w"):
            return None
        return persons.traits, persons.positions, "w"

    def held_at(self, gamma: float) -> Limit:
        """Fix it."""
        return Limit(self.index, FIXED, np.log(max(gamma, ZERO)))

    def size_in(self, vector: Array) -> float:
        """Read it from a target's vector."""
        return float(np.exp(vector[self.index]))

    def score(self, gradient: Array, limit: Limit) -> Array:
        """Turn the log posterior's gradient at a `limit` into the log likelihood's in gamma."""
        return (gradient - prior_slope(self.priors, limit.value)) / np.exp(limit.value)

    def observations(self, draws: Array) -> tuple[Predictor, Array]:
        """Give the predictor of some vectors, and the observations that gamma bears on."""
        inputs = self.target.evaluate(draws[None], self.target.inputs)
        predictor = Predictor(self.target.design, {name: x[0] for name, x in inputs.items()})
        return predictor, self.target.y


@dataclass(frozen=True, eq=False)
class TimeWeight(Weight):
    """The size of the times' gamma, on the side of one `sign`."""

    sign: float

    @property
    def index(self) -> int:
        return self.target.slices["time_gamma"].start

    @property
    def priors(self) -> Priors:
        return self.target.form.priors.of_times()

    @property
    def unit(self) -> float:
        return self.target.form.priors.time_unit

    @property
    def names(self) -> tuple[str, str, str] | None:
        if (of_answers := super().names) is None:
            return None
        if self.target.has_time_map:
            return "outcome_raw", "time_z", "time_w"
        return "outcome_raw", *of_answers[1:]

    def held_at(self, gamma: float) -> Limit:
        return Limit(self.index, FIXED, self.sign * gamma)

    def size_in(self, vector: Array) -> float:
        return float(self.sign * vector[self.index])

    def score(self, gradient: Array, limit: Limit) -> Array:
        return self.sign * (gradient + limit.value / self.target.form.priors.time_gamma**2)

    def observations(self, draws: Array) -> tuple[Predictor, Array]:
        times = self.target.outcomes[0]
        inputs = self.target.evaluate(draws[None], times.inputs(self.target.model.named_vars))
        predictor = Predictor(times.design, {name: x[0] for name, x in inputs.items()})
        return predictor, times.design.y
