"""What a component of an item response model is, and what it works with."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import shared
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.core.truth import Truth
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.formula.terms import Term, Terms


@dataclass(eq=False)
class Building:
    """An item response model in the making.

    Attributes
    ----------
    data : Responses
    priors : Priors
    ndim : int
    inputs : dict
        What earlier components gave the predictor.
    """

    form: ItemForm
    design: Design
    terms: Terms
    inputs: dict[str, TensorVariable] = field(default_factory=dict)

    # What the built-in components pass on to each other.
    coefficients: dict[Term, TensorVariable] = field(default_factory=dict)
    effects_taken: set[str] = field(default_factory=set)
    mean_easiness: TensorVariable | float = 0.0
    standard_easiness: TensorVariable | None = None
    standard_trait: TensorVariable | None = None

    @property
    def data(self) -> Responses:
        """The answers."""
        return self.design.data

    @property
    def priors(self) -> Priors:
        """The factory's priors."""
        return self.form.priors

    @property
    def ndim(self) -> int:
        """The number of the map's axes."""
        return self.form.ndim

    def effects_on(self, name: str) -> TensorVariable | None:
        """Sum what a formula's terms add to one input, flattened; None if they add nothing."""
        self.effects_taken.add(name)
        total = None
        for term, values in self.coefficients.items():
            matrix = term.maps.get(name)
            if matrix is None:
                continue
            row, column = (shared(name, index.astype("int64")) for index in matrix.coords)
            if total is None:
                total = pt.zeros(shared(name, matrix.shape[0]))
            total = total[row].inc(values.ravel()[column] * shared(name, matrix.data))
        return total


@dataclass(eq=False)
class ItemTruth(Truth):
    """The truth behind simulated answers. `trait_of_item` is None if there is one trait."""

    ndim: int = 0
    inner: bool = False
    easiness: float = 0.0
    trait_of_item: Array | None = None


class Component(ABC):
    """A part of an item response model.

    Attributes
    ----------
    provides : tuple of str
        The inputs of the predictor that `add` returns: ``"theta"``, ``"alpha"``, ``"beta"``,
        ``"gamma"``, ``"z"``, ``"w"`` or ``"extra"``. The terms given as ``"extra"`` are summed.
    """

    provides: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def add(self, building: Building) -> dict[str, TensorVariable]:
        """Add variables to the model in context, declare them, and return the inputs by name."""

    def finish(self, building: Building) -> dict[str, TensorVariable]:
        """Add what depends on later components."""
        return {}

    @abstractmethod
    def simulate(self, truth: ItemTruth) -> None:
        """Put true values of the inputs into `truth`, with its method ``take``."""
