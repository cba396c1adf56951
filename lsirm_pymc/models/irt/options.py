"""Checking a factory's options, and making them definite for each item."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from lsirm_pymc.data.limits import check_size
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.scoring import check_names
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.families import CHOICES, FAMILIES

type FamilyChoice = str | Mapping[str, str] | None

MOST_DIMENSIONS = 10


def check_family(name: Any) -> str:
    """Refuse a family that is not in the registry."""
    if not isinstance(name, str) or name not in CHOICES:
        raise ValueError(f"family={name!r} is unknown. Choose from {CHOICES}.")
    return name


def item_families(data: Responses, family: FamilyChoice) -> tuple[str, ...]:
    """Give each item its family: the one asked for, or else the one read from its values."""
    if not isinstance(family, Mapping):
        family = {} if family is None else dict.fromkeys(data.items, family)
    check_names("family", family, data.items)
    given = {str(item): check_family(name) for item, name in family.items()}
    chosen = [given.get(i, scale.family) for i, scale in zip(data.items, data.scales, strict=True)]
    if doubtful := [i for i, name in enumerate(chosen) if name is None]:
        values = np.unique(np.concatenate([data.levels[i] for i in doubtful]))
        raise DataError(
            f"The family of {listing(data.items[doubtful])} is in doubt: the values "
            f"({listing((f'{value:g}' for value in values), 14)}) may be counts, a long rating "
            "scale or scoring codes. Pass family='graded' for ordered categories or counts, or "
            "family='continuous'; a dict sets it by item. Turn codes into scores with recode=."
        )
    for item, name, levels in zip(data.items, chosen, data.levels, strict=True):
        if name == "binary" and len(levels) > 2:
            raise DataError(
                f"Item {item!r} has {len(levels)} different answers, so it is not binary. Leave "
                "family= unset, or score it with key= or recode=."
            )
        if FAMILIES[str(name)].discrete:
            check_size("categories in an item", len(levels), f"Make {item!r} continuous.")
    return tuple(map(str, chosen))


def check_map(ndim: Any, gamma: Any, interaction: Any = "distance") -> dict[str, Any]:
    """Refuse a map that no LSIRM has."""
    if interaction not in ("distance", "inner"):
        raise ValueError(f"interaction={interaction!r} must be 'distance' or 'inner'.")
    if not isinstance(ndim, Integral) or not 1 <= int(ndim) <= MOST_DIMENSIONS:
        raise ValueError(
            f"ndim={ndim!r} must be a whole number from 1 to {MOST_DIMENSIONS}. For no map, use "
            "irt1pl or irt2pl; to have the number chosen, use analyse."
        )
    if isinstance(gamma, Real) and 0 <= float(gamma) < np.inf:
        gamma = float(gamma)
    elif gamma not in ("lognormal", "spike_slab"):
        raise ValueError(
            f"gamma={gamma!r} must be 'lognormal', 'spike_slab' or a number from 0 up."
        )
    return {"ndim": int(ndim), "gamma": gamma, "interaction": interaction}


def item_traits(data: Responses, traits: Any) -> tuple[str, ...] | None:
    """Give each item its trait; None if there is only one."""
    if traits is None:
        return None
    if isinstance(traits, str):
        check_names("traits", [traits], data.item_info.columns, "columns of item_info")
        traits = data.item_info[traits]
    if isinstance(traits, Mapping) and all(map(pd.api.types.is_list_like, traits.values())):
        pairs = [(item, name) for name, items in traits.items() for item in items]
        traits = pd.Series([name for _, name in pairs], [item for item, _ in pairs])
    if not isinstance(traits, Mapping | pd.Series):
        if not pd.api.types.is_list_like(traits) or len(traits) != len(data.items):
            raise DataError("traits= must map items to traits, or name a column of item_info.")
        traits = pd.Series(list(traits), data.items)
    traits = pd.Series(traits).rename(str).dropna()
    check_names("traits", traits.index, data.items)
    if len(twice := traits.index[traits.index.duplicated()]):
        raise DataError(f"traits= gives {listing(twice)} more than one trait. Choose one for each.")
    if len(none := data.items.difference(traits.index, sort=False)):
        raise DataError(f"traits= gives {listing(none)} no trait. Add one for every item.")
    return tuple(map(str, traits[data.items])) if traits.nunique() > 1 else None


def _asymptote(data: Responses, name: str, given: Any, default: float) -> str | tuple[float, ...]:
    if isinstance(given, str) and given == "estimated":
        return given
    if not isinstance(given, Mapping | pd.Series):
        given = dict.fromkeys(data.items, given)
    given = {str(item): value for item, value in given.items()}
    check_names(name, given, data.items)
    for value in given.values():
        if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise ValueError(
                f"{name}={value!r} must be 'estimated', a probability, or a dict of them by item."
            )
    return tuple(float(given.get(item, default)) for item in data.items)


def asymptotes(
    data: Responses, families: tuple[str, ...], guessing: Any, ceiling: Any
) -> dict[str, Any]:
    """Make the floor and the ceiling of the binary items "estimated", or a number for each item."""
    if guessing is None and ceiling is None:
        return {}
    if "binary" not in families:
        raise DataError("Guessing is a part of binary items, and there are none. Use a 2PL.")
    found = {"guessing": _asymptote(data, "guessing", 0 if guessing is None else guessing, 0)}
    if ceiling is not None:
        found["ceiling"] = _asymptote(data, "ceiling", ceiling, 1)
    low, high = (
        default if isinstance(given := found.get(name, ""), str) else np.array(given)
        for name, default in (("guessing", 0), ("ceiling", 1))
    )
    if np.any(low >= high):
        raise ValueError("guessing= must lie below the ceiling, which is at most 1.")
    return found
