"""The folder of results, replaced only once every file is ready."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from lsirm_pymc.analysis.draws import Fit
from lsirm_pymc.analysis.tables import item_table, person_table, threshold_table
from lsirm_pymc.errors import DataError
from lsirm_pymc.output.page import clusters_if_any, render
from lsirm_pymc.plots.maps import plot_map

FILES = ("fit.nc", "items.csv", "persons.csv", "thresholds.csv", "map.png", "report.html")


def _as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV that Excel opens with its text intact."""
    table = table.reset_index(allow_duplicates=True).map(_as_text).rename(columns=_as_text)
    table.to_csv(path, index=False, encoding="utf-8-sig", float_format="%.10g")


def prepare(folder: Path, source: Path | None) -> None:
    """Make sure, before a long fit, that its results can be written and destroy no input."""
    if source and any(source.resolve() == (folder / name).resolve() for name in FILES):
        raise DataError(f"The results would overwrite {source}. Choose another folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    before = {kind: signal.signal(kind, signal.SIG_IGN) for kind in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


def _write_all(idata: xr.DataTree, folder: Path) -> None:
    fit, items, clusters = Fit(idata), item_table(idata), clusters_if_any(idata)
    labels = None if isinstance(clusters, str) else clusters.labels.astype("Int64")
    write_table(
        items if labels is None else items.rename(columns={"cluster": "cluster_info"}).join(labels),
        folder / "items.csv",
    )
    write_table(person_table(idata), folder / "persons.csv")
    if "threshold" in fit:
        write_table(threshold_table(idata), folder / "thresholds.csv")
    if fit.description.ndim:
        plot_map(idata, color=labels).savefig(folder / "map.png", dpi=150)
    (folder / "report.html").write_text(render(idata, clusters, items), encoding="utf-8")


def write_results(idata: xr.DataTree, folder: Path) -> list[str]:
    """Write the leading fit of `analyse` into `folder`, and name the files.

    If anything fails, earlier results stay as they were, and the new fit is kept beside them.
    """
    staging = Path(tempfile.mkdtemp(prefix="unfinished-", dir=folder))
    try:
        idata.to_netcdf(staging / "fit.nc")
        _write_all(idata, staging)
    except BaseException as error:
        error.add_note(
            f"Earlier results are untouched; what was written of this run is in {staging}."
        )
        raise
    written = [name for name in FILES if (staging / name).exists()]
    with _uninterrupted():
        for name in FILES:
            if name in written:
                os.replace(staging / name, folder / name)
            else:
                (folder / name).unlink(missing_ok=True)  # it would describe an earlier fit
        staging.rmdir()
    return written
