"""Opening a fit as its kind."""

import xarray as xr

from lsirm_pymc.models.description import Kind
from lsirm_pymc.results.fit import Fit
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.networks.answers import AnswerNetworkFit
from lsirm_pymc.results.networks.ties import TieFit
from lsirm_pymc.results.saved import saved_description

_KINDS: dict[Kind, type[Fit]] = {
    "items": ItemFit,
    "ties": TieFit,
    "answer_network": AnswerNetworkFit,
}


def open_fit(idata: xr.DataTree, mode: int | None = 0, slab: bool = False) -> Fit:
    """Read a fit of any kind. `mode` and `slab` are those of `Posterior`."""
    return _KINDS[saved_description(idata).kind](idata, mode, slab)
