"""Simulated networks, and the responses that go with them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.data.responses import Responses, Scale
from lsirm_pymc.families.base import NUMPY
from lsirm_pymc.models.irt.simulate import Simulation, Truth, simulate_items
from lsirm_pymc.models.networks.logits import draw_ties, logits
from lsirm_pymc.stats.checks.networks import gibbs

type Array = np.ndarray

_INTERCEPTS = {"latent_distance": 1.5, "jlsm": 1.0, "network_sem": 0.5}


def _responses(table: Array, family: str) -> Responses:
    persons = pd.RangeIndex(len(table), name="person")
    items = pd.Index([f"item{k + 1}" for k in range(table.shape[1])], name="item")
    item, person = np.nonzero(np.ones(table.T.shape))
    scales = (Scale(family, (0.0, 1.0) * (family == "binary")),) * len(items)
    info = pd.DataFrame(index=persons), pd.DataFrame(index=items)
    return Responses(
        persons, items, person, item, table.T.ravel().astype(float), scales, *info, simulated=True
    )


def _near(
    truth: Truth, n_persons: int, n_items: int, ndim: int, rng: np.random.Generator
) -> Responses:
    """Draw binary answers whose logit falls with the squared distance."""
    z, w = (
        truth.take(name, rng.normal(size=(n, ndim)))
        for name, n in (("z", n_persons), ("w", n_items))
    )
    eta = truth.take("response_intercept", 2.0) - ((z[:, None] - w) ** 2).sum(axis=-1)
    return _responses(rng.logistic(size=eta.shape) < eta, "binary")


def _item_network(
    name: str, truth: Truth, n_persons: int, n_items: int, rng: np.random.Generator
) -> Responses:
    """Draw answers to a chain of items, each tied to the next."""
    edge = truth.take(
        "edge", (np.eye(n_items, k=1) + np.eye(n_items, k=-1)) * (0.35 if name == "ggm" else 1.2)
    )
    if name == "ggm":
        covariance = np.linalg.inv(np.eye(n_items) - edge)
        return _responses(
            rng.multivariate_normal(np.zeros(n_items), covariance, n_persons), "continuous"
        )
    level = truth.take("level", rng.normal(0, 0.3, n_items) - edge.sum(axis=0) / 2)
    return _responses(
        gibbs(rng.integers(2, size=(n_persons, n_items)), level, edge, 200, rng), "binary"
    )


def _latent(
    name: str,
    truth: Truth,
    n: int,
    ndim: int,
    directed: bool,
    groups: int | None,
    rng: np.random.Generator,
) -> None:
    """Draw what the ties depend on, unless the responses have settled it."""
    if name == "blockmodel":
        count = groups or 3
        truth.take("membership", rng.dirichlet(np.full(count, 0.15), n))
        truth.take("block_probability", expit(4 * np.eye(count) - 3))
    elif name == "ame":
        v = truth.take("v", rng.normal(size=(n, ndim)))
        truth.take("u", rng.normal(size=(n, ndim)) if directed else v * (-1) ** np.arange(ndim))
        if directed:
            truth.take("reciprocity", 1.5)
    elif "z" not in truth:
        z = rng.normal(size=(n, ndim)) * (1 if name == "bilinear" else 2)
        if groups:
            angle = (
                2 * np.pi * (cluster := truth.take("cluster", np.arange(n) % groups + 1)) / groups
            )
            z = (
                0.3 * z
                + 2.5
                * np.column_stack([np.cos(angle), np.sin(angle), *[0 * cluster] * ndim])[:, :ndim]
            )
        truth.take("z", z)


def simulate_network(
    name: str,
    *,
    n_persons: int,
    n_items: int = 10,
    random_seed: Any = None,
    ndim: int = 2,
    directed: bool | None = None,
    missing: float = 0.0,
    sender_receiver: bool = False,
    clusters: int | None = None,
    blocks: int | None = None,
    response: str = "squared",
    covariates: dict[str, Array] | None = None,
    **parameters: Any,
) -> Simulation:
    """Simulate from a network model; `lsirm_pymc.simulate` describes the options."""
    if n_persons < 4 or n_items < 3 or not 0 <= missing < 1:
        raise ValueError("n_persons must be 4 or more, n_items 3 or more, and missing below 1.")
    rng = np.random.default_rng(random_seed)
    truth = Truth(parameters)
    n = n_persons
    directed = name != "jlsm" if directed is None else directed
    covariates = covariates or {}
    answers = None
    if name in ("ggm", "ising", "dlsjm"):
        answers = (
            _near(truth, n, n_items, ndim, rng)
            if name == "dlsjm"
            else _item_network(name, truth, n, n_items, rng)
        )
        truth.finish(name)
        return Simulation(answers, dict(truth))
    if name == "jlsm" and response == "squared":
        answers = _near(truth, n, n_items, ndim, rng)
    elif name in ("jlsm", "network_sem"):
        weight = "tie_gamma" if name == "jlsm" else "distance_effect"
        own = {
            key: parameters.pop(key) for key in list(parameters) if key not in (weight, "effect")
        }
        own = own if name == "jlsm" else {"traits": 2, "family": "continuous"} | own
        items = simulate_items(
            response if name == "jlsm" else "irt2pl",
            n_persons=n,
            n_items=n_items,
            ndim=ndim,
            random_seed=rng,
            **own,
        )
        answers = items.data
        truth.update(items.truth)
        truth.take(weight, 1.0 if name == "jlsm" else -1.2)
        if name == "network_sem":
            root = np.linalg.cholesky(truth.get("trait_correlation", np.eye(1)))
            truth["z"] = np.linalg.solve(root, truth["theta"].reshape(n, -1).T).T
            ndim = len(root)

    _latent(name, truth, n, ndim, directed, clusters or blocks, rng)
    if name != "blockmodel":
        truth.take("effect", np.array([_INTERCEPTS.get(name, -1.5), *[1.0] * len(covariates)]))
    if sender_receiver or name in ("bilinear", "ame"):
        drawn = rng.multivariate_normal([0, 0], [[0.5, 0.25], [0.25, 0.5]], n).T
        for role, values in zip(
            ("sender", "receiver") if directed else ("sociality",), drawn, strict=False
        ):
            truth.take(role, values)
    truth.finish(name)

    values = {key: np.asarray(x) for key, x in truth.items()}
    ties = draw_ties(
        NUMPY, logits(NUMPY, name, ndim, values, covariates), values, rng.random((n, n)), n
    )
    ties = np.where(rng.random((n, n)) < missing, np.nan, ties)
    ties = ties if directed else np.triu(ties) + np.triu(ties).T
    np.fill_diagonal(ties, np.nan)
    persons = pd.RangeIndex(n, name="person")
    network = Network(persons, ties, directed, pd.DataFrame(index=persons), simulated=True)
    return Simulation(replace(network, responses=answers), dict(truth))
