"""The folder of results, replaced only once every file is ready."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.models.irt.options import item_families
from lsirm_pymc.plots.maps import plot_map
from lsirm_pymc.reports.page import clusters_if_any, render
from lsirm_pymc.results.posterior import Fit
from lsirm_pymc.stats.tables.parameters import item_table, person_table, threshold_table
from lsirm_pymc.workflows.checkpoints import remove_checkpoints, save_fit
from lsirm_pymc.workflows.replacing import UNFINISHED, replace_all

FILES = ("fit.nc", "items.csv", "persons.csv", "thresholds.csv", "map.png", "report.html")


def _as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV that Excel opens with its text intact."""
    table = table.reset_index(allow_duplicates=True).map(_as_text).rename(columns=_as_text)
    table.to_csv(path, index=False, encoding="utf-8-sig", float_format="%.10g")


def files_of(data: Responses, model: str | None, family: Any) -> list[str]:
    """Name the files that an analysis will write."""
    has_thresholds = {"graded", "partial_credit"} & set(item_families(data, family))
    absent = {"thresholds.csv": not has_thresholds, "map.png": (model or "").startswith("irt")}
    return [name for name in FILES if not absent.get(name)]


def _write_all(idata: xr.DataTree, folder: Path) -> None:
    fit = Fit(idata)
    items = item_table(idata)
    clusters = clusters_if_any(idata)
    labels = None if isinstance(clusters, str) else clusters.labels.astype("Int64")
    write_table(
        items if labels is None else items.rename(columns={"cluster": "cluster_info"}).join(labels),
        folder / "items.csv",
    )
    write_table(person_table(idata), folder / "persons.csv")
    if "threshold" in fit:
        write_table(threshold_table(idata), folder / "thresholds.csv")
    if fit.description.ndim:
        plot_map(idata, color=None if labels is None or labels.max() == 1 else labels).savefig(
            folder / "map.png", dpi=150
        )
    (folder / "report.html").write_text(render(idata, clusters, items), encoding="utf-8")


def write_results(idata: xr.DataTree, folder: Path, inputs: Iterable[Path] = ()) -> list[str]:
    """Write the leading fit of `analyse` into `folder`, and name the files.

    If anything fails, earlier results stay as they were, and the new fit is kept beside them.
    """
    (staging := folder / UNFINISHED).mkdir(exist_ok=True)
    try:
        for name in FILES:
            (staging / name).unlink(missing_ok=True)
        save_fit(idata, staging / "fit.nc")
        _write_all(idata, staging)
        written = [name for name in FILES if (staging / name).exists()]
        replace_all(staging, folder, written, FILES, inputs)
    except BaseException as error:
        error.add_note(
            f"Earlier results are untouched. The finished fits are in {staging}, and the same "
            "command goes on from them."
        )
        raise
    remove_checkpoints(staging)
    with suppress(OSError):
        staging.rmdir()  # unless the user keeps files there
    return written
