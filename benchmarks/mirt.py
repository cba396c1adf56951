"""Reliability, fit statistics and bifactor loadings beside R's mirt, which Rscript must have."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import quiet_fit, shared
from scipy.special import ndtri

import lsirm_pymc as lp

SAT12_GROUPS = [int(group) for group in "23233212111313121133113133132312"]  # as in mirt's help
ROWS = {"alpha": "alpha", "marginal": "marginal", "empirical": "empirical"}
ROWS["error"] = "standard error at +0 SD"


def scored(name: str) -> pd.DataFrame:
    """Read a table with its key. A gap counts as wrong, since mirt's S-X2 takes none."""
    path = shared(f"data/{name}_choices.csv")
    data = lp.read_responses(path, key=shared("data/choice_keys.csv"), missing=[0])
    return data.to_frame().dropna(how="all").fillna(0).astype(int)


def by_mirt(table: pd.DataFrame, groups: Any) -> list[pd.DataFrame]:
    """Give mirt's results on the test, the items and the persons."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "answers.csv", index=False)
        pd.Series(groups).to_csv(folder / "groups.csv", index=False)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)
        return [pd.read_csv(folder / f"{part}.csv") for part in ("test", "items", "persons")]


def agreement(ours: Any, theirs: Any) -> str:
    """Give the correlation, and the root mean square difference."""
    both = pd.DataFrame({"ours": np.asarray(ours), "theirs": np.asarray(theirs)}).dropna()
    apart = np.sqrt(np.mean((both["ours"] - both["theirs"]) ** 2))
    return f"r {both['ours'].corr(both['theirs']):.3f}, apart {apart:.3f}"


def compared(table: pd.DataFrame, groups: Any) -> dict[str, str]:
    """Set our figures beside mirt's."""
    test, items, persons = by_mirt(table, groups)
    idata = quiet_fit(lp.irt2pl(table), 1)
    found = lp.reliability(idata)["estimate"]
    rows = {x: f"{found[row]:.3f} against {test[x].item():.3f}" for x, row in ROWS.items()}
    fit = lp.item_fit(idata)
    rows |= {name: agreement(fit[name], items[name]) for name in ("infit", "outfit")}
    rows["z of the p by sum score"] = agreement(*(ndtri(x["sum_score_p"]) for x in (fit, items)))
    rows["lz"] = agreement(lp.person_fit(idata)["lz"], persons["Zh"])

    both = quiet_fit(lp.irt2pl(table, testlets=list(groups), bifactor=True), 1)
    loadings = lp.item_table(both).filter(like="loading_")
    rows["bifactor converged"] = str(lp.diagnose(both).ok)
    turned = np.sign(items["specific"].groupby(groups).transform("sum"))
    theirs = {
        "general": items["general"].to_numpy(),
        "specific": (turned * items["specific"]).to_numpy(),
    }
    for kind, names in (("general", ["general"]), ("specific", set(groups))):
        mean, lower, upper = (
            loadings[[f"loading_{name}{end}" for name in names]].sum(axis=1).to_numpy()
            for end in ("", "_lower", "_upper")
        )
        inside = np.sum((lower <= theirs[kind]) & (theirs[kind] <= upper))
        rows[f"{kind} loadings"] = f"{agreement(mean, theirs[kind])}, {inside} inside"
    return rows


if __name__ == "__main__":
    icar = scored("icar")
    kinds = 1 + pd.factorize(icar.columns.str.split(".").str[0])[0]
    results = {
        "SAT12": compared(scored("sat12"), np.array(SAT12_GROUPS)),
        "ICAR": compared(icar, kinds),
    }
    print(pd.DataFrame(results).to_string())
