"""Responses as the likelihood sees them: cells, category codes and where parameters lie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.families import FAMILIES
from lsirm_pymc.families.base import Family, Tensor
from lsirm_pymc.kernel.structure import Structure


@dataclass(frozen=True, eq=False)
class Part:
    """The items of one family.

    The own parameters of item i lie from ``start[i]`` to ``start[i + 1]`` in the vector that
    `parameters` returns. `cuts` locates the part's thresholds among all, and `cut_item` gives the
    item of each.
    """

    family: Family
    items: Tensor
    start: np.ndarray
    cuts: Tensor
    cut_item: Tensor
    unit: Tensor
    interleaved: Tensor
    standardised: bool

    def parameters(self, xp: Any, inputs: Mapping[str, Tensor]) -> Tensor:
        """Lay the items' own parameters end to end."""
        if not self.start[-1]:
            return inputs["beta"][..., :0]
        return self.family.parameters(xp, inputs, self)


class Design:
    """The cells that enter the likelihood, with a family for each item.

    Items with fewer than two levels have no likelihood: they keep their place among the items, and
    lose their cells. `y` holds category codes from 0, and continuous responses as they were given.
    `scaling` fixes each item's centre and unit, which otherwise come from its answers.
    """

    def __init__(
        self,
        data: Responses,
        families: Sequence[str],
        standardised: bool,
        scaling: Any = None,
        structure: Structure | None = None,
    ) -> None:
        self.data = data
        self.standardised = standardised
        self.structure = structure or Structure()
        self.families = [FAMILIES[name] for name in families]
        self.categories = np.array([len(levels) for levels in data.levels])
        self.fitted = self.categories > 1
        self.fitted_items: list[int] = np.flatnonzero(self.fitted).tolist()
        self.discrete = np.array([family.discrete for family in self.families])
        self.in_data: Any = slice(None) if self.fitted.all() else self.fitted[data.item]
        self.person = data.person[self.in_data]
        self.item = data.item[self.in_data]
        self._starts = np.searchsorted(self.item, np.arange(len(data.items) + 1))
        self.y = np.empty(len(self.item), "int64" if self.discrete[self.fitted].all() else float)
        self.centre = np.zeros(len(data.items))
        self.unit = np.ones(len(data.items))
        for i in self.fitted_items:
            values = data.value[data.cells_of(i)]
            if self.discrete[i]:
                values = np.searchsorted(data.levels[i], values)
            elif standardised and scaling is None:
                self.centre[i] = values.mean()
                self.unit[i] = values.std() or 1.0
            self.y[self.cells_of(i)] = values
        if scaling is not None:
            self.centre, self.unit = scaling
        has_cuts = self.fitted & [family.thresholds for family in self.families]
        self.cut_item = np.repeat(np.arange(len(data.items)), has_cuts * (self.categories - 1))
        self.parts = [
            part for family in FAMILIES.values() if len((part := self._part(family)).items)
        ]

    def _part(self, family: Family) -> Part:
        member = self.fitted & [other is family for other in self.families]
        items = np.flatnonzero(member)
        widths = member * [family.width(count) for count in self.categories]
        cuts = np.flatnonzero(member[self.cut_item])
        return Part(
            family,
            items,
            start=np.concatenate([[0], np.cumsum(widths)]),
            cuts=cuts,
            cut_item=self.cut_item[cuts],
            unit=self.unit[items],
            interleaved=np.arange(2 * len(items)).reshape(2, -1).T.ravel(),
            standardised=self.standardised,
        )

    def cells_of(self, item: int) -> slice:
        """Locate the cells of the item at this position."""
        return slice(self._starts[item], self._starts[item + 1])

    def cut_labels(self) -> list[str]:
        """Name each threshold by its item and the two values it separates, as in ``q1[2|3]``."""
        names = []
        for i in np.unique(self.cut_item):
            labels = [self.data.scales[i].label(value) for value in self.data.levels[i]]
            names += [f"{self.data.items[i]}[{a}|{b}]" for a, b in pairwise(labels)]
        return names

    def scaled(self, y: Tensor) -> Tensor:
        """Standardise the continuous responses among all cells."""
        if self.y.dtype.kind == "i":
            return y
        return (y - self.centre[self.item]) / self.unit[self.item]

    def item_values(self, item: int, y: np.ndarray) -> np.ndarray:
        """Turn responses to one item into the user's values."""
        return self.data.levels[item][y.astype(int)] if self.discrete[item] else y

    def values(self, y: np.ndarray) -> np.ndarray:
        """Turn responses in all cells, along the last axis, into the user's values."""
        items = self.fitted_items
        return np.concatenate([self.item_values(i, y[..., self.cells_of(i)]) for i in items], -1)

    def with_responses(self, y: np.ndarray) -> Responses:
        """Return the data with these responses in place of the observed ones."""
        value = self.data.value.copy()
        value[self.in_data] = self.values(y)
        return self.data.with_values(value)
