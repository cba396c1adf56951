"""What a survey finds in one table. It is sent the file's bytes, and so needs no shared disk."""

import json
import tempfile
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Json
from lsirm_pymc.data.tables import read_responses
from lsirm_pymc.errors import MemoryLimitError
from lsirm_pymc.inference.diagnosis import diagnose
from lsirm_pymc.models.registry import item_model
from lsirm_pymc.results.intervals import interval
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.checks.pairs import MOST_ITEMS, q3
from lsirm_pymc.stats.compare.findings import findings
from lsirm_pymc.stats.compare.saved import saved_analysis
from lsirm_pymc.stats.exam.dependence import group_column
from lsirm_pymc.stats.tables.parameters import item_table
from lsirm_pymc.workflows.analyse import analyse

COLUMNS = (
    "persons", "items", "answers", "missing", "format", "model", "ndim", "posterior", "gamma",
    "gamma_lower", "gamma_upper", "verdict", "log_bayes_factor", "inclusion_probability",
    "loo_gain", "loo_gain_se", "loo_by", "q3_flagged", "q3_mean_abs", "speededness",
    "speededness_p", "speededness_flagged", "testlets", "testlets_p", "testlets_flagged",
    "converged", "max_rhat", "min_ess", "modes",
    "item_groups", "notes", "problem",
)  # fmt: skip


type Row = dict[str, object]
type Options = Mapping[str, object]


class TableResult(TypedDict):
    """A table's row, and its items as pandas splits them. Not `final` if a retry might help."""

    row: Row
    items: dict[str, Json] | None
    final: bool


def _fill(
    row: Row,
    path: Path,
    reading: Options,
    groups: str | None,
    options: Options,
) -> pd.DataFrame:
    """Analyse a file, filling in its row as facts become known. Return its items."""
    data = read_responses(path, **reading)  # type: ignore[arg-type]
    row |= dict(zip(("persons", "items"), data.shape, strict=True))
    row |= {
        "answers": len(data.value),
        "missing": data.missing_share,
        "notes": " ".join(data.notes),
    }
    options = {"item_groups": groups, **options}
    fits = analyse(data, cores=1, progressbar=False, **options)  # type: ignore[arg-type]
    name, idata = next(iter(fits.items()))
    fit = ItemFit(idata)
    found = findings(idata)
    diagnosis = diagnose(idata)
    row |= {
        "format": ", ".join(Counter(fit.form.families)),
        "model": name,
        "ndim": fit.form.ndim,
        "posterior": fit.record.method,
        "converged": diagnosis.ok,
        "max_rhat": diagnosis.max_rhat,
        "min_ess": diagnosis.min_ess,
        "modes": fit.n_modes,
        "verdict": "",
    }
    if fit.form.ndim:
        row |= {key: float(x) for key, x in interval(fit["gamma"], "gamma").items()}
    if found.evidence:
        row |= {
            "verdict": found.evidence.verdict,
            "log_bayes_factor": found.evidence.log_bayes_factor,
            "inclusion_probability": found.evidence.inclusion_probability,
        }
    baseline = next((other for other in fits if not item_model(other).has_map), None)
    if found.comparison is not None:
        pair = found.comparison.loc[[name, baseline]]
        row |= {"loo_gain": -np.diff(pair["elpd"]).item(), "loo_gain_se": pair["its SE"].max()}
        row["loo_by"] = found.compared_by
    if baseline and len(data.items) <= MOST_ITEMS:
        checked = q3(fits[baseline])
        row |= {"q3_flagged": checked.flagged_share, "q3_mean_abs": checked.mean_abs}
    if dependence := saved_analysis(idata).get("dependence"):
        for check, outcome in dependence["checks"].items():
            row[str(check)] = outcome["q3"] - outcome["against"]
            row |= {f"{check}_{key}": outcome[key] for key in ("p", "flagged")}

    items = item_table(idata)
    first = {"order": np.arange(1, len(items) + 1)}
    if column := group_column(data.item_info, groups):
        row["item_groups"] = column
        first["group"] = data.item_info[column]
    return pd.DataFrame(first, items.index).join(items.drop(columns=list(first), errors="ignore"))


def survey_table(
    name: str, content: bytes, reading: Options, groups: str | None, options: Options
) -> TableResult:
    """Analyse one table. A failure becomes the row's problem."""
    row: Row = {}
    # The row tells of notes and convergence.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / name
        path.write_bytes(content)
        try:
            items = _fill(row, path, reading, groups, options).reset_index()
            as_text = items.to_json(orient="split", index=False, default_handler=str)
        except Exception as error:
            final = isinstance(error, ValueError) and not isinstance(error, MemoryLimitError)
            problem = str(error) if final else f"{type(error).__name__}: {error}"
            row["problem"] = problem.replace(str(path), name)
            return {"row": row, "items": None, "final": final}
    return {"row": row, "items": json.loads(as_text), "final": True}
