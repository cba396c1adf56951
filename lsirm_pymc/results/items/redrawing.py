"""Draws of persons who were integrated out, made when an analysis needs them."""

from collections.abc import Iterator
from copy import copy

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.core.trait_shape import shaped
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.item_side import ItemSide, item_side, trait_prior
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.kernel.marginal.nodes import nodes_for
from lsirm_pymc.models.formula.person_terms import effects_on_persons
from lsirm_pymc.models.formula.terms import Terms
from lsirm_pymc.pools import on_threads
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.results.layout import coordinate

_AT_ONCE = 10_000  # persons


def _latent(design: Design, draws: Draws, arrangements: Array, rng: np.random.Generator) -> Array:
    """Draw each person's latent vector once for each draw of the items."""
    likelihood = MarginalLikelihood.of_design(design, design.y)

    def side(number: int) -> ItemSide:
        return item_side(NUMPY, design, {name: x[number] for name, x in draws.items()})

    count = nodes_for(side(0).size)
    proposals = {
        mode: likelihood.proposals(side(number), 4 * count, rng)
        for mode, number in zip(*np.unique(arrangements, return_index=True), strict=True)
    }

    def draw(number: int, own_rng: np.random.Generator) -> Array:
        nodes = proposals[arrangements[number]].nodes(count, own_rng)
        return likelihood.draw(side(number), nodes, own_rng)

    with threadpool_limits(1):
        return np.array(on_threads(draw, range(len(arrangements)), rng.spawn(len(arrangements))))


def with_drawn_persons[F: ItemPosterior](
    fit: F, rows: Array, most: int, rng: np.random.Generator
) -> F:
    """Keep the persons at these increasing positions, and give them about `most` draws."""
    form = fit.form
    data = fit.data.of_persons(rows)
    terms = Terms(fit.data, form, data)
    structure = terms.structure(form.ndim, form.inner)
    design = Design(data, fit.design.families, structure, (fit.design.centre, fit.design.unit))
    of_persons = effects_on_persons(terms, lambda name: fit.joint(most, [name])[name])
    draws = fit.joint(most) | fit.trait_prior(most, "Drawing persons") | of_persons
    x = _latent(design, draws, fit.arrangements(most), rng)

    theta = np.empty((*x.shape[:2], structure.n_traits))
    for number, standard in enumerate(x[..., : structure.n_traits]):
        draw = {name: values[number] for name, values in draws.items()}
        if "trait_shape" in draw:
            standard = shaped(standard, draw["trait_shape"])
        mean, root = trait_prior(NUMPY, design, draw)
        theta[number] = mean + standard @ root.T
    of_persons["theta"] = theta[..., 0] if structure.loadings is None else theta
    if form.ndim:
        of_persons["z"] = x[..., structure.n_traits :]

    labels = fit.thinned(most)
    dims = design.input_dims | {"theta_mean": ("person",)}
    variables = {
        name: (("chain", "draw", *dims[name]), values.reshape(-1, len(labels), *values.shape[1:]))
        for name, values in of_persons.items()
    }
    some = copy(fit)
    vars(some).pop("placed_persons", None)
    some.summarised = False
    some.design = design
    coords = {"chain": fit.chains, "draw": labels, "person": coordinate(data.persons)}
    some.person_group = xr.Dataset(variables, coords)
    return some


def with_person_draws[F: ItemPosterior](
    fit: F, persons: int, most: int, rng: np.random.Generator
) -> F:
    """Give a fit that has draws of persons as it is, and draw so many random ones for another."""
    if not fit.summarised:
        return fit
    rows = np.sort(rng.permutation(fit.placed_persons)[:persons])
    return with_drawn_persons(fit, rows, most, rng)


def in_stretches[F: ItemPosterior](fit: F, most: int, rng: np.random.Generator) -> Iterator[F]:
    """Go through a fit's persons in their order, with draws of each."""
    if not fit.summarised:
        yield fit
        return
    if fit.everyone is not None:
        raise ValueError(
            "This fit was read in parts, and holds the answers of only some persons. See "
            "person_table, or pass the persons of interest to score."
        )
    n_persons = len(fit.data.persons)
    for first in range(0, n_persons, _AT_ONCE):
        yield with_drawn_persons(fit, np.arange(first, min(first + _AT_ONCE, n_persons)), most, rng)


def person_draws(idata: xr.DataTree, mode: int = 0) -> xr.Dataset:
    """Return the draws of `theta` and `z`, wherever the fit keeps them.

    If the persons were integrated out, each is drawn anew for about 100 of the items' draws.

    Parameters
    ----------
    idata : DataTree
    mode : int
        The mode of the map to read, counted as in `modes`; 0 is the heaviest.

    Returns
    -------
    xarray.Dataset
    """
    fit = ItemPosterior(idata, mode)
    names = [name for name in ("theta", "z") if name in fit.description.inputs]
    if not fit.summarised:
        return fit.person_group[names].isel(chain=fit.chains)
    stretches = in_stretches(fit, 100, np.random.default_rng(0))
    draws = xr.concat([some.person_group[names].astype("float32") for some in stretches], "person")
    labelled = {
        dim: idata["posterior"][dim]
        for dim in ("axis", "trait")
        if dim in idata["posterior"].coords
    }
    return draws.assign_coords(labelled)
