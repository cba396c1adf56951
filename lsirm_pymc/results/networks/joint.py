"""`response_part`: the answers' side of a joint model, as a fit of its own."""

from dataclasses import replace

import xarray as xr

from lsirm_pymc.core.arrays import NUMPY
from lsirm_pymc.kernel.structure import INPUT_DIMS
from lsirm_pymc.models.networks.jlsm import as_inner_product
from lsirm_pymc.models.registry import item_model
from lsirm_pymc.results.saved import as_fit, saved_description, saved_record


def response_part(idata: xr.DataTree) -> xr.DataTree:
    """Take the item response side of a `jlsm` or `network_sem` fit, as a fit of its own.

    Every function for item response fits then works on it. Its draws still owe much to the ties.
    Squared distance appears there as an inner product, with the squares in theta and beta.

    Parameters
    ----------
    idata : DataTree

    Returns
    -------
    DataTree
    """
    joint = saved_description(idata)
    form = joint.items
    if form is None or joint.network is None:
        raise ValueError(
            f"response_part takes a fit of jlsm or network_sem, and not of {joint.name}."
        )
    groups = {name: group.to_dataset() for name, group in idata.children.items()}
    del groups["network"]
    posterior = groups["posterior"]
    roles = joint.roles
    if not form.ndim:
        posterior = posterior.drop_vars("z")
    if joint.network.squared_responses:
        inputs = as_inner_product(NUMPY, {str(name): x.values for name, x in posterior.items()})
        for name in ("theta", "beta", "gamma"):
            posterior[name] = ("chain", "draw", *INPUT_DIMS[name]), inputs[name]
        roles = roles | {"gamma": "population"}

    model = item_model(str(joint.network.response))
    possible = [*INPUT_DIMS, *(name for family in form.item_families() for name in family.dims)]
    description = replace(
        model.as_part_of(joint, form),
        inputs=tuple(name for name in dict.fromkeys(possible) if name in posterior),
        roles=roles,
    )
    return as_fit(groups | {"posterior": posterior}, description, saved_record(idata))
