"""Reading response times, skipped items and counts."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from conftest import read, refused
from xarray import DataTree

import lsirm_pymc as lp
from lsirm_pymc.data.matching import matched
from lsirm_pymc.data.time_checks import time_notes
from lsirm_pymc.results.layout import read_responses_group, write_responses

DATA = lp.simulate("irt_rt", n_persons=80, n_items=6, time_limit=30, random_seed=1).data
IDS = pd.Index([f"p{k}" for k in range(80)], name="id")
ANSWERS = DATA.to_frame().astype(int).set_axis(IDS)
TIMES = DATA.time_frame().round(2).set_axis(IDS)


def long():
    cells = {"resp": ANSWERS.stack(), "rt": TIMES.stack()}
    return pd.DataFrame(cells).reset_index()


def skips_of(data):
    table = np.zeros(data.shape, bool)
    table[data.skipped.person, data.skipped.item] = True
    return table


WAYS = {
    "long": lambda: (long(), "rt"),
    "long, shuffled": lambda: (long().sample(frac=1, random_state=0), "rt"),
    "as text": lambda: (long().astype(str).replace(r"\.", ",", regex=True), "rt"),
    "as durations": lambda: (long().assign(rt=lambda x: pd.to_timedelta(x["rt"], "s")), "rt"),
    "second table": lambda: (ANSWERS, TIMES.iloc[::-1, ::-1]),
    "second table, renamed": lambda: (ANSWERS, TIMES.rename(columns=lambda x: f"T{x[4:]}")),
    "array": lambda: (ANSWERS, TIMES.to_numpy()),
    "pattern": lambda: (ANSWERS.join(TIMES.add_suffix("_rt")), "*_rt"),
    "columns": lambda: (TIMES.add_prefix("t_").join(ANSWERS), list("t_" + TIMES.columns[::-1])),
}  # fmt: skip


@pytest.mark.parametrize("way", WAYS)
def test_times_are_read_alike_in_every_layout(way):
    table, time = WAYS[way]()
    data = read(table, time=time, time_limit=30)
    np.testing.assert_allclose(data.time_frame().loc[IDS, TIMES.columns], TIMES)
    np.testing.assert_array_equal(data.to_frame().loc[IDS, TIMES.columns], ANSWERS)
    assert len(data.timed_out.value) == (TIMES == 30).sum().sum() > 10
    assert not data.notes and not data.person_info.shape[1]


def test_a_file_of_times_is_matched_by_id(tmp_path):
    ANSWERS.to_csv(tmp_path / "answers.csv")
    TIMES.iloc[::-1].to_csv(tmp_path / "times.csv", sep=";", decimal=",")
    data = lp.read_responses(
        tmp_path / "answers.csv", time=str(tmp_path / "times.csv"), time_limit=30
    )
    np.testing.assert_allclose(data.time_frame(), TIMES)
    refused(ANSWERS, "time=", "p79", time=TIMES.iloc[:-1])
    refused(ANSWERS, "time=", "item6", time=TIMES.iloc[:, :-1])


@pytest.mark.parametrize("bad", [0, -1.5, np.inf, "0:12"])
def test_an_impossible_time_is_named(bad):
    table = long().astype({"rt": object if isinstance(bad, str) else float})
    table.loc[8, "rt"] = bad
    refused(table, "p1", "item3", "missing=", time="rt")


def test_a_missing_code_blanks_a_time_only_where_it_can_be_no_time():
    table = long()
    table.loc[[0, 1, 2], "rt"] = 9, -9, 9999
    found = read(table, time="rt", missing=[9, -9, 9999]).time_frame().iloc[0, :3]
    np.testing.assert_array_equal(found, [9, np.nan, np.nan])
    by_name = read(table, time="rt", missing={"rt": [9, -9, 9999]})
    assert by_name.time_frame().iloc[0, :3].isna().all()


def test_limits_are_checked_and_an_undeclared_one_is_noted():
    assert "time_limit=30" in read(long(), time="rt").notes[0]
    for digits in (0, 2):
        free = lp.simulate("irt_rt", n_persons=80, n_items=6, random_seed=1).data.time_frame()
        assert not read(ANSWERS, time=free.round(digits).to_numpy()).notes
    by_item = read(long(), time="rt", time_limit={"item1": 30})
    assert by_item.time_limits == (30, *[np.inf] * 5)
    refused(long(), "unit", time="rt", time_limit=0.5)
    refused(long(), "time_limit", time="rt", time_limit=-1)
    refused(long(), "time=", time_limit=30)
    refused(long(), "'seconds'", time="seconds")


@pytest.mark.parametrize("mark", [",", "."])
def test_marks_of_thousands_are_refused(mark, tmp_path):
    ms = (TIMES * 80).round().map(lambda x: f"{x:,.0f}".replace(",", mark))
    ms.to_csv(tmp_path / "times.csv", sep=";")
    for time in (ms, tmp_path / "times.csv"):
        refused(ANSWERS, "thousands", time=time)
    for digits in (0, 1, 3):
        read(ANSWERS, time=(TIMES * 7.77).round(digits))


def test_an_outlying_time_is_noted_and_a_large_clean_table_is_not():
    data = lp.simulate("irt_rt", n_persons=20_000, n_items=20, time_limit=35, random_seed=1).data
    assert not time_notes(data)
    times = TIMES.copy()
    times.loc["p7", "item2"] = 0.02
    assert "person p7 on item 'item2'" in read(ANSWERS, time=times, time_limit=30).notes[0]


def test_a_code_among_the_times_is_refused_until_it_is_named():
    times = TIMES.copy()
    times.iloc[:4, 2] = 9999
    refused(ANSWERS, "missing={'time': [9999]}", time=times)
    assert len(read(ANSWERS, time=times, missing={"time": [9999]}).times.value) == 476


def test_wrong_answers_without_a_time_are_time_outs_and_other_gaps_are_not():
    blanked = read(ANSWERS, time=TIMES.mask(TIMES == 30), time_limit=30)
    np.testing.assert_allclose(blanked.time_frame(), TIMES)
    assert "reached the time limit" in blanked.notes[0]
    one = TIMES.index[(TIMES == 30).any(axis=1)][:1]
    new = matched(
        ANSWERS.loc[one], blanked, np.ones(6, bool), time=TIMES.mask(TIMES == 30).loc[one]
    )
    np.testing.assert_allclose(new.time_frame(), TIMES.loc[one])
    assert "time_limit=" in read(ANSWERS, time=TIMES.mask(TIMES == 30)).notes[0]
    for seed in range(10):
        lost = TIMES.mask(np.random.default_rng(seed).random(TIMES.shape) < 0.1)
        assert not read(ANSWERS, time=lost, time_limit=30).notes


def with_gaps(skip, unseen):
    rng = np.random.default_rng(0)
    kind = rng.choice(3, ANSWERS.shape, p=[0.75, 0.15, 0.1])
    kind[5] = 1
    return ANSWERS.astype(object).mask(kind == 1, skip).mask(kind == 2, unseen), kind


@pytest.mark.parametrize(
    ("skip", "unseen", "options"),
    [
        (9, None, {"omitted": 9}),
        (9, 8, {"omitted": [9], "missing": [8, 9]}),
        (None, 8, {"omitted": "", "missing": 8}),
        (None, "NA", {"omitted": ""}),
        (".", None, {"omitted": "."}),
        ("Skip", None, {"omitted": dict.fromkeys(ANSWERS, "skip")}),
    ],
)
def test_a_skip_is_told_from_an_item_never_shown(skip, unseen, options, tmp_path):
    table, kind = with_gaps(skip, unseen)
    table.to_csv(tmp_path / "wide.csv")
    stacked = table.reset_index().melt("id", var_name="item", value_name="resp")
    for data in (
        read(table, **options),
        read(stacked, **options),
        lp.read_responses(tmp_path / "wide.csv", **options),
    ):
        np.testing.assert_array_equal(skips_of(data), kind == 1)
        np.testing.assert_array_equal(data.to_array(), ANSWERS.mask(kind > 0))


def test_skips_that_an_spss_file_declares_missing_are_kept(tmp_path):
    table, kind = with_gaps(9, 8)
    table = table.astype(float).assign(age=[9.0, *range(20, 99)]).reset_index()
    gaps = {name: [8, 9] for name in [*ANSWERS, "age"]}
    pyreadstat.write_sav(table, tmp_path / "a.sav", missing_ranges=gaps)
    data = lp.read_responses(tmp_path / "a.sav", items="item*", omitted=9)
    np.testing.assert_array_equal(skips_of(data), kind == 1)
    assert data.person_info["age"].isna().sum() == 1


def test_times_and_skips_follow_their_persons_and_are_saved():
    table, kind = with_gaps(9, None)
    data = read(table, omitted=9, time=TIMES, time_limit={"item2": 30})
    rows = np.array([3, 5, 40])
    saved = read_responses_group(DataTree.from_dict({"responses": write_responses(data)}))
    assert saved.time_limits == data.time_limits
    np.testing.assert_array_equal(saved.of_persons(rows).time_frame(), TIMES.iloc[rows])
    np.testing.assert_array_equal(skips_of(saved.of_persons(rows)), kind[rows] == 1)


def test_models_say_what_they_lack():
    with pytest.raises(lp.DataError, match="time='rt'"):
        lp.irt_rt(read(long()))
    with pytest.raises(lp.DataError, match="omitted="):
        lp.irt2pl(DATA, omissions="model")
    skipping = read(with_gaps(9, None)[0], omitted=9)
    with pytest.raises(ValueError, match="several traits"):
        lp.irt2pl(skipping, omissions="model", traits=list("aaabbb"))
    with pytest.raises(ValueError, match="'wrong'"):
        lp.irt2pl(skipping, omissions="zero")


@pytest.mark.parametrize("seed", range(12))
def test_skewed_counts_are_read_and_pointed_to_their_family(seed):
    options = {"family": "count", "easiness": seed % 3 - 0.5, "random_seed": seed}
    table = lp.simulate("irt2pl", n_persons=300, n_items=10, **options).data.to_frame()
    data = read(table)
    np.testing.assert_array_equal(data.to_array(), table)
    with pytest.raises(lp.DataError, match="family='count'"):
        lp.irt2pl(data)
    assert "dispersion" in lp.irt2pl(data, family="count").named_vars
    named = table.set_axis(list("abcdefghij"), axis=1).add_suffix("_errors")
    assert read(named).families.isna().all()
    refused(table.assign(item3=table["item3"].mask(table.index % 20 == 0, 999)), "999 in item3")
    refused(table.assign(item3=table["item3"].mask(table.index == 7, -9)), "-9 in item3")
    refused(table.assign(reading=np.arange(300) % 47 + 20), "'reading'")


def test_fractions_are_no_counts():
    with pytest.raises(lp.DataError, match="whole numbers"):
        lp.irt2pl(read(TIMES), family="count")
