"""The likelihood of item responses as a plain PyTensor graph, which is what PyMC itself sees."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import GRAPH, Inputs, Tensor
from lsirm_pymc.families.base import Auxiliary, Part
from lsirm_pymc.internals.distributions import Likelihood
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.predictor import Predictor


def blocks_of_part(
    design: Design, part: Part, inputs: Inputs, scaled_y: Tensor
) -> Iterator[tuple[Array, Tensor]]:
    """Yield cells and their log densities, for each group of a family's items of equal width."""
    auxiliary = part.auxiliary(GRAPH, inputs)
    widths = np.diff(part.start)[part.items]
    for width in np.unique(widths).tolist():
        items = part.items[widths == width]
        cells = np.flatnonzero(np.isin(design.item, items))
        by_item = auxiliary[part.start[items, None] + np.arange(width)]
        of_cells = Auxiliary(by_item, np.searchsorted(items, design.item[cells]), width, GRAPH)
        eta = design.structure.eta(GRAPH, inputs, design.person[cells], design.item[cells])
        y = scaled_y if len(cells) == len(design.y) else scaled_y[GRAPH.index(cells)]
        yield cells, part.family.log_density(GRAPH, y, eta, of_cells)


class ItemLikelihood(Likelihood):
    """One answer in each cell of a design. A fit keeps its inputs, unless `store` is false."""

    def __init__(self, design: Design, store: bool = True) -> None:
        self.design = design
        self.y = design.y
        self.stored = design.input_dims if store else {}

    def log_density(self, y: Tensor, inputs: Inputs) -> Tensor:
        design = self.design
        scaled_y = design.scaled(pt.as_tensor(y))
        blocks = [
            block
            for part in design.parts
            for block in blocks_of_part(design, part, inputs, scaled_y)
        ]
        cells, densities = zip(*blocks, strict=True)
        if len(blocks) == 1:
            density = densities[0]
        else:
            density = pt.concatenate(densities)[GRAPH.index(np.argsort(np.concatenate(cells)))]
        if (design.unit == 1).all():
            return density
        return density - np.log(design.unit)[design.item]

    def draw(self, rng: np.random.Generator, inputs: Draws) -> Array:
        one_draw = {name: value[None] for name, value in inputs.items()}
        return Predictor(self.design, one_draw).replicate(rng)[0]
