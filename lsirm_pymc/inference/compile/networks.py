"""What the sampler needs to know about network models in particular: where their data lie."""

from dataclasses import replace
from typing import cast

import xarray as xr

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.models.networks.ties import TieLikelihood
from lsirm_pymc.results.layout import write_design, write_network, write_responses


class AnswerNetworkTarget(Target):
    """The posterior of a model that makes a network of the answers."""

    def data_groups(self) -> dict[str, xr.Dataset]:
        return {"responses": write_responses(cast(Responses, self.blueprint.data))}


class TieTarget(Target):
    """The posterior of a model of ties."""

    def data_groups(self) -> dict[str, xr.Dataset]:
        likelihood: TieLikelihood = self.response.owner.op.likelihood
        network = likelihood.network
        ties = network.ties.copy()
        a, b = network.cells
        ties[a, b] = self.y
        if not network.directed:
            ties[b, a] = self.y
        groups = {"network": write_network(replace(network, ties=ties), likelihood.covariates)}
        if self.blueprint.description.items:
            answers = self.model["y"]
            design = answers.owner.op.likelihood.design
            groups |= write_design(design, self.observed(answers), self.model.coords)
        return groups
