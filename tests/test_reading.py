"""Tables as people have them: each is a clean one, changed in one way."""

import numpy as np
import pandas as pd
import pytest
from conftest import assert_reads_as, likert, melt, read, refused, shared
from hypothesis import given, settings
from hypothesis import strategies as st

import lsirm_pymc as lp

ITEMS = [f"q{k}" for k in range(1, 7)]
WORDS = ["never", "rarely", "sometimes", "often", "always"]


@pytest.fixture
def clean():
    return likert()


def cuts(data):
    return list(lp.irt1pl(data).coords["cut"])


def test_clean_table(clean):
    data = lp.responses(clean.reset_index())
    assert_reads_as(data, clean)
    assert set(data.families) == {"graded"}
    assert "120 persons x 6 items, 0.0%" in repr(data) and "6 graded" in repr(data)


def test_arrays_and_lists(clean):
    np.testing.assert_array_equal(lp.responses(clean.to_numpy().tolist()).to_array(), clean)
    refused(np.ones(5), "shape")
    refused("answers.csv", "read_responses")


@pytest.mark.parametrize(
    ("change", "first"), [(lambda x: x - 1, "q1[0|1]"), (lambda x: x / 2, "q1[0.5|1]")]
)
def test_other_codes_give_the_same_model_with_their_own_labels(clean, change, first):
    models = [lp.irt1pl(table) for table in (clean, change(clean))]
    np.testing.assert_array_equal(*(m.rvs_to_values[m["y"]].data for m in models))
    assert models[1].coords["cut"][0] == first


def test_unused_category_keeps_the_other_values(clean):
    clean["q2"] = clean["q2"].replace(3, 2)
    assert [cut for cut in cuts(clean) if "q2" in cut] == ["q2[1|2]", "q2[2|4]", "q2[4|5]"]
    assert "q2[2|3]" in cuts(read(clean, levels=[1, 2, 3, 4, 5]))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0, 0.6))
def test_long_and_wide_agree_in_any_row_order(seed, share):
    table = likert(seed=seed).mask(np.random.default_rng(seed).random((120, 6)) < share)
    found = read(melt(table).sample(frac=1, random_state=seed)).to_frame()
    np.testing.assert_array_equal(found.loc[table.index, ITEMS], table)


def test_long_table_describes_persons_and_items(clean):
    long = melt(clean).rename(columns={"id": "who", "item": "question", "resp": "answer"})
    long = long.assign(
        age=long["who"].astype(int) % 50, odd=long["question"] > "q3", seconds=range(720)
    )
    data = read(long, person="who", long=("question", "answer"))
    assert_reads_as(data, clean)
    assert list(data.person_info) == ["age"] and data.item_info["odd"].sum() == 3
    assert "seconds" in data.set_aside


def test_a_total_does_not_slip_into_a_long_table(clean):
    with pytest.warns(lp.DataWarning, match="total"):
        data = lp.responses(melt(clean.assign(total=clean.sum(axis=1))))
    assert_reads_as(data, clean)
    np.testing.assert_array_equal(data.person_info["total"], clean.sum(axis=1))


def test_repeated_pairs_ids_and_names_are_refused(clean):
    long = melt(clean)
    refused(pd.concat([long, long.head(2)]), "2 person-item pairs", clean.index[0], "q1")
    refused(pd.concat([clean, clean.head(1)]).reset_index(), "repeated", clean.index[0])
    refused(clean.rename(columns={"q2": "q1"}), "repeated", "'q1'")


@pytest.mark.parametrize("codes", [(99, -9), (9, -1), (999, 8), (44, -99)])
def test_missing_codes(clean, codes):
    clean.iloc[[3, 5, 9], 3], clean.iloc[7, 0] = codes
    refused(clean, f"{codes[0]} in q4", f"{codes[1]} in q1", "missing=")
    refused(clean, f"{codes[1]} in q1", missing=[codes[0]])
    data = read(clean, missing=codes)
    assert data.to_frame().isna().sum().sum() == 4 and set(data.families) == {"graded"}
    assert read(clean, missing={"q4": [codes[0]], "q1": codes[1]}).value.size == 716


def test_missing_codes_among_binary_and_measured_items(clean):
    binary, measured = (clean > 3).astype(int), clean + np.random.default_rng(0).random(clean.shape)
    binary.iloc[:30, 1], measured.iloc[0, 1] = 9, -999
    refused(binary, "9 in q2")
    refused(measured, "-999 in q2")


def test_zero_for_no_answer():
    table = likert(400, 12)
    table.iloc[:3] = 0
    refused(table, "missing=[0]")


def test_real_values_that_resemble_codes_are_kept(clean):
    assert read(likert(categories=9)).value.max() == 9
    assert read(clean - 3).value.min() == -2
    assert read((clean - 3).replace(0, 1)).value.min() == -2
    clean.iloc[0, 0] = 9
    assert read(clean, recode={9: 9}, items=ITEMS).value.max() == 9


def test_totals_ids_and_demographics_are_set_aside(clean):
    rng = np.random.default_rng(0)
    table = clean.assign(
        total=clean.sum(axis=1), warmth=clean[ITEMS[:3]].sum(axis=1),
        overall=clean.mean(axis=1).round(2), age=rng.integers(18, 80, 120),
        gender=rng.integers(1, 3, 120), town=rng.choice(["Ayr", "Ely"], 120),
    )  # fmt: skip
    with pytest.warns(lp.DataWarning, match="total"):
        data = lp.responses(table.reset_index())
    assert_reads_as(data, clean)
    assert data.set_aside["warmth"] == "a total" and list(data.person_info) == list(table)[6:]
    assert "total" in read(table, items=[*ITEMS, "total"]).items


@pytest.mark.parametrize(
    "values",
    [
        lambda r: r.integers(11, 40, 120),
        lambda r: r.integers(2, size=120),
        lambda r: r.integers(1, 6, 120),
    ],
)
def test_a_stranger_gets_items_to_paste(clean, values):
    table = clean.assign(anger=values(np.random.default_rng(0)))
    refused(table, "'anger'", f"items={ITEMS}")
    for pattern in ("q*", r"q\d", ITEMS):
        assert_reads_as(read(table, items=pattern), clean)


def test_options_take_names(clean):
    refused(clean, "reverse=", "never positions", reverse=[2])
    refused(clean, "'q9'", items=["q1", "q9"])
    refused(clean, "'Q1'", missing={"Q1": [9]})


def test_constant_item_and_persons_placed_by_the_prior(clean):
    table = clean.astype(float).assign(q6=5.0)
    table.iloc[0], table.iloc[1, 1:], table.iloc[2] = np.nan, np.nan, 5
    with pytest.warns(lp.DataWarning, match="no information.*q6"):
        data = lp.responses(table)
    assert list(data.person_notes[:3]) == ["no answers", "one answer", "all highest"]


def test_reverse_keyed_item(clean):
    table = clean.assign(q3=6 - clean["q3"])
    with pytest.warns(lp.DataWarning, match="reverse-keyed.*q3"):
        assert lp.responses(table).suspect_reversed == ("q3",)
    assert_reads_as(lp.responses(table, reverse=["q3"]), clean)


def test_reversing_uses_the_scale_and_not_the_values_that_occur(clean):
    clean["q3"] = clean["q3"].clip(upper=4)
    assert_reads_as(read(clean.assign(q3=6 - clean["q3"]), reverse="q3"), clean)


def test_reverse_keyed_items_are_found_within_traits():
    table = likert(600, 30, traits=5)
    assert not lp.responses(table).notes
    turned = ["q2", "q3", "q8", "q29"]
    assert list(read(table.assign(**{q: 6 - table[q] for q in turned})).suspect_reversed) == turned


def test_disconnected_groups(clean):
    table = clean.astype(float)
    table.iloc[:60, 3:] = table.iloc[60:, :3] = np.nan
    with pytest.warns(lp.DataWarning, match="share no item.*mean nothing"):
        lp.responses(table)


@pytest.mark.parametrize(
    "pair", [("N", "Y"), (False, True), (1, 2), (0, 2), (-1, 1), ("no", "Yes")]
)
def test_two_valued_items(clean, pair):
    table = (clean > 3).map(lambda high: pair[high])
    model = lp.irt1pl(data := lp.responses(table))
    np.testing.assert_array_equal(
        model.rvs_to_values[model["y"]].data, (clean > 3).to_numpy().T.ravel()
    )
    assert (data.to_frame().to_numpy() == table.to_numpy()).all()


def test_text_labels(clean):
    table = clean.map(lambda k: WORDS[k - 1])
    refused(table, f"levels={WORDS}")
    refused(table, "'always'", levels=WORDS[:4])
    table.iloc[0, 0] = f" {table.iloc[0, 0].upper()} "
    assert_reads_as(data := read(table, levels=WORDS), clean - 1)
    assert cuts(data)[0] == "q1[never|rarely]"
    ordered = clean.map(lambda k: WORDS[k - 1]).astype(pd.CategoricalDtype(WORDS, ordered=True))
    assert_reads_as(read(ordered), clean - 1)


def test_multiple_choice():
    right, rng = likert(1500, 12) > 3, np.random.default_rng(0)
    key = np.tile([2, 4, 3, 1], 3)
    options = ((key - 1 + rng.integers(1, 4, right.shape)) % 4 + 1) * ~right + key * right
    assert any("Rest scores do not rise" in note for note in read(options).notes)
    assert_reads_as(lp.responses(options.map("xABCD".__getitem__), key="BDCA" * 3), right)
    wrong = dict(zip(right, key, strict=True)) | {"q5": 1}
    with pytest.warns(lp.DataWarning, match=r"wrong key.*q5 \(option 2\)"):
        lp.responses(options, key=wrong)
    refused(options, "Nobody", "'q5'", key=wrong | {"q5": 7})


def test_scoring_codes(clean):
    table = clean.map({1: 79, 2: 70, 3: 10, 4: 11, 5: 20}.get)
    with pytest.raises(lp.DataError, match=r"in doubt.*recode="):
        lp.irt1pl(read(table))
    data = read(table, recode={79: 0, 70: 0, 10: 1, 11: 1, 20: 2})
    assert_reads_as(data, (clean - 1) // 2)


def test_the_family_is_read_from_a_block_of_like_items():
    rng = np.random.default_rng(0)

    def families(table):
        return set(read(table).families.fillna("doubt"))

    assert families(likert(categories=11) - 1) == {"graded"}
    sliders = pd.DataFrame(rng.integers(0, 101, (120, 6)), columns=ITEMS)
    assert families(sliders.assign(q1=rng.choice([0, 25, 50, 75, 100], 120))) == {"continuous"}
    assert families(rng.normal(size=(8, 4))) == {"continuous"}
    counts = pd.DataFrame(
        rng.negative_binomial(1, 1 / (1 + np.linspace(1.5, 5, 6)), (300, 6)), columns=ITEMS
    )
    assert families(counts) == {"doubt"}
    with pytest.raises(lp.DataError, match="family='graded'"):
        lp.irt1pl(read(counts))
    assert "threshold" in lp.irt1pl(read(counts), family="graded").named_vars


def test_a_mixed_test_needs_no_options(clean):
    noise = np.random.default_rng(0).normal(size=(120, 2))
    table = clean.assign(
        q1=clean["q1"] > 3, q2=clean["q2"] // 3, q5=noise[:, 0], q6=9 * noise[:, 1]
    )
    assert list(read(table).families) == ["binary"] * 2 + ["graded"] * 2 + ["continuous"] * 2


def test_info_is_matched_by_id(clean):
    info = pd.DataFrame({"id": clean.index[::-1], "rank": range(120)})
    assert read(clean, person_info=info).person_info["rank"].iloc[0] == 119
    refused(clean, "person_info", clean.index[0], person_info=info.head(119))


SAVED_AS = {
    "plain": lambda t: t,
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(";3", ";3,0"),
    "tabs": lambda t: t.replace(",", "\t"),
    "byte order mark and CRLF": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "old Mac line ends": lambda t: t.replace("\n", "\r"),
    "spaces": lambda t: t.replace(",", ", "),
    "title": lambda t: "Wave 1, spring\n\n" + t,
    "separator line": lambda t: "sep=,\n" + t,
    "empty rows and columns": lambda t: t.replace("\n", ",\n") + ",,,,,,,\n\n",
    "totals row": lambda t: t + "Total,1,2,3,4,5,6\n",
    "R row names": lambda t: t.removeprefix("id"),
    "R write.table": lambda t: t.removeprefix("id,"),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_text_files(clean, tmp_path, how):
    path = tmp_path / "answers.CSV"
    path.write_bytes(SAVED_AS[how](clean.to_csv(lineterminator="\n")).encode())
    assert_reads_as(read(path), clean)


@pytest.mark.parametrize("top", ["Details,,Values\nid,item,resp\n", "id,item,resp\n,,points\n"])
def test_extra_heading_rows_in_a_long_file(clean, tmp_path, top):
    (tmp_path / "a.csv").write_text(top + melt(clean).to_csv(header=False, index=False))
    assert_reads_as(read(tmp_path / "a.csv"), clean)


def test_items_named_by_words(clean):
    table = clean.set_axis(["sleep", "class pride", "progress", "mood", "focus", "calm"], axis=1)
    table["class pride"] = table["class pride"].clip(2)
    assert_reads_as(lp.responses(table), table)
    refused(table.rename(columns={"calm": "education"}), "'education'", "items=")


def test_survey_export(clean, tmp_path):
    table = clean.rename_axis("ResponseId").reset_index()
    table = table.assign(
        StartDate="2026-03-02 10:00", Finished=1, **{"Duration (in seconds)": range(120)}
    )
    headings = [
        [f"How far, {name}?" for name in table],
        [f'{{"ImportId":"{name}"}}' for name in table],
    ]
    pd.concat([pd.DataFrame(headings, columns=table.columns), table]).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert_reads_as(data := read(tmp_path / "a.csv"), clean)
    assert data.item_info.loc["q2", "text"] == "How far, q2?"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: b"", ["empty"]),
        (lambda t: t.split(b"\n")[0], ["no data"]),
        (lambda t: t.replace(b"q1", b"q\xe9"), ["encoding="]),
        (lambda t: t.replace(b"q2", b"q1"), ["repeated", "q1"]),
        (lambda t: t.replace(b",3\n", b",#DIV/0!\n", 1), ["'q6'", "#DIV/0!", "missing="]),
        (lambda t: t.replace(b",3\n", b",inf\n", 1), ["'q6'", "inf"]),
        (lambda t: t.replace(b",3\n", b',"1,234"\n', 1), ["1,234", "thousands"]),
        (lambda t: t[:-5], ["Row 121", "fields"]),
        (lambda t: t[:-1] + b",4\n", ["Row 121", "fields"]),
    ],
)
def test_damaged_files_name_the_cause(clean, tmp_path, change, words):
    (path := tmp_path / "a.csv").write_bytes(change(clean.to_csv(lineterminator="\n").encode()))
    refused(path, *words)


def test_other_formats(clean, tmp_path):
    import pyreadstat

    table = clean.reset_index()
    table.to_excel(tmp_path / "a.xlsx", index=False)
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "a.csv.gz", index=False)
    table.to_csv(tmp_path / "wide.txt", index=False, sep="\t", encoding="utf-16")
    pyreadstat.write_dta(table, tmp_path / "a.dta")
    for path in tmp_path.glob("a.*"):
        assert_reads_as(read(path), clean)
        path.write_bytes(b"not what it seems")
        refused(path, path.name)
    assert_reads_as(read(tmp_path / "wide.txt", encoding="utf-16"), clean)
    refused(tmp_path / "absent.csv", "no file")


def test_several_sheets(clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        clean.head().to_excel(book, sheet_name="pilot")
        clean.to_excel(book, sheet_name="main")
    refused(tmp_path / "a.xlsx", "pilot", "sheet=")
    assert_reads_as(read(tmp_path / "a.xlsx", sheet="main"), clean)


def test_spss_user_missing_values_and_labels(clean, tmp_path):
    import pyreadstat

    table = clean.reset_index().assign(sex=[1, 2] * 60)
    table.loc[0, "q1"] = table.loc[1, "q2"] = 6
    scale = dict(enumerate([*WORDS, "Don't know"], 1))
    labels = dict.fromkeys(ITEMS, scale) | {"sex": {1: "woman", 2: "man"}}
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(table, path, variable_value_labels=labels, missing_ranges={"q1": [6]})
    refused(path, "'q2'", "Don't know", "missing=[6]")
    data = read(path, missing=["Don't know"])
    assert data.value.size == 718 and data.value.max() == 5
    assert list(data.person_info["sex"][:2]) == ["woman", "man"]
    assert data.item_info.loc["q1", "value_labels"].startswith("1 = never")
    turned = read(path, missing=["Don't know"], reverse=["q2"])
    assert "Reversed: q2" in turned.describe()
    meanings = turned.item_info["value_labels"]
    assert meanings["q2"] == "Before reversing: " + meanings["q1"]


def test_real_files():
    np.testing.assert_array_equal(
        *(read(shared(f"data/{name}.csv")).to_array() for name in ("tdri", "tdri_semicolon"))
    )
    long = read(shared("data/verbagg_long.csv.gz"), levels=["no", "perhaps", "yes"])
    np.testing.assert_array_equal(
        long.to_array() + 1, pd.read_csv(shared("data/verbagg_graded.csv"))
    )
    refused(shared("data/science_labels.csv"), "levels=['strongly disagree', 'disagree', 'agree'")
    refused(shared("data/timss11_raw_codes.csv"), "missing=[99, 96, 9, 6]")
    refused(shared("data/bfpt.csv.gz"), "missing=[0]")
    refused(shared("data/spss_user_missing.sav"), "Q1_MISSING_NONE", "Refused")
    assert read(shared("data/stata_extended_missing.dta")).value.size == 1


def test_a_warning_points_at_the_users_line(clean, tmp_path):
    clean.assign(q1=6 - clean["q1"]).to_csv(path := tmp_path / "a.csv")
    with pytest.warns(lp.DataWarning) as caught:
        lp.read_responses(path)
    assert {warning.filename for warning in caught} == {__file__}
