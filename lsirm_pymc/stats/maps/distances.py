"""Distances on the map. All are gamma times distance, so they are in logits."""

from collections.abc import Hashable, Mapping
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.distance import cdist, pdist

from lsirm_pymc.core.aliases import Array, Attribute, Labels
from lsirm_pymc.core.geometry import scaled_distances
from lsirm_pymc.data.checks import together
from lsirm_pymc.results.intervals import CI_PROB, affordable, interval, noting_ci_prob
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.redrawing import with_drawn_persons

MOST_ROWS = 2_000_000
_AT_ONCE = 1000  # pairs
_RANDOM_GROUPS = 4000
_MOST_OTHERS = 200


def map_draws(fit: ItemFit, most: int) -> dict[str, Array]:
    """Give at most `most` draws of the size of gamma and of the items' positions."""
    every = -(-len(fit["gamma"]) // most)
    return {"gamma": np.abs(fit["gamma"][::every]), "w": fit["w"][::every]}


def _check_rows(rows: int, remedy: str) -> None:
    if rows > MOST_ROWS:
        raise ValueError(f"That is {rows:,} distances, and the limit is {MOST_ROWS:,}. {remedy}")


def _placed(fit: ItemFit, names: Labels | None) -> Array:
    if names is None:
        return fit.placed_items
    found = fit.locate("item", names)
    for item in found:
        if item not in fit.placed_items:
            note = fit.data.item_notes.iloc[item]
            raise ValueError(f"{fit.data.items[item]!r} is not on the map: {note}.")
    return found


def _between(fit: ItemFit, a: Array, b: Array, ci_prob: float) -> pd.DataFrame:
    draws = map_draws(fit, affordable(len(a), 5e7, 400, 4000))
    items = fit.data.items
    blocks = ((a[k : k + _AT_ONCE], b[k : k + _AT_ONCE]) for k in range(0, len(a), _AT_ONCE))
    table = pd.concat(
        pd.DataFrame(interval(scaled_distances(draws, block), "distance", ci_prob))
        for block in blocks
    )
    both = together(fit.data, a, b)
    index = pd.MultiIndex.from_arrays([items[a], items[b]], names=["item_a", "item_b"])
    return fit.marked(table.set_axis(index).assign(n=both, indirect=both == 0))


@noting_ci_prob
def item_distances(
    idata: xr.DataTree, items: Labels | None = None, *, ci_prob: float = CI_PROB, mode: int = 0
) -> pd.DataFrame:
    """Tabulate gamma times the distance between each two items.

    Parameters
    ----------
    idata : DataTree
    items : list of str, optional
        By default, all items on the map.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by pair: ``distance`` with its interval, the number ``n`` of persons who answered
        both, and ``indirect`` where nobody did, so that only other items tie the two together.

    Examples
    --------
    >>> lp.item_distances(idata).nsmallest(5, "distance")
    """
    fit = ItemFit.of_map(idata, mode)
    chosen = _placed(fit, items)
    if len(chosen) < 2:
        raise ValueError("A distance takes two items; name at least two in items=.")
    _check_rows(len(chosen) ** 2 // 2, "Name some of the items with items=.")
    a, b = np.triu_indices(len(chosen), 1)
    return _between(fit, chosen[a], chosen[b], ci_prob)


@noting_ci_prob
def neighbours(
    idata: xr.DataTree, item: str, *, ci_prob: float = CI_PROB, mode: int = 0
) -> pd.DataFrame:
    """List the other items by their distance from one, nearest first.

    Parameters
    ----------
    idata : DataTree
    item : str
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        The columns of `item_distances`, indexed by the other item.

    Examples
    --------
    >>> lp.neighbours(idata, "A1").head()
    """
    fit = ItemFit.of_map(idata, mode)
    (itself,) = _placed(fit, [item])
    others = fit.placed_items[fit.placed_items != itself]
    table = _between(fit, np.full(len(others), itself), others, ci_prob)
    table = table.drop(columns="reversed_a", errors="ignore")
    table = table.rename(columns={"reversed_b": "reversed"})
    return table.droplevel(0).rename_axis("item").sort_values("distance")


@noting_ci_prob
def person_distances(
    idata: xr.DataTree, persons: Labels | None = None, *, ci_prob: float = CI_PROB, mode: int = 0
) -> pd.DataFrame:
    """Tabulate gamma times the distance from persons to each item.

    Parameters
    ----------
    idata : DataTree
    persons : list, optional
        Ids; by default all persons on the map.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        Indexed by person and item: ``distance`` with its interval, and the ``answer`` given.
    """
    fit = ItemFit.of_map(idata, mode)
    if fit.design.structure.inner:
        raise ValueError("Under an inner product, a person's distance from an item means nothing.")
    chosen = fit.placed_persons if persons is None else fit.locate("person", persons)
    items = fit.placed_items
    _check_rows(len(chosen) * len(items), "Name some of the persons with persons=.")
    most = affordable(len(chosen) * len(items), 5e7, 200, 4000)
    rows, place = np.unique(chosen, return_inverse=True)
    if fit.summarised:
        fit = with_drawn_persons(fit, rows, most, np.random.default_rng(0))
        chosen = place
        rows = np.arange(len(rows))
    predictor = fit.predictor(most)
    data = fit.data
    gamma = predictor.inputs["gamma"][:, None]
    by_item = [
        interval(gamma * predictor.distance(item, chosen), "distance", ci_prob) for item in items
    ]
    columns = {name: np.transpose([one[name] for one in by_item]).ravel() for name in by_item[0]}
    index = pd.MultiIndex.from_product([data.persons[chosen], data.items[items]])
    answers = data.of_persons(rows).to_frame().iloc[place, items].to_numpy().ravel()
    return fit.marked(pd.DataFrame(columns, index).assign(answer=answers))


def _beats_random_groups(w: Array, group: Array, rival: Array | None, placed: Array) -> float:
    """Give the chance that a group's difference is below that of random groups in its place."""
    rng = np.random.default_rng(0)
    wins = []
    pairs = len(group) ** 2 + (0 if rival is None else len(rival) ** 2)
    repeats = -(-affordable(pairs, 1e8, 200, _RANDOM_GROUPS) // len(w))
    some = rng.permutation(placed)[:_MOST_OTHERS]

    def difference(positions: Array, remoteness: Array, order: Array) -> float:
        within = pdist(positions[order[group]]).mean()
        if rival is None:
            return within - remoteness[order[group]].mean()
        return within - pdist(positions[order[rival]]).mean()

    for positions in w:
        order = np.arange(len(positions))
        remoteness = cdist(positions, positions[some]).mean(axis=1)
        observed = difference(positions, remoteness, order)
        for _ in range(repeats):
            order[placed] = rng.permutation(placed)
            wins.append(observed < difference(positions, remoteness, order) - 1e-9)
    return float(np.mean(wins))


def _members(fit: ItemFit, groups: Attribute) -> dict[Hashable, Array]:
    """Give the positions of each group's items."""
    if isinstance(groups, Mapping) and all(map(pd.api.types.is_list_like, groups.values())):
        by_group = cast(Mapping[Hashable, Labels], groups)
    elif isinstance(groups, list | tuple) and len(groups) < len(fit.data.items):
        by_group = {"group": groups}
    else:
        labels = fit.column("item", groups).iloc[fit.placed_items]
        by_group = labels.groupby(labels, sort=False, observed=True).groups
    return {name: np.unique(_placed(fit, items)) for name, items in by_group.items()}


@noting_ci_prob
def closeness(
    idata: xr.DataTree,
    groups: Attribute,
    *,
    against: Hashable | None = None,
    ci_prob: float = CI_PROB,
    mode: int = 0,
) -> pd.DataFrame:
    """Test whether named groups of items lie closer together than random groups do.

    Parameters
    ----------
    idata : DataTree
    groups : dict, list, str or Series
        Group name to list of items; or one such list; or a column of `item_info`; or each item's
        group.
    against : optional
        The name of one group. Each other group's inner distances are then set against that group's,
        and not against its own distances to the remaining items.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        For each group: the mean distance ``within`` it, the mean ``reference`` distance, their
        ``difference`` with its interval. Those describe these very items. ``probability`` is that
        of a lower difference than random groups of the same size have.
        ``indirect`` is the share of its pairs that nobody answered together.

    Examples
    --------
    >>> lp.closeness(idata, "true_cluster")
    """
    fit = ItemFit.of_map(idata, mode).exact("closeness")
    members = _members(fit, groups)
    for name, items in members.items():
        if not 2 <= len(items) < len(fit.placed_items):
            raise ValueError(
                f"Group {name!r} has {len(items)} items; it needs two or more, and not all."
            )
    if against is not None and against not in members:
        raise ValueError(f"against={against!r} is not one of the groups {list(members)}.")
    draws = map_draws(fit, affordable(len(fit.placed_items) ** 2, 1e8, 200, 4000))

    def total(a: Array, b: Array) -> Array:
        return draws["gamma"] * np.array([cdist(w[a], w[b]).sum() for w in draws["w"]])

    within = {
        name: total(items, items) / (len(items) * (len(items) - 1))
        for name, items in members.items()
    }
    rows = {}
    for name, items in members.items():
        if name == against:
            continue
        others = np.setdiff1d(fit.placed_items, items)
        reference = (
            total(items, others) / (len(items) * len(others))
            if against is None
            else within[against]
        )
        both = together(fit.data, *items[np.array(np.triu_indices(len(items), 1))])
        rows[name] = {
            "items": len(items),
            "within": within[name].mean(),
            "reference": reference.mean(),
            **interval(within[name] - reference, "difference", ci_prob),
            "probability": _beats_random_groups(
                draws["w"], items, members.get(against), fit.placed_items
            ),
            "indirect": np.mean(both == 0),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("group")
