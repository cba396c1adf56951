"""What eta gains in each of the kernel's lanes, beyond a product of a person and an item."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Inputs, Tensor
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.fused.tiles import Tiles
from lsirm_pymc.kernel.versions import versions_of


def is_shifted(inputs: Inputs) -> bool:
    """Tell whether a predictor has such terms."""
    return not {"extra", "answer_effects", "repeat_raw"}.isdisjoint(inputs)


class Shifts(NamedTuple):
    """Each lane's place in flattened tables of rows by items, and of respondents by items."""

    cell: Array
    pair: Array

    @classmethod
    def of(cls, design: Design, tiles: Tiles) -> Self:
        """Locate tiles that hold the versions of a design's items."""
        versions = versions_of(design)
        n_versions = len(versions.design.fitted)
        row, version = np.divmod(tiles.cells(n_versions), n_versions)
        item = versions.items_of(version)
        respondent = (
            row if design.structure.respondent is None else design.structure.respondent[row]
        )
        return cls(row * len(design.fitted) + item, respondent * len(design.fitted) + item)

    def converted(self, convert: Callable[[Array], Tensor]) -> Self:
        """Apply a function to both."""
        return self._replace(cell=convert(self.cell), pair=convert(self.pair))  # type: ignore[arg-type]

    def values(self, by_cell: Tensor | None, inputs: Inputs) -> Tensor:
        """Give each lane the sum of any terms `by_cell` and any lasting effect on its item."""
        terms = [] if by_cell is None else [by_cell.ravel()[self.cell]]
        if "repeat_raw" in inputs:
            terms.append((inputs["repeat_sd"] * inputs["repeat_raw"]).ravel()[self.pair])
        return sum(terms[1:], terms[0])
