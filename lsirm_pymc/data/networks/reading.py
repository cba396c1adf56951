"""`network`: from an adjacency matrix, an edge list or a NetworkX graph to a `Network`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from lsirm_pymc.core.aliases import Array, Cell, InfoTable, Labels
from lsirm_pymc.data.ids import as_labels, case_notes, is_positional
from lsirm_pymc.data.joins import joined
from lsirm_pymc.data.networks.forms import (
    Edges,
    from_edge_list,
    from_matrix,
    is_edge_list,
    read_network_table,
)
from lsirm_pymc.data.networks.network import Graph, Network, NetworkSource, locate
from lsirm_pymc.data.responses import AnswerTable, Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError, DataWarning, listing, warn

FEWEST_PERSONS = 4
MOST_PERSONS = 3000


def _from_edges(edges: Edges, everyone: Labels | None) -> tuple[pd.Index, Array]:
    if everyone is None:
        listed = pd.Index(edges.ends.to_numpy().ravel(), name="the edge list")
        everyone = pd.unique(as_labels(listed, "id"))
    persons = as_labels(pd.Index(everyone), "id")
    _check_persons(persons)
    a, b = (
        locate(persons, edges.ends.iloc[:, k], "the edge list", "Add them, or correct the ids.")
        for k in (0, 1)
    )
    ties = np.zeros((len(persons), len(persons)))
    ties[a, b] = edges.ties
    if (torn := (ties[a, b] != edges.ties) & ~np.isnan(edges.ties)).any():
        raise DataError(
            f"The edge list gives the pair {persons[a[torn][0]]}, {persons[b[torn][0]]} different "
            "values. Keep one row for each pair."
        )
    return persons, ties


def _check_persons(persons: pd.Index) -> None:
    if not persons.is_unique:
        raise DataError(
            f"Ids are repeated: {listing(persons[persons.duplicated()])}. Give each person one."
        )
    if not FEWEST_PERSONS <= len(persons) <= MOST_PERSONS:
        raise DataError(
            f"The network has {len(persons):,} persons; give from {FEWEST_PERSONS} to "
            f"{MOST_PERSONS:,}."
        )


def _settle_direction(persons: pd.Index, ties: Array, directed: bool | None) -> tuple[Array, bool]:
    """Read the direction from the ties where they show it, and mirror an undirected network."""
    one_way = (ties == 1) & (ties.T == 0)
    mutual = (ties == 1) & (ties.T == 1)
    if directed is None:
        if not mutual.any():
            raise DataError(
                "No tie is returned, so the network may be undirected, with each tie listed once. "
                "Say which it is: lp.network(..., directed=True) or directed=False."
            )
        directed = bool(one_way.any())
    if directed:
        return ties, True
    if mutual.any() and one_way.any():
        a, b = persons[np.argwhere(one_way)[0]]
        warn(
            f"{one_way.sum()} ties go one way only, such as from {a} to {b}. They count as ties "
            "of both.",
            DataWarning,
        )
    if not mutual.any() and np.isnan(ties).sum() - len(ties) < len(ties) * (len(ties) - 1) / 2:
        return np.where((ties == 1) | (ties.T == 1), 1, ties + ties.T), False  # listed once
    return np.fmax(ties, ties.T), False


def network(
    source: NetworkSource,
    *,
    directed: bool | None = None,
    persons: Labels | None = None,
    missing: Iterable[Sequence[Cell]] = (),
    person_info: InfoTable = None,
    header: bool | None = None,
) -> Network:
    """Turn an adjacency matrix, an edge list or a NetworkX graph into a `Network`.

    Parameters
    ----------
    source : DataFrame, array, list of pairs, NetworkX graph or path
        A square matrix of 1, 0 and missing; or two columns of ids, perhaps with a third of 1, 0 and
        missing. A graph's node attributes become `person_info`.
    directed : bool, optional
        By default it is read from the graph, or from whether ties are returned.
    persons : list, optional
        The ids of a matrix that has none; or everyone, for an edge list that omits the isolated.
    missing : list of pairs
        Pairs of ids whose tie is not known.
    person_info : DataFrame, optional
        Columns that describe the persons, matched by id.
    header : bool, optional
        Whether an edge list's file starts with column names, where its first row leaves a doubt.

    Returns
    -------
    Network
    """
    info = None
    by_position = False
    if isinstance(source, Graph):
        directed = source.is_directed() if directed is None else directed
        info = pd.DataFrame([source.nodes[node] for node in source])
        names = as_labels(pd.Index(list(source), tupleize_cols=False), "id")
        place = {node: k for k, node in enumerate(source)}
        matrix = np.zeros((len(names), len(names)))
        for a, neighbours in source.adjacency():
            matrix[place[a], [place[b] for b in neighbours]] = 1
    else:
        if isinstance(source, str | os.PathLike):
            table = read_network_table(source, header, persons)
        elif isinstance(source, sparse.sparray | sparse.spmatrix):
            table = pd.DataFrame(source.toarray())
        else:
            table = pd.DataFrame(source)
        if is_edge_list(table):
            edges = from_edge_list(table)
            directed = edges.directed if directed is None else directed
            names, matrix = _from_edges(edges, persons)
        else:
            names, matrix, by_position = from_matrix(table)
            if persons is not None and by_position:
                if len(persons) != len(names):
                    raise DataError(
                        f"persons= has {len(persons)} ids for {len(names)} rows. Give one for each."
                    )
                names = as_labels(pd.Index(persons), "id")
                by_position = False
    names = names.rename("person")
    ties = np.array(matrix)
    _check_persons(names)
    if (to_self := np.diag(ties) == 1).any():
        raise DataError(
            f"{listing(names[to_self])} {'has' if to_self.sum() == 1 else 'have'} a self-tie, "
            "which these models do not have. Remove such edges, or set the matrix's diagonal to 0."
        )
    np.fill_diagonal(ties, np.nan)
    if not (ties == 1).any() or not (ties == 0).any():
        raise DataError("The network needs both ties and pairs without one. Check its coding.")
    ties, directed = _settle_direction(names, ties, directed)
    if pairs := list(missing):
        senders = locate(names, [pair[0] for pair in pairs], "missing=", "Correct them.")
        receivers = locate(names, [pair[1] for pair in pairs], "missing=", "Correct them.")
        ties[senders, receivers] = np.nan
        if not directed:
            ties[receivers, senders] = np.nan

    info = pd.DataFrame(index=names) if info is None else info.set_axis(names)
    for note in case_notes(names):
        warn(note, DataWarning)
    return Network(names, ties, directed, _info(info, person_info, by_position), None, by_position)


def _info(found: pd.DataFrame, given: InfoTable, by_position: bool) -> pd.DataFrame:
    """Join the user's table of persons. Only a matrix without ids goes with it row by row."""
    if not by_position:
        return joined(found, given, "person")
    try:
        return joined(found, given, "person")
    except DataError:
        in_order = joined(found.reset_index(drop=True), given, "person", has_ids=False)
        return in_order.set_axis(found.index)


def as_network(source: NetworkSource) -> Network:
    """Read a network with no options set, unless it has been read already."""
    return source if isinstance(source, Network) else network(source)


def with_responses(source: NetworkSource, data: AnswerTable | None) -> tuple[Network, Responses]:
    """Put a network in the order of the respondents, matching them by id."""
    if data is None:
        if not isinstance(source, Network) or source.responses is None:
            raise DataError(
                "This model takes a network and the same persons' responses. Pass both."
            )
        return source, source.responses
    data = as_responses(data)
    if isinstance(source, pd.DataFrame | list) and is_edge_list(pd.DataFrame(source)):
        ends = from_edge_list(pd.DataFrame(source)).ends
        from_zero = (ends.astype(str) == "0").any(axis=None)
        if from_zero or not is_positional(data.persons):
            source = network(source, persons=data.persons)
    found = as_network(source)
    n = len(data.persons)
    if found.by_position and data.persons.equals(pd.RangeIndex(len(found.persons))):
        place = np.arange(n)  # neither has ids
    else:
        if found.by_position and found.persons.equals(pd.RangeIndex(len(found.persons))):
            raise DataError(
                f"The network's {len(found.persons)} persons have no ids to match with the {n} "
                "respondents. Give them: lp.network(matrix, persons=ids)."
            )
        if is_positional(data.persons) and "0" not in found.persons.map(str):
            raise DataError(
                f"The responses have no ids to match with the network's {listing(found.persons)}. "
                "Give them a column of the same ids."
            )
        remedy = "Correct the ids, or give each a row of responses, if need be with no answers."
        place = locate(data.persons, found.persons, "the network", remedy)
    if len(absent := data.persons.delete(place)):
        warn(
            f"{listing(absent)} answered, and are not in the network, so their ties are missing. "
            "If they have no ties, pass lp.network(edges, persons=everyone).",
            DataWarning,
        )
    ties = np.full((n, n), np.nan)
    ties[np.ix_(place, place)] = found.ties
    of_network = found.person_info.set_axis(data.persons[place]).reindex(data.persons)
    info = of_network.join(data.person_info.drop(columns=of_network.columns, errors="ignore"))
    ordered = replace(
        found, persons=data.persons, ties=ties, person_info=info, responses=data, by_position=False
    )
    return ordered, data
