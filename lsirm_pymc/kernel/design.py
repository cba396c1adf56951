"""Responses as the likelihood sees them: cells, category codes and where parameters lie."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Tensor
from lsirm_pymc.data.cells import cells_among
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.families.base import Family, Part
from lsirm_pymc.kernel.structure import Structure

_MANY_CELLS = 2_000_000  # past which codes are held as bytes


class Design:
    """The cells that enter the likelihood, with a family for each item.

    Items with fewer than two levels are not `fitted`: they keep their place among the items, and
    lose their cells.

    Parameters
    ----------
    scaling : pair of arrays, optional
        Each item's centre and unit. By default they come from the answers of standardised items.

    Attributes
    ----------
    person, item, y : ndarray
        One entry for each cell. `y` holds category codes from 0, and other answers as given.
    in_data : slice or ndarray
        Which of the data's cells these are.
    cut_item : ndarray
        The item of each threshold.
    parts : list of Part
        The fitted items, family by family.
    """

    def __init__(
        self,
        data: Responses,
        families: Sequence[Family],
        structure: Structure,
        scaling: tuple[Array, Array] | None = None,
    ) -> None:
        self.data = data
        self.families = list(families)
        self.structure = structure
        self.categories = np.array([len(levels) for levels in data.levels])
        self.categorical = np.array([family.categorical for family in families])
        self.fitted = self.categories > 1
        self.fitted_items: list[int] = np.flatnonzero(self.fitted).tolist()

        self.in_data: slice | Array = slice(None) if self.fitted.all() else self.fitted[data.item]
        self.person = data.person[self.in_data]
        self.item = data.item[self.in_data]
        self._starts = np.searchsorted(
            self.item, np.arange(len(data.items) + 1, dtype=self.item.dtype)
        )
        self.centre, self.unit = scaling or self._scaling()

        has_cuts = self.fitted & [family.has_thresholds for family in families]
        n_cuts = np.where(has_cuts, self.categories - 1, 0)
        self.cut_item = np.repeat(np.arange(len(data.items)), n_cuts)
        in_use = {families[i].name: families[i] for i in self.fitted_items}
        self.parts = [self._part(in_use[name]) for name in sorted(in_use)]

    @cached_property
    def y(self) -> Array:
        """The answer in each cell."""
        all_codes = self.categorical[self.fitted].all()
        is_large = self.in_bytes and len(self.item) > _MANY_CELLS
        y = np.empty(len(self.item), "int8" if is_large else "int64" if all_codes else "float64")
        for i in self.fitted_items:
            values = self.data.value[self.data.cells_of(i)]
            if self.categorical[i]:
                values = np.searchsorted(self.data.levels[i], values)
            y[self.cells_of(i)] = values
        return y

    def _scaling(self) -> tuple[Array, Array]:
        centre = np.zeros(len(self.families))
        unit = np.ones(len(self.families))
        for i in self.fitted_items:
            values = self.data.value[self.data.cells_of(i)]
            if self.families[i].standardised and len(values):
                centre[i] = values.mean()
                unit[i] = values.std() or 1.0
        return centre, unit

    def _part(self, family: Family) -> Part:
        member = self.fitted & [other.name == family.name for other in self.families]
        return Part.of(family, member, self.categories, self.cut_item, self.unit)

    @property
    def input_dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each input that the predictor can have, and of the families'."""
        dims = self.structure.input_dims
        for part in self.parts:
            dims |= part.family.dims
        return dims

    @property
    def has_kernel_cells(self) -> bool:
        """Whether every family in use has a kernel cell."""
        return all(part.family.kernel for part in self.parts)

    @cached_property
    def answering(self) -> Array:
        """The positions of the persons who have a cell."""
        return self.data.answering(self.fitted_items)

    @property
    def in_bytes(self) -> bool:
        """Whether every answer is the code of a category, and fits into a byte."""
        return bool(self.categorical[self.fitted].all() and self.categories.max() < 128)

    def cells_of(self, item: int) -> slice:
        """Locate the cells of the item at this position."""
        return slice(self._starts[item], self._starts[item + 1])

    def cells_among(self, item: int, persons: Array) -> tuple[Array, Array]:
        """Locate an item's cells for the `persons` at these increasing positions, and say whose."""
        cells = self.cells_of(item)
        found, owner = cells_among(self.person[cells], persons, len(self.data.persons))
        return cells.start + found, owner

    def cut_values(self) -> list[str]:
        """Name each threshold by the two values that it separates, as in ``2|3``."""
        names = []
        for i in np.unique(self.cut_item):
            labels = [self.data.scales[i].label(value) for value in self.data.levels[i]]
            names += [f"{below}|{above}" for below, above in pairwise(labels)]
        return names

    def cut_labels(self) -> list[str]:
        """Name each threshold with its item, as in ``q1[2|3]``."""
        items = self.data.items[self.cut_item]
        return [f"{item}[{cut}]" for item, cut in zip(items, self.cut_values(), strict=True)]

    def scaled[T: Tensor](self, y: T) -> T:
        """Take each item's centre and unit from answers in all cells."""
        if self.y.dtype.kind == "i":
            return y
        return (y - self.centre[self.item]) / self.unit[self.item]  # type: ignore[return-value]

    def item_values(self, item: int, y: Array) -> Array:
        """Turn answers to one item into the user's values."""
        if self.categorical[item]:
            return self.data.levels[item][y.astype(int)]
        return y

    def values(self, y: Array) -> Array:
        """Turn answers in all cells, along the last axis, into the user's values."""
        by_item = [self.item_values(i, y[..., self.cells_of(i)]) for i in self.fitted_items]
        return np.concatenate(by_item, axis=-1)

    def with_responses(self, y: Array) -> Responses:
        """Return the data with these answers in place of the observed ones."""
        value = self.data.value.copy()
        value[self.in_data] = self.values(y)
        return self.data.with_values(value)
