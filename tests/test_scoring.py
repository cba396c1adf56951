"""`score` reads new answers as the fit's were read, whoever else is in the table."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import likert, melt, quick, read

import lsirm_pymc as lp

pytestmark = pytest.mark.slow

KEY = {"m1": "B", "m2": "D"}
OPTIONS = {"missing": [9], "reverse": ["q2"], "key": KEY, "recode": {"q3": {5: 4}}}


def raw_table():
    """Ratings with a missing code, a reversed item and a recoded one, and two keyed choices."""
    rng, table = np.random.default_rng(1), likert(150, 6)
    table = table.rename(columns={"q5": "m1", "q6": "m2"})
    for name, right in KEY.items():
        table[name] = np.where(table[name] > 2, right, rng.choice(["A", "C"], 150))
    table["q2"] = 6 - table["q2"]
    table.iloc[[0, 7, 30], 0] = 9
    return table


RAW = raw_table()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = tmp_path_factory.mktemp("scoring") / "fit.nc"
    quick(lp.irt2pl(read(RAW, items=list(RAW), **OPTIONS))).to_netcdf(path)
    return az.from_netcdf(path)


def sums(fitted, new, **options):
    return lp.score(fitted, new, draws=20, **options)["sum_score"]


def test_the_fits_reading_applies_by_itself(fitted, tmp_path):
    expected, scored = lp.person_table(fitted), read(RAW, items=list(RAW), **OPTIONS)
    RAW.to_csv(path := tmp_path / "new.csv")
    for new in (RAW, RAW.iloc[:, ::-1], melt(RAW), path, scored, scored.to_frame()):
        assert sums(fitted, new).equals(expected["sum_score"])
    assert sums(fitted, RAW, **OPTIONS).equals(expected["sum_score"])
    assert lp.score(fitted, RAW)["theta"].corr(expected["theta"]) > 0.99


def test_answers_that_are_scored_already_can_say_so(fitted):
    turned = RAW.assign(q2=6 - RAW["q2"])
    assert sums(fitted, turned, reverse=None).equals(sums(fitted, RAW))
    marked = RAW[["m1", "m2"]].eq(pd.Series(KEY)).astype(int)
    with pytest.raises(lp.DataError, match="key=None"):
        sums(fitted, marked)
    assert sums(fitted, marked, key=None).equals(sums(fitted, RAW[["m1", "m2"]]))


@pytest.mark.parametrize(
    "other", [{"key": {"m1": "A", "m2": "D"}}, {"reverse": ["q1"]}, {"recode": {"q3": {5: 3}}}]
)
def test_another_key_is_refused(fitted, other):
    with pytest.raises(lp.DataError, match=f"{next(iter(other))}= differs"):
        sums(fitted, RAW, **other)


def test_a_renamed_column_is_refused_and_an_absent_one_is_a_gap(fitted):
    for name in ("q4", "m1"):
        with pytest.raises(lp.DataError, match=f"lack the fit's items {name}.*Frage"):
            sums(fitted, RAW.rename(columns={name: "Frage"}))
    new = RAW.drop(columns="q4").assign(age=40).iloc[1:5]
    assert (lp.score(fitted, new, draws=20)["n"] == 5).all()


def test_one_person_is_scored_as_in_the_whole_table(fitted):
    table = RAW.astype(object)
    table.iloc[1, [2, 4]], table.iloc[2], table.iloc[3] = None, [1, 5, 1, 1, "A", "C"], None
    columns = ["n", "sum_score", "note"]
    whole = lp.score(fitted, table, draws=20)[columns]
    assert list(whole["note"][:4]) == ["", "", "all lowest", "no answers"]
    for k in range(6):
        pd.testing.assert_frame_equal(
            lp.score(fitted, table[k : k + 1], draws=20)[columns], whole[k : k + 1]
        )
