"""Checking a factory's options, and making them definite for each item."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real

import numpy as np
import pandas as pd

from lsirm_pymc.core.priors import Priors
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.scoring import check_names
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.families import family_named
from lsirm_pymc.families.base import Asymptote, FamilyOptions

type FamilyChoice = str | Mapping[str, str] | None
type AsymptoteChoice = str | float | Mapping[str, float] | pd.Series | None

MOST_DIMENSIONS = 10


def item_families(data: Responses, family: FamilyChoice) -> tuple[str, ...]:
    """Give each item its family: the one asked for, or else the one read from its values."""
    if not isinstance(family, Mapping):
        family = {} if family is None else dict.fromkeys(data.items, family)
    check_names("family", family, data.items)
    given = {str(item): family_named(name).name for item, name in family.items()}
    chosen = [given.get(i, scale.family) for i, scale in zip(data.items, data.scales, strict=True)]
    if doubtful := [i for i, name in enumerate(chosen) if name is None]:
        values = np.unique(np.concatenate([data.levels[i] for i in doubtful]))
        raise DataError(
            f"The family of {listing(data.items[doubtful])} is in doubt: the values "
            f"({listing((f'{value:g}' for value in values), 14)}) may be counts, a long rating "
            "scale or scoring codes. Pass family='count' for counts, family='graded' for ordered "
            "categories, or family='continuous'; a dict sets it by item. Turn codes into scores "
            "with recode=."
        )
    for item, name, levels in zip(data.items, chosen, data.levels, strict=True):
        family_named(name).check_levels(item, levels)
    return tuple(map(str, chosen))


def check_ndim(ndim: object) -> int:
    """Refuse a number of axes that no map has."""
    if not isinstance(ndim, Integral) or not 1 <= int(ndim) <= MOST_DIMENSIONS:
        raise ValueError(
            f"ndim={ndim!r} must be a whole number from 1 to {MOST_DIMENSIONS}. For no map, use "
            "irt1pl or irt2pl; to have the number chosen, use analyse."
        )
    return int(ndim)


def check_gamma(gamma: object) -> str | float:
    """Refuse what is neither a prior of gamma nor a value of it."""
    if isinstance(gamma, Real) and 0 <= float(gamma) < np.inf:
        return float(gamma)
    if isinstance(gamma, str) and gamma in ("lognormal", "spike_slab"):
        return gamma
    raise ValueError(f"gamma={gamma!r} must be 'lognormal', 'spike_slab' or a number from 0 up.")


def check_interaction(interaction: str) -> str:
    """Refuse an unknown form of the map's term."""
    if interaction not in ("distance", "inner"):
        raise ValueError(f"interaction={interaction!r} must be 'distance' or 'inner'.")
    return interaction


def _asymptote(data: Responses, name: str, given: AsymptoteChoice, default: float) -> Asymptote:
    if given is None or (isinstance(given, str) and given == "estimated"):
        return given
    by_item = given if isinstance(given, Mapping | pd.Series) else dict.fromkeys(data.items, given)
    values = {str(item): value for item, value in by_item.items()}
    check_names(name, values, data.items)
    for value in values.values():
        if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise ValueError(
                f"{name}={value!r} must be 'estimated', a probability, or a dict of them by item."
            )
    return tuple(float(values.get(item, default)) for item in data.items)


def item_asymptotes(
    data: Responses, families: Sequence[str], guessing: AsymptoteChoice, ceiling: AsymptoteChoice
) -> tuple[Asymptote, Asymptote]:
    """Make the floor and the ceiling "estimated", or a number for each item, or None."""
    if guessing is None and ceiling is None:
        return None, None
    floors = _asymptote(data, "guessing", 0 if guessing is None else guessing, 0)
    ceilings = _asymptote(data, "ceiling", ceiling, 1)
    if not can_be_guessed(families):
        raise DataError("Guessing is a part of binary items, and there are none. Use a 2PL.")
    lowest = np.array(floors if isinstance(floors, tuple) else 0)
    highest = np.array(ceilings if isinstance(ceilings, tuple) else 1)
    if (lowest >= highest).any():
        raise ValueError("guessing= must lie below the ceiling, which is at most 1.")
    return floors, ceilings


def can_be_guessed(families: Iterable[str]) -> bool:
    """Tell whether ``guessing=`` would change any of these families."""
    options = FamilyOptions(Priors(), guessing="estimated")
    return any(x.with_options(options) is not x for x in map(family_named, set(families)))


def check_trait_shape(trait_shape: str) -> str:
    """Refuse a shape that there is not."""
    if trait_shape not in ("normal", "estimated"):
        raise ValueError(f"trait_shape={trait_shape!r} must be 'normal' or 'estimated'.")
    return trait_shape
