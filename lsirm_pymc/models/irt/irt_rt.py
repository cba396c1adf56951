"""The hierarchical model of accuracy and response times."""

import pymc as pm

from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.models.description import Source
from lsirm_pymc.models.irt.irt2pl import IRT2PL
from lsirm_pymc.models.irt.model import ItemModel
from lsirm_pymc.models.irt.options import AsymptoteChoice, FamilyChoice
from lsirm_pymc.models.irt.population_options import Aspects

VAN_DER_LINDEN_2007 = Source(
    "van der Linden, 2007",
    "van der Linden, W. J. (2007). A hierarchical framework for modeling speed and accuracy on "
    "test items. Psychometrika, 72, 287-308.",
)
IRT_RT = ItemModel(
    "irt_rt",
    title="hierarchical model of accuracy and response times",
    components=IRT2PL.components,
    source=VAN_DER_LINDEN_2007,
    timed=True,
)


def irt_rt(
    data: Responses,
    *,
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    guessing: AsymptoteChoice = None,
    groups: str | None = None,
    differ: Aspects = None,
    omissions: str = "ignore",
) -> pm.Model:
    r"""Build the two-parameter model together with log-normal response times.

    .. math::
        \eta_{ji} = \alpha_i \theta_j + \beta_i, \qquad
        \log t_{ji} \sim N(\lambda_i - \phi_i \tau_j, \sigma_i)

    The ability theta and the speed tau correlate, as do an item's difficulty and its time intensity
    lambda. A time at the item's limit is censored, and its answer is left out.

    Parameters
    ----------
    data : Responses
        Read with ``time=``, and with ``time_limit=`` if items closed.
    family, priors, guessing, groups, differ, omissions
        As for `lsirm1pl`. Each group has its own mean and SD of speed too.

    Returns
    -------
    pymc.Model

    References
    ----------
    van der Linden (2007). A hierarchical framework for modeling speed and accuracy on test items.
    Psychometrika, 72, 287-308.

    Examples
    --------
    >>> data = lp.simulate("irt_rt", n_persons=300, n_items=12, time_limit=40, random_seed=1).data
    >>> lp.trait_correlations(lp.fit(lp.irt_rt(data)))
    """
    return IRT_RT(
        data,
        family=family,
        priors=priors,
        guessing=guessing,
        groups=groups,
        differ=differ,
        omissions=omissions,
    )
