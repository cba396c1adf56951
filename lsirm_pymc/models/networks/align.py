"""Aligning a network model's draws by the changes that leave its likelihood alone.

Each function works in place on (chain, draw, ...) arrays by name.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment

from lsirm_pymc.models.networks.description import NetworkDescription
from lsirm_pymc.models.procrustes import best_rotation, rotate, rotations

type Array = np.ndarray
type Draws = Mapping[str, Array]

_ROUNDS = 3


def _turn(draws: Draws, guides: str, mode: Array, centre: bool = False) -> None:
    """Rotate all points alike, after moving the persons' mean to the origin if `centre`."""
    points = [draws[name] for name in (*guides, "cluster_centre") if name in draws]
    middle = draws["z"].mean(axis=2, keepdims=True) if centre else 0
    for x in points:
        x -= middle
    turns = rotations([draws[name] for name in guides if name in draws], mode)
    for x in points:
        rotate(x, turns)


def _balance(u: Array, v: Array) -> None:
    """Of all pairs with the product u v', take the one whose two factors are equally large."""
    (left, a) = np.linalg.qr(u)
    (right, b) = np.linalg.qr(v)
    turn_u, sizes, turn_v = np.linalg.svd(a @ b.swapaxes(-1, -2))
    root = np.sqrt(sizes)[..., None, :]
    u[:] = left @ turn_u * root
    v[:] = right @ turn_v.swapaxes(-1, -2) * root


def _eigen(u: Array, v: Array, mode: Array) -> Array:
    """Make u = +-v on each axis, turning only axes of one sign together. Give the eigenvalues."""
    basis = np.linalg.qr(v)[0]
    within = basis.swapaxes(-1, -2)
    values, vectors = np.linalg.eigh(-(within @ u) @ (within @ v).swapaxes(-1, -2))
    values = -values  # largest first
    v[:] = basis @ vectors * np.sqrt(np.abs(values))[..., None, :]
    alike = np.sign(values)[..., :, None] == np.sign(values)[..., None, :]
    for number in np.unique(mode):
        chains = mode == number
        reference = v[mode.argmin(), -1] if number == 0 else v[mode == 0].mean(axis=(0, 1))
        for _ in range(_ROUNDS):
            v[chains] = v[chains] @ best_rotation(
                alike[chains] * (v[chains].swapaxes(-1, -2) @ reference)
            )
            reference = v[chains].mean(axis=(0, 1))
    u[:] = v * np.sign(values)[..., None, :]
    return values / v.shape[2]


def _relabel(draws: Draws, shares: str, axes: Mapping[str, tuple[int, ...]], mode: Array) -> None:
    """Number the groups alike in all draws, by their members, and with the largest first."""
    members = draws[shares]

    def reorder(at: tuple[int, ...], order: Array) -> None:
        for name, own in axes.items():
            for axis in own:
                draws[name][at] = draws[name][at].take(order, axis)

    for number in np.unique(mode):
        chains = np.flatnonzero(mode == number)
        reference = (
            members[chains[0], -1].copy() if number == 0 else members[mode == 0].mean(axis=(0, 1))
        )
        for _ in range(_ROUNDS):
            if number == 0:
                reference = reference[:, np.argsort(-reference.sum(axis=0))]
            for at in product(chains.tolist(), range(members.shape[1])):
                reorder(at, linear_sum_assignment(reference.T @ members[at], maximize=True)[1])
            reference = members[chains].mean(axis=(0, 1))


def align(
    draws: Draws, description: NetworkDescription, directed: bool, mode: Array
) -> dict[str, Array]:
    """Align the draws, and return any new quantities by axis."""
    name = description.name
    if name == "ame" and not directed:
        return {"eigenvalue": _eigen(draws["u"], draws["v"], mode)}
    if name == "ame":
        _balance(draws["u"], draws["v"])
        _turn(draws, "vu", mode)
    elif name == "blockmodel":
        _relabel(draws, "membership", {"membership": (1,), "block_probability": (0, 1)}, mode)
    elif name in ("latent_distance", "dlsjm") or description.squared_responses:
        _turn(draws, "wz", mode, centre=True)
    elif name in ("jlsm", "latent_projection", "bilinear"):
        _turn(draws, "wz", mode)
    if "cluster_probability" in draws:
        axes = dict.fromkeys(("cluster_weight", "cluster_centre", "cluster_sd"), (0,))
        _relabel(draws, "cluster_probability", axes | {"cluster_probability": (1,)}, mode)
    return {}
