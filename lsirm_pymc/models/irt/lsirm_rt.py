"""The latent space model of accuracy and response times."""

import pymc as pm

from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.models.irt.irt_rt import VAN_DER_LINDEN_2007
from lsirm_pymc.models.irt.lsirm2pl import LSIRM2PL
from lsirm_pymc.models.irt.model import ItemModel
from lsirm_pymc.models.irt.options import AsymptoteChoice, FamilyChoice
from lsirm_pymc.models.irt.population_options import Aspects

LSIRM_RT = ItemModel(
    "lsirm_rt",
    title="latent space model of accuracy and response times",
    components=LSIRM2PL.components,
    source=VAN_DER_LINDEN_2007,
    timed=True,
)


def lsirm_rt(
    data: Responses,
    *,
    family: FamilyChoice = None,
    ndim: int = 2,
    gamma: str | float = "lognormal",
    maps: str = "shared",
    priors: Priors | str | None = None,
    guessing: AsymptoteChoice = None,
    groups: str | None = None,
    differ: Aspects = None,
    omissions: str = "ignore",
) -> pm.Model:
    r"""Build the model of `irt_rt` with a map for the answers and the times.

    .. math::
        \eta_{ji} = \alpha_i \theta_j + \beta_i - \gamma d_{ji}, \qquad
        \log t_{ji} \sim N(\lambda_i - \phi_i \tau_j + \gamma_t d_{ji}, \sigma_i)

    Here d is the distance between person and item. The times' gamma has either sign: above 0,
    persons take longer on the items that are far from them.

    Parameters
    ----------
    data : Responses
        Read with ``time=``, and with ``time_limit=`` if items closed.
    gamma : {"lognormal", "spike_slab"} or float
        The answers' gamma. With ``"spike_slab"``, `evidence` has a verdict for each outcome.
    maps : {"shared", "separate"}
        Whether answers and times have the same positions. A time tells more than a right or wrong
        does, so a shared map is mostly that of the times.
    family, ndim, priors, guessing, groups, differ, omissions
        As for `lsirm1pl`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> data = lp.simulate("lsirm_rt", n_persons=300, n_items=12, random_seed=1).data
    >>> lp.evidence(lp.fit(lp.lsirm_rt(data, gamma="spike_slab")))
    """
    return LSIRM_RT(
        data,
        family=family,
        ndim=ndim,
        gamma=gamma,
        maps=maps,
        priors=priors,
        guessing=guessing,
        groups=groups,
        differ=differ,
        omissions=omissions,
    )
