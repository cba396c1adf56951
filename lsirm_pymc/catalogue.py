"""The zoo, and simulation from any model in it."""

from collections.abc import Callable
from typing import Any

import pymc as pm

from lsirm_pymc.models.irt.factories import ITEM_MODELS
from lsirm_pymc.models.irt.simulate import Simulation, simulate_items
from lsirm_pymc.models.networks import item_networks, joint, ties
from lsirm_pymc.models.networks.simulate import simulate_network

_NETWORK_MODELS: tuple[Callable[..., pm.Model], ...] = (
    ties.latent_distance,
    joint.jlsm,
    ties.latent_projection,
    ties.bilinear,
    ties.ame,
    joint.dlsjm,
    joint.network_sem,
    ties.blockmodel,
    item_networks.ggm,
    item_networks.ising,
)
zoo: dict[str, Callable[..., pm.Model]] = ITEM_MODELS | {f.__name__: f for f in _NETWORK_MODELS}


def simulate(name: str, *, n_persons: int, random_seed: Any = None, **options: Any) -> Simulation:
    """Simulate data from a model of the zoo.

    Parameters
    ----------
    name : str
        A key of `zoo`.
    n_persons, n_items : int
    random_seed : int or Generator, optional
    family : str
        ``"binary"`` by default.
    categories : int
        For graded and partial credit items, which are scored from 0; 5 by default.
    ndim, interaction
        As for the model's factory.
    missing : float
        The share of cells to blank at random.
    easiness : float
        The mean of beta, net of gamma times the mean distance.
    traits : int or list, optional
        Their number, or each item's. They are kept in ``item_info["trait"]``.
    directed, sender_receiver, clusters, blocks, response, covariates
        For a network model, as for its factory; `covariates` is a dict of matrices. A joint model's
        answers are in the network's ``responses``. `dlsjm` defines no way to draw answers, so they
        come from the squared distances of `jlsm`.
    **options
        Any parameter that the model has, named as in its posterior; ``threshold`` is items by
        categories less one, and ``extra`` a table to add to eta. The others are drawn: gamma is
        1.5, log alpha has SD 0.3, traits correlate 0.4, and theta, net beta and positions have
        SD 1.

    Returns
    -------
    Simulation
    """
    if name not in zoo:
        raise ValueError(f"There is no model {name!r}. Choose from {list(zoo)}.")
    run = simulate_items if name in ITEM_MODELS else simulate_network
    return run(name, n_persons=n_persons, random_seed=random_seed, **options)
