"""The one-parameter latent space item response model."""

import pymc as pm
import xarray as xr

from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.models.components.easiness import Easiness
from lsirm_pymc.models.components.effects import Effects
from lsirm_pymc.models.components.map import Map
from lsirm_pymc.models.components.traits import Traits
from lsirm_pymc.models.irt.model import JEON_2021, Extra, ItemModel
from lsirm_pymc.models.irt.options import AsymptoteChoice, FamilyChoice
from lsirm_pymc.models.irt.population_options import Aspects
from lsirm_pymc.models.irt.trait_options import TraitChoice

LSIRM1PL = ItemModel(
    "lsirm1pl",
    title="one-parameter latent space item response model",
    components=(Map(), Effects(), Easiness(), Traits()),
    source=JEON_2021,
)


def lsirm1pl(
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
    trait_shape: str = "normal",
    testlets: TraitChoice = None,
    anchors: xr.DataTree | None = None,
    groups: str | None = None,
    position_formula: str | None = None,
    differ: Aspects = None,
    repeats: bool = True,
    omissions: str = "ignore",
) -> pm.Model:
    r"""Build the one-parameter latent space item response model.

    .. math:: \eta_{ji} = \theta_j + \beta_i - \gamma \lVert z_j - w_i \rVert

    Parameters
    ----------
    data : Responses, DataFrame or array
    family : str or dict by item, optional
        ``"binary"``, ``"graded"``, ``"partial_credit"``, ``"continuous"`` or ``"count"``. By
        default it is read from the values.
    ndim : int
        The dimensions of the map.
    gamma : {"lognormal", "spike_slab"} or float
        The prior of gamma, or its fixed value.
    priors : Priors or {"lsirm12pl", "jeon2021"}, optional
    traits : dict, Series or str, optional
        Correlated traits: item to trait, trait to list of items, or a column of `item_info`. An
        item may be in several lists. If one trait has all items, the others are independent of it.
    formula : str, optional
        Effects of the columns of `person_info`, `item_info` and `answer_info`, as in
        ``"age + format + age:format + (1 | school)"``.
    extra : callable, optional
        Called with the `Responses` inside the model. It returns a term to add to eta, which
        broadcasts to persons by items.
    guessing : "estimated", float or dict by item, optional
        A floor under the probability of each binary item.
    interaction : {"distance", "inner"}
        ``"inner"`` puts plus gamma times the inner product in place of minus gamma times distance.
    trait_shape : {"normal", "estimated"}
        ``"estimated"`` lets a single trait be skewed, or have heavy or light tails.
    testlets : str, dict or Series, optional
        Groups of items, given as for `traits`. Each adds an effect of its own to a person's theta,
        with a learned SD. An item without a group, or alone in one, has none.
    anchors : DataTree, optional
        An earlier fit of the same model. Items with the same name start from its posterior, which
        puts these persons on its scale and map, with a learned ``cohort_mean`` and SD.
    groups : str, optional
        A column of `person_info`. Each group has its own mean and SD of theta, and its own mean
        position, also at each wave if the data have waves. Eight or more groups are pooled.
    position_formula : str, optional
        Columns of `person_info` that move a person's position, as in ``"age + sex"``. They get
        effects on theta too.
    differ : str or list of str, optional
        In which of ``"easiness"``, ``"slope"`` and ``"position"`` items may differ between the
        groups. Most differences are shrunk to nothing; see `invariance`.
    repeats : bool
        With waves, give each respondent a lasting effect on each item.
    omissions : {"ignore", "wrong", "model"}
        What to make of the items that were skipped, if the data were read with ``omitted=``: gaps,
        the lowest score, or gaps that tell of a propensity to answer, which correlates with theta.

    Returns
    -------
    pymc.Model
        To be sampled with `fit`.

    References
    ----------
    Jeon, Jin, Schweinberger and Baugh (2021). Mapping unobserved item-respondent interactions.
    Psychometrika, 86, 378-403.

    Examples
    --------
    >>> data = lp.example().data
    >>> idata = lp.fit(lp.lsirm1pl(data, gamma="spike_slab"))
    """
    return LSIRM1PL(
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
        trait_shape=trait_shape,
        testlets=testlets,
        anchors=anchors,
        groups=groups,
        position_formula=position_formula,
        differ=differ,
        repeats=repeats,
        omissions=omissions,
    )
