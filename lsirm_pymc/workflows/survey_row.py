"""What a survey finds in one table. It is sent the file's bytes, and so needs no shared disk."""

import json
import tempfile
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsirm_pymc.data.tables import read_responses
from lsirm_pymc.inference.diagnosis import diagnose
from lsirm_pymc.results.posterior import Fit, interval
from lsirm_pymc.stats.checks.pairs import MOST_ITEMS, q3
from lsirm_pymc.stats.compare.findings import findings
from lsirm_pymc.stats.tables.parameters import item_table
from lsirm_pymc.workflows.analyse import analyse

COLUMNS = (
    "persons", "items", "answers", "missing", "format", "model", "ndim", "posterior", "gamma",
    "gamma_lower", "gamma_upper", "verdict", "log_bayes_factor", "loo_gain", "loo_gain_se",
    "loo_by", "q3_flagged", "q3_mean_abs", "converged", "max_rhat", "min_ess", "modes",
    "item_groups", "notes", "problem",
)  # fmt: skip


def _group_column(info: pd.DataFrame, wanted: str | None) -> str | None:
    """Find the column that groups the items: the one asked for, or the first that could."""
    if wanted is not None:
        return wanted if wanted in info else None
    fitting = [name for name in info if 2 <= info[name].nunique() <= len(info) / 2]
    return next((name for name in fitting if name not in ("text", "value_labels")), None)


def _fill(
    row: dict[str, Any],
    path: Path,
    reading: Mapping[str, Any],
    groups: str | None,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    """Analyse a file, filling in its row as facts become known. Return its items."""
    data = read_responses(path, **reading)
    row |= dict(zip(("persons", "items"), data.shape, strict=True))
    row |= {
        "answers": len(data.value),
        "missing": data.missing_share,
        "notes": " ".join(data.notes),
    }
    fits = analyse(data, cores=1, progressbar=False, **options)
    name, idata = next(iter(fits.items()))
    fit = Fit(idata)
    found = findings(idata)
    diagnosis = diagnose(idata)
    row |= {
        "format": ", ".join(Counter(fit.description.families)),
        "model": name,
        "ndim": fit.description.ndim,
        "posterior": fit.record["method"],
        "converged": diagnosis.ok,
        "max_rhat": diagnosis.max_rhat,
        "min_ess": diagnosis.min_ess,
        "modes": fit.n_modes,
        "verdict": "approximate" if fit.approximate else "",
    }
    if fit.description.ndim:
        row |= {key: float(x) for key, x in interval(fit["gamma"], "gamma").items()}
    if found.evidence:
        row |= {
            "verdict": found.evidence.verdict,
            "log_bayes_factor": found.evidence.log_bayes_factor,
        }
    baseline = next((other for other in fits if other.startswith("irt")), None)
    if found.comparison is not None:
        pair = found.comparison.loc[[name, baseline]]
        row |= {"loo_gain": -np.diff(pair["elpd"]).item(), "loo_gain_se": pair["its SE"].max()}
        row["loo_by"] = found.compared_by
    if baseline and not fit.approximate and len(data.items) <= MOST_ITEMS:
        checked = q3(fits[baseline])
        row |= {"q3_flagged": checked.flagged_share, "q3_mean_abs": checked.mean_abs}

    items = item_table(idata)
    first = {"order": np.arange(1, len(items) + 1)}
    if column := _group_column(data.item_info, groups):
        row["item_groups"] = column
        first["group"] = data.item_info[column]
    return pd.DataFrame(first, items.index).join(items.drop(columns=list(first), errors="ignore"))


def survey_table(name: str, content: bytes, *arguments: Any) -> dict[str, Any]:
    """Give a table's row and items as plain data. `final` is False if trying again might help."""
    row: dict[str, Any] = {}
    items = None
    final = True
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the row tells of notes and convergence
        (path := Path(folder) / name).write_bytes(content)
        try:
            table = _fill(row, path, *arguments).reset_index()
            items = json.loads(table.to_json(orient="split", index=False, default_handler=str))
        except Exception as error:
            final = isinstance(error, ValueError) and "memory" not in str(error)
            row["problem"] = f"{'' if final else type(error).__name__ + ': '}{error}".replace(
                str(path), name
            )
    return {"row": row, "items": items, "final": final}
