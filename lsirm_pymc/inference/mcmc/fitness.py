"""Telling a far worse arrangement, for models whose modes cannot be weighed."""

from functools import cache

import numpy as np

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.mcmc.arrangements import Fitness
from lsirm_pymc.kernel.marginal.item_side import INTEGRATED, item_side
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.kernel.marginal.quadrature import evenly_spaced
from lsirm_pymc.kernel.structure import Structure

_NODES = 128
_MOST_PERSONS = 5000


def _standardised(inputs: Draws, structure: Structure) -> dict[str, Array]:
    """Write one draw in terms of a normal that matches its own persons, whatever their prior."""
    z = inputs["z"]
    spread = np.sqrt(z.var(axis=0).mean())
    of_items = {name: value for name, value in inputs.items() if name not in INTEGRATED}
    of_items["gamma"] = inputs["gamma"] * spread
    if not structure.inner:
        of_items["w"] = (inputs["w"] - z.mean(axis=0)) / spread
    theta = inputs["theta"].reshape(len(z), -1)
    of_items["theta_mean"] = np.full(len(z), theta[:, 0].mean())
    of_items["sigma_theta"] = theta.std(axis=0)
    if theta.shape[1] > 1:
        of_items["trait_correlation"] = np.corrcoef(theta.T)
    return of_items


def _with_persons_integrated_out(target: ItemTarget) -> Fitness:
    design = target.design
    n_persons = len(design.data.persons)

    @cache
    def likelihood() -> MarginalLikelihood:
        some = evenly_spaced(n_persons, min(n_persons, _MOST_PERSONS))
        return MarginalLikelihood.of_design(design, target.fitted_to, some)

    def score(vector: Array, rng: np.random.Generator) -> float:
        inputs = target.at(vector.astype(float), target.inputs)
        side = item_side(NUMPY, design, _standardised(inputs, design.structure))
        nodes = likelihood().proposals(side, _NODES, rng).nodes(2 * _NODES, rng)
        return float(likelihood().by_person(side, nodes).sum())

    return Fitness(score, margin=30.0)


def fitness_of(target: Target) -> Fitness:
    """Choose how to score an arrangement."""
    if isinstance(target, ItemTarget) and target.form.ndim:
        # The joint density would favour arrangements that pin the persons down.
        return _with_persons_integrated_out(target)
    return Fitness(lambda vector, rng: target.density(vector)[0], margin=15.0)
