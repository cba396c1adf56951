"""The accessor through which analysis reads a network model's fit."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from lsirm_pymc.results.posterior import Posterior
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.families.base import NUMPY
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.models.networks.description import NetworkDescription
from lsirm_pymc.models.networks.logits import TIE_DIMS, given_reverse, item_inputs, logits
from lsirm_pymc.inference.compile.networks import read_network
from lsirm_pymc.results.layout import read_responses, saved_text

type Array = np.ndarray

_AT_ONCE = 1_000_000  # numbers


def is_network_fit(idata: Any) -> bool:
    """Tell whether something is the fit of a network model."""
    made_here = isinstance(idata, xr.DataTree) and "lsirm" in idata.children
    return made_here and "name" in json.loads(saved_text(idata, "model"))


class NetworkFit(Posterior):
    """A network model's data, description and draws."""

    def __init__(self, idata: Any, mode: int | None = 0) -> None:
        super().__init__(idata, mode)
        self.description = NetworkDescription.from_json(saved_text(idata, "model"))
        self.has_ties = "network" in idata.children

    @cached_property
    def _network(self) -> tuple[Network, dict[str, Array]]:
        if not self.has_ties:
            raise ValueError(
                f"This is for models of ties between persons, and {self.description.name} has none."
            )
        return read_network(self.idata["network"])

    @property
    def network(self) -> Network:
        """The ties."""
        return self._network[0]

    @cached_property
    def responses(self) -> Responses:
        """The answers."""
        if "responses" not in self.idata.children:
            raise ValueError(
                f"This is for models with items, and {self.description.name} has none."
            )
        return read_responses(self.idata["responses"])

    @property
    def persons(self) -> Any:
        """Whichever of the ties and the answers holds the persons' ids and `person_info`."""
        return self.network if self.has_ties else self.responses

    def logits(self, most: int) -> Iterator[tuple[Array, dict[str, Array]]]:
        """Yield eta as (draw, person, person) and its inputs, a few of `most` draws at a time."""
        (network, covariates) = self._network
        description = self.description
        every = -(-self.stats["lp"][self.chains].size // most)
        size = 1 + _AT_ONCE // network.ties.size
        inputs = {name: self[name][::every] for name in TIE_DIMS if name in self}
        for first in range(0, len(next(iter(inputs.values()))), size):
            values = {name: x[first : first + size] for name, x in inputs.items()}
            yield logits(NUMPY, description.name, description.ndim, values, covariates), values

    def given_the_rest(self, most: int) -> Iterator[Array]:
        """Yield the logit of each tie, given all the others that are known."""
        reverse = self.network.ties.T
        for eta, values in self.logits(most):
            yield given_reverse(NUMPY, eta, values, np.nan_to_num(reverse), ~np.isnan(reverse))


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
    fit = NetworkFit(idata, None)
    if (items := fit.description.items) is None:
        raise ValueError(
            f"{fit.description.name} has no item response model. jlsm and network_sem do."
        )
    groups = {
        name: group.to_dataset() for name, group in idata.children.items() if name != "network"
    }
    posterior = groups["posterior"] if items.ndim else groups["posterior"].drop_vars("z")
    if fit.description.squared_responses:
        found = item_inputs(NUMPY, {str(name): x.values for name, x in posterior.items()})
        dims = {"theta": ("person",), "beta": ("item",), "gamma": ()}
        posterior = posterior.assign(
            {n: (("chain", "draw", *own), found[n]) for n, own in dims.items()}
        )
    texts = {"model": items.to_json(), "sampling": json.dumps(fit.record | {"altered": True})}
    groups["lsirm"] = xr.Dataset(
        {name: ((), np.array(text, object)) for name, text in texts.items()}
    )
    part = xr.DataTree.from_dict(groups | {"posterior": posterior})
    part.attrs = dict(idata.attrs)
    return part
