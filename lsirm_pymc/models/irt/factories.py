"""The item response models of the zoo."""

from collections.abc import Callable
from typing import Any

import pymc as pm

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.models.description import Description
from lsirm_pymc.models.irt.build import Extra, build
from lsirm_pymc.models.irt.options import (
    FamilyChoice,
    asymptotes,
    check_map,
    item_families,
    item_traits,
)
from lsirm_pymc.priors import Priors, resolve_priors


def describe(
    data: Responses,
    family: FamilyChoice,
    priors: Priors | str | None,
    traits: Any = None,
    formula: str | None = None,
    guessing: Any = None,
    ceiling: Any = None,
    **form: Any,
) -> Description:
    """Turn a factory's options into a description."""
    families = item_families(data, family)
    priors = resolve_priors(priors)
    if formula is not None and not isinstance(formula, str):
        raise TypeError(f'formula= must be text, such as "age + (1 | school)", not {formula!r}.')
    if form.get("correlated_slopes") and priors.alpha is not None:
        raise ValueError(
            "correlated_slopes= needs the default prior of alpha. Leave priors= unset."
        )
    return Description(
        **dict[str, Any](ndim=0, gamma=0.0) | form,
        families=families,
        priors=priors,
        traits=item_traits(data, traits),
        formula=formula,
        **asymptotes(data, families, guessing, ceiling),
    )


def _model(
    data: Any, family: Any, priors: Any, traits: Any, formula: Any, extra: Extra, **form: Any
) -> pm.Model:
    data = as_responses(data)
    if extra is not None and not callable(extra):
        raise TypeError("extra= must be a function that takes the data and returns a term.")
    return build(data, describe(data, family, priors, traits, formula, **form), extra)


def lsirm1pl(
    data: Any,
    *,
    family: FamilyChoice = None,
    ndim: int = 2,
    gamma: str | float = "lognormal",
    priors: Priors | str | None = None,
    traits: Any = None,
    formula: str | None = None,
    extra: Extra = None,
    guessing: Any = None,
    interaction: str = "distance",
) -> pm.Model:
    r"""Build the one-parameter latent space item response model.

    .. math:: \eta_{ji} = \theta_j + \beta_i - \gamma \lVert z_j - w_i \rVert

    Parameters
    ----------
    data : Responses, DataFrame or array
    family : str or dict by item, optional
        ``"binary"``, ``"graded"``, ``"partial_credit"`` or ``"continuous"``. By default it is read
        from the values.
    ndim : int
        The dimensions of the map.
    gamma : {"lognormal", "spike_slab"} or float
        The prior of gamma, or its fixed value.
    priors : Priors or {"lsirm12pl", "jeon2021"}, optional
    traits : dict, Series or str, optional
        Correlated traits: item to trait, trait to list of items, or a column of `item_info`.
    formula : str, optional
        Effects of the columns of `person_info` and `item_info`, as in
        ``"age + format + age:format + (1 | school)"``.
    extra : callable, optional
        Called with the `Responses` inside the model. It returns a term to add to eta, which
        broadcasts to persons by items.
    guessing : "estimated", float or dict by item, optional
        A floor under the probability of each binary item.
    interaction : {"distance", "inner"}
        ``"inner"`` puts plus gamma times the inner product in place of minus gamma times distance.

    Returns
    -------
    pymc.Model
        To be sampled with `fit`.
    """
    return _model(
        data,
        family,
        priors,
        traits,
        formula,
        extra,
        guessing=guessing,
        slopes=False,
        **check_map(ndim, gamma, interaction),
    )


def lsirm2pl(
    data: Any,
    *,
    family: FamilyChoice = None,
    ndim: int = 2,
    gamma: str | float = "lognormal",
    priors: Priors | str | None = None,
    traits: Any = None,
    formula: str | None = None,
    extra: Extra = None,
    guessing: Any = None,
    interaction: str = "distance",
    correlated_slopes: bool = False,
) -> pm.Model:
    r"""Build the two-parameter latent space item response model.

    .. math:: \eta_{ji} = \alpha_i \theta_j + \beta_i - \gamma \lVert z_j - w_i \rVert

    With `traits` this is the MLS2PLM: theta is the trait of item i.

    Parameters
    ----------
    data, family, ndim, gamma, priors, traits, formula, extra, guessing, interaction
        As for `lsirm1pl`.
    correlated_slopes : bool
        Learn the correlation of log alpha with easiness.

    Returns
    -------
    pymc.Model
    """
    return _model(
        data,
        family,
        priors,
        traits,
        formula,
        extra,
        guessing=guessing,
        slopes=True,
        correlated_slopes=correlated_slopes,
        **check_map(ndim, gamma, interaction),
    )


def irt1pl(
    data: Any,
    *,
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    traits: Any = None,
    formula: str | None = None,
    extra: Extra = None,
) -> pm.Model:
    r"""Build the one-parameter (Rasch) model, which has no map.

    .. math:: \eta_{ji} = \theta_j + \beta_i

    Parameters
    ----------
    data, family, priors, traits, formula, extra
        As for `lsirm1pl`.

    Returns
    -------
    pymc.Model
    """
    return _model(data, family, priors, traits, formula, extra, slopes=False)


def irt2pl(
    data: Any,
    *,
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    traits: Any = None,
    formula: str | None = None,
    extra: Extra = None,
    correlated_slopes: bool = False,
) -> pm.Model:
    r"""Build the two-parameter model, which has no map.

    .. math:: \eta_{ji} = \alpha_i \theta_j + \beta_i

    Parameters
    ----------
    data, family, priors, traits, formula, extra, correlated_slopes
        As for `lsirm2pl`.

    Returns
    -------
    pymc.Model
    """
    return _model(
        data,
        family,
        priors,
        traits,
        formula,
        extra,
        slopes=True,
        correlated_slopes=correlated_slopes,
    )


def irt3pl(
    data: Any,
    *,
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    traits: Any = None,
    formula: str | None = None,
    extra: Extra = None,
    guessing: Any = "estimated",
    correlated_slopes: bool = False,
) -> pm.Model:
    r"""Build the three-parameter model, in which anyone may guess a binary item right.

    .. math:: P(y_{ji} = 1) = c_i + (1 - c_i) \operatorname{logistic}(\alpha_i \theta_j + \beta_i)

    Parameters
    ----------
    data, family, priors, traits, formula, extra, correlated_slopes
        As for `lsirm2pl`. Items that are not binary follow the 2PL.
    guessing : "estimated", float or dict by item
        The floor c. Items that a dict leaves out have none.

    Returns
    -------
    pymc.Model
    """
    return _model(
        data,
        family,
        priors,
        traits,
        formula,
        extra,
        guessing=guessing,
        slopes=True,
        correlated_slopes=correlated_slopes,
    )


def irt4pl(
    data: Any,
    *,
    family: FamilyChoice = None,
    priors: Priors | str | None = None,
    traits: Any = None,
    formula: str | None = None,
    extra: Extra = None,
    guessing: Any = "estimated",
    ceiling: Any = "estimated",
    correlated_slopes: bool = False,
) -> pm.Model:
    r"""Build the four-parameter model, in which anyone may also slip.

    .. math:: P(y_{ji} = 1) = c_i + (d_i - c_i) \operatorname{logistic}(\alpha_i \theta_j + \beta_i)

    Parameters
    ----------
    data, family, priors, traits, formula, extra, guessing, correlated_slopes
        As for `irt3pl`.
    ceiling : "estimated", float or dict by item
        The ceiling d. Items that a dict leaves out have 1.

    Returns
    -------
    pymc.Model
    """
    return _model(
        data,
        family,
        priors,
        traits,
        formula,
        extra,
        guessing=guessing,
        ceiling=ceiling,
        slopes=True,
        correlated_slopes=correlated_slopes,
    )


ITEM_MODELS: dict[str, Callable[..., pm.Model]] = {
    factory.__name__: factory for factory in (lsirm1pl, lsirm2pl, irt1pl, irt2pl, irt3pl, irt4pl)
}


def item_model(name: str) -> Callable[..., pm.Model]:
    """Look up the factory of an item response model."""
    if name not in ITEM_MODELS:
        raise ValueError(
            f"There is no item response model {name!r}. Choose from {list(ITEM_MODELS)}."
        )
    return ITEM_MODELS[name]
