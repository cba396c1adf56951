"""The linear predictor of every item response model.

In full, with the parts that a model lacks left out:

    eta_ji = alpha_i theta_j . loadings_i + theta_j . other_slopes_i + beta_i
             + person_covariates_j . item_effects_i + person_effects_j . item_covariates_i
             + answer_covariates_ji . answer_effects + extra_ji - gamma ||z_j - w_i||

With waves, j is one respondent at one wave, and eta gains repeat_sd repeat_raw_ri for respondent r.
If items differ between groups, group g has alpha_i alpha_ratio_ig, beta_i + beta_shift_ig and
w_i + w_shift_ig.

`Structure.eta` states it for PyMC's graph, for analysis and for simulation alike. `kernel_inputs`
regroups it for the compiled kernels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import TINY, Functions, Inputs, Tensor

type Persons = Array | slice
type Items = Array | int  # one for each of the persons, or one for all

# The predictor's inputs, as a posterior names them. With loadings, theta also has "trait".
INPUT_DIMS = {
    "theta": ("person",),
    "alpha": ("item",),
    "other_slopes": ("item", "trait"),
    "beta": ("item",),
    "gamma": (),
    "z": ("person", "axis"),
    "w": ("item", "axis"),
    "item_effects": ("item", "person_covariate"),
    "person_effects": ("person", "item_covariate"),
    "answer_effects": ("answer_covariate",),
    "extra": ("person", "item"),
    "repeat_sd": (),
    "repeat_raw": ("respondent", "item"),
    "alpha_ratio": ("item", "group"),
    "beta_shift": ("item", "group"),
    "w_shift": ("item", "group", "axis"),
}
PERSON_DIMS = {"person", "respondent"}
OF_PERSONS = tuple(name for name, dims in INPUT_DIMS.items() if PERSON_DIMS.intersection(dims))

TABLE_DIMS = {
    "loadings": ("item", "trait"),
    "person_covariates": ("person", "person_covariate"),
    "item_covariates": ("item", "item_covariate"),
    "answer_covariates": ("person", "item", "answer_covariate"),
    "group": ("person",),
    "wave": ("person",),
    "respondent": ("person",),
    "position_covariates": ("person", "position_covariate"),
}


class KernelInputs(NamedTuple):
    """The predictor as eta = beta_i + u_j . v_i - gamma ||z_j - w_i||, but for the `by_cell`."""

    gamma: Tensor
    beta: Tensor
    u: Tensor
    v: Tensor
    z: Tensor
    w: Tensor


@dataclass(frozen=True, eq=False)
class Structure:
    """What is fixed about a predictor. With `inner`, the map's term is + gamma z_j . w_i.

    `group`, `wave` and `respondent` number those of each row. Items that differ between groups have
    `n_versions` each.
    """

    ndim: int = 0
    inner: bool = False
    loadings: Array | None = None
    person_covariates: Array | None = None
    item_covariates: Array | None = None
    answer_covariates: Array | None = None
    group: Array | None = None
    wave: Array | None = None
    respondent: Array | None = None
    position_covariates: Array | None = None
    n_versions: int = 0

    def eta(self, xp: Functions, inputs: Inputs, person: Persons, item: Items) -> Tensor:
        """Compute the predictor in some cells. The inputs may have leading axes of draws."""
        items = np.atleast_1d(item)
        j = xp.index(person)
        i = xp.index(items)
        if self.loadings is None:
            trait = inputs["theta"][..., j]
        else:
            trait = xp.inner(inputs["theta"][..., j, :], self.loadings[items])
        if "alpha" in inputs:
            trait = inputs["alpha"][..., i] * trait
        if "other_slopes" in inputs:
            trait = trait + xp.inner(inputs["theta"][..., j, :], inputs["other_slopes"][..., i, :])
        if "alpha_ratio" in inputs:
            trait = trait * inputs["alpha_ratio"][..., i, self._group_of(xp, person)]
        eta = trait + inputs["beta"][..., i]

        if "beta_shift" in inputs:
            eta = eta + inputs["beta_shift"][..., i, self._group_of(xp, person)]
        if self.respondent is not None and "repeat_raw" in inputs:
            repeats = inputs["repeat_raw"][..., xp.index(self.respondent[person]), i]
            eta = eta + inputs["repeat_sd"][..., None] * repeats
        if self.person_covariates is not None:
            effects = inputs["item_effects"][..., i, :]
            eta = eta + xp.inner(effects, self.person_covariates[person])
        if self.item_covariates is not None:
            effects = inputs["person_effects"][..., j, :]
            eta = eta + xp.inner(effects, self.item_covariates[items])
        if self.answer_covariates is not None:
            effects = inputs["answer_effects"][..., None, :]
            eta = eta + xp.inner(effects, self.answer_covariates[person, item])
        if "extra" in inputs:
            eta = eta + inputs["extra"][..., j, xp.index(item)]

        if not self.ndim:
            return eta
        gamma = inputs["gamma"][..., None]
        if self.inner:
            w = self._item_positions(xp, inputs, person, item)
            return eta + gamma * xp.inner(inputs["z"][..., j, :], w)
        return eta - gamma * self.distance(xp, inputs, person, item)

    def _group_of(self, xp: Functions, person: Persons) -> Tensor:
        return xp.index(cast(Array, self.group)[person])

    def _item_positions(
        self, xp: Functions, inputs: Inputs, person: Persons, item: Items
    ) -> Tensor:
        """Give w in some cells, as each person's group has it."""
        i = xp.index(np.atleast_1d(item))
        if "w_shift" not in inputs:
            return inputs["w"][..., i, :]
        return inputs["w"][..., i, :] + inputs["w_shift"][..., i, self._group_of(xp, person), :]

    def distance(self, xp: Functions, inputs: Inputs, person: Persons, item: Items) -> Tensor:
        """Compute ||z - w|| in some cells."""
        j = xp.index(person)
        w = self._item_positions(xp, inputs, person, item)
        squares = (
            (inputs["z"][..., axis][..., j] - w[..., axis]) ** 2 for axis in range(self.ndim)
        )
        return xp.sqrt(sum(squares, TINY))

    def version(self, person: Array, item: Items) -> Items:
        """Number the versions of the items in some cells, group after group within each item."""
        if not self.n_versions:
            return item
        return item * self.n_versions + cast(Array, self.group)[person]

    def occasions(self, n_rows: int) -> tuple[Array, Array]:
        """Give each row's respondent and wave. Without waves, each is a respondent at wave 0."""
        if self.respondent is None or self.wave is None:
            return np.arange(n_rows), np.zeros(n_rows, int)
        return self.respondent, self.wave

    @property
    def classes(self) -> tuple[Array, ...]:
        """Each row's index into a table by group and wave, as far as there are those."""
        return tuple(index for index in (self.group, self.wave) if index is not None)

    @property
    def has_population(self) -> bool:
        """Whether the persons' prior depends on groups, waves or covariates of the position."""
        return bool(self.classes) or self.position_covariates is not None

    @property
    def tables(self) -> dict[str, Array]:
        """The fixed tables that this predictor has, by name."""
        tables = {name: getattr(self, name) for name in TABLE_DIMS}
        return {name: table for name, table in tables.items() if table is not None}

    @property
    def input_dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each input that a predictor can have."""
        if self.loadings is None:
            return dict(INPUT_DIMS)
        return INPUT_DIMS | {"theta": ("person", "trait")}

    @property
    def n_traits(self) -> int:
        """The number of traits."""
        return 1 if self.loadings is None else self.loadings.shape[1]

    @property
    def has_general_trait(self) -> bool:
        """Whether there are several traits, and every item loads fully on the first."""
        return self.loadings is not None and bool((self.loadings[:, 0] == 1).all())

    @property
    def abilities(self) -> Array:
        """Mark the traits that are an ability, and not a slope on a property of items."""
        if self.has_general_trait:
            return np.arange(self.n_traits) == 0
        return np.ones(self.n_traits, bool)

    @property
    def n_distance_axes(self) -> int:
        """The number of axes that enter through a distance."""
        return 0 if self.inner else self.ndim

    @property
    def n_features(self) -> int:
        """The length of the kernel's u and v."""
        covariates = (self.person_covariates, self.item_covariates)
        n_covariates = sum(table.shape[1] for table in covariates if table is not None)
        return self.n_traits + n_covariates + self.ndim - self.n_distance_axes

    def converted(self, convert: Callable[[Array], Tensor]) -> Self:
        """Apply a function to each table."""
        return replace(self, **{name: convert(x) for name, x in self.tables.items()})  # type: ignore[arg-type]

    def slopes(self, xp: Functions, inputs: Inputs) -> Tensor:
        """Give each item's slope on each trait, as (..., item, trait)."""
        slopes = inputs.get("alpha", xp.ones_like(inputs["beta"]))[..., None]
        if self.loadings is not None:
            slopes = slopes * self.loadings
        return slopes + inputs["other_slopes"] if "other_slopes" in inputs else slopes

    def by_cell(self, xp: Functions, inputs: Inputs) -> Tensor | None:
        """Sum one draw's terms that are no product of a person and an item, for all cells."""
        if self.answer_covariates is None:
            return inputs.get("extra")
        return xp.inner(inputs["answer_effects"], self.answer_covariates) + inputs.get("extra", 0)

    def features(self, xp: Functions, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Write all of one draw's products of persons and items as a single one, u_j . v_i."""
        theta = inputs["theta"][:, None] if self.loadings is None else inputs["theta"]
        pairs = [(theta, self.slopes(xp, inputs))]
        if self.person_covariates is not None:
            pairs.append((self.person_covariates, inputs["item_effects"]))
        if self.item_covariates is not None:
            pairs.append((inputs["person_effects"], self.item_covariates))
        if self.inner and "z" in inputs:
            pairs.append((inputs["z"], inputs["gamma"] * inputs["w"]))
        if len(pairs) == 1:
            return pairs[0]
        of_persons, of_items = zip(*pairs, strict=True)
        return xp.concatenate(of_persons, axis=1), xp.concatenate(of_items, axis=1)

    def kernel_inputs(self, xp: Functions, inputs: Inputs) -> KernelInputs:
        """Regroup one draw's inputs for the fused kernel."""
        u, v = self.features(xp, inputs)
        if not self.n_distance_axes:
            return KernelInputs(np.zeros(()), inputs["beta"], u, v, u[:, :0], v[:, :0])
        return KernelInputs(inputs["gamma"], inputs["beta"], u, v, inputs["z"], inputs["w"])
