"""Reading ``traits=``, ``testlets=`` and ``bifactor=`` into the traits of each item."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from lsirm_pymc.core.aliases import Attribute
from lsirm_pymc.data.ids import as_text
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.scoring import check_names
from lsirm_pymc.errors import DataError, listing

type TraitChoice = Attribute | None


class ItemTraits(NamedTuple):
    """The fields of `ItemForm` that have these names."""

    traits: tuple[str, ...] | None = None
    other_traits: tuple[tuple[str, ...], ...] | None = None
    own_slopes: bool = False


def _by_item(data: Responses, option: str, given: Attribute) -> pd.Series:
    """Turn any form of the option into names by item, in which an item may recur."""
    if isinstance(given, str):
        check_names(option, [given], data.item_info.columns, "columns of item_info")
        by_item = data.item_info[given]
    elif isinstance(given, Mapping | pd.Series):
        by_item = pd.Series(given).rename(str)
        all_lists = all(map(pd.api.types.is_list_like, by_item))
        if all_lists and by_item.explode().map(str).isin(data.items).any():
            by_item = pd.concat(pd.Series(name, list(items)) for name, items in by_item.items())
    elif pd.api.types.is_list_like(given) and len(given) == len(data.items):
        by_item = pd.Series(list(given), data.items)
    else:
        raise DataError(f"{option}= must map items to {option}, or name a column of item_info.")
    by_item = by_item.astype(object).explode().rename(str).dropna().map(as_text)
    check_names(option, by_item.index, data.items)
    return by_item[(by_item != "") & ~by_item.reset_index().duplicated().to_numpy()]


def _listed(data: Responses, by_item: pd.Series) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(by_item[by_item.index == item]) for item in data.items)


def item_traits(data: Responses, traits: TraitChoice) -> tuple[str, ...] | None:
    """Give each item its one trait; None if all have the same."""
    found = _several_traits(data, traits, has_slopes=False)
    if found.other_traits:
        raise DataError("Here traits= must give each item one trait. Choose one for each.")
    return found.traits


def _several_traits(data: Responses, traits: TraitChoice, has_slopes: bool) -> ItemTraits:
    if traits is None:
        return ItemTraits()
    by_item = _by_item(data, "traits", traits)
    if len(without := data.items.difference(by_item.index, sort=False)):
        raise DataError(f"traits= gives {listing(without)} no trait. Add one for every item.")
    sizes = by_item.value_counts()
    if len(sizes) == 1:
        return ItemTraits()
    if by_item.index.is_unique:
        return ItemTraits(tuple(by_item[data.items]))

    if sizes.iloc[0] == len(data.items) > sizes.iloc[1]:
        specific = by_item[by_item != sizes.index[0]]
        return ItemTraits(None, _listed(data, specific), has_slopes)
    alone = by_item[~by_item.index.duplicated(keep=False)].value_counts()
    if weak := [name for name in sizes.index if alone.get(name, 0) < 2]:
        raise DataError(
            f"traits= gives {listing(weak)} under two items with no other trait, so the traits' "
            "correlation cannot be learned. Give each trait two such items, or let one trait have "
            "all items, for a bifactor model."
        )
    listed = _listed(data, by_item)
    return ItemTraits(tuple(x[0] for x in listed), tuple(x[1:] for x in listed), has_slopes)


def read_traits(
    data: Responses, traits: TraitChoice, testlets: TraitChoice, bifactor: bool, has_slopes: bool
) -> ItemTraits:
    """Give each item its trait, and any others that it loads on."""
    if testlets is None:
        if bifactor:
            raise ValueError("bifactor=True needs the groups of items. Name them with testlets=.")
        return _several_traits(data, traits, has_slopes)
    if traits is not None:
        raise ValueError(
            "testlets= go with a single trait. Beside traits=, write them as "
            'formula="(1 | person:COLUMN)".'
        )
    by_item = _by_item(data, "testlets", testlets)
    varies = by_item[by_item.index.isin(data.items[data.informative])]
    sizes = varies.value_counts()
    in_use = sizes.index[(sizes > 1) & (sizes < data.informative.sum())]
    if in_use.empty:
        raise DataError(
            "testlets= must put two or more items, but not all, into some testlet. Check that "
            "column, or leave the option out."
        )
    return ItemTraits(None, _listed(data, by_item[by_item.isin(in_use)]), bifactor)
