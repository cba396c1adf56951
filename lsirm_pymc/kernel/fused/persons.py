"""Each person's log likelihood, with its gradient in that person's traits and position."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pytensor.tensor as pt

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import NUMPY, TINY
from lsirm_pymc.families.base import Part
from lsirm_pymc.internals.numba_ops import cached_on_disk
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.fused.op import PARAMETERS, FusedLikelihood, variant_for
from lsirm_pymc.kernel.fused.sweep import Variant
from lsirm_pymc.kernel.fused.tiles import lay_out
from lsirm_pymc.kernel.predictor import Predictor

# The log likelihood of each person, and its gradients in the kernel's u and z.
type _Terms = tuple[Array, Array, Array]


@cache
def _kernel(variant: Variant) -> Callable[..., tuple[Array, ...]]:
    parameters = [pt.tensor(shape=tuple(None for _ in range(ndim))) for ndim in PARAMETERS.values()]
    return cached_on_disk(FusedLikelihood(variant).make_node(*parameters))


class PersonLikelihood:
    """The likelihood of a design's answers, up to terms that are free of the persons' values."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._tiles = {
            part: lay_out(design, part, design.y, "float32")
            for part in design.parts
            if part.family.kernel
        }

    def __call__(self, inputs: Draws) -> tuple[Array, Array]:
        """For one draw of the inputs, give it with its gradients in theta and z, side by side."""
        structure = self.design.structure
        regrouped = [np.asarray(x, float, "C") for x in structure.kernel_inputs(NUMPY, inputs)]
        terms = [
            self._fused(part, inputs, regrouped)
            if part.family.kernel
            else self._plain(part, inputs, regrouped)
            for part in self.design.parts
        ]
        total, d_u, d_z = (sum(others, first) for first, *others in zip(*terms, strict=True))
        if structure.inner:
            d_z = d_u[:, structure.n_features - structure.ndim :]
        return total, np.hstack([d_u[:, : structure.n_traits], d_z])

    def _fused(self, part: Part, inputs: Draws, regrouped: list[Array]) -> _Terms:
        tiles = self._tiles[part]
        shift = np.empty(0)
        if (by_cell := self.design.structure.by_cell(NUMPY, inputs)) is not None:
            shift = by_cell.ravel()[tiles.cells(len(self.design.data.items))].astype(float)
        auxiliary = np.ascontiguousarray(part.auxiliary(NUMPY, inputs), float)
        run = _kernel(variant_for(self.design, part, inputs, by_person=True))
        total, *gradients = run(*regrouped, auxiliary, shift, *tiles)
        by_name = dict(zip(PARAMETERS, gradients, strict=True))
        return total, by_name["u"], by_name["z"]

    def _plain(self, part: Part, inputs: Draws, regrouped: list[Array]) -> _Terms:
        design = self.design
        gamma, _, u, v, z, w = regrouped
        predictor = Predictor(design, {name: x[None] for name, x in inputs.items()})
        total = np.zeros(len(u))
        d_u = np.zeros(u.shape)
        d_z = np.zeros(z.shape)
        for item in part.items.tolist():
            persons = design.person[design.cells_of(item)]
            y = design.y[design.cells_of(item)]
            eta = predictor.eta(item, persons)
            slope = predictor.slope(item, y, eta)[0, :, None]
            apart = z[persons] - w[item]
            distance = np.sqrt((apart**2).sum(axis=1, keepdims=True) + TINY)
            total[persons] += predictor.log_density(item, y, eta)[0]
            d_u[persons] += slope * v[item]
            d_z[persons] -= slope * gamma * apart / distance
        return total, d_u, d_z
