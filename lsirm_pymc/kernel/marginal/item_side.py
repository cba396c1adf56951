"""The predictor as a function of a person's latent vector x, for one draw of the items."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Functions, Tensor
from lsirm_pymc.kernel.design import Design

TRAIT_PRIOR = ("theta_mean", "sigma_theta", "trait_correlation")
INTEGRATED = ("theta", "z")


class ItemSide(NamedTuple):
    """All that a person's integral depends on, or else the gradient in it.

    In a cell, eta = beta_i + shift + x . slopes_i - gamma ||z - w_i||. `shift` is what covariates
    add to each cell, and is empty without them. `auxiliary` has the parameters of each family in
    the design. Made with `GRAPH`, it holds their graphs.
    """

    beta: Array
    shift: Array
    slopes: Array
    gamma: Array
    w: Array
    auxiliary: tuple[Array, ...]

    @property
    def arrays(self) -> tuple[Array, ...]:
        """Every array, with the families' last."""
        return (*self[:-1], *self.auxiliary)

    @property
    def size(self) -> int:
        """The length of x."""
        return self.slopes.shape[1] + self.w.shape[1]


def trait_prior(
    xp: Functions, design: Design, values: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """Give the traits' prior as theta_j = mean_j + root x_j, with the mean as person by trait."""
    n_traits = design.structure.n_traits
    shifted = np.ones(n_traits)
    if design.structure.has_general_trait:
        shifted[1:] = 0  # beside a general trait, the others are slopes on properties of items
    mean = values.get("theta_mean", np.zeros(len(design.data.persons)))[:, None] * shifted
    spread = values.get("sigma_theta", 1.0) * np.ones(n_traits)
    root: Tensor = np.eye(n_traits)
    if "trait_correlation" in values:
        root = xp.cholesky(values["trait_correlation"])
    return mean, spread[:, None] * root


def item_side(xp: Functions, design: Design, inputs: Mapping[str, Tensor]) -> ItemSide:
    """Write the predictor in terms of x, given one draw of all but the `INTEGRATED`."""
    structure = design.structure
    beta = inputs["beta"]
    mean, root = trait_prior(xp, design, inputs)
    theta = mean[:, 0] if structure.loadings is None else mean
    u, v = structure.features(xp, {**inputs, "theta": theta})

    shift = np.zeros(0)
    if inputs.keys() & {"theta_mean", "item_effects", "person_effects", "extra"}:
        shift = (u[xp.index(design.person)] * v[xp.index(design.item)]).sum(axis=1)
    if "extra" in inputs:
        shift = shift + inputs["extra"][xp.index(design.person), xp.index(design.item)]

    slopes = v[:, : structure.n_traits] @ root
    auxiliary = tuple(part.auxiliary(xp, inputs) for part in design.parts)
    gamma: Tensor = np.zeros(())
    w: Tensor = np.zeros((len(design.unit), 0))
    if structure.n_distance_axes:
        gamma = inputs["gamma"]
        w = inputs["w"]
    elif structure.ndim:
        slopes = xp.concatenate([slopes, inputs["gamma"] * inputs["w"]], axis=1)
    return ItemSide._make([beta, shift, slopes, gamma, w, auxiliary])
