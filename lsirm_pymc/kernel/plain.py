"""The observed variable of every model: a PyMC distribution on a readable graph."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob

from lsirm_pymc.families.base import GRAPH, Family, Items, Tensor
from lsirm_pymc.kernel.design import Design

# Added under the square root, so that coinciding positions have a gradient of 0 and not NaN.
TINY = 1e-30


def predictor(design: Design, inputs: Mapping[str, Tensor], cells: Any) -> Tensor:
    """Build eta, as `structure` states it, for the given cells."""
    person, item = (pt.as_tensor(index[cells]) for index in (design.person, design.item))
    if design.structure.tables or design.structure.inner:
        u, v = design.structure.converted(pt.as_tensor).features(GRAPH, inputs)
        eta = (u[person] * v[item]).sum(axis=-1)
    else:
        eta = inputs["theta"][person] * (inputs["alpha"][item] if "alpha" in inputs else 1)
    eta = eta + inputs["beta"][item]
    if "extra" in inputs:
        eta = eta + inputs["extra"][person, item]
    if "z" in inputs and not design.structure.inner:
        apart = inputs["z"][person] - inputs["w"][item]
        eta = eta - inputs["gamma"] * pt.sqrt(pt.sqr(apart).sum(axis=-1) + TINY)
    return eta


def _cellwise(
    design: Design,
    inputs: Mapping[str, Tensor],
    given: Tensor,
    formula: Callable[[Family], Callable[..., Tensor]],
) -> Tensor:
    """Apply a family's formula to every cell, one block of like items at a time."""
    results = []
    places = list[Any]()
    for part in design.parts:
        own = part.parameters(GRAPH, inputs)
        widths = np.diff(part.start)[part.items]
        for width in np.unique(widths):
            items = part.items[widths == width]
            whole = len(items) == len(design.fitted_items)
            cells = slice(None) if whole else np.flatnonzero(np.isin(design.item, items))
            row = design.item[cells]
            row = row if len(items) == len(design.fitted) else np.searchsorted(items, row)
            values = own[part.start[items, None] + np.arange(width)]
            block = Items(values, row, int(width))
            eta = predictor(design, inputs, cells)
            chosen = given if whole else given[cells]
            results.append(formula(part.family)(GRAPH, chosen, eta, block))
            places.append(cells)
    if len(results) == 1:
        return results[0]
    return pt.concatenate(results)[np.argsort(np.concatenate(places))]


class ItemResponse(SymbolicRandomVariable):
    """One response for each observed cell.

    The Op carries the design and the model's description, so both survive `pm.do` and cloning.
    """

    name = "item_response"
    default_output = 1
    _print_name = ("ItemResponse", "\\operatorname{ItemResponse}")
    design: Design
    description: Any
    input_names: tuple[str, ...]

    @classmethod
    def build(cls, design: Design, description: Any, inputs: Mapping[str, Tensor]) -> Tensor:
        """Make the random variable, given the predictor's inputs by name."""
        rng = pt.random.shared_rng(seed=None)
        inner_rng = rng.type()
        inner = {name: value.type() for name, value in inputs.items()}
        next_rng, u = pt.random.uniform(size=len(design.y), rng=inner_rng, return_next_rng=True)
        draws = _cellwise(design, inner, u, lambda family: family.quantile)
        if design.y.dtype.kind == "f":
            draws = design.centre[design.item] + design.unit[design.item] * draws
        op = cls(
            inputs=[inner_rng, *inner.values()],
            outputs=[next_rng, pt.specify_shape(draws.astype(design.y.dtype.name), len(design.y))],
            ndim_supp=0,
        )
        op.design = design
        op.description = description
        op.input_names = tuple(inputs)
        return op(rng, *inputs.values())

    def named(self, inputs: Any) -> dict[str, Tensor]:
        """Name the inputs of a node, leaving out the first, which is the random generator."""
        return dict(zip(self.input_names, inputs[1:], strict=True))


@_logprob.register(ItemResponse)
def _log_density(op: ItemResponse, values: Any, *inputs: Tensor, **kwargs: Any) -> Tensor:
    design = op.design
    y = design.scaled(values[0])
    scaled = _cellwise(design, op.named(inputs), y, lambda family: family.log_density)
    return scaled - np.log(design.unit)[design.item] if design.y.dtype.kind == "f" else scaled


@_support_point.register(ItemResponse)
def _start(op: ItemResponse, variable: Tensor, *inputs: Tensor) -> Tensor:
    return pt.as_tensor(op.design.y)
