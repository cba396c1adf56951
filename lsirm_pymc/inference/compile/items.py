"""What the sampler needs to know about item response models in particular."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from lsirm_pymc.inference.compile.target import INTERPRETED, Target, target_for
from lsirm_pymc.inference.mcmc.store import Run
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.structure import INPUT_DIMS, OF_PERSONS
from lsirm_pymc.models.description import Description
from lsirm_pymc.models.irt.build import build
from lsirm_pymc.models.procrustes import best_rotation, rotate, rotation_is_free, rotations
from lsirm_pymc.results.layout import write_design

type Array = np.ndarray


class ItemTarget(Target):
    """The posterior of an item response model."""

    description: Description
    thinned_dim = "person"

    def __init__(self, model: pm.Model, *arguments: Any, **options: Any) -> None:
        super().__init__(model, *arguments, **options)
        op = self.response.owner.op
        self.design: Design = op.design
        self.y = self.observed(self.response)
        self.inputs = op.named(self.response.owner.inputs)
        self.input_dims = dict(INPUT_DIMS)
        if self.design.structure.loadings is not None:
            self.input_dims["theta"] += ("trait",)
        self.spike_slab = self.description.gamma == "spike_slab" and "gamma" in self.shapes
        persons, items = self.design.data.shape
        tables = self.design.structure.loadings, self.design.structure.item_covariates
        derived = sum(x.shape[1] for x in tables if x is not None)
        derived += "theta_mean" in model.named_vars
        self.stored_size += persons * (derived + items * ("extra" in self.inputs))

    @property
    def altered(self) -> bool:
        fixed = self.inputs.get("gamma") in self.model.data_vars
        moved = fixed and self.inputs["gamma"].eval(mode=INTERPRETED) != self.description.gamma
        return bool(moved) or self.description.extra or super().altered

    @cached_property
    def monitored(self) -> dict[str, Any]:
        of_items = {name: x for name, x in self.inputs.items() if name not in OF_PERSONS}
        return self.population() | of_items

    @property
    def fitted_to(self) -> Array:
        """The responses that enter the posterior; NaN where one is left out."""
        return self.y if self.responses is None else self.responses

    def part(self, persons: int, rng: np.random.Generator) -> "ItemTarget | None":
        if self.altered or self.description.formula:
            return None
        data = self.design.data
        chosen = np.sort(rng.choice(len(data.persons), persons, replace=False))
        return ItemTarget(build(data.of_persons(chosen), self.description), backend=self.backend)

    def align(self, run: Run, like: Run | None = None) -> bool:
        if not rotation_is_free(self, run.whole[0, -1].astype(float)):
            return False
        w = self.view(run.draws, "w")
        z = self.view(run.whole, "z")
        turns = rotations([w] if run.split else [z, w], run.mode)
        if like is not None:
            mean = np.einsum("csia,csab->ib", w, turns, optimize=True)
            turns = turns @ best_rotation(mean.T @ self.view(like.draws, "w").mean(axis=(0, 1)))
        rotate(w, turns)
        for x in (z, self.view(run.whole, "w")) if run.split else (z,):
            rotate(x, turns[:, :: run.every])
        return True

    def data_groups(self) -> dict[str, xr.Dataset]:
        return write_design(self.design, self.y, self.model.coords)


target_for.register(Description, lambda description: ItemTarget)
