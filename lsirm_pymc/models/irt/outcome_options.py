"""Reading ``omissions=``, ``maps=`` and a model's need of times into a form."""

from dataclasses import replace

import numpy as np

from lsirm_pymc.data.gaps import OMISSIONS, solving_times
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.models.forms import ItemForm


def check_maps(maps: str) -> bool:
    """Tell whether the times are to have a map of their own."""
    if maps not in ("shared", "separate"):
        raise ValueError(f"maps={maps!r} must be 'shared' or 'separate'.")
    return maps == "separate"


def _check_skips(data: Responses, form: ItemForm) -> None:
    if form.omissions not in OMISSIONS:
        raise ValueError(f"omissions={form.omissions!r} is unknown. Choose from {list(OMISSIONS)}.")
    if form.omissions == "ignore":
        return
    if data.skipped is None or not data.n_skipped:
        raise DataError(
            f"omissions={form.omissions!r} needs skipped items, and the data have none. Name their "
            'code when reading, as in omitted=9, or omitted="" for blanks.'
        )
    families = form.item_families()
    unbounded = [i for i in np.unique(data.skipped.item) if not families[i].discrete]
    if form.omissions == "wrong" and unbounded:
        raise DataError(
            f"{listing(data.items[unbounded])} have no lowest score to give a skip. Choose "
            "omissions='model' or 'ignore'."
        )


def _check_times(data: Responses) -> None:
    if data.times is None:
        found = [name for name in data.answer_info if data.answer_info[name].dtype.kind == "f"]
        raise DataError(
            "This model needs response times. Name them when reading, as in "
            f"responses(table, time={(found or ['rt'])[0]!r})."
        )
    times = solving_times(data)
    if len(np.unique(times.item)) < 2 or not np.ptp(times.value):
        raise DataError("Two or more items must have times that differ. Check time=.")


def _refuse_others(form: ItemForm, has_anchors: bool) -> None:
    asked = {
        "several traits or testlets": form.traits or form.other_traits,
        "a formula": form.formula,
        "an estimated trait_shape": form.trait_shape != "normal",
        "anchors": has_anchors,
        "several waves": form.waves,
    }
    if others := [name for name, is_asked in asked.items() if is_asked]:
        what = "Response times" if form.times else "Skips"
        raise ValueError(
            f"{what} are modelled beside one normal ability, with or without groups=, and not "
            f"with {others[0]}. Leave out one of the two."
        )


def with_outcomes(
    form: ItemForm, data: Responses, times: bool, maps: str, omissions: str, has_anchors: bool
) -> ItemForm:
    """Add the options on times and skips."""
    form = replace(form, times=times, separate_maps=check_maps(maps), omissions=omissions)
    _check_skips(data, form)
    if times:
        _check_times(data)
    if form.separate_maps and not form.times_on_a_map:
        raise ValueError("maps='separate' gives response times a map of their own. Take lsirm_rt.")
    if form.times and form.inner:
        raise ValueError("Response times lie on a map of distances. Leave interaction= out.")
    if form.has_outcomes:
        _refuse_others(form, has_anchors)
    return form
