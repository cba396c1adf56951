"""`invariance`: whether the items work alike in all groups, and which do not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Unpack

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.responses import AnswerTable
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import listing
from lsirm_pymc.inference.evidence.gains import gain_of, is_clear
from lsirm_pymc.inference.fit import fit
from lsirm_pymc.inference.options import TimedFitOptions
from lsirm_pymc.models.registry import Factory, item_model
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.likelihood import predicts_persons
from lsirm_pymc.stats.compare.criteria import loo
from lsirm_pymc.stats.groups.contrasts import in_brief
from lsirm_pymc.stats.groups.items import item_differences

NOTHING = "nothing"


@dataclass(frozen=True, repr=False, eq=False)
class Invariance(Printed):
    """Fits in which more and more may differ between the groups.

    Attributes
    ----------
    steps : DataFrame
        By what the step frees, beside all that earlier ones did: the ``elpd`` by LOO, its ``gain``
        over the step before with the standard error ``gain_se``, whether that is ``clear`` (over 4,
        and two standard errors), and whether the fit ``converged``.
    items : DataFrame
        The `item_differences` of the last step, in which all may differ.
    fits : dict
        Each step's fit.
    """

    steps: pd.DataFrame
    items: pd.DataFrame
    fits: dict[str, xr.DataTree]

    @property
    def differing(self) -> list[str]:
        """The names of the items that are flagged in some group."""
        return list(self.items.query("flagged").index.unique("item"))

    def blocks(self) -> Sequence[Block]:
        if clear := list(self.steps.query("clear").index):
            head = f"Letting the items' {' and '.join(clear)} differ predicts clearly better."
        else:
            head = "Letting the items differ does not predict clearly better."
        blocks: list[Block] = [head, self.steps.round(1)]
        if self.differing:
            blocks.append(f"Items that differ: {listing(self.differing, 30)}.")
            blocks.append(in_brief(self.items.query("flagged")))
        else:
            blocks.append("No single item differs clearly.")
        return [*blocks, *self.items.attrs.get("marks", ())]


def _steps(fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    by = "person" if predicts_persons(ItemFit(fits[NOTHING], mode=None)) else "cell"
    predicted = [loo(idata, by=by).elpd_i.values for idata in fits.values()]
    gains = [gain_of(later - earlier) for earlier, later in pairwise(predicted)]
    table = pd.DataFrame(
        [(np.nan, np.nan), *gains], pd.Index(fits, name="freed"), ["gain", "gain_se"]
    )
    table.insert(0, "elpd", [each.sum() for each in predicted])
    table["clear"] = [False, *(is_clear(*gain) for gain in gains)]
    table["converged"] = [ItemFit(idata).record.converged for idata in fits.values()]
    return table


def invariance(
    data: AnswerTable,
    groups: str,
    *,
    model: str = "lsirm2pl",
    options: Mapping[str, object] | None = None,
    **sampling: Unpack[TimedFitOptions],
) -> Invariance:
    """Fit a model whose items are the same in all groups, and then let them differ step by step.

    The steps free the easiness, the slope and the position, as far as the model has those. Each
    group always has its own mean, SD and mean position. The differences are shrunk, so the items
    that agree serve as anchors. The fits are compared by how well they predict a new person.

    Parameters
    ----------
    data : Responses or DataFrame
    groups : str
        The column of `person_info` that holds the groups.
    model : str
        A key of `zoo`. On a map, a group that lies apart already finds some items easier than
        others do; without one, as in ``"irt2pl"``, that too shows as items that differ.
    options : dict, optional
        Passed to the model's factory, such as ``family`` or ``ndim``.
    **sampling
        Passed to `fit`.

    Returns
    -------
    Invariance

    Examples
    --------
    >>> data = lp.simulate("irt1pl", n_persons=400, n_items=10, groups=2, random_seed=1).data
    >>> lp.invariance(data, "group", model="irt1pl").differing
    []
    """
    chosen = item_model(model)
    data = as_responses(data, groups)
    aspects = ["easiness"]
    if chosen.has_slopes:
        aspects.append("slope")
    if chosen.has_map:
        aspects.append("position")
    factory: Factory = chosen
    models = {
        name: factory(data, groups=groups, differ=aspects[:count], **(options or {}))
        for count, name in enumerate([NOTHING, *aspects])
    }
    fits = {name: fit(built, **sampling) for name, built in models.items()}
    return Invariance(_steps(fits), item_differences(fits[aspects[-1]]), fits)
