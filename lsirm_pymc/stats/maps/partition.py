"""Two ways to divide points into clusters: spectral clustering and a Thomas process."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from scipy.special import gammaln, logsumexp, softmax
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from lsirm_pymc.core.aliases import Array

_LANDMARKS = 400  # points that are clustered directly; the rest join their nearest


def _k_means(points: Array, k: int, starts: int) -> KMeans:
    return KMeans(k, n_init=starts, random_state=0).fit(points)


def _landmarks(n: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(n)[:_LANDMARKS])


def spectral(points: Array, k: int, neighbour: int, starts: int = 10) -> Array:
    """Cluster by the leading eigenvectors of a normalised Gaussian affinity with local scales.

    A point's scale is the distance to its nth `neighbour`, so a cluster of n or fewer is blurred.
    """
    if k == 1:
        return np.zeros(len(points), int)
    chosen = points[_landmarks(len(points))]
    distances = cdist(chosen, chosen)
    scale = np.sort(distances)[:, min(neighbour, max(1, len(chosen) // k - 1))] + 1e-9
    affinity = np.exp(-(distances**2) / np.outer(scale, scale))
    root = np.sqrt(affinity.sum(axis=1))
    n = len(chosen)
    vectors = eigh(affinity / np.outer(root, root), subset_by_index=(n - k, n - 1))[1]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
    return _k_means(vectors, k, starts).labels_[cdist(points, chosen).argmin(axis=1)]


def silhouette(points: Array, labels: Array) -> float:
    """Score how much nearer points are to their own cluster than to the next."""
    chosen = _landmarks(len(points))
    if len(np.unique(labels[chosen])) < 2:
        return -1.0
    return float(silhouette_score(points[chosen], labels[chosen]))


@dataclass(frozen=True, eq=False)
class Thomas:
    """A Thomas process: Poisson numbers of points, normal with one SD about uniform centres."""

    centres: Array
    sd: float
    labels: Array
    log_evidence: float


def thomas(points: Array, centres: Array, blur: float = 0.0) -> Thomas:
    """Fit a Thomas process by EM from the given centres.

    Given the number of points, its intensity is an equal mixture of normals. The evidence for this
    number of centres integrates them over the points' window by Laplace's method. `blur` is the
    variance with which a point is known; no cluster is taken to be tighter than that.
    """
    (n, ndim) = points.shape
    k = len(centres)
    squares = cdist(points, centres, "sqeuclidean")
    floor = 1e-4 * points.var(axis=0).mean() + 1e-18
    variance = squares.min(axis=1).mean() / ndim + floor
    for _ in range(200):
        share = softmax(-squares / (2 * variance), axis=1)
        sizes = share.sum(axis=0) + 1e-9
        before = centres
        centres = share.T @ points / sizes[:, None]
        squares = cdist(points, centres, "sqeuclidean")
        variance = (share * squares).sum() / (ndim * max(n - k, 1)) + floor
        variance = max(variance, blur)
        if np.abs(centres - before).max() < 1e-3 * np.sqrt(variance):
            break
    likelihood = logsumexp(-squares / (2 * variance), axis=1).sum()
    likelihood -= n * (np.log(k) + ndim / 2 * np.log(2 * np.pi * variance))
    window = np.log(np.ptp(points, axis=0) + 0.1 * np.ptp(points)).sum()
    room = (ndim / 2 * np.log(2 * np.pi * variance / np.maximum(sizes, 1)) - window).sum()
    evidence = likelihood + room + gammaln(k + 1)
    return Thomas(centres, float(np.sqrt(variance)), squares.argmin(axis=1), float(evidence))


def best_thomas(points: Array, k: int, blur: float = 0.0) -> Thomas:
    """Fit a Thomas process with `k` centres, starting from k-means."""
    return thomas(points, _k_means(points, k, 10).cluster_centers_, blur)
