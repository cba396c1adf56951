"""The additive and multiplicative effects model, and the eigenmodel."""

from dataclasses import replace

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import Functions, Inputs, Tensor
from lsirm_pymc.core.declarations import Symmetry, declare, declare_prior
from lsirm_pymc.core.geometry import Geometry
from lsirm_pymc.core.priors import Priors, resolve_priors
from lsirm_pymc.core.scales import normal_text
from lsirm_pymc.data.networks.covariates import PairCovariates, pair_covariates
from lsirm_pymc.data.networks.network import NetworkSource
from lsirm_pymc.data.networks.reading import as_network
from lsirm_pymc.models.components.symmetries import Eigenvectors, Factorisation, Rotation
from lsirm_pymc.models.components.ties import (
    PairEffects,
    TieBuilding,
    TieComponent,
    TieTruth,
    add_positions,
    add_spread,
)
from lsirm_pymc.models.description import Source
from lsirm_pymc.models.forms import NetworkForm
from lsirm_pymc.models.networks.model import BY_DIRECTION, MapView, check_count
from lsirm_pymc.models.networks.ties import TieModel, inner_products


class SenderAndReceiverPositions(TieComponent):
    """Each person's position u as a sender and v as a receiver, and the reciprocity of ties."""

    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        priors = building.form.priors
        sd = add_spread("uv", priors)
        u = add_positions("u", sd)
        v = add_positions("v", sd)
        declare_prior(f"reciprocity ~ {normal_text((0, priors.effect))}")
        reciprocity = declare(pm.Normal("reciprocity", 0, priors.effect), "population")
        return {"u": u, "v": v, "reciprocity": reciprocity}

    def simulate(self, truth: TieTruth) -> None:
        shape = truth.n_persons, truth.form.ndim
        truth.take("v", truth.rng.normal(size=shape))
        truth.take("u", truth.rng.normal(size=shape))
        truth.take("reciprocity", 1.5)


class EigenPositions(TieComponent):
    """Standard normal positions v, and u = Lambda v for a diagonal Lambda of any signs."""

    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        effect = building.form.priors.effect
        v = add_positions("v", 1.0)
        declare_prior(f"the diagonal of Lambda ~ {normal_text((0, effect))}")
        diagonal = declare(pm.Normal("lambda_raw", 0, effect, dims="axis"), "latent")
        # Alignment puts the eigenvalues of u v' here.
        declare(pm.Deterministic("eigenvalue", 1.0 * diagonal, dims="axis"), "aligned")
        return {"v": v, "u": pm.Deterministic("u", v * diagonal, dims=("person", "axis"))}

    def simulate(self, truth: TieTruth) -> None:
        ndim = truth.form.ndim
        v = truth.take("v", truth.rng.normal(size=(truth.n_persons, ndim)))
        truth.take("u", v * (-1) ** np.arange(ndim))


class Ame(TieModel):
    """A person may be sought by one kind, and seek another."""

    name = "ame"
    title = "model of additive and multiplicative effects"
    source = Source(
        "Hoff, 2021",
        "Hoff, P. (2021). Additive and multiplicative effects network models. Statistical Science, "
        "36, 34-50.",
    )
    geometry = Geometry("u", "v", weight="", inner=True, noun="person")

    def components(self, form: NetworkForm) -> list[TieComponent]:
        return [PairEffects(), SenderAndReceiverPositions() if form.directed else EigenPositions()]

    def closeness(self, xp: Functions, inputs: Inputs, ndim: int) -> Tensor:
        return inner_products(inputs["u"], inputs["v"])

    def closeness_text(self, form: NetworkForm) -> str:
        return (
            "+ u_a . v_b + reciprocity x_ba" if form.directed else "+ u_a . v_b, with u = Lambda v"
        )

    def symmetries(self, form: NetworkForm) -> list[Symmetry]:
        if form.directed:
            return [Factorisation(), Rotation(guides=("v", "u"))]
        return [Eigenvectors()]

    def view(self, form: NetworkForm) -> MapView:
        if form.directed:
            return MapView("u", ("Persons stand at u, their place as senders.", BY_DIRECTION))
        return MapView("v", (BY_DIRECTION,), turnable=False)

    def simulated_form(self, form: NetworkForm, response: str) -> NetworkForm:
        return replace(form, person_effects=True)


def ame(
    network: NetworkSource,
    *,
    ndim: int = 2,
    covariates: PairCovariates = None,
    priors: Priors | None = None,
) -> pm.Model:
    r"""Build the additive and multiplicative effects model, with reciprocity.

    .. math:: \operatorname{logit} P(x_{ab} = 1 \mid x_{ba})
        = c + b' h_{ab} + s_a + r_b + u_a' v_b + \rho x_{ba}

    Without direction this is the eigenmodel: :math:`u = \Lambda v` for a diagonal
    :math:`\Lambda` of any signs, s and r are one sociality effect, and there is no :math:`\rho`.

    Parameters
    ----------
    network, ndim, covariates, priors
        As for `latent_distance`.

    Returns
    -------
    pymc.Model
    """
    network = as_network(network)
    ndim = check_count("ndim", ndim)
    form = NetworkForm(resolve_priors(priors), ndim, network.directed, person_effects=True)
    return Ame().build(network, pair_covariates(network, covariates), form)
