"""Each person's log likelihood, with its gradient in that person's traits and position."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple, cast

import numpy as np
import pytensor.tensor as pt

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import NUMPY, TINY
from lsirm_pymc.families.base import Part
from lsirm_pymc.internals.numba_ops import cached_on_disk
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.fused.op import PARAMETERS, FusedLikelihood, variant_for
from lsirm_pymc.kernel.fused.shifts import Shifts, is_shifted
from lsirm_pymc.kernel.fused.sweep import Variant
from lsirm_pymc.kernel.fused.tiles import lay_out
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.kernel.versions import versions_of


class _Terms(NamedTuple):
    """Each row's log likelihood, with its gradients in the kernel's u and z.

    That in any lasting effects is by respondent and item.
    """

    total: Array
    d_u: Array
    d_z: Array
    d_repeats: Array


@cache
def _kernel(variant: Variant) -> Callable[..., tuple[Array, ...]]:
    parameters = [pt.tensor(shape=tuple(None for _ in range(ndim))) for ndim in PARAMETERS.values()]
    return cached_on_disk(FusedLikelihood(variant).make_node(*parameters))


class PersonLikelihood:
    """The likelihood of a design's answers, up to terms that are free of the persons' values."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._versions = versions = versions_of(design)
        self._tiles = {
            part: lay_out(versions.design, of_versions, versions.answers(design.y), "float32")
            for part, of_versions in zip(design.parts, versions.design.parts, strict=True)
            if part.family.kernel
        }

    @cached_property
    def _shifts(self) -> dict[Part, Shifts]:
        return {part: Shifts.of(self.design, tiles) for part, tiles in self._tiles.items()}

    def __call__(self, inputs: Draws) -> tuple[Array, Array, Array]:
        """For one draw of the inputs, give it by row with two gradients.

        The first is in theta and z, side by side, and the second in any ``repeat_raw``.
        """
        structure = self._versions.design.structure
        of_versions = structure.kernel_inputs(NUMPY, self._versions.inputs(inputs))
        regrouped = [np.asarray(x, float, "C") for x in of_versions]
        terms = [
            self._fused(part, inputs, regrouped)
            if part.family.kernel
            else self._plain(part, inputs, regrouped)
            for part in self.design.parts
        ]
        total, d_u, d_z, d_repeats = (
            sum(others, first) for first, *others in zip(*terms, strict=True)
        )
        if structure.inner:
            d_z = d_u[:, structure.n_features - structure.ndim :]
        of_rows = np.hstack([d_u[:, : structure.n_traits], d_z])
        return total, of_rows, inputs.get("repeat_sd", 0) * d_repeats

    def _fused(self, part: Part, inputs: Draws, regrouped: list[Array]) -> _Terms:
        tiles = self._tiles[part]
        shift = np.empty(0)
        if is_shifted(inputs):
            by_cell = self.design.structure.by_cell(NUMPY, inputs)
            shift = np.asarray(self._shifts[part].values(by_cell, inputs), float)
        auxiliary = np.ascontiguousarray(self._versions.auxiliary(NUMPY, part, inputs), float)
        run = _kernel(variant_for(self.design, part, inputs, by_person=True))
        total, *gradients = run(*regrouped, auxiliary, shift, *tiles)
        by_name = dict(zip(PARAMETERS, gradients, strict=True))
        d_repeats: Array = np.zeros(0)
        if (repeats := inputs.get("repeat_raw")) is not None:
            d_repeats = np.bincount(self._shifts[part].pair, by_name["shift"], repeats.size)
            d_repeats = d_repeats.reshape(repeats.shape)
        return _Terms(total, by_name["u"], by_name["z"], d_repeats)

    def _plain(self, part: Part, inputs: Draws, regrouped: list[Array]) -> _Terms:
        design = self.design
        structure = design.structure
        gamma, _, u, v, z, w = regrouped
        predictor = Predictor(design, {name: x[None] for name, x in inputs.items()})
        total = np.zeros(len(u))
        d_u = np.zeros(u.shape)
        d_z = np.zeros(z.shape)
        d_repeats = np.zeros_like(inputs.get("repeat_raw", np.zeros(0)))
        for item in part.items.tolist():
            persons = design.person[design.cells_of(item)]
            y = design.y[design.cells_of(item)]
            eta = predictor.eta(item, persons)
            slope = predictor.slope(item, y, eta)[0, :, None]
            version = structure.version(persons, item)
            apart = z[persons] - w[version]
            distance = np.sqrt((apart**2).sum(axis=1, keepdims=True) + TINY)
            total[persons] += predictor.log_density(item, y, eta)[0]
            d_u[persons] += slope * v[version]
            d_z[persons] -= slope * gamma * apart / distance
            if d_repeats.size:
                np.add.at(
                    d_repeats[:, item], cast(Array, structure.respondent)[persons], slope[:, 0]
                )
        return _Terms(total, d_u, d_z, d_repeats)
