"""The predictor as a function of a person's latent vector x, for one draw of the items."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lsirm_pymc.families.base import Tensor
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.structure import INPUT_DIMS

TRAIT_PRIOR = ("theta_mean", "sigma_theta", "trait_correlation")
ITEM_SIDE = (*(name for name in INPUT_DIMS if name not in ("theta", "z")), *TRAIT_PRIOR)


class ItemSide(NamedTuple):
    """All that a person's integral depends on, or else the gradient in it.

    In a cell, eta = beta_i + shift + x . slopes_i - gamma ||z - w_i||. `shift` is what covariates
    add to each cell, and is empty without them. `own` has the parameters of each family in the
    design.
    """

    beta: Tensor
    shift: Tensor
    slopes: Tensor
    gamma: Tensor
    w: Tensor
    own: tuple[Tensor, ...]

    @property
    def arrays(self) -> tuple[Tensor, ...]:
        """Every array, with the families' last."""
        return (*self[:-1], *self.own)

    @property
    def size(self) -> int:
        """The length of x."""
        return self.slopes.shape[1] + self.w.shape[1]


def trait_prior(xp: Any, design: Design, values: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Give the traits' prior as theta_j = mean_j + root x_j, with the mean as person by trait."""
    n_traits = design.structure.n_traits
    shifted = np.ones(n_traits)
    if design.structure.has_general_trait:
        shifted[1:] = 0  # beside a general trait, the others are slopes on properties of items
    mean = values.get("theta_mean", np.zeros(len(design.data.persons)))[:, None] * shifted
    spread = values.get("sigma_theta", 1.0) * np.ones(n_traits)
    root = np.eye(n_traits)
    if "trait_correlation" in values:
        root = xp.cholesky(values["trait_correlation"])
    return mean, spread[:, None] * root


def item_side(xp: Any, design: Design, inputs: Mapping[str, Tensor]) -> ItemSide:
    """Write the predictor in terms of x, given one draw of the variables in `ITEM_SIDE`."""
    structure = design.structure
    beta = inputs["beta"]
    mean, root = trait_prior(xp, design, inputs)
    theta = mean[:, 0] if structure.loadings is None else mean
    u, v = structure.features(xp, {**inputs, "theta": theta})

    shift = np.zeros(0)
    if inputs.keys() & {"theta_mean", "item_effects", "person_effects", "extra"}:
        shift = (u[design.person] * v[design.item]).sum(axis=1)
    if "extra" in inputs:
        shift = shift + inputs["extra"][design.person, design.item]

    slopes = v[:, : structure.n_traits] @ root
    own = tuple(part.parameters(xp, inputs) for part in design.parts)
    if "w" in inputs and not structure.inner:
        return ItemSide(beta, shift, slopes, inputs["gamma"], inputs["w"], own)
    if "w" in inputs:
        slopes = xp.concatenate([slopes, inputs["gamma"] * inputs["w"]], axis=1)
    return ItemSide(beta, shift, slopes, np.zeros(()), np.zeros((len(design.unit), 0)), own)
