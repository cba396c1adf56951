"""The layout of a fit's DataTree, which is also the saved format. docs/format.md describes it."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.data.responses import Responses, Scale
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.structure import TABLE_DIMS, Structure
from lsirm_pymc.models.description import Description

FORMAT = 2


def coordinate(values: Any) -> np.ndarray:
    """Turn labels into an array that netCDF stores as it is."""
    array = np.asarray(values)
    return array.astype(str).astype(object) if array.dtype.kind in "OUT" else array


def info_to_json(info: pd.DataFrame) -> str:
    """Write a table of persons or items as text, without its index."""
    if not info.shape[1]:
        return json.dumps({"columns": [], "table": None})
    positional = info.set_axis([f"c{k}" for k in range(info.shape[1])], axis=1)
    table = positional.reset_index(drop=True).to_json(
        orient="table", double_precision=15, default_handler=str
    )
    return json.dumps({"columns": list(info.columns), "table": table})


def info_from_json(text: str, index: pd.Index) -> pd.DataFrame:
    """Read what `info_to_json` wrote."""
    saved = json.loads(text)
    if not saved["columns"]:
        return pd.DataFrame(index=index)
    table = pd.read_json(StringIO(saved["table"]), orient="table", precise_float=True)
    return table.set_axis(saved["columns"], axis=1).set_axis(index)


def write_responses(data: Responses) -> xr.Dataset:
    """Put all of a `Responses` into a dataset of numbers and text."""
    about = {
        "scales": [[scale.family, scale.levels, scale.labels] for scale in data.scales],
        "set_aside": data.set_aside,
        "notes": data.notes,
        "suspect_reversed": data.suspect_reversed,
        "simulated": data.simulated,
        "recoded": data.recoded,
        "reading": data.reading,
    }
    return xr.Dataset(
        {
            "person_index": ("answer", data.person.astype("int32")),
            "item_index": ("answer", data.item.astype("int32")),
            "value": ("answer", data.value),
            "about": ((), np.array(json.dumps(about), object)),
            "person_info": ((), np.array(info_to_json(data.person_info), object)),
            "item_info": ((), np.array(info_to_json(data.item_info), object)),
        },
        {"person": coordinate(data.persons), "item": coordinate(data.items)},
    )


def read_responses(saved: Any) -> Responses:
    """Read what `write_responses` wrote."""
    about = json.loads(saved["about"].values.item())
    persons, items = (pd.Index(saved[name].values, name=name) for name in ("person", "item"))
    return Responses(
        persons,
        items,
        saved["person_index"].values,
        saved["item_index"].values,
        saved["value"].values,
        tuple(Scale(family, tuple(lv), tuple(labels)) for family, lv, labels in about["scales"]),
        info_from_json(saved["person_info"].values.item(), persons),
        info_from_json(saved["item_info"].values.item(), items),
        about["set_aside"],
        tuple(about["notes"]),
        tuple(about["suspect_reversed"]),
        about["simulated"],
        about.get("recoded", {}),
        about.get("reading", {}),
    )


def write_design(design: Design, y: np.ndarray, coords: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    """Make the groups that hold an item response model's data, with `y` in its cells."""
    same = y is design.y or np.array_equal(design.y, y)
    responses = write_responses(design.data if same else design.with_responses(y))
    constants: dict[str, Any] = {
        f"cell_{name}": ("cell", responses[f"{name}_index"].values[design.in_data])
        for name in ("person", "item")
    }
    constants |= {"centre": ("item", design.centre), "unit": ("item", design.unit)}
    constants |= {name: (TABLE_DIMS[name], x) for name, x in design.structure.tables.items()}
    used = {"item", *(dim for name in design.structure.tables for dim in TABLE_DIMS[name])}
    labels = {dim: coordinate(coords[dim]) for dim in sorted(used)}
    return {"constant_data": xr.Dataset(constants, labels), "responses": responses}


def read_design(idata: xr.DataTree, description: Description) -> Design:
    """Read what `write_design` wrote."""
    data = read_responses(idata["responses"])
    constants = idata["constant_data"]
    fitted_as = zip(data.scales, description.families, strict=True)
    data = replace(data, scales=tuple(replace(scale, family=name) for scale, name in fitted_as))
    tables = {name: constants[name].values for name in TABLE_DIMS if name in constants}
    structure = Structure(**tables, inner=description.interaction == "inner")
    return description.design(data, [constants[n].values for n in ("centre", "unit")], structure)


def saved_text(idata: Any, name: str) -> str:
    """Read one of the JSON texts in a fit's `lsirm` group."""
    return idata["lsirm"][name].values.item()


def check_format(idata: Any) -> None:
    """Refuse what `fit` did not make, or a later release did."""
    if not isinstance(idata, xr.DataTree) or "lsirm_format" not in idata.attrs:
        raise TypeError(
            f"Expected the result of lp.fit, but got a {type(idata).__name__} that is not one. "
            "Open a saved fit with arviz.from_netcdf."
        )
    if idata.attrs["lsirm_format"] > FORMAT:
        raise ValueError(
            f"This fit has format {idata.attrs['lsirm_format']}, and this release reads formats up "
            f"to {FORMAT}. Upgrade lsirm_pymc."
        )


def saved_analysis(idata: xr.DataTree) -> dict[str, Any]:
    """Give what `analyse` left in a fit; nothing if it did not make it."""
    return json.loads(saved_text(idata, "analysis")) if "analysis" in idata["lsirm"] else {}


def saved_description(idata: xr.DataTree) -> Description:
    """Give the model of an item response fit. In format 1, (1 | person) had no effect."""
    description = Description.from_json(saved_text(idata, "model"))
    if idata.attrs["lsirm_format"] > 1 or description.formula is None:
        return description
    formula = re.sub(r"\(\s*1\s*\|\|?\s*`?(person|id)`?\s*\)", "1", description.formula)
    beside_others = description.traits or re.search(r"\|\s*`?(person|id)`?\s*\)", formula)
    return replace(description, formula=formula) if beside_others else description
