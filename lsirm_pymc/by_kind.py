"""Public functions that serve both item response fits and the fits of network models."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import cleandoc, signature
from typing import Any

from lsirm_pymc.plots import checks, maps
from lsirm_pymc.plots import networks as network_plots
from lsirm_pymc.results.network_fit import is_network_fit
from lsirm_pymc.stats.checks.gof import gof as item_gof
from lsirm_pymc.stats.checks.networks import NetworkChecks
from lsirm_pymc.stats.checks.networks import gof as network_gof
from lsirm_pymc.stats.compare import criteria
from lsirm_pymc.stats.compare import networks as network_criteria
from lsirm_pymc.stats.tables import networks as network_tables
from lsirm_pymc.stats.tables import parameters as tables
from lsirm_pymc.stats.tables.predict import predict as item_predict
from lsirm_pymc.stats.tables.summary import summary as item_summary
from lsirm_pymc.workflows import comparison


def _either[**P](for_items: Callable[P, Any], for_networks: Callable[..., Any]) -> Callable[P, Any]:
    """Make one function, which chooses by its first argument."""
    first = next(iter(signature(for_items).parameters))

    @wraps(for_items)
    def function(*args: P.args, **kwargs: P.kwargs) -> Any:
        given = args[0] if args else kwargs.get(first)
        several = isinstance(given, Mapping) and first == "fits"
        fits = given.values() if isinstance(given, Mapping) and several else [given]
        network = isinstance(given, NetworkChecks) or any(map(is_network_fit, fits))
        return (for_networks if network else for_items)(*args, **kwargs)

    told = (
        cleandoc(for_items.__doc__ or ""),
        "Notes\n-----\nFor a network model:",
        for_networks.__doc__,
    )
    function.__doc__ = "{}\n\n{} {}".format(*told)
    return function


summary = _either(item_summary, network_tables.summary)
item_table = _either(tables.item_table, network_tables.item_table)
person_table = _either(tables.person_table, network_tables.person_table)
predict = _either(item_predict, network_tables.predict)
loo = _either(criteria.loo, network_criteria.loo)
waic = _either(criteria.waic, network_criteria.waic)
compare = _either(comparison.compare, network_criteria.compare)
gof = _either(item_gof, network_gof)
plot_gof = _either(checks.plot_gof, network_plots.plot_gof)
plot_map = _either(maps.plot_map, network_plots.plot_map)
