"""Reading ``groups=``, ``position_formula=``, ``differ=`` and ``repeats=`` into a form."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.scoring import as_list
from lsirm_pymc.errors import listing
from lsirm_pymc.models.forms import ASPECTS, ItemForm

type Aspects = str | Sequence[str] | None


def aspects_of(differ: Aspects) -> tuple[str, ...]:
    """Put the ways in which items may differ into their usual order."""
    asked = [] if differ is None else as_list(differ)
    if unknown := [aspect for aspect in asked if aspect not in ASPECTS]:
        raise ValueError(f"differ= names {unknown}. Choose among {listing(map(repr, ASPECTS))}.")
    return tuple(aspect for aspect in ASPECTS if aspect in asked)


def _checked_aspects(form: ItemForm, groups: str | None, differ: Aspects) -> tuple[str, ...]:
    aspects = aspects_of(differ)
    if aspects and groups is None:
        raise ValueError("differ= lets items differ between groups. Name those with groups=.")
    if "slope" in aspects and not form.slopes:
        raise ValueError("This model has no slopes that could differ. Take a 2PL.")
    if "position" in aspects and not form.ndim:
        raise ValueError("This model has no positions that could differ. Take one with a map.")
    return aspects


def _meets_an_item_again(data: Responses) -> bool:
    respondent = data.respondents[0]
    answering = (respondent[data.person[data.cells_of(i)]] for i in range(len(data.items)))
    return any(len(np.unique(some)) < len(some) for some in answering)


def with_population(
    form: ItemForm,
    data: Responses,
    groups: str | None,
    position_formula: str | None,
    differ: Aspects,
    repeats: bool,
) -> ItemForm:
    """Add the options on groups and waves. What moves the position may move the trait too."""
    if not (groups is None or isinstance(groups, str)):
        raise TypeError(
            f"groups= must name a column of person_info, and is a {type(groups).__name__}. Add "
            "the column with responses(..., person_info=)."
        )
    formula = form.formula
    if position_formula is not None:
        if not isinstance(position_formula, str):
            raise TypeError('position_formula= must be text, such as "age + sex".')
        position_formula = re.sub(r"^[^~]*~", "", position_formula).strip()
        formula = " + ".join(filter(None, dict.fromkeys([formula, position_formula])))
    has_waves = len(data.waves) > 1
    return replace(
        form,
        formula=formula,
        groups=groups,
        waves=has_waves,
        repeats=has_waves and repeats and _meets_an_item_again(data),
        position_formula=position_formula,
        differ=_checked_aspects(form, groups, differ),
    )
