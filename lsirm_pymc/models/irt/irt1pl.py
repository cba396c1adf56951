"""The Rasch model."""

import pymc as pm
import xarray as xr

from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.models.components.easiness import Easiness
from lsirm_pymc.models.components.effects import Effects
from lsirm_pymc.models.components.traits import Traits
from lsirm_pymc.models.irt.model import Extra, ItemModel
from lsirm_pymc.models.irt.options import FamilyChoice
from lsirm_pymc.models.irt.population_options import Aspects
from lsirm_pymc.models.irt.trait_options import TraitChoice

IRT1PL = ItemModel(
    "irt1pl",
    title="one-parameter item response model",
    components=(Effects(), Easiness(), Traits()),
)


def irt1pl(
    data: AnswerTable,
    *,
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    traits: TraitChoice = None,
    formula: str | None = None,
    extra: Extra = None,
    trait_shape: str = "normal",
    testlets: TraitChoice = None,
    anchors: xr.DataTree | None = None,
    groups: str | None = None,
    differ: Aspects = None,
    repeats: bool = True,
    omissions: str = "ignore",
) -> pm.Model:
    r"""Build the one-parameter (Rasch) model, which has no map.

    .. math:: \eta_{ji} = \theta_j + \beta_i

    Parameters
    ----------
    data, family, priors, traits, formula, extra, trait_shape
        As for `lsirm1pl`.
    testlets, anchors, groups, differ, repeats, omissions
        Likewise.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> data = lp.example().data
    >>> idata = lp.fit(lp.irt1pl(data, formula="true_cluster"))
    """
    return IRT1PL(
        data,
        family=family,
        priors=priors,
        traits=traits,
        formula=formula,
        extra=extra,
        trait_shape=trait_shape,
        testlets=testlets,
        anchors=anchors,
        groups=groups,
        differ=differ,
        repeats=repeats,
        omissions=omissions,
    )
