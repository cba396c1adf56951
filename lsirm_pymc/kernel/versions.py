"""Items that differ between groups, as the kernels see them: each version is an item of its own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Functions, Inputs, Tensor
from lsirm_pymc.data.responses import Responses, Scale
from lsirm_pymc.families.base import Part
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.structure import INPUT_DIMS, TABLE_DIMS

_DIFFERENCES = ("alpha_ratio", "beta_shift", "w_shift")


@dataclass(frozen=True, eq=False)
class Versions:
    """A `design` whose items are versions, group after group within each item.

    If no item differs, that is the model's own design, and the rest is empty.

    Attributes
    ----------
    item, cells : ndarray
        The model's item behind each version, and its cell behind each of this design's.
    places : dict
        By family, the model's auxiliary parameter behind each of this design's.
    """

    design: Design
    item: Array | None = None
    cells: Array | None = None
    places: dict[str, Array] = field(default_factory=dict)

    def converted(self, convert: Callable[[Array], Tensor]) -> Self:
        """Apply a function to the indices that `inputs` and `auxiliary` use."""
        if self.item is None:
            return self
        places = {name: convert(place) for name, place in self.places.items()}
        return replace(self, item=convert(self.item), places=places)  # type: ignore[arg-type]

    def items_of(self, versions: Array) -> Array:
        """Give the model's item behind some versions."""
        return versions if self.item is None else self.item[versions]

    def answers(self, y: Array) -> Array:
        """Put the answers in the model's cells into this design's."""
        return y if self.cells is None else y[self.cells]

    def inputs(self, inputs: Inputs) -> Inputs:
        """Give one draw's inputs for each version."""
        if self.item is None:
            return inputs
        found = {
            name: x[self.item] if INPUT_DIMS.get(name, ())[:1] == ("item",) else x
            for name, x in inputs.items()
            if name not in _DIFFERENCES
        }
        if "beta_shift" in inputs:
            found["beta"] = found["beta"] + inputs["beta_shift"].ravel()
        if "w_shift" in inputs:
            found["w"] = found["w"] + inputs["w_shift"].reshape(found["w"].shape)
        if "alpha_ratio" in inputs:
            ratio = inputs["alpha_ratio"].ravel()
            found["alpha"] = found["alpha"] * ratio
            if "other_slopes" in found:
                found["other_slopes"] = found["other_slopes"] * ratio[:, None]
        return found

    def auxiliary(self, xp: Functions, part: Part, inputs: Inputs) -> Tensor:
        """Give the auxiliary parameters of each version, from the model's own part and inputs."""
        values = part.auxiliary(xp, inputs)
        if self.item is None or not part.start[-1]:
            return values
        return values[self.places[part.family.name]]


def _split(design: Design) -> Versions:
    structure = design.structure
    data = design.data
    count = structure.n_versions
    item = np.repeat(np.arange(len(data.items)), count)
    version = np.asarray(structure.version(design.person, design.item))
    cells = np.argsort(version, kind="stable")

    # Other answers than categories need only the ends of their range.
    levels = (
        x if keep else x[:: max(len(x) - 1, 1)]
        for x, keep in zip(data.levels, design.categorical, strict=True)
    )
    scales = [Scale(levels=tuple(x.tolist())) for x in levels]
    names = pd.RangeIndex(len(item))
    answers = design.person[cells], version[cells], data.value[design.in_data][cells]
    no_info = pd.DataFrame(index=data.persons), pd.DataFrame(index=names)
    split = Responses(data.persons, names, *answers, tuple(scales[i] for i in item), *no_info)

    by_item = {
        name: x[item] for name, x in structure.tables.items() if TABLE_DIMS[name][0] == "item"
    }
    of_versions = Design(
        split,
        [design.families[i] for i in item],
        replace(structure, n_versions=0, **by_item),  # type: ignore[arg-type]
        (design.centre[item], design.unit[item]),
    )
    places = {
        part.family.name: np.concatenate([np.arange(*part.start[i : i + 2]) for i in item])
        for part in design.parts
    }
    return Versions(of_versions, item, cells, places)


_SPLIT: WeakKeyDictionary[Design, Versions] = WeakKeyDictionary()


def versions_of(design: Design) -> Versions:
    """Give the versions of a design's items."""
    if not design.structure.n_versions:
        return Versions(design)
    if design not in _SPLIT:
        _SPLIT[design] = _split(design)
    return _SPLIT[design]
