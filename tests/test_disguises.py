"""A clean table in any disguise gives the clean result, or a `DataError`."""

import numpy as np
import pandas as pd
import pytest
from conftest import likert, read

import lsirm_pymc as lp

pytestmark = pytest.mark.slow

ITEM_NAMES = [
    lambda k: f"q{k + 1}",
    lambda k: f"Frage {k + 1}",
    lambda k: f"SWLS_{k + 1:02d}",
    lambda k: f"問{k + 1}",
    lambda k: ["moe", "blij", "boos", "kalm", "wakker", "trots", "bang", "sterk", "druk", "vrij"][
        k
    ],
    lambda k: f"I often feel that {'abcdefghij'[k]} is true, or nearly so",
]
IDS = [
    lambda k: f"{k:04d}",
    lambda k: f"P{k}",
    lambda k: f"{70000 + 13 * k}",
    lambda k: f"user{k}@example.org",
    lambda k: "".join("aeioklmnst"[int(digit)] for digit in f"{k:04d}").title(),
]
ID_NAMES = ["id", "ID", "participant", "Teilnehmer", "código", ""]
SUMMARIES = [
    ("Mean", lambda t: t.mean().round(2)),
    ("Summe", lambda t: t.sum()),
    ("desvío", lambda t: t.std().round(3)),
    ("", lambda t: t.mean()),
]


def further_columns(rng, clean):
    n = len(clean)
    return {
        "Geschlecht": rng.integers(1, 3, n),
        "edad": rng.integers(18, 70, n),
        "durée": rng.lognormal(5, 0.7, n).round(),
        "Punkte": clean.sum(axis=1),
        "gemiddelde": clean.mean(axis=1).round(3),
        "Zeitstempel": pd.date_range("2026-03-01", periods=n, freq="37min").astype(str),
        "ville": rng.choice(["Lyon", "Nice", "Metz, Est"], n),
        "opmerking": [f'said "{k}"; then, more' if k % 3 else None for k in range(n)],
        "tick": np.where(rng.random(n) < 0.4, 1.0, np.nan),
        "lfdn": np.arange(n) + 1,
    }


def disguised(rng, folder):
    def one_of(choices):
        return choices[rng.integers(len(choices))]

    clean = likert(one_of([30, 60, 200]), one_of([5, 8, 10]), rng, one_of([4, 5, 7])).astype(float)
    clean = one_of([clean, clean - 1, 1.0 * (clean > clean.median())])
    clean = clean.mask(rng.random(clean.shape) < one_of([0, 0, 0.04]))
    clean.columns = list(map(one_of(ITEM_NAMES), range(clean.shape[1])))
    clean.index = list(map(one_of(IDS), rng.permutation(5000)[: len(clean)]))

    table = clean.copy()
    further = further_columns(rng, clean)
    for name in rng.permutation(list(further))[: rng.integers(4)]:
        table.insert(rng.integers(table.shape[1] + 1), str(name), further[name])
    if rng.random() < 0.4:
        label, summary = one_of(SUMMARIES)
        place = one_of([0, len(table) // 2, len(table)])
        table = pd.concat([table[:place], summary(clean).to_frame(label).T, table[place:]])
    table = table.rename_axis(one_of(ID_NAMES))

    if rng.random() < 0.15:
        table.to_excel(path := folder / "answers.xlsx", startrow=rng.integers(3))
        return clean, path
    separator, decimal = one_of([",.", ";,", "\t.", "|."])
    text = table.to_csv(
        sep=separator,
        decimal=decimal,
        float_format=one_of(["%.10g", None]),
        na_rep=one_of(["", "NA", "."]),
        quoting=one_of([0, 1]),
        lineterminator=one_of(["\n", "\r\n"]),
    )
    text = one_of(["", "", "Enquête 2026\n\n"]) + text
    (path := folder / "answers.csv").write_bytes(text.encode(one_of(["utf-8-sig", "utf-16"])))
    return clean, path


def attempt(path, **options):
    try:
        return read(path, **options)
    except lp.DataError:
        return None


@pytest.mark.parametrize(
    "batch", [0, *(pytest.param(k, marks=pytest.mark.long) for k in (1, 2, 3))]
)
def test_a_disguise_gives_the_clean_result_or_a_refusal(batch, tmp_path):
    refusals = 0
    for seed in range(50 * batch, 50 * batch + 50):
        clean, path = disguised(np.random.default_rng(seed), tmp_path)
        data = attempt(path) or attempt(path, items=list(clean))
        if data is None:
            refusals += 1
            continue
        assert list(data.items) == list(clean), seed
        assert list(map(str, data.persons)) == list(clean.index), seed
        np.testing.assert_array_equal(data.to_array(), clean, str(seed))
    assert refusals < 8  # once the items are named, little is left in doubt
