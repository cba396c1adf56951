"""What a response family must provide, and the array functions it is written with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy import special

from lsirm_pymc.internals.lanes import inlined

type Tensor = Any  # a NumPy array or a PyTensor variable


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))  # np.logaddexp is several times slower


def _functions(module: Any, **others: Any) -> SimpleNamespace:
    shared = ("where", "log", "exp", "expm1", "sqrt", "cumsum", "stack", "concatenate", "ones_like")
    return SimpleNamespace(**{name: getattr(module, name) for name in shared}, **others)


# Each formula is written once, and evaluated with either set of functions.
NUMPY = _functions(
    np,
    softplus=_softplus,
    sigmoid=special.expit,
    logsumexp=special.logsumexp,
    erfinv=special.erfinv,
    cholesky=np.linalg.cholesky,
)
GRAPH = _functions(
    pt,
    softplus=pt.softplus,
    sigmoid=pt.sigmoid,
    logsumexp=pt.logsumexp,
    erfinv=pt.erfinv,
    cholesky=pt.linalg.cholesky,
)


class Items(NamedTuple):
    """The family's own parameters, for items that all have the same number of them.

    `values` has the shape (..., item, width), and `row` gives the item of each cell.
    """

    values: Tensor
    row: np.ndarray
    width: int

    def per_cell(self) -> Tensor:
        """Return each cell's parameters, shaped (..., cell, width)."""
        return self.values[..., self.row, :]

    def pick(self, column: Tensor) -> Tensor:
        """Return one parameter for each cell."""
        return self.values[..., self.row, column]


@inlined
def _no_item_term(own: np.ndarray, counts: np.ndarray, gradient: np.ndarray) -> float:
    return 0.0


class Family(ABC):
    """The distribution of a response, given its linear predictor eta.

    A family is stated twice: by the array formulas below, for the PyMC graph and for analysis,
    and by `cell` and `item_term` for the fused kernel.

    ``cell(y, eta, own, first, last, gradient)`` works on lanes. The item's parameters are
    ``own[first:last]``, and it adds their gradient to the same rows of `gradient`. It returns
    (linear, factor, slope): the log density is ``linear - log(factor)``, with a factor of at
    least 1, and its derivative in eta is `slope`. Where y is NaN it returns (0, 1, 0).

    ``item_term(own, counts, gradient)`` returns the part of an item's log likelihood that is free
    of eta, and adds its gradient. `counts` comes from the method of that name.
    """

    name: str
    equation: str
    discrete = True
    thresholds = False
    ordered = False  # whether the thresholds must decrease
    cell: Any
    item_term: Any = staticmethod(_no_item_term)

    def width(self, categories: int) -> int:
        """Count an item's own parameters."""
        return categories - 1 if self.thresholds else 0

    def counts(self, y: np.ndarray, width: int) -> np.ndarray:
        """Summarise an item's responses for `item_term`, one number to a parameter."""
        return np.zeros(width)

    def parameters(self, xp: Any, inputs: Mapping[str, Tensor], part: Any) -> Tensor:
        """Lay the own parameters of the items of a `Part` end to end."""
        return inputs["threshold"][..., part.cuts] - inputs["beta"][..., part.cut_item]

    @abstractmethod
    def log_density(self, xp: Any, y: Tensor, eta: Tensor, items: Items) -> Tensor:
        """Compute the log probability or density of each response."""

    def at_least(self, xp: Any, eta: Tensor, items: Items) -> Tensor:
        """Compute P(y >= k) for k from 1, along a new last axis. For discrete families."""
        raise NotImplementedError

    def quantile(self, xp: Any, u: Tensor, eta: Tensor, items: Items) -> Tensor:
        """Turn uniform numbers into responses."""
        return (1 - u[..., None] < self.at_least(xp, eta, items)).sum(axis=-1)
