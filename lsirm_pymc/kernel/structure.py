"""What is fixed about a predictor: which traits each item draws on, and the covariates.

In full, with the parts that a model lacks left out:

    eta_ji = alpha_i theta_j . loadings_i + beta_i
             + person_covariates_j . item_effects_i + person_effects_j . item_covariates_i
             + extra_ji - gamma ||z_j - w_i||
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from lsirm_pymc.families.base import Tensor

# The predictor's inputs, as a posterior names them. With loadings, theta also has "trait".
INPUT_DIMS = {
    "theta": ("person",),
    "alpha": ("item",),
    "beta": ("item",),
    "threshold": ("cut",),
    "sigma": ("continuous_item",),
    "guessing": ("item",),
    "ceiling": ("item",),
    "gamma": (),
    "z": ("person", "axis"),
    "w": ("item", "axis"),
    "item_effects": ("item", "person_covariate"),
    "person_effects": ("person", "item_covariate"),
    "extra": ("person", "item"),
}
OF_PERSONS = tuple(name for name, dims in INPUT_DIMS.items() if "person" in dims)

TABLE_DIMS = {
    "loadings": ("item", "trait"),
    "person_covariates": ("person", "person_covariate"),
    "item_covariates": ("item", "item_covariate"),
}


@dataclass(frozen=True, eq=False)
class Structure:
    """The fixed tables of a predictor. With `inner`, the map's term is + gamma z_j . w_i."""

    loadings: Any = None
    person_covariates: Any = None
    item_covariates: Any = None
    inner: bool = False

    @property
    def tables(self) -> dict[str, Any]:
        """The tables that this predictor has, by name."""
        return {name: x for name in TABLE_DIMS if (x := getattr(self, name)) is not None}

    @property
    def n_traits(self) -> int:
        """The number of traits."""
        return 1 if self.loadings is None else self.loadings.shape[1]

    @property
    def has_general_trait(self) -> bool:
        """Whether there are several traits, and every item loads fully on the first."""
        return self.loadings is not None and bool((self.loadings[:, 0] == 1).all())

    def converted(self, convert: Callable[[Any], Any]) -> Self:
        """Apply a function to each table."""
        return replace(self, **{name: convert(x) for name, x in self.tables.items()})

    def sizes(self, ndim: int) -> tuple[int, int]:
        """Count the columns of `features`, and the axes that enter through a distance."""
        columns = sum(x.shape[1] for x in self.tables.values()) + (self.loadings is None)
        return (columns + ndim, 0) if self.inner else (columns, ndim)

    def features(self, xp: Any, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Write all of one draw's products of persons and items as a single one, u_j . v_i."""
        slope = inputs.get("alpha", xp.ones_like(inputs["beta"]))[:, None]
        if self.loadings is None:
            pairs = [(inputs["theta"][:, None], slope)]
        else:
            pairs = [(inputs["theta"], slope * self.loadings)]
        if self.person_covariates is not None:
            pairs.append((self.person_covariates, inputs["item_effects"]))
        if self.item_covariates is not None:
            pairs.append((inputs["person_effects"], self.item_covariates))
        if self.inner and "z" in inputs:
            pairs.append((inputs["z"], inputs["gamma"] * inputs["w"]))
        if len(pairs) == 1:
            return pairs[0]
        u, v = (xp.concatenate(side, axis=1) for side in zip(*pairs, strict=True))
        return u, v

    def kernel_inputs(self, xp: Any, inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        """Give the kernel's gamma, beta, u, v, z and w."""
        u, v = self.features(xp, inputs)
        if self.inner or "z" not in inputs:
            return 0.0, inputs["beta"], u, v, u[:, :0], v[:, :0]
        return inputs["gamma"], inputs["beta"], u, v, inputs["z"], inputs["w"]
