"""The joint latent space model, in which one position explains ties and answers."""

from dataclasses import dataclass, replace

import pymc as pm
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import GRAPH, Functions, Inputs, Tensor
from lsirm_pymc.core.declarations import Symmetry, declare, declare_equation, declare_prior
from lsirm_pymc.core.geometry import Geometry
from lsirm_pymc.core.priors import Priors, resolve_priors
from lsirm_pymc.core.scales import normal_text
from lsirm_pymc.data.networks.covariates import PairCovariates, pair_covariates
from lsirm_pymc.data.networks.network import NetworkSource
from lsirm_pymc.data.networks.reading import with_responses
from lsirm_pymc.data.responses import AnswerTable, Scale
from lsirm_pymc.errors import DataError
from lsirm_pymc.kernel.plain import ItemLikelihood
from lsirm_pymc.models.blueprint import observe
from lsirm_pymc.models.components.symmetries import Rotation
from lsirm_pymc.models.components.ties import (
    PairEffects,
    TieBuilding,
    TieComponent,
    TieTruth,
    add_positions,
    add_spread,
)
from lsirm_pymc.models.forms import ItemForm, NetworkForm
from lsirm_pymc.models.irt.lsirm1pl import LSIRM1PL
from lsirm_pymc.models.irt.lsirm2pl import LSIRM2PL
from lsirm_pymc.models.irt.model import ItemModel
from lsirm_pymc.models.irt.options import FamilyChoice, item_families
from lsirm_pymc.models.networks.joint import add_responses, simulate_responses, start_responses
from lsirm_pymc.models.networks.model import check_count
from lsirm_pymc.models.networks.ties import TieModel, for_all_pairs, squared_distances
from lsirm_pymc.models.simulation import complete_responses

_LSIRMS = {model.name: model for model in (LSIRM1PL, LSIRM2PL)}


def as_inner_product(xp: Functions, inputs: Inputs) -> dict[str, Tensor]:
    """Write c - ||z - w||^2 as the predictor -||z||^2 + (c - ||w||^2) + 2 z . w of an LSIRM."""
    z = inputs["z"]
    w = inputs["w"]
    intercept = inputs["response_intercept"]
    return {
        "theta": -(z**2).sum(axis=-1),
        "beta": intercept[..., None] - (w**2).sum(axis=-1),
        "gamma": 2 * xp.ones_like(intercept),
        "z": z,
        "w": w,
    }


class SquaredDistanceResponses(TieComponent):
    """Positions z and w, and binary answers whose logit falls with their squared distance."""

    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        priors = building.form.priors
        design = start_responses(building).design
        pm.modelcontext(None).add_coord("item", design.data.items)
        z = add_positions("z", add_spread("z", priors))
        w = add_positions("w", add_spread("w", priors), of="item")
        declare_prior(f"the answers' intercept ~ {normal_text(priors.beta_mean)}")
        intercept = declare(pm.Normal("response_intercept", *priors.beta_mean), "population")
        declare_equation("logit P(y_ai = 1) = response_intercept - ||z_a - w_i||^2")
        inputs = as_inner_product(GRAPH, {"z": z, "w": w, "response_intercept": intercept})
        observe("y", ItemLikelihood(design, store=False), inputs, "cell")
        return {"z": z}

    def simulate(self, truth: TieTruth) -> None:
        ndim = truth.form.ndim
        z = truth.take("z", truth.rng.normal(size=(truth.n_persons, ndim)))
        w = truth.take("w", truth.rng.normal(size=(truth.n_items, ndim)))
        eta = truth.take("response_intercept", 2.0) - ((z[:, None] - w) ** 2).sum(axis=-1)
        right = truth.rng.logistic(size=eta.shape) < eta
        truth.responses = complete_responses(right, Scale("binary", (0.0, 1.0)))


@dataclass(frozen=True)
class LsirmResponses(TieComponent):
    """An LSIRM of the answers, and the weight of its squared distances in the ties."""

    model: ItemModel

    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        prior = building.form.priors.gamma
        z = add_responses(building, self.model)["z"]
        declare_prior(f"log tie_gamma ~ {normal_text(prior)}")
        return {"z": z, "tie_gamma": declare(pm.LogNormal("tie_gamma", *prior), "population")}

    def simulate(self, truth: TieTruth) -> None:
        simulate_responses(truth, self.model, of_ties=("effect", "tie_gamma"))
        truth.take("tie_gamma", 1.0)


class Jlsm(TieModel):
    """Ties grow rarer with the squared distance between the positions that the answers show."""

    name = "jlsm"
    title = "joint latent space model"
    geometry = Geometry("z", "w", weight="", noun="person")
    simulated_directed = False

    def components(self, form: NetworkForm) -> list[TieComponent]:
        effects = PairEffects(simulated_intercept=1.0)
        if form.squared_responses:
            return [effects, SquaredDistanceResponses()]
        return [effects, LsirmResponses(_LSIRMS[str(form.response)])]

    def closeness(self, xp: Functions, inputs: Inputs, ndim: int) -> Tensor:
        squares = squared_distances(inputs["z"], ndim)
        if "tie_gamma" in inputs:
            return -for_all_pairs(inputs["tie_gamma"]) * squares
        return -squares

    def closeness_text(self, form: NetworkForm) -> str:
        return "- ||z_a - z_b||^2" if form.squared_responses else "- tie_gamma ||z_a - z_b||^2"

    def symmetries(self, form: NetworkForm) -> list[Symmetry]:
        return [Rotation(centred=form.squared_responses)]

    def simulated_form(self, form: NetworkForm, response: str) -> NetworkForm:
        return _with_response(form, response)


def _with_response(form: NetworkForm, response: str) -> NetworkForm:
    if response == "squared":
        return replace(form, response=LSIRM1PL.name, squared_responses=True)
    if response not in _LSIRMS:
        raise ValueError(f"response={response!r} must be 'squared', 'lsirm1pl' or 'lsirm2pl'.")
    return replace(form, response=response)


def jlsm(
    network: NetworkSource,
    data: AnswerTable | None = None,
    *,
    ndim: int = 2,
    response: str = "squared",
    family: FamilyChoice = None,
    covariates: PairCovariates = None,
    priors: Priors | None = None,
) -> pm.Model:
    r"""Build the joint latent space model, in which one position explains ties and answers.

    .. math::
        \operatorname{logit} P(x_{ab} = 1) = c_0 + b' h_{ab} - \lVert z_a - z_b \rVert^2, \quad
        \operatorname{logit} P(y_{ai} = 1) = c_1 - \lVert z_a - w_i \rVert^2

    Parameters
    ----------
    network, ndim, covariates, priors
        As for `latent_distance`.
    data : Responses or DataFrame
        Matched with the network by id.
    response : {"squared", "lsirm1pl", "lsirm2pl"}
        An LSIRM may stand for the responses' equation. It takes every `family`. Positions are then
        standard normal, and the ties' squared distance has a weight, ``tie_gamma``.
    family
        As for `lsirm1pl`.

    Returns
    -------
    pymc.Model
    """
    network, data = with_responses(network, data)
    priors = resolve_priors(priors)
    form = _with_response(
        NetworkForm(priors, check_count("ndim", ndim), network.directed), response
    )
    families = item_families(data, family)
    if not form.squared_responses:
        items = ItemForm(_LSIRMS[response].has_slopes, families, priors, form.ndim, "lognormal")
    elif set(families) == {"binary"}:
        items = ItemForm(False, families, priors, form.ndim, gamma=2.0, interaction="inner")
    else:
        raise DataError("Squared distance is for binary items. Pass response='lsirm1pl'.")
    return Jlsm().build(network, pair_covariates(network, covariates), form, items)
