"""The false alarms, power and coverage of what the package claims. Name studies, or run all."""

import sys
from typing import Any

import claims
import exam_claims
import group_claims
import network_claims
import outcome_claims
import pandas as pd
from common import in_parallel

# Each study's replicates.
STUDIES = {
    "one_cloud": 40,
    "clusters_and_groups": 40,
    "faint_cloud": 80,
    "lone_testlet": 24,
    "abler_group": 40,
    "lumps": 40,
    "slopes_by_loo": 40,
    "verbagg_dealt_anew": 20,
    "explanatory": 40,
    "dimensions": 100,
    "guessing": 40,
    "guessing_and_a_map": 40,
    "bfpt_labels": 200,
    "verbagg_halves": 40,
    "ties": 40,
    "edges": 40,
    "keys": 200,
    "misfit": 20,
    "misfit_under_a_map": 10,
    "adaptive": 20,
    "dependence": 30,
    "groups": 20,
    "two_forms": 60,
    "sat12_shuffled": 20,
    "trial": 40,
    "trial_on_a_map": 10,
    "trial_verdict": 8,
    "schools": 30,
    "differing_items": 5,
    "moved_items": 4,
    "anxiety_shuffled": 10,
    "fims_shuffled": 8,
    "timed_exam": 20,
    "skips_on_a_map": 16,
    "timed_maps": 16,
    "outlying_times": 12,
    "counts": 10,
    "chess_shuffled": 8,
    "pirls_shuffled": 20,
    "mediation": 120,
    "smokers_shuffled": 10,
    "influence": 80,
    "glasgow_shuffled": 10,
    "reciprocity": 40,
    "layers": 40,
    "blocks": 20,
}


def replicate(case: tuple[str, int]) -> dict[Any, float]:
    """Run one study with one seed."""
    study, seed = case
    modules = claims, exam_claims, group_claims, outcome_claims, network_claims
    run = next(getattr(module, study) for module in modules if hasattr(module, study))
    return {claim: float(outcome) for claim, outcome in run(seed).items()}


def rates(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each claim's mean over the replicates, with its standard error."""
    table = pd.DataFrame({"rate": rows.mean(), "se": rows.sem(), "replicates": rows.count()})
    return table.set_axis(pd.MultiIndex.from_tuples(table.index)).sort_index()


if __name__ == "__main__":
    names = sys.argv[1:] or list(STUDIES)
    cases = [(name, seed + 1) for name in names for seed in range(STUDIES[name])]
    print(rates(in_parallel(replicate, cases)).round(3).to_string())
