"""The `Network` record."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, Cell, FilePath, Labels
from lsirm_pymc.data.ids import as_labels
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError, listing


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

    @property
    def missing_share(self) -> float:
        """The share of pairs whose tie is not known."""
        n = len(self.persons)
        n_pairs = n * (n - 1) if self.directed else n * (n - 1) / 2
        return 1 - len(self.cells[0]) / n_pairs

    def describe(self) -> list[str]:
        """Tell what was read, one fact to a line."""
        known = self.ties[self.cells]
        line = (
            f"{len(self.persons):,} persons with {known.sum():,.0f} "
            f"{'directed' if self.directed else 'undirected'} ties; density {known.mean():.3f}, "
            f"{self.missing_share:.1%} of the pairs missing"
        )
        return [f"{line} (simulated)" if self.simulated else line]

    def __repr__(self) -> str:
        return f"Network: {self.describe()[0]}"


@runtime_checkable
class Graph(Protocol):
    """What is read of a NetworkX graph."""

    nodes: Mapping[Hashable, Mapping[str, object]]

    def __iter__(self) -> Iterator[Hashable]: ...
    def is_directed(self) -> bool: ...
    def adjacency(self) -> Iterator[tuple[Hashable, Iterable[Hashable]]]: ...


type NetworkSource = Network | pd.DataFrame | Array | Sequence[Sequence[Cell]] | Graph | FilePath


def locate(persons: pd.Index, ids: Labels, where: str, remedy: str) -> Array:
    """Find ids among the persons, whether either side holds them as numbers or as text."""
    labels = as_labels(pd.Index(list(ids), name=where, tupleize_cols=False), "id").map(str)
    found = persons.map(str).get_indexer(labels)
    if (found < 0).any():
        raise DataError(
            f"Unknown ids in {where}: {listing(labels[found < 0].unique())}. The persons are "
            f"{listing(persons)}. {remedy}"
        )
    return found
