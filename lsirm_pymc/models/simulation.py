"""What `simulate` returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.data.responses import Responses, Scale


@dataclass(frozen=True)
class Simulation:
    """Simulated data, and the parameters behind them.

    Attributes
    ----------
    data : Responses or Network
    truth : dict
        Arrays, named and shaped as in a posterior.
    """

    data: Responses | Network
    truth: dict[str, Array]


def numbered_items(count: int) -> pd.Index:
    """Name simulated items."""
    return pd.Index([f"item{k + 1}" for k in range(count)], name="item")


def simulated_responses(answered: Array, values: Array, scale: Scale) -> Responses:
    """Gather simulated answers. `answered` is items by persons, and `values` follows its order."""
    items = numbered_items(len(answered))
    persons = pd.RangeIndex(answered.shape[1], name="person")
    item, person = (positions.astype("int32") for positions in np.nonzero(answered))
    return Responses(
        persons,
        items,
        person,
        item,
        np.asarray(values, float),
        tuple(scale for _ in items),
        pd.DataFrame(index=persons),
        pd.DataFrame(index=items),
        simulated=True,
    )


def complete_responses(table: Array, scale: Scale) -> Responses:
    """Gather a simulated table of persons by items that has no gaps."""
    return simulated_responses(np.ones(table.T.shape, bool), table.T.ravel(), scale)
