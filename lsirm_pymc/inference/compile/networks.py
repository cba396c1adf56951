"""What the sampler needs to know about network models, and the groups that hold their data."""

import json
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.inference.compile.target import Target, target_for
from lsirm_pymc.inference.mcmc.convergence import Geometry
from lsirm_pymc.kernel.structure import INPUT_DIMS, OF_PERSONS
from lsirm_pymc.models.networks.align import align
from lsirm_pymc.models.networks.description import NetworkDescription
from lsirm_pymc.models.networks.logits import TIE_DIMS
from lsirm_pymc.results.layout import (
    coordinate,
    info_from_json,
    info_to_json,
    write_design,
    write_responses,
)

type Array = np.ndarray

_GEOMETRIES = {
    "latent_projection": Geometry("z", "z", "", True, "person"),
    "bilinear": Geometry("z", "z", "", True, "person"),
    "ame": Geometry("u", "v", "", True, "person"),
    "blockmodel": Geometry("membership", "membership", "", True, "person"),
    "jlsm": Geometry("z", "w", "", False, "person"),
    "ggm": Geometry(),
    "ising": Geometry(),
}
_JUDGED = ("sender", "receiver", "sociality", "edge", "level", "precision")


def write_network(network: Network, covariates: dict[str, Array]) -> xr.Dataset:
    """Put a network and its pair covariates into a dataset of numbers and text."""
    about = {
        "directed": network.directed,
        "simulated": network.simulated,
        "covariates": list(covariates),
    }
    texts = {"about": json.dumps(about), "person_info": info_to_json(network.person_info)}
    tables = np.reshape(list(covariates.values()), (-1, *network.ties.shape))
    arrays: dict[str, Any] = {name: ((), np.array(text, object)) for name, text in texts.items()}
    arrays["ties"] = ("person", "to_person"), network.ties
    arrays |= {"covariates": (("covariate", "person", "to_person"), tables)} if covariates else {}
    return xr.Dataset(arrays, {"person": coordinate(network.persons)})


def read_network(saved: Any) -> tuple[Network, dict[str, Array]]:
    """Read what `write_network` wrote."""
    about = json.loads(saved["about"].values.item())
    persons = pd.Index(saved["person"].values, name="person")
    info = info_from_json(saved["person_info"].values.item(), persons)
    network = Network(
        persons, saved["ties"].values, about["directed"], info, simulated=about["simulated"]
    )
    return network, {
        name: saved["covariates"].values[k] for k, name in enumerate(about["covariates"])
    }


class NetworkTarget(Target):
    """The posterior of a network model."""

    description: NetworkDescription

    def __init__(self, model: pm.Model, **options: Any) -> None:
        super().__init__(model, **options)
        self._op = self.response.owner.op
        description = self.description
        self.geometry = _GEOMETRIES.get(description.name, Geometry("z", "z", "", False, "person"))
        self.input_dims = INPUT_DIMS | TIE_DIMS
        if isinstance(self._op.data, Network):
            self.inputs = self._op.named(self.response.owner.inputs)
        if description.items and not description.squared_responses:
            self.inputs |= model["y"].owner.op.named(model["y"].owner.inputs)
            self.input_dims["theta"] += ("trait",) * bool(description.items.traits)

    @cached_property
    def monitored(self) -> dict[str, Any]:
        named = {x.name: x for x in self.model.free_RVs + self.model.deterministics} | self.inputs
        of_items = [name for name in INPUT_DIMS if name not in (*OF_PERSONS, "w")]
        wanted = [*self.geometry[:2], *_JUDGED, *of_items]
        return self.population() | {name: named[name] for name in wanted if name in named}

    def align(self, run: Any, like: Any = None) -> bool:
        return self.description.name not in ("network_sem", "ggm", "ising")

    def relabelled(self, posterior: xr.Dataset, mode: Array) -> xr.Dataset:
        posterior = posterior.copy(deep=True)
        draws = {str(name): x.values for name, x in posterior.items()}
        new = align(draws, self.description, getattr(self._op.data, "directed", False), mode)
        return posterior.assign({name: (("chain", "draw", "axis"), x) for name, x in new.items()})

    def data_groups(self) -> dict[str, xr.Dataset]:
        data = self._op.data
        model = self.model
        if not isinstance(data, Network):
            return {"responses": write_responses(data)}
        ties = data.ties.copy()
        (a, b) = data.cells
        ties[a, b] = self.observed(self.response)
        ties[b, a] = ties[b, a] if data.directed else ties[a, b]
        groups = {"network": write_network(replace(data, ties=ties), self._op.covariates)}
        if self.description.items:
            groups |= write_design(
                model["y"].owner.op.design, self.observed(model["y"]), model.coords
            )
        return groups


target_for.register(NetworkDescription, lambda description: NetworkTarget)
