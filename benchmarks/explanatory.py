"""Classical and explanatory models against published results, and the size of one test.

Name the studies to run: verbagg, lsat, traits, sizes.
"""

import sys
from typing import Any

import pandas as pd
from common import bfpt, in_parallel, quiet_fit, shared

import lsirm_pymc as lp
from lsirm_pymc.data.responses import AnswerTable

# Buerkner (2021), Bayesian item response modeling in R with brms and Stan.
RASCH = {"Intercept": -0.16, "sigma_theta": 1.39, "beta_sd": 1.20}
EXPLAINED = {
    "Intercept": 1.89, "btype[scold]": -1.13, "btype[shout]": -2.24, "situ[self]": -1.12,
    "mode[do]": -0.78, "beta_sd": 0.46, "sigma_theta[want]": 1.47, "sigma_theta[do]": 1.67,
    "trait_correlation[do, want]": 0.77,
}  # fmt: skip


def against(idata: AnswerTable, published: dict[str, float]) -> None:
    """Print our posterior means beside published ones."""
    ours = lp.effect_table(idata)["mean"][list(published)]
    print(pd.DataFrame({"ours": ours, "published": pd.Series(published)}).round(2))


def verbagg() -> None:
    """Repeat the published analyses."""
    data = lp.read_responses(shared("data/verbagg_long.csv.gz"), long=("item", "r2"))
    fits = {"1PL": quiet_fit(lp.irt1pl(data, formula="1"), 1), "2PL": quiet_fit(lp.irt2pl(data), 1)}
    against(fits["1PL"], RASCH)
    print(lp.compare(fits)[["elpd", "elpd_diff", "dse"]].round(1))
    formula = "btype + situ + relevel(mode, 'want') + (0 + mode | id)"
    against(idata := quiet_fit(lp.irt1pl(data, formula=formula), 1, draws=2000), EXPLAINED)
    print(lp.hypothesis(idata, "sigma_theta[do] > sigma_theta[want]"), "(published: 0.97)")


def lsat() -> None:
    """Print the 2PL's intervals."""
    items = lp.item_table(quiet_fit(lp.irt2pl(pd.read_csv(shared("data/lsat.csv"))), 1))
    print(items.filter(regex="difficulty|discrimination").round(2).to_string())


def traits() -> None:
    """Compare five traits with one on BFPT."""
    table = bfpt()
    five = quiet_fit(lp.irt2pl(table, traits=[name[:3] for name in table]), 1)
    fits = {"five": five, "one": quiet_fit(lp.irt2pl(table), 1)}
    print(lp.diagnose(five), lp.compare(fits)[["elpd", "elpd_diff", "dse"]].round(0), sep="\n")


def rejects(seed: int) -> dict[str, Any]:
    """Test one unidimensional table: short or long, and one in four with gaps."""
    persons, items = ((300, 8), (1000, 20))[seed % 2]
    options = {"easiness": seed % 3 - 1, "missing": 0.2 * (seed % 8 < 2), "random_seed": seed}
    data = lp.simulate("irt2pl", n_persons=persons, n_items=items, **options).data
    return {
        "items": items,
        "rejected": lp.unidimensionality(data, 99, random_seed=seed + 1).rejected,
    }


def sizes() -> None:
    """Count how often the test of unidimensionality rejects one trait, and test TDRI."""
    print(in_parallel(rejects, range(400)).groupby("items")["rejected"].agg(["size", "mean"]))
    print("TDRI:", lp.unidimensionality(pd.read_csv(shared("data/tdri.csv"))))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (verbagg, lsat, traits, sizes)}
    for name in sys.argv[1:] or studies:
        studies[name]()
