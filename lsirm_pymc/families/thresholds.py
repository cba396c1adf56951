"""What the graded and the partial credit family share: thresholds in the place of beta.

Each threshold is the item's beta plus a step, and an item's steps have mean zero. The steps are the
auxiliary parameters.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Functions, Inputs, Tensor, shared
from lsirm_pymc.core.declarations import declare
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.core.truth import Truth
from lsirm_pymc.families.base import Part
from lsirm_pymc.families.categorical import Categorical


class _Layout(NamedTuple):
    """Where one family's thresholds lie."""

    follows: Array  # the thresholds that follow another of their item, and so end a gap
    item: Array  # of each threshold
    size: Array  # each item's number of thresholds


def _steps(gaps: Tensor, follows: Tensor, item: Tensor, size: Tensor) -> TensorVariable:
    """Turn gaps into steps that have mean zero within each item."""
    falls = pt.zeros_like(item, dtype="float64")[follows].set(gaps)
    heights = -pt.cumsum(falls)
    totals = pt.zeros_like(size, dtype="float64")[item].inc(heights)
    return heights - (totals / size)[item]


def _gaps_of_normals(
    name: str, dim: str, layout: _Layout, sd: float, ordered: bool
) -> TensorVariable:
    """Add the gaps between thresholds that are independent normals, sorted if `ordered`."""
    follows, item, size = layout
    log_constant = (-0.5 * np.log(size) - (size - 1) * np.log(sd * math.sqrt(math.tau))).sum()
    if ordered:
        log_constant += sum(math.lgamma(count + 1) for count in size)

    def log_density(gaps: TensorVariable) -> TensorVariable:
        steps = _steps(gaps, *map(pt.as_tensor, layout))
        total = log_constant - 0.5 * pt.sqr(steps / sd).sum()
        # The joint density is shared out evenly, since PyMC's log transform wants one per entry.
        return pt.full_like(gaps, total / len(follows))

    def draw(shape: TensorVariable) -> TensorVariable:
        values = pm.Normal.dist(0, sd, size=len(item))
        if ordered:
            values = values[pt.argsort(100 * sd * item - values)]
        return values[follows - 1] - values[follows]

    return pm.CustomDist(
        name,
        dist=draw,
        logp=log_density,
        support_point=lambda *_: pt.ones(len(follows)),
        default_transform=pm.distributions.transforms.log if ordered else None,
        dims=dim,
    )


class WithThresholds(Categorical):
    """A family with one threshold between each two categories."""

    has_thresholds = True
    ordered: ClassVar[bool]  # whether an item's thresholds must decrease
    gap_name: ClassVar[str]  # of the variable that holds the gaps between neighbouring thresholds

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"threshold": ("cut",)}

    @abstractmethod
    def add_gaps(self, dim: str, priors: Priors) -> TensorVariable:
        """Add the gaps under the default prior."""

    def add_parameters(
        self, part: Part, inputs: Mapping[str, TensorVariable], priors: Priors
    ) -> dict[str, TensorVariable]:
        # All families with thresholds fill in one variable.
        threshold = inputs.get("threshold")
        if threshold is None:
            threshold = inputs["beta"][shared("cut_item", part.every_cut_item)]
        _, item, size = np.unique(part.cut_item, return_inverse=True, return_counts=True)
        layout = _Layout(np.flatnonzero(np.diff(item) == 0) + 1, item, size)
        if not len(layout.follows):
            return {"threshold": threshold}

        model = pm.modelcontext(None)
        name = self.gap_name
        dim = f"{name}_cut"
        model.add_coord(dim, np.array(model.coords["cut"])[part.cuts[layout.follows]])
        if priors.beta is None:
            gaps = self.add_gaps(dim, priors)
        else:
            gaps = _gaps_of_normals(name, dim, layout, priors.beta[1], self.ordered)
        declare(gaps, "latent")
        steps = _steps(gaps, *(shared(f"{name}_{k}", array) for k, array in enumerate(layout)))
        return {"threshold": threshold[shared(f"{name}_cuts", part.cuts)].inc(steps)}

    def simulate(self, truth: Truth, categories: int) -> None:
        shape = truth.n_items, categories - 1
        if np.shape(truth.given.get("threshold", 0)) == (math.prod(shape),):
            truth.given["threshold"] = np.reshape(truth.given["threshold"], shape)
        steps = -np.cumsum(truth.rng.lognormal(0, 0.25, shape), axis=1)
        thresholds = truth.take("threshold", (truth["beta"] - steps.mean(axis=1))[:, None] + steps)
        if self.ordered and (np.diff(thresholds) >= 0).any():
            raise ValueError(self.requirement)
        truth["beta"] = thresholds.mean(axis=1)
        truth["threshold"] = thresholds.ravel()

    def width(self, categories: int) -> int:
        return categories - 1

    def auxiliary(self, xp: Functions, inputs: Inputs, part: Part) -> Tensor:
        return inputs["threshold"][..., part.cuts] - inputs["beta"][..., part.cut_item]

    def count_parameters(self, part: Part) -> int:
        return len(part.cuts) - len(part.items)
