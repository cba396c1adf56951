"""The `Network` record."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lsirm_pymc.data.ids import as_labels
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError, listing

type Array = np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Who is tied to whom. Made by `network`.

    Attributes
    ----------
    persons : pandas.Index
    ties : numpy.ndarray
        From row to column: 1, 0, or NaN where it is not known. The diagonal is NaN.
    directed : bool
    person_info : pandas.DataFrame
    responses : Responses or None
        The same persons' answers, in the same order.
    by_position : bool
        Whether the matrix had no ids.
    """

    persons: pd.Index
    ties: Array
    directed: bool
    person_info: pd.DataFrame
    responses: Responses | None = None
    by_position: bool = False
    simulated: bool = False

    @property
    def cells(self) -> tuple[Array, Array]:
        """The rows and columns of the known ties; each pair once if undirected."""
        known = ~np.isnan(self.ties)
        a, b = np.nonzero(known if self.directed else np.triu(known))
        return a, b

    def to_frame(self) -> pd.DataFrame:
        """Return the adjacency matrix."""
        return pd.DataFrame(self.ties, self.persons, self.persons)

    def describe(self) -> list[str]:
        """Tell what was read, one fact to a line."""
        known = self.ties[self.cells]
        n = len(self.persons)
        missing = 1 - len(known) / (n * (n - 1) / (1 if self.directed else 2))
        return [
            f"{n:,} persons with {known.sum():,.0f} {'' if self.directed else 'un'}directed ties; "
            f"density {known.mean():.3f}, {missing:.1%} of the pairs missing"
            + " (simulated)"
            * self.simulated
        ]

    def __repr__(self) -> str:
        return f"Network: {self.describe()[0]}"


def locate(persons: pd.Index, ids: Any, where: str, remedy: str) -> Array:
    """Find ids among the persons, whether either side holds them as numbers or as text."""
    ids = as_labels(pd.Index(list(ids), name=where, tupleize_cols=False), "id").map(str)
    found = persons.map(str).get_indexer(ids)
    if (found < 0).any():
        raise DataError(
            f"Unknown ids in {where}: {listing(ids[found < 0].unique())}. The persons are "
            f"{listing(persons)}. {remedy}"
        )
    return found
