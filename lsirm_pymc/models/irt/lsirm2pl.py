"""The two-parameter latent space item response model."""

import pymc as pm
import xarray as xr

from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.models.components.easiness import Easiness
from lsirm_pymc.models.components.effects import Effects
from lsirm_pymc.models.components.map import Map
from lsirm_pymc.models.components.slopes import Slopes
from lsirm_pymc.models.components.traits import Traits
from lsirm_pymc.models.irt.model import JEON_2021, Extra, ItemModel
from lsirm_pymc.models.irt.options import AsymptoteChoice, FamilyChoice
from lsirm_pymc.models.irt.population_options import Aspects
from lsirm_pymc.models.irt.trait_options import TraitChoice

LSIRM2PL = ItemModel(
    "lsirm2pl",
    title="two-parameter latent space item response model",
    components=(Map(), Effects(), Easiness(), Traits(), Slopes()),
    source=JEON_2021,
)


def lsirm2pl(
    data: AnswerTable,
    *,
    family: FamilyChoice = None,
    ndim: int = 2,
    gamma: str | float = "lognormal",
    priors: Priors | str | None = None,
    traits: TraitChoice = None,
    formula: str | None = None,
    extra: Extra = None,
    guessing: AsymptoteChoice = None,
    interaction: str = "distance",
    correlated_slopes: bool = False,
    trait_shape: str = "normal",
    testlets: TraitChoice = None,
    bifactor: bool = False,
    anchors: xr.DataTree | None = None,
    groups: str | None = None,
    position_formula: str | None = None,
    differ: Aspects = None,
    repeats: bool = True,
    omissions: str = "ignore",
) -> pm.Model:
    r"""Build the two-parameter latent space item response model.

    .. math:: \eta_{ji} = \alpha_i \theta_j + \beta_i - \gamma \lVert z_j - w_i \rVert

    With `traits` this is the MLS2PLM: theta is the trait of item i.

    Parameters
    ----------
    data, family, ndim, gamma, priors, traits, formula, extra, guessing, interaction, trait_shape
        As for `lsirm1pl`.
    testlets, anchors, groups, position_formula, differ, repeats, omissions
        Likewise.
    bifactor : bool
        Give each item a slope of its own on its testlet.
    correlated_slopes : bool
        Learn the correlation of log alpha with easiness.

    Returns
    -------
    pymc.Model

    References
    ----------
    Jeon, Jin, Schweinberger and Baugh (2021). Mapping unobserved item-respondent interactions.
    Psychometrika, 86, 378-403.

    Examples
    --------
    >>> data = lp.example().data
    >>> idata = lp.fit(lp.lsirm2pl(data, ndim=3))
    """
    return LSIRM2PL(
        data,
        family=family,
        ndim=ndim,
        gamma=gamma,
        priors=priors,
        traits=traits,
        formula=formula,
        extra=extra,
        guessing=guessing,
        interaction=interaction,
        correlated_slopes=correlated_slopes,
        trait_shape=trait_shape,
        testlets=testlets,
        bifactor=bifactor,
        anchors=anchors,
        groups=groups,
        position_formula=position_formula,
        differ=differ,
        repeats=repeats,
        omissions=omissions,
    )
