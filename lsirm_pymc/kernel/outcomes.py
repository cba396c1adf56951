"""What a test records beside the answers: response times, and whether an item was answered.

Each such outcome is an item response model of its own on the same persons and items, with one trait
that correlates with the ability. A respondent's standard normal x holds first the coordinates of
`Placing`, then one for each outcome, and last the axes of any map of the times' own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.structure import OF_PERSONS, Structure


@dataclass(frozen=True, eq=False)
class Outcome:
    """One outcome.

    Attributes
    ----------
    name : {"time", "answering"}
        The beginning of its item variables' names.
    trait : {"speed", "answering"}
    observed : {"log_speed", "answered"}
        The model's observed variable.
    variables : dict
        The model's variable behind each input of the outcome's predictor and family.
    """

    name: str
    trait: str
    observed: str
    design: Design
    variables: Mapping[str, str]

    def inputs[T](self, values: Mapping[str, T]) -> dict[str, T]:
        """Pick the outcome's inputs from those of the model's variables that are at hand."""
        return {key: values[name] for key, name in self.variables.items() if name in values}

    @property
    def has_own_map(self) -> bool:
        """Whether it has positions that are not the answers'."""
        return self.variables.get("z", "z") != "z"

    @property
    def of_population(self) -> list[str]:
        """The variables that may hold the items' parameters and the trait's prior."""
        of_items = [name for key, name in self.variables.items() if key not in OF_PERSONS]
        of_trait = (f"{self.trait}_{part}" for part in ("sd", "group_mean", "group_sd"))
        return [*of_items, *of_trait, "outcome_correlation"]


class OutcomePlacing(NamedTuple):
    """One draw of the way from x to an outcome's trait and position.

    The trait is mean + sd (weights . x), with the mean and SD of each row. `axes` are the
    coordinates of x that are the outcome's own position; if it shares the answers', they are None.
    """

    weights: Array
    mean: Array
    sd: Array
    axes: slice | None

    def values(self, x: Array, placed: Array, ndim: int, rows: Array | slice) -> Array:
        """Give the trait and position of some rows, as (row, coordinate, node).

        `placed` has their ability and position, as the answers take them.
        """
        mean, sd = (values[rows, None, None].astype(x.dtype) for values in (self.mean, self.sd))
        trait = mean + sd * (self.weights.astype(x.dtype)[None] @ x)
        z = placed[:, placed.shape[1] - ndim :] if self.axes is None else x[:, self.axes]
        return np.concatenate([trait, z], axis=1)


def placings_of(
    outcomes: Sequence[Outcome], structure: Structure, values: Mapping[str, Array]
) -> list[OutcomePlacing]:
    """Read those ways from one draw. `structure` is that of the answers."""
    if not outcomes:
        return []
    n_rows = len(outcomes[0].design.data.persons)
    first = 1 + structure.ndim
    after = first + len(outcomes)
    size = after + structure.ndim * any(outcome.has_own_map for outcome in outcomes)
    root = np.linalg.cholesky(values["outcome_correlation"])
    placings = []
    for outcome, row in zip(outcomes, root[1:], strict=True):
        weights = np.zeros(size)
        weights[[0, *range(first, after)]] = row
        mean = np.zeros(n_rows)
        sd = np.full(n_rows, values.get(f"{outcome.trait}_sd", 1.0))
        if structure.group is not None:
            mean = values[f"{outcome.trait}_group_mean"][structure.group]
            sd = values[f"{outcome.trait}_group_sd"][structure.group]
        axes = slice(after, size) if outcome.has_own_map else None
        placings.append(OutcomePlacing(weights, mean, sd, axes))
    return placings
