"""`item_differences`: in what each item differs between groups."""

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.results.intervals import interval, noting_ci_prob
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.population import PopulationDraws
from lsirm_pymc.stats.groups.contrasts import EVERYONE, Row, Rows, shifted, table_of

# A difference is named if it is clear, and at least this large.
_LOGITS = 0.3
_SLOPE_RATIO = 1.2
_CLEAR_SHIFT = 0.99


def _is_clear(summary: Draws, least: float) -> bool:
    mean, lower, upper = summary.values()
    return bool(lower * upper > 0 and abs(mean) >= least)


def _row(draws: dict[str, Array], ci_prob: float) -> Row:
    """Summarise one item's differences in one group, given their draws by aspect."""
    row: Row = {}
    differs = []
    if "easiness" in draws:
        easiness = interval(draws["easiness"], "easiness", ci_prob)
        row |= easiness
        if _is_clear(easiness, _LOGITS):
            differs.append("easiness")
    if "slope" in draws:
        logs = interval(draws["slope"], "slope_ratio", ci_prob)
        row |= {name: np.exp(value) for name, value in logs.items()}
        if _is_clear(logs, np.log(_SLOPE_RATIO)):
            differs.append("slope")
    if "position" in draws:
        move = shifted(draws["position"], ci_prob)
        row |= move
        if move["shift_probability"] >= _CLEAR_SHIFT and move["shift"] >= _LOGITS:
            differs.append("position")
    row["flagged"] = bool(differs)
    row["differs_in"] = ", ".join(differs)
    return row


@noting_ci_prob
def item_differences(idata: xr.DataTree, *, ci_prob: float = 0.95, mode: int = 0) -> pd.DataFrame:
    """Tabulate how each item differs between the groups, in a fit with ``differ=``.

    Parameters
    ----------
    idata : DataTree
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    DataFrame
        By item and each group that answered it, set ``against`` the largest group or, among pooled
        ones, against everyone: the difference in ``easiness``, net of any move; the
        ``slope_ratio``; and the ``shift`` of the item's position, in logits, with its
        ``shift_probability``. The item is ``flagged``, and ``differs_in`` says in what, for an
        easiness of 0.3 or a ratio of 1.2 whose interval leaves out no difference, or a shift of 0.3
        with a probability of 0.99.
    """
    fit = ItemFit(idata, mode)
    aspects = fit.form.items_differ
    if not aspects:
        raise ValueError("The items of this fit are the same in all groups. See invariance.")
    draws = {}
    if "easiness" in aspects:
        draws["easiness"] = fit["easiness_shift"]
    if "slope" in aspects:
        draws["slope"] = np.log(fit["alpha_ratio"])
    if "position" in aspects:
        draws["position"] = fit["gamma"][:, None, None, None] * fit["w_shift"]

    population = PopulationDraws(fit)
    design = fit.design
    answered = np.zeros((len(design.fitted), len(population.groups)), bool)
    answered[design.item, design.structure.classes[0][design.person]] = True
    against = EVERYONE
    if not population.is_pooled:
        largest = population.shares.argmax()
        against = population.groups[largest]
        answered &= answered[:, [largest]]
        answered[:, largest] = False
    rows: Rows = {
        (fit.data.items[i], population.groups[g], against): _row(
            {aspect: x[:, i, g] for aspect, x in draws.items()}, ci_prob
        )
        for i, g in np.argwhere(answered)
    }
    return fit.marked(table_of(rows, ("item", "group", "against")))
