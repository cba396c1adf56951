"""The map of a network model as tables, ready to be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from lsirm_pymc.results.network_fit import NetworkFit
from lsirm_pymc.stats.maps.coordinates import shown_axes
from lsirm_pymc.stats.tables.networks import edge_table, item_table, person_table

type Array = np.ndarray


@dataclass(frozen=True, eq=False)
class NetworkMap:
    """`points` has ``name``, ``kind``, ``x``, ``y`` and perhaps ``color``; `lines` join rows."""

    title: str
    axes: tuple[str, str]
    points: pd.DataFrame
    lines: pd.DataFrame
    captions: list[str]


def _circle(count: int) -> Array:
    angle = np.pi / 2 - 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angle), np.sin(angle)])


def _points(names: Any, kind: str, spots: Array) -> pd.DataFrame:
    return pd.DataFrame({"name": list(names), "kind": kind, "x": spots[:, 0], "y": spots[:, 1]})


def _item_network(fit: NetworkFit) -> tuple[list[pd.DataFrame], pd.DataFrame, list[str]]:
    items = fit.responses.items
    edges = edge_table(fit.idata)
    size = np.abs(fit["edge"].mean(axis=0))
    order = leaves_list(
        linkage(squareform(size.max() - size, checks=False), "average", optimal_ordering=True)
    )
    edges = edges[edges["clear"]]
    a, b = (items.get_indexer(edges.index.get_level_values(k)) for k in (0, 1))
    told = f"Edges whose 95% interval leaves out 0; the widest is {size.max():.2f}."
    lines = pd.DataFrame({"a": a, "b": b, "edge": edges["edge"].to_numpy()})
    return (
        [_points(items, "items", _circle(len(items))[np.argsort(order)])],
        lines,
        [told, "Places mean nothing."],
    )


def _positions(
    fit: NetworkFit, axes: Sequence[int] | None
) -> tuple[list[pd.DataFrame], tuple[str, str], list[str]]:
    persons = fit.persons.persons
    description = fit.description
    if "membership" in fit:
        shares = fit["membership"].mean(axis=0)
        corners = _circle(shares.shape[1])[:, :: -1 if shares.shape[1] == 2 else 1]
        blocks = _points([f"block {k + 1}" for k in range(len(corners))], "blocks", corners)
        return (
            [_points(persons, "persons", shares @ corners), blocks],
            ("", ""),
            ["Persons lie between the blocks by their memberships."],
        )
    shown = np.subtract(shown_axes(axes, description.ndim), 1)
    names = [f"Axis {k + 1}" for k in range(description.ndim)]
    main = "z"
    captions = []
    if description.name == "network_sem":
        main = "theta"
        names = list(map(str, fit.labels("theta")[1])) if description.ndim > 1 else ["theta"]
    elif description.name == "ame":
        main = "u" if fit.network.directed else "v"
        signs = (
            np.sign(fit["eigenvalue"].mean(axis=0)) if "eigenvalue" in fit else np.ones(len(names))
        )
        names = [
            name + " (opposites attract)" * bool(sign < 0)
            for name, sign in zip(names, signs, strict=True)
        ]
        captions += ["Persons stand at u, their place as senders."] * fit.network.directed
    if description.name in ("ame", "bilinear", "latent_projection"):
        captions.append("Direction from the origin counts here, and not distance.")

    def plane(name: str) -> Array:
        means = fit[name].mean(axis=0)
        spots = means.reshape(len(means), -1)[:, shown]
        if len(shown) == 1:  # a strip, spread out so that ties show
            return np.column_stack(
                [spots, np.random.default_rng(0).uniform(-1, 1, len(spots)) * spots.std()]
            )
        return spots

    points = [_points(persons, "persons", plane(main))]
    points += [_points(fit.responses.items, "items", plane("w"))] if "w" in fit else []
    return points, (names[shown[0]], names[shown[1]] if len(shown) > 1 else "at random"), captions


def network_maps(
    idata: xr.DataTree,
    *,
    color: Any = None,
    axes: Sequence[int] | None = None,
    mode: int | None = None,
) -> list[NetworkMap]:
    """Compute a map for each mode. `color` names a column of the person table, or of the items'."""
    maps = []
    for number in range(NetworkFit(idata).n_modes) if mode is None else [mode]:
        fit = NetworkFit(idata, number)
        names = ("", "")
        lines = pd.DataFrame({"a": [], "b": []}, dtype=int)
        if "edge" in fit:
            (points, lines, captions) = _item_network(fit)
            table = item_table(idata)
        else:
            (points, names, captions) = _positions(fit, axes)
            table = person_table(idata, mode=number)
        if fit.has_ties:
            tied = fit.network.ties == 1
            lines = pd.DataFrame(np.argwhere(np.triu(tied | tied.T)), columns=["a", "b"])
        chosen = (
            next((name for name in ("cluster", "block") if name in table), None)
            if color is None
            else color
        )
        if isinstance(chosen, str) and chosen not in table:
            raise ValueError(f"color={chosen!r} is not one of the columns {list(table.columns)}.")
        values = table[chosen] if isinstance(chosen, str) else pd.Series(chosen, table.index)
        if chosen is not None:
            points[0]["color"] = values.to_numpy(
                object if len(points) > 1 and values.dtype.kind == "b" else None
            )
        joined = pd.concat(points, ignore_index=True)
        joined.attrs["color"] = str(values.name or "")
        captions += ["Simulated data."] * fit.persons.simulated + fit.marks
        captions += ["A pseudo-likelihood."] * fit.description.pseudo
        captions += fit.about_modes
        title = fit.description.name
        if fit.n_modes > 1:
            title += f", {fit.mode_name}"
        maps.append(NetworkMap(title, names, joined, lines, captions))
    return maps
