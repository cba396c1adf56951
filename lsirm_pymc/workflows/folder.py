"""The folder of results, replaced only once every file is ready."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import xarray as xr

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.families import family_named
from lsirm_pymc.memory import give_back_freed
from lsirm_pymc.models.irt.lsirm2pl import LSIRM2PL
from lsirm_pymc.models.irt.options import FamilyChoice, item_families
from lsirm_pymc.models.registry import item_model
from lsirm_pymc.plots.maps import plot_map
from lsirm_pymc.reports.page import clusters_if_any, render
from lsirm_pymc.reports.spreadsheets import write_table
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.maps.clusters import Clusters
from lsirm_pymc.stats.tables.parameters import item_table, person_table, threshold_table
from lsirm_pymc.workflows.checkpoints import remove_checkpoints, save_fit
from lsirm_pymc.workflows.replacing import UNFINISHED, replace_all

FILES = ("fit.nc", "items.csv", "persons.csv", "thresholds.csv", "map.png", "report.html")


def files_of(data: Responses, model: str | None, family: FamilyChoice) -> list[str]:
    """Name the files that an analysis will write."""
    files = list(FILES)
    if not item_model(model or LSIRM2PL.name).has_map:
        files.remove("map.png")
    if not any(family_named(name).has_thresholds for name in item_families(data, family)):
        files.remove("thresholds.csv")
    return files


def _write_all(idata: xr.DataTree, folder: Path) -> None:
    fit = ItemFit(idata)
    items = item_table(idata)
    clusters = clusters_if_any(idata)
    with_clusters = items
    color = None
    if isinstance(clusters, Clusters):
        labels = clusters.labels.astype("Int64")
        with_clusters = items.rename(columns={"cluster": "cluster_info"}).join(labels)
        color = labels if labels.max() > 1 else None
    write_table(with_clusters, folder / "items.csv")
    give_back_freed()
    write_table(person_table(idata), folder / "persons.csv")
    give_back_freed()
    if len(fit.design.cut_item):
        write_table(threshold_table(idata), folder / "thresholds.csv")
    if fit.has_map:
        plot_map(idata, color=color).savefig(folder / "map.png", dpi=150)
    (folder / "report.html").write_text(render(idata, clusters, items), encoding="utf-8")


def write_results(idata: xr.DataTree, folder: Path, inputs: Iterable[Path] = ()) -> list[str]:
    """Write the leading fit of `analyse` into `folder`, and name the files.

    If anything fails, earlier results stay as they were, and the new fit is kept beside them.
    """
    staging = folder / UNFINISHED
    staging.mkdir(exist_ok=True)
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
