"""Looking over scored responses for what would mislead a fit."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.adaptive import is_adaptive
from lsirm_pymc.data.options import better_keys
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import listing

_MOST_ITEMS = 2000  # the checks on keying need all pairs of items
_MOST_CELLS = 1_000_000  # past this they look at a sample of the persons
_RELATED = 0.2  # mean absolute correlation within a group of related items
_FEWEST_FOR_COPIES = 30  # persons
_CLEAR = 3.0  # standard errors


def answered(data: Responses) -> sparse.csc_array:
    """Mark the observed cells in a sparse persons-by-items matrix."""
    starts = np.searchsorted(data.item, np.arange(len(data.items) + 1, dtype=data.item.dtype))
    return sparse.csc_array((np.ones(len(data.value), "int32"), data.person, starts), data.shape)


def together(data: Responses, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Count the persons who answered both items of each pair."""
    if not data.missing_share:
        return np.full(len(a), len(data.persons))
    seen = answered(data)
    (first, row) = np.unique(a, return_inverse=True)
    return (seen[:, first].T @ seen).toarray()[row, b].astype(int)


def _standardised(data: Responses) -> sparse.csc_array:
    counts = np.maximum(np.bincount(data.item, minlength=len(data.items)), 1)
    centred = data.value - (np.bincount(data.item, data.value, len(counts)) / counts)[data.item]
    spread = np.sqrt(np.bincount(data.item, centred**2, len(counts)) / counts)
    scores = centred / np.where(spread > 0, spread, np.inf)[data.item]
    return sparse.csc_array((scores, (data.person, data.item)), data.shape)


class _Keying:
    """Standardised scores and their correlations, for the checks on keying."""

    def __init__(self, data: Responses) -> None:
        self.data = data
        self.scores = _standardised(data)
        self.seen = answered(data)
        both = (self.seen.T @ self.seen).toarray()
        products = (self.scores.T @ self.scores).toarray()
        self.r = np.clip(np.where(both >= 20, products / np.maximum(both, 1), 0), -1, 1)
        np.fill_diagonal(self.r, 0)

    def against(self, item: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pair an item's answers with the weighted mean of the same persons' other answers."""
        others = np.flatnonzero(weights * (np.arange(len(weights)) != item))
        cells = self.data.cells_of(item)
        persons = self.data.person[cells]
        total = (self.scores[:, others] @ weights[others])[persons]
        count = (self.seen[:, others] @ np.abs(weights[others]))[persons]
        return self.data.value[cells][count > 0], total[count > 0] / count[count > 0]

    def z(self, item: int, weights: np.ndarray) -> float:
        """Give the correlation of an item with its rest score, in standard errors."""
        own, rest = self.against(item, weights)
        if len(own) < 20 or not own.std() or not rest.std():
            return 0.0
        return float(np.corrcoef(own, rest)[0, 1] * np.sqrt(len(own)))

    def reversed_items(self) -> list[int]:
        """Find, in each group of related items, the minority that runs against the others."""
        tree = linkage(squareform(1 - np.abs(self.r), checks=False), "average")
        groups = fcluster(tree, 1 - _RELATED, "distance")
        found = []
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            if len(members) < 3:
                continue
            sign = np.sign(np.linalg.eigh(self.r[np.ix_(members, members)])[1][:, -1])
            sign *= np.sign(sign.sum()) or sign[0]
            majority = np.isin(np.arange(len(groups)), members[sign > 0]).astype(float)
            found += [i for i in members[sign < 0] if self.z(i, majority) < -_CLEAR]
        return sorted(found)

    def rises_and_falls(self, item: int) -> bool:
        """Tell whether the rest score clearly goes both up and down over an item's categories."""
        nearest = np.argsort(-np.abs(self.r[item]))[:10]
        weights = np.zeros(len(self.r))
        weights[nearest] = self.r[item, nearest]
        own, rest = self.against(item, weights)
        if len(own) < 20:
            return False
        _, category, counts = np.unique(own, return_inverse=True, return_counts=True)
        means = np.bincount(category, rest) / counts / (rest.std() or 1)
        error = np.sqrt(np.add.outer(1 / counts, 1 / counts))
        change = np.triu(means - means[:, None])
        clear = np.abs(change) > np.maximum((_CLEAR + 0.5) * error, 0.25)
        return bool((clear & (change > 0)).any() and (clear & (change < 0)).any())


def _wrong_key_note(better: Mapping[str, str]) -> list[str]:
    if not better:
        return []
    found = listing((f"{item} (option {option})" for item, option in better.items()), 30)
    return [
        f"Probably a wrong key, as abler persons choose another option: {found}. Check the key; "
        "distractors shows every option."
    ]


def _keying_notes(
    data: Responses, keyed: Collection[str], noted: Collection[str]
) -> tuple[list[str], list[str]]:
    if not 3 <= len(data.items) <= _MOST_ITEMS:
        return [], []
    if len(data.value) > _MOST_CELLS:
        count = len(data.persons) * _MOST_CELLS // len(data.value)
        data = data.of_persons(
            np.sort(np.random.default_rng(0).choice(len(data.persons), count, False))
        )
    if is_adaptive(data):
        return [], []
    keying = _Keying(data)
    notes = []
    suspects = [data.items[i] for i in keying.reversed_items() if data.items[i] not in keyed]
    if suspects:
        notes.append(
            f"Probably reverse-keyed, as they run against related items: {listing(suspects, 30)}. "
            f"Unreversed, they make a map of their own. If so, pass reverse={suspects}."
        )
    everyone = np.ones(len(data.items))
    disordered = []
    for i, name in enumerate(data.items):
        if name in keyed or (data.scales[i].family == "binary" and not suspects):
            wrong = keying.z(i, everyone) < (-1 if name in keyed else -_CLEAR)
        else:
            wrong = data.scales[i].family == "graded" and keying.rises_and_falls(i)
        if wrong and name not in noted:
            disordered.append(name)
    if disordered:
        notes.append(
            f"Rest scores do not rise with the categories of {listing(disordered, 30)}. Score "
            "multiple-choice options with key=, check the key, or use recode= or reverse=."
        )
    return notes, suspects


def linked_items(data: Responses) -> list[Array]:
    """Divide the items into groups that have no person in common."""
    # Each item is linked with the last item of everyone who answered it.
    count = len(data.items)
    if not data.missing_share:
        return [np.arange(count)]
    last = np.zeros(len(data.persons), "int32")
    last[data.person] = data.item
    linked = [np.unique(last[data.person[data.cells_of(i)]]) for i in range(count)]
    starts = np.cumsum([0, *map(len, linked)])
    links = sparse.csr_array((np.ones(starts[-1]), np.concatenate(linked), starts), (count, count))
    used = np.flatnonzero(np.diff(starts))
    of_item = connected_components(links, directed=False)[1][used]
    return [used[of_item == group] for group in np.unique(of_item)]


def _connection_note(data: Responses) -> list[str]:
    groups = [f"({listing(data.items[items], 3)})" for items in linked_items(data)]
    if len(groups) < 2:
        return []
    return [
        f"The table is disconnected: {len(groups)} groups of persons share no item, "
        f"{listing(groups, 4)}. Distances between the groups mean nothing; fit each on its own."
    ]


def _copies_note(data: Responses) -> list[str]:
    """Name items with the same answers, or their mirror image, where that cannot be chance."""
    alike = defaultdict(list)
    for i, name in enumerate(data.items):
        persons = data.person[data.cells_of(i)]
        values = data.value[data.cells_of(i)]
        if len(values) < _FEWEST_FOR_COPIES:
            continue
        _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(values) - counts.max() >= _FEWEST_FOR_COPIES / 3:
            first = ranks[0]
            second = ranks[np.argmax(ranks != ranks[0])]
            ranks = ranks if first < second else len(counts) - 1 - ranks
            alike[hash((persons.tobytes(), ranks.tobytes()))].append(name)
    groups = [names for names in alike.values() if len(names) > 1]
    if not groups:
        return []
    copies = {name for names in groups for name in names[1:]}
    kept = [name for name in data.items if name not in copies]
    return [
        f"Items that are copies of one another: {listing(map(' = '.join, groups))}. Copies make a "
        f"map of their own. Keep one of each with items={kept if len(kept) <= 60 else '[...]'}."
    ]


def with_notes(data: Responses, keyed: Collection[str] = ()) -> Responses:
    """Add notes on empty and constant items, copies, disconnected groups and keying."""
    notes = list(data.notes)
    for reason, names in data.item_notes.groupby(data.item_notes).groups.items():
        if reason:
            notes.append(f"Items with {reason}: {listing(names)}. They are left off the map.")
    better = better_keys(data)
    keying, suspects = _keying_notes(data, keyed, better)
    notes += _copies_note(data) + _connection_note(data) + _wrong_key_note(better) + keying
    return replace(data, notes=tuple(notes), suspect_reversed=tuple(suspects))
