"""The two-parameter logistic model."""

import pymc as pm
import xarray as xr

from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.models.components.easiness import Easiness
from lsirm_pymc.models.components.effects import Effects
from lsirm_pymc.models.components.slopes import Slopes
from lsirm_pymc.models.components.traits import Traits
from lsirm_pymc.models.irt.model import Extra, ItemModel
from lsirm_pymc.models.irt.options import FamilyChoice
from lsirm_pymc.models.irt.population_options import Aspects
from lsirm_pymc.models.irt.trait_options import TraitChoice

IRT2PL = ItemModel(
    "irt2pl",
    title="two-parameter item response model",
    components=(Effects(), Easiness(), Traits(), Slopes()),
)


def irt2pl(
    data: AnswerTable,
    *,
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    traits: TraitChoice = None,
    formula: str | None = None,
    extra: Extra = None,
    correlated_slopes: bool = False,
    trait_shape: str = "normal",
    testlets: TraitChoice = None,
    bifactor: bool = False,
    anchors: xr.DataTree | None = None,
    groups: str | None = None,
    differ: Aspects = None,
    repeats: bool = True,
    omissions: str = "ignore",
) -> pm.Model:
    r"""Build the two-parameter model, which has no map.

    .. math:: \eta_{ji} = \alpha_i \theta_j + \beta_i

    Parameters
    ----------
    data, family, priors, traits, formula, extra, correlated_slopes, trait_shape
        As for `lsirm2pl`.
    testlets, bifactor, anchors, groups, differ, repeats, omissions
        Likewise.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> data = lp.example().data
    >>> idata = lp.fit(lp.irt2pl(data, traits="true_cluster"))
    """
    return IRT2PL(
        data,
        family=family,
        priors=priors,
        traits=traits,
        formula=formula,
        extra=extra,
        correlated_slopes=correlated_slopes,
        trait_shape=trait_shape,
        testlets=testlets,
        bifactor=bifactor,
        anchors=anchors,
        groups=groups,
        differ=differ,
        repeats=repeats,
        omissions=omissions,
    )
