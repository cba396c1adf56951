"""Reading tables with several waves."""

import numpy as np
import pandas as pd
import pytest
from conftest import likert, read, refused

import lsirm_pymc as lp

ITEMS = [f"q{k}" for k in range(1, 7)]


def panel(waves=(1, 2, 3)):
    """Forty persons, of whom the first misses the second wave."""
    ids = likert(40).index
    tables = [likert(40, seed=k).set_axis(ids).assign(time=x) for k, x in enumerate(waves)]
    table = pd.concat(tables).reset_index()
    return table.assign(arm=np.tile(["a", "b"], len(table) // 2)).drop(index=40)


def cells(data):
    info = data.person_info[list(data.wave_columns)].astype(str)
    return data.to_frame().set_axis(pd.MultiIndex.from_frame(info))[ITEMS].sort_index()


def test_wide_long_shuffled_and_saved_tables_read_alike(tmp_path):
    table = panel()
    data = read(table, wave="time")
    assert list(data.items) == ITEMS and list(data.waves) == [1, 2, 3]
    assert data.persons[0] == f"{table['id'][0]}:1" and len(data.respondents[1]) == 40
    assert "119 rows of 40 persons" in repr(data) and "2 (39 rows)" in repr(data)
    np.testing.assert_array_equal(data.to_array(), table[ITEMS])

    long = table.melt(["id", "time", "arm"], var_name="item", value_name="resp")
    table.to_csv(tmp_path / "wide.csv", index=False, sep=";")
    others = [
        long.sample(frac=1, random_state=0),
        table.sample(frac=1, random_state=0),
        table.set_index(["id", "time"]),
        table.astype({"time": float}),
        tmp_path / "wide.csv",
    ]
    for other in others:
        found = read(other, wave="time")
        pd.testing.assert_frame_equal(cells(found), cells(data))
        assert list(found.waves) == [1, 2, 3]
        assert found.person_info["arm"].sort_index().equals(data.person_info["arm"].sort_index())


@pytest.mark.parametrize(
    "waves",
    [
        (0, 6, 12),
        (0.5, 1.0, 10.0),
        ("T1", "T2", "T10"),
        ("Pre", "Post", "Follow-up"),
        ("before", "during", "after"),
        ("2019-11-01", "2020-02-01", "2020-10-01"),
    ],
)
def test_waves_are_put_in_order_of_time(waves):
    assert tuple(read(panel(waves).iloc[::-1], wave="time").waves) == waves


def test_an_order_that_is_in_doubt_is_asked_for():
    names = ["autumn", "winter", "spring"]
    table = panel(names)
    refused(table, "wave_order=", "spring", wave="time")
    refused(panel(["6 weeks", "3 months", "1 year"]), "wave_order=", wave="time")
    refused(table, "spring", wave="time", wave_order=names[:2])
    assert list(read(table, wave="time", wave_order=names).waves) == names
    ordered = table.assign(time=pd.Categorical(table["time"], names, ordered=True))
    assert list(read(ordered.iloc[::-1], wave="time").waves) == names


def test_a_wave_is_neither_an_item_nor_a_missing_code():
    data = read(panel((0, 1, 2)), wave="time", missing=[0])
    assert list(data.items) == ITEMS and list(data.waves) == [0, 1, 2]


def test_what_is_wrong_with_waves_is_named():
    table = panel()
    refused(table, "repeated", "wave=")
    refused(table.melt(["id", "time"], ITEMS, "item", "resp"), "repeated", "wave=")
    refused(pd.concat([table, table[:1]]), f"{table['id'][0]}:1", wave="time")
    refused(table.assign(time=table["time"].where(table.index != 3)), "row 4", wave="time")
    refused(table.drop(columns="id"), "person=", wave="time")
    refused(table, "tiem", wave="tiem")


def test_persons_are_described_by_id_or_by_id_and_wave():
    table = panel()
    ages = pd.DataFrame({"id": table["id"].unique(), "age": np.arange(40)}).iloc[::-1]
    info = read(table, wave="time", person_info=ages).person_info
    assert info["age"].tolist() == ages.set_index("id")["age"][table["id"]].tolist()
    moods = table[["id", "time"]].assign(mood=np.arange(len(table))).iloc[::-1]
    assert read(table, wave="time", person_info=moods).person_info["mood"].is_monotonic_increasing
    assert len(read(table, wave="time", exclude=[table["id"][1]]).persons) == len(table) - 3


def test_a_column_of_groups_that_looks_like_an_item_is_none():
    table = (likert(80) > 3).astype(int).assign(treated=np.arange(80) % 2)
    assert list(lp.irt1pl(table, groups="treated").coords["item"]) == ITEMS
    with pytest.raises(lp.DataError, match=r"covariates=\['treated'\]"):
        lp.irt1pl(read(table, items=[*ITEMS, "treated"]), groups="treated")


def test_one_wave_each_keeps_every_respondent_once():
    data = read(panel(), wave="time")
    some = data.one_wave_each(np.random.default_rng(0))
    assert some.person_info["id"].is_unique and len(some.persons) == 40 and not len(some.waves)
    assert some.person_info["time"].nunique() == 3


def test_numbers_that_may_be_dates_or_codes_are_asked_about(tmp_path):
    for waves in (["9.2020", "3.2021"], ["2020.9", "2020.10"], ["1", "99"]):
        panel(waves).to_csv(tmp_path / "table.csv", index=False)
        refused(tmp_path / "table.csv", "wave_order=", waves[1], wave="time")
        assert list(read(tmp_path / "table.csv", wave="time", wave_order=waves).waves) == waves
    refused(panel(["a", "b"]), "a list", wave="time", wave_order={"a", "b"})


def test_ids_that_do_not_match_over_the_waves_are_told():
    table = panel((1, 2))
    later = table["time"] == 2
    refused(table.assign(id=table["id"].mask(later, "0" + table["id"])), "spelled", wave="time")
    others = read(table.assign(id=table["id"].mask(later, "x" + table["id"])), wave="time")
    assert "No id is at more than one wave" in others.notes[0]
    assert not read(table, wave="time").notes


def test_each_waves_total_is_no_person():
    table = panel()
    totals = table.groupby("time")[ITEMS].sum().reset_index().assign(id="Total")
    with_totals = pd.concat([table, totals]).sort_values("time", kind="stable")
    found = read(with_totals.reset_index(drop=True), wave="time")
    pd.testing.assert_frame_equal(cells(found), cells(read(table, wave="time")))


@pytest.mark.parametrize("waves", [("Baseline", "week 8", "week 12"), ("baseline", "6 months")])
def test_baseline_comes_before_numbered_times(waves):
    assert list(read(panel(waves[::-1]), wave="time").waves) == list(waves)
    refused(panel(("screening", *waves)), "wave_order=", wave="time")
