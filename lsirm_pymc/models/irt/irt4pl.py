"""The four-parameter logistic model."""

import pymc as pm
import xarray as xr

from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.models.components.easiness import Easiness
from lsirm_pymc.models.components.effects import Effects
from lsirm_pymc.models.components.slopes import Slopes
from lsirm_pymc.models.components.traits import Traits
from lsirm_pymc.models.irt.model import Extra, ItemModel
from lsirm_pymc.models.irt.options import AsymptoteChoice, FamilyChoice
from lsirm_pymc.models.irt.population_options import Aspects
from lsirm_pymc.models.irt.trait_options import TraitChoice

IRT4PL = ItemModel(
    "irt4pl",
    title="four-parameter item response model",
    components=(Effects(), Easiness(), Traits(), Slopes()),
    asymptotes=("guessing", "ceiling"),
)


def irt4pl(
    data: AnswerTable,
    *,
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    traits: TraitChoice = None,
    formula: str | None = None,
    extra: Extra = None,
    guessing: AsymptoteChoice = "estimated",
    ceiling: AsymptoteChoice = "estimated",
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
    r"""Build the four-parameter model, in which anyone may also slip.

    .. math:: P(y_{ji} = 1) = c_i + (d_i - c_i) \operatorname{logistic}(\alpha_i \theta_j + \beta_i)

    Parameters
    ----------
    data, family, priors, traits, formula, extra, guessing, correlated_slopes, trait_shape
        As for `irt3pl`.
    testlets, bifactor, anchors, groups, differ, repeats, omissions
        Likewise.
    ceiling : "estimated", float or dict by item
        The ceiling d. Items that a dict leaves out have 1.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> data = lp.example().data
    >>> idata = lp.fit(lp.irt4pl(data))
    """
    return IRT4PL(
        data,
        family=family,
        priors=priors,
        traits=traits,
        formula=formula,
        extra=extra,
        guessing=guessing,
        ceiling=ceiling,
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
