"""`align`: one orientation for all draws of a map that PyMC's own sampler made."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from lsirm_pymc.core.procrustes import rotations
from lsirm_pymc.errors import listing
from lsirm_pymc.results.layout import aligned_draws, group_of, persons_group


def align(
    idata: xr.DataTree, var_names: Sequence[str] = ("z", "w"), *, centre: bool = False
) -> xr.DataTree:
    """Rotate or reflect each draw of a map towards the draws' mean, by Procrustes.

    No distance among the points of `var_names` changes, so name all that share the map. `fit` does
    this by itself; `align` is for the result of `pymc.sample`.

    Parameters
    ----------
    idata : DataTree
    var_names : sequence of str
        The variables that hold points, with the map's axes last. All get the same rotation. If
        positions are computed from other variables, as in ``z = sd * z_raw``, name those too, or
        PyMC's predictive sampling would mix turned and unturned points.
    centre : bool
        First shift the mean of the first variable to the origin, for a model whose priors do not
        hold the map in place.

    Returns
    -------
    DataTree
        A copy, in the principal axes of the last variable.

    Examples
    --------
    >>> aligned = lp.align(pm.sample(model=model))
    >>> aligned["posterior"]["w"].mean(["chain", "draw"])
    """
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("align takes the result of pm.sample, which has a group 'posterior'.")
    if "lsirm_format" in idata.attrs:
        aligned = idata.copy()  # `fit` has aligned each of its modes, if only in copies
        for group in {"posterior", persons_group("posterior")} & set(idata.children):
            aligned[group] = aligned_draws(idata, group)
        return aligned
    posterior = group_of(idata, "posterior")
    names = [var_names] if isinstance(var_names, str) else list(dict.fromkeys(var_names))
    if absent := [name for name in names if name not in posterior]:
        raise ValueError(
            f"The posterior has no {listing(absent)}; it has {listing(posterior, 20)}. Name the "
            "positions with var_names=, and keep computed ones with pm.Deterministic."
        )
    shapes = {name: posterior[name].shape[2:] for name in names}
    if {len(shape) for shape in shapes.values()} != {2} or len({x[1] for x in shapes.values()}) > 1:
        raise ValueError(
            f"Each of var_names must be points by axes, with the same axes. "
            f"The shapes are {shapes}."
        )

    sets = [posterior[name].values.astype(float) for name in names]
    if centre:
        middle = sets[0].mean(axis=2, keepdims=True)
        sets = [points - middle for points in sets]
    turns = rotations(sets, mode=np.zeros(posterior.sizes["chain"], int))
    aligned = idata.copy()
    for name, points in zip(names, sets, strict=True):
        aligned["posterior"][name] = posterior[name].copy(data=points @ turns)
    return aligned
