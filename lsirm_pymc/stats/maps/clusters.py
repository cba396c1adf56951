"""Clusters of items and of persons on the map, with their posterior uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import mean_distance
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.marks import label, reversed_items, with_marks
from lsirm_pymc.results.fit import Side
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.maps import partition
from lsirm_pymc.stats.maps.one_cloud import (
    LEVEL,
    MOST_POINTS,
    cloud_p_value,
    gap_p_value,
    normal_clouds,
    persons_and_clouds,
)

FEWEST_POINTS = 6
MOST_CLUSTERS = 10
_MOST_TOGETHER = 10_000
_NEIGHBOURS = {"item": (7, 3), "person": (7,)}  # 3 is for a cluster as small as a testlet
_JUDGED = 200  # draws that tell how well a position is known


def bearings(w: Array) -> Array:
    """Draw item positions into the unit ball, as w / m with m the item's mean distance.

    This is how fast the item's logit changes with a person's position. Far out, an item's distance
    from the centre hardly changes any answer, so it should not split a cluster either.
    """
    return w / mean_distance(w, w.shape[-1])[..., None]


def _positions(in_ball: Array) -> Array:
    """Undo `bearings`; what lies outside the unit ball becomes NaN."""
    room = 1 - (in_ball**2).sum(axis=-1, keepdims=True)
    at_centre = mean_distance(np.zeros(1), in_ball.shape[-1])
    return at_centre * in_ball / np.sqrt(np.where(room > 0, room, np.nan))


@dataclass(frozen=True, repr=False, eq=False)
class Clusters(Printed):
    """Clusters of the posterior mean positions.

    Attributes
    ----------
    labels : Series
        The cluster of each item or person on the map, numbered from 1 in order of appearance.
        Without clear clusters, all have the label 1.
    centres : DataFrame
        The centre of each cluster, on the map.
    sd : float or None
        For "neyman_scott", the SD of points about their centre; for items, of their bearings.
    scores : Series
        By number of clusters: the silhouette, or for "neyman_scott" the approximate probability.
    draws : ndarray
        The clusters found in each of a sample of posterior draws.
    p_value : float
        The chance that one normal cloud falls into clusters as tight or, if that chance is smaller,
        that its items lie across as wide a gap.
    """

    method: str
    kind: str
    labels: pd.Series
    centres: pd.DataFrame
    sd: float | None
    scores: pd.Series
    draws: Array
    note: str
    p_value: float
    turned: tuple[str, ...] = ()

    @property
    def clear(self) -> bool:
        """Whether there are several clusters, and one cloud would seldom give such."""
        return self.p_value <= LEVEL and self.labels.nunique() > 1

    @property
    def headline(self) -> str:
        """The outcome as a sentence."""
        count = self.labels.nunique()
        p = f"p = {self.p_value:.3f} against one cloud"
        if count == 1:
            return f"No clear clusters of {self.kind}s ({self.method}; {p}, and it takes {LEVEL})."
        text = f"{count} clusters of {self.kind}s ({self.method}; {p})."
        return text if self.clear else f"{text} They were asked for, and are not clear."

    @cached_property
    def together(self) -> pd.DataFrame:
        """The posterior probability that each two share a cluster, given the number of clusters."""
        if len(self.labels) > _MOST_TOGETHER:
            raise ValueError(
                f"A table of all pairs of {len(self.labels):,} is too large; use .draws."
            )
        member = (self.draws.T[..., None] == np.arange(self.draws.max() + 1)).reshape(
            len(self.labels), -1
        )
        shared = member.astype("f4") @ member.astype("f4").T
        index = self.labels.index
        table = pd.DataFrame(shared.astype(float) / len(self.draws), index, index)
        return with_marks(table, self.turned, columns=False)

    @cached_property
    def stability(self) -> pd.Series:
        """For each, the mean probability of sharing a cluster with the rest of its own."""
        labels = self.labels.to_numpy()
        total = np.zeros(len(self.labels))
        for draw in self.draws:
            _, pair, counts = np.unique(
                labels * (draw.max() + 1) + draw, return_inverse=True, return_counts=True
            )
            total += counts[pair] - 1
        others = np.bincount(labels)[labels] - 1.0
        others[others == 0] = np.nan
        if self.labels.nunique() == 1:  # without clusters, nothing is stable or unstable
            others[:] = np.nan
        return pd.Series(total / len(self.draws) / others, self.labels.index, name="stability")

    def contours(self, share: float, plane: Array | None = None) -> Array:
        """Trace, as (cluster, point, axis), the lines that hold `share` of each Thomas cluster.

        `plane` has two orthonormal columns; by default they are the first two axes.
        """
        centres = self.centres.to_numpy()
        if self.sd is None or centres.shape[1] < 2:
            raise ValueError('Contours take method="neyman_scott" and a map of two or more axes.')
        plane = np.eye(centres.shape[1], 2) if plane is None else plane
        angle = np.linspace(0, 2 * np.pi, 200)
        ring = (
            self.sd
            * np.sqrt(-2 * np.log(1 - share))
            * np.column_stack([np.cos(angle), np.sin(angle)])
        )
        if self.kind == "person":
            return (centres @ plane)[:, None] + ring
        return _positions(bearings(centres)[:, None] + ring @ plane.T) @ plane

    def members(self) -> pd.DataFrame:
        """Tabulate each cluster's size, mean stability and members."""
        groups = self.labels.groupby(self.labels)
        members = {k: [label(x, self.turned) for x in index] for k, index in groups.groups.items()}
        stability = self.stability.groupby(self.labels).mean()
        return pd.DataFrame(
            {"size": groups.size(), "stability": stability, "members": pd.Series(members)}
        )

    def blocks(self) -> Sequence[Block]:
        head = f"{self.headline} {self.note}".strip()
        return [head, self.members().round(2) if self.labels.nunique() > 1 else None]


class _Partition(NamedTuple):
    """What a method finds: labels of the means and of each draw, and each count's score."""

    labels: Array
    by_draw: list[Array]
    scores: pd.Series
    centres: Array | None = None
    sd: float | None = None


def _spectral(
    points: Array, sample: Array, counts: Sequence[int], one_cloud: bool, side: Side
) -> _Partition:
    ways = pd.MultiIndex.from_product([counts, _NEIGHBOURS[side]], names=["clusters", "neighbour"])
    found = [partition.spectral(points, *way) for way in ways]
    silhouettes = pd.Series([partition.silhouette(points, labels) for labels in found], ways)
    best = silhouettes.argmax()
    count, neighbour = ways[best]
    if one_cloud:
        count = 1
    return _Partition(
        np.zeros(len(points), int) if one_cloud else found[best],
        [partition.spectral(draw, count, neighbour, starts=2) for draw in sample],
        silhouettes.groupby("clusters").max().rename("silhouette"),
    )


def _thomas(
    points: Array, sample: Array, counts: Sequence[int], one_cloud: bool, blur: float
) -> _Partition:
    processes = [partition.best_thomas(points, count, blur) for count in counts]
    probabilities = softmax([process.log_evidence for process in processes])
    best = processes[0 if one_cloud else probabilities.argmax()]
    return _Partition(
        best.labels,
        [partition.thomas(draw, best.centres).labels for draw in sample],
        pd.Series(probabilities, pd.Index(counts, name="clusters"), name="probability"),
        best.centres,
        best.sd,
    )


def _p_value(fit: ItemFit, side: Side, means: Array, most: int) -> float:
    if side == "person":
        return cloud_p_value(*persons_and_clouds(fit), most)
    some = np.random.default_rng(0).permutation(means)[:MOST_POINTS]
    points = bearings(some)
    clouds = bearings(normal_clouds(some))
    return min(cloud_p_value(points, clouds, most), gap_p_value(points, clouds))


def _clusters(
    idata: xr.DataTree, side: Side, method: str, n_clusters: int | None, draws: int, mode: int
) -> Clusters:
    if method not in ("spectral", "neyman_scott"):
        raise ValueError(f"method={method!r} is unknown. Choose 'spectral' or 'neyman_scott'.")
    fit = ItemFit.of_map(idata, mode).warn_if_unconverged()
    of_items = side == "item"
    variable = "w" if of_items else "z"
    placed = fit.placed_items if of_items else fit.placed_persons
    if len(placed) < FEWEST_POINTS:
        raise ValueError(
            f"Too few {side}s to cluster: the map has {len(placed)}, and it takes {FEWEST_POINTS}."
        )
    if n_clusters is not None and not 2 <= n_clusters < len(placed):
        raise ValueError(f"n_clusters={n_clusters} must be from 2 to {len(placed) - 1}.")

    def as_clustered(positions: Array) -> Array:
        return bearings(positions) if of_items else positions

    def sample(count: int) -> Array:
        return as_clustered(fit.positions(variable, count)[:, placed])

    means = fit.mean_positions(variable)[placed]
    points = as_clustered(means)
    most = min(MOST_CLUSTERS, max(2, len(points) // 3))
    p_value = _p_value(fit, side, means, most)
    one_cloud = p_value > LEVEL and not n_clusters
    counts = [n_clusters] if n_clusters else range(2 if method == "spectral" else 1, most + 1)
    with threadpool_limits(1):  # threads only slow problems this small
        if method == "spectral":
            found = _spectral(points, sample(draws), counts, one_cloud, side)
        else:
            blur = float(np.median(sample(_JUDGED).var(axis=0).mean(axis=-1)))
            found = _thomas(points, sample(draws), counts, one_cloud, blur)

    codes, order = pd.factorize(found.labels)
    if found.centres is None:
        centres = np.array([points[found.labels == k].mean(axis=0) for k in order])
    else:
        centres = found.centres[order]
    numbers = pd.RangeIndex(1, len(order) + 1, name="cluster")
    axes = np.arange(points.shape[1]) + 1
    notes = ["This assumes that there is a map."] if "spike" in idata.children else []
    return Clusters(
        method,
        side,
        pd.Series(codes + 1, fit.attributes(side).index[placed], name="cluster"),
        pd.DataFrame(_positions(centres) if of_items else centres, numbers, axes),
        found.sd,
        found.scores,
        np.array(found.by_draw),
        " ".join(notes + fit.marks),
        p_value,
        tuple(reversed_items(fit.data)) if of_items else (),
    )


def cluster_items(
    idata: xr.DataTree,
    method: str = "spectral",
    *,
    n_clusters: int | None = None,
    draws: int = 200,
    mode: int = 0,
) -> Clusters:
    """Cluster the items by their positions on the map.

    Each position is first divided by the item's mean distance from the persons, so that items which
    lie far out in the same direction count as close. If one normal cloud would fall into
    clusters as clearly (p > 0.02), there are none, and all items get one label.

    Parameters
    ----------
    idata : DataTree
    method : {"spectral", "neyman_scott"}
        Spectral clustering, with the number of clusters that has the best silhouette; or a Thomas
        process, with the most probable number of centres.
    n_clusters : int, optional
        Fix the number, clear or not. By default it is at most 10, and at most a third of the items.
    draws : int
        Posterior draws that are clustered for `together`.
    mode : int
        The mode of the map to read, counted as in `modes`; 0 is the heaviest.

    Returns
    -------
    Clusters

    Examples
    --------
    >>> clusters = lp.cluster_items(idata)
    >>> clusters.members()
    """
    return _clusters(idata, "item", method, n_clusters, draws, mode)


def cluster_persons(
    idata: xr.DataTree,
    method: str = "spectral",
    *,
    n_clusters: int | None = None,
    draws: int = 100,
    mode: int = 0,
) -> Clusters:
    """Cluster the persons by their positions on the map.

    Persons usually form one cloud, and then all get one label.

    Parameters
    ----------
    idata, method, n_clusters, draws, mode
        As for `cluster_items`.

    Returns
    -------
    Clusters
    """
    return _clusters(idata, "person", method, n_clusters, draws, mode)
