"""The outcomes that a form asks for, read against some data."""

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.cells import NO_CELLS, CellValues
from lsirm_pymc.data.gaps import answered_cells, solving_times, with_skips, without_timed_out
from lsirm_pymc.data.responses import Responses, Scale
from lsirm_pymc.families import family_named
from lsirm_pymc.families.log_speed import NO_FLOOR
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.outcomes import Outcome
from lsirm_pymc.kernel.structure import Structure
from lsirm_pymc.models.forms import ItemForm

_OF_TIMES = {
    "theta": "speed",
    "alpha": "time_alpha",
    "beta": "time_beta",
    "residual_sd": "time_sigma",
    "floor": "time_floor",
}


def as_fitted(data: Responses, form: ItemForm) -> Responses:
    """Treat the skips, and the answers at a time limit, as the form asks."""
    data = with_skips(data, scored_wrong=form.omissions == "wrong")
    return without_timed_out(data) if form.times else data


def log_speed_floors(data: Responses) -> Array:
    """Give minus the log of each item's time limit."""
    return np.maximum(-np.log(data.time_limits), NO_FLOOR)


def _design(data: Responses, cells: CellValues, scale: Scale, fitted: Array, ndim: int) -> Design:
    """Put other numbers on a table's persons and items. Only the `fitted` items have a scale."""
    table = Responses(
        data.persons,
        data.items,
        *cells.where(fitted[cells.item]),
        tuple(scale if is_fitted else Scale(scale.family) for is_fitted in fitted),
        data.person_info,
        data.item_info,
        simulated=data.simulated,
    )
    return Design(table, [family_named(scale.family)] * len(data.items), Structure(ndim))


def _has_cells(cells: CellValues, data: Responses) -> Array:
    return np.bincount(cells.item, minlength=len(data.items)) > 0


def _times(data: Responses, form: ItemForm, known: Responses) -> Outcome:
    times = solving_times(data)
    fitted = times if known is data else solving_times(known)
    timed_out = times.among(data.timed_out or NO_CELLS)
    log_speed = np.where(timed_out, log_speed_floors(known)[times.item], -np.log(times.value))
    ends = -np.log([fitted.value.max(), fitted.value.min()])
    scale = Scale("log_speed", tuple(ends.tolist()))
    cells = times._replace(value=log_speed)
    design = _design(data, cells, scale, _has_cells(fitted, known), form.ndim)
    variables = dict(_OF_TIMES)
    if form.ndim:
        own = "time_" if form.separate_maps else ""
        variables |= {"gamma": "time_gamma", "z": f"{own}z", "w": f"{own}w"}
    return Outcome("time", "speed", "log_speed", design, variables)


def _answering(data: Responses, form: ItemForm, known: Responses) -> Outcome:
    scale = Scale("binary", (0.0, 1.0))
    cells = answered_cells(data)
    fitted = cells if known is data else answered_cells(known)
    design = _design(data, cells, scale, _has_cells(fitted, known), ndim=0)
    variables = {"theta": "answering", "beta": "answering_beta"}
    if form.slopes:
        variables["alpha"] = "answering_alpha"
    return Outcome("answering", "answering", "answered", design, variables)


def outcomes_of(data: Responses, form: ItemForm, known: Responses | None = None) -> list[Outcome]:
    """List the outcomes beside the answers. For new persons, the fit's own data are `known`."""
    known = known or data
    outcomes = []
    if form.times:
        outcomes.append(_times(data, form, known))
    if form.omissions == "model":
        outcomes.append(_answering(data, form, known))
    return outcomes
