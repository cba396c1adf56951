"""The observed variables of network models: PyMC distributions that carry their description."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob

from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.families.base import GRAPH, Tensor
from lsirm_pymc.models.description import variables_of
from lsirm_pymc.models.networks.description import NetworkDescription
from lsirm_pymc.models.networks.logits import (
    Values,
    block_chances,
    draw_ties,
    given_reverse,
    logits,
)


class NetworkData(SymbolicRandomVariable):
    """Observations with a density and a way to draw them, both functions of named inputs."""

    name = "network_data"
    default_output = 1
    _print_name = ("NetworkData", "\\operatorname{NetworkData}")
    description: NetworkDescription
    data: Any
    covariates: Mapping[str, np.ndarray]
    input_names: tuple[str, ...]
    observed: np.ndarray
    log_density: Callable[[Tensor, Values], Tensor]

    def named(self, inputs: Any) -> dict[str, Tensor]:
        """Name the inputs of a node, leaving out the first, which is the random generator."""
        return dict(zip(self.input_names, inputs[1:], strict=True))


@_logprob.register(NetworkData)
def _log_density(op: NetworkData, values: Any, *inputs: Tensor, **kwargs: Any) -> Tensor:
    return op.log_density(values[0], op.named(inputs))


@_support_point.register(NetworkData)
def _start(op: NetworkData, variable: Tensor, *inputs: Tensor) -> Tensor:
    return pt.as_tensor(op.observed)


def observe_data(
    name: str,
    dim: str,
    observed: np.ndarray,
    inputs: Values,
    draw: Callable[[Tensor, Values], Tensor],
    noise: tuple[int, ...],
    description: NetworkDescription,
    log_density: Callable[[Tensor, Values], Tensor],
    data: Any,
    covariates: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Add observations to the model in context. `draw` takes uniforms of the shape `noise`."""
    model = pm.modelcontext(None)
    rng = pt.random.shared_rng(seed=None)
    inner_rng = rng.type()
    inner = {key: value.type() for key, value in inputs.items()}
    next_rng, u = pt.random.uniform(size=noise, rng=inner_rng, return_next_rng=True)
    drawn = pt.specify_shape(draw(u, inner).astype(observed.dtype.name), observed.shape)
    op = NetworkData(inputs=[inner_rng, *inner.values()], outputs=[next_rng, drawn], ndim_supp=0)
    op.input_names = tuple(inputs)
    op.observed = observed
    op.log_density = log_density
    op.data = data
    op.covariates = covariates or {}
    op.description = replace(description, variables=variables_of(model))
    model.add_coord(dim, length=len(observed))
    model.register_rv(op(rng, *inputs.values()), name, observed=observed, dims=(dim,))


def observe_ties(
    network: Network,
    covariates: Mapping[str, np.ndarray],
    description: NetworkDescription,
    inputs: Values,
) -> None:
    """Add the known ties, as `x`."""
    cells = network.cells
    n = len(network.persons)
    # Of a pair's two ties, the one below the diagonal is taken given the other.
    second = np.tri(n, k=-1, dtype=bool) & ~np.isnan(network.ties.T)

    def eta(values: Values) -> Tensor:
        return logits(GRAPH, description.name, description.ndim, values, covariates)

    def log_density(x: Tensor, values: Values) -> Tensor:
        if "membership" in values:  # a round trip through the logit would treble the time
            return pt.log(1 - x + (2 * x - 1) * block_chances(values)[cells])
        reverse = pt.as_tensor(np.zeros((n, n)))[cells[::-1]].set(x)  # folds to a constant
        return -pt.softplus(
            (1.0 - 2.0 * x) * given_reverse(GRAPH, eta(values), values, reverse, second)[cells]
        )

    def draw(u: Tensor, values: Values) -> Tensor:
        return draw_ties(GRAPH, eta(values), values, u, n)[cells]

    observed = network.ties[cells].astype("int64")
    observe_data(
        "x", "tie", observed, inputs, draw, (n, n), description, log_density, network, covariates
    )
