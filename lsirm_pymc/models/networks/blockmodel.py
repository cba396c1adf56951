"""The mixed-membership stochastic blockmodel."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import expit

from lsirm_pymc.core.arrays import Functions, Inputs, Tensor
from lsirm_pymc.core.declarations import Symmetry, declare, declare_prior
from lsirm_pymc.core.geometry import Geometry
from lsirm_pymc.core.priors import Priors, resolve_priors
from lsirm_pymc.core.scales import normal_text
from lsirm_pymc.data.networks.network import NetworkSource
from lsirm_pymc.data.networks.reading import as_network
from lsirm_pymc.models.components.symmetries import Relabelling
from lsirm_pymc.models.components.ties import TieBuilding, TieComponent, TieTruth, add_numbered
from lsirm_pymc.models.description import Source
from lsirm_pymc.models.forms import NetworkForm
from lsirm_pymc.models.networks.model import MapView, check_count
from lsirm_pymc.models.networks.ties import TieModel, inner_products


class Blocks(TieComponent):
    """Each person's shares in the blocks, and the probability of a tie between two blocks."""

    def add(self, building: TieBuilding) -> dict[str, TensorVariable]:
        form = building.form
        count = form.groups or 1
        add_numbered("block", count)
        add_numbered("to_block", count)
        declare_prior("memberships ~ Dirichlet, with log concentration ~ Normal(-1, SD 0.7)")
        concentration = declare(pm.LogNormal("concentration", -1, 0.7), "population")
        dims = "person", "block"
        shares = declare(
            pm.Dirichlet("membership_raw", concentration * np.ones(count), dims=dims), "latent"
        )

        place = np.arange(count**2).reshape(count, count)
        if not form.directed:
            place = np.minimum(place, place.T)
        distinct, place = np.unique(place, return_inverse=True)
        declare_prior(f"the logit of each block probability ~ {normal_text(form.priors.beta_mean)}")
        logit = declare(
            pm.Normal("block_raw", *form.priors.beta_mean, shape=len(distinct)), "latent"
        )

        membership = pm.Deterministic("membership", 1.0 * shares, dims=dims)
        between = pm.Deterministic(
            "block_probability", pt.sigmoid(logit)[place], dims=("block", "to_block")
        )
        return {"membership": membership, "block_probability": declare(between, "aligned")}

    def simulate(self, truth: TieTruth) -> None:
        count = truth.form.groups or 3
        truth.take("membership", truth.rng.dirichlet(np.full(count, 0.15), truth.n_persons))
        truth.take("block_probability", expit(4 * np.eye(count) - 3))


class Blockmodel(TieModel):
    """In each pair, both persons act as members of one block, which is summed out."""

    name = "blockmodel"
    title = "mixed-membership stochastic blockmodel"
    source = Source(
        "Airoldi et al., 2008",
        "Airoldi, E. M., Blei, D. M., Fienberg, S. E., & Xing, E. P. (2008). Mixed membership "
        "stochastic blockmodels. Journal of Machine Learning Research, 9, 1981-2014.",
    )
    geometry = Geometry("membership", "membership", weight="", inner=True, noun="person")

    def components(self, form: NetworkForm) -> list[TieComponent]:
        return [Blocks()]

    def probabilities(self, inputs: Inputs) -> Tensor:
        return inner_products(
            inputs["membership"] @ inputs["block_probability"], inputs["membership"]
        )

    def closeness(self, xp: Functions, inputs: Inputs, ndim: int) -> Tensor:
        probabilities = self.probabilities(inputs)
        return xp.log(probabilities) - xp.log(1 - probabilities)

    def closeness_text(self, form: NetworkForm) -> str:
        return "membership_a' block_probability membership_b"

    def equation(self, form: NetworkForm, has_covariates: bool) -> str:
        return f"P(x_ab = 1) = {self.closeness_text(form)}"

    def symmetries(self, form: NetworkForm) -> list[Symmetry]:
        return [Relabelling("membership", {"membership": (1,), "block_probability": (0, 1)})]

    def view(self, form: NetworkForm) -> MapView:
        caption = "Persons lie between the blocks by their memberships."
        return MapView("membership", (caption,), turnable=False)


def blockmodel(
    network: NetworkSource, *, blocks: int = 3, priors: Priors | None = None
) -> pm.Model:
    r"""Build the mixed-membership stochastic blockmodel, with each pair's blocks summed out.

    .. math:: P(x_{ab} = 1) = \sum_{g, h} \pi_{ag} B_{gh} \pi_{bh}

    Parameters
    ----------
    network, priors
        As for `latent_distance`.
    blocks : int

    Returns
    -------
    pymc.Model
    """
    network = as_network(network)
    blocks = check_count("blocks", blocks, 2)
    form = NetworkForm(resolve_priors(priors), directed=network.directed, groups=blocks)
    return Blockmodel().build(network, {}, form)
