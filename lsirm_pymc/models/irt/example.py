"""The built-in example."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.models.irt.lsirm2pl import LSIRM2PL
from lsirm_pymc.models.simulation import Simulation


def example() -> Simulation:
    """Simulate the built-in example: 400 persons, and 18 binary items in three known clusters.

    Returns
    -------
    Simulation
        ``data.item_info["true_cluster"]`` holds the clusters.
    """
    rng = np.random.default_rng(2021)
    centres = np.array([[-1.5, 0.0], [1.1, 0.9], [0.7, -1.1]])
    w = np.repeat(centres, 6, axis=0) + rng.normal(0, 0.15, (18, 2))
    simulated = LSIRM2PL.simulate(n_persons=400, n_items=18, random_seed=rng, w=w, gamma=1.8)
    cluster = np.repeat(list("ABC"), 6)
    names = pd.Index([f"{letter}{k % 6 + 1}" for k, letter in enumerate(cluster)], name="item")
    info = pd.DataFrame({"true_cluster": cluster}, names)
    data = replace(cast(Responses, simulated.data), items=names, item_info=info)
    return Simulation(data, simulated.truth)
