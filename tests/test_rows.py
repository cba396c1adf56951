"""Rows: no summary becomes a person, and no person is lost to a heading."""

import numpy as np
import pandas as pd
import pytest
from conftest import assert_reads_as, likert, read, refused

SUMMARIES = {
    "Mittelwert": lambda t: t.mean().round(2),
    "Somme": lambda t: t.sum(),
    "écart type": lambda t: t.std().round(3),
    "正答率": lambda t: (100 * t.mean() / t.max()).round(1),
    "N": lambda t: t.count(),
}


def saved(table, tmp_path, **how):
    table.to_csv(path := tmp_path / "answers.csv", **how)
    return path


def with_row(table, place, label, cells):
    row = pd.DataFrame([list(cells)], [label], table.columns, dtype=object)
    return pd.concat([table[:place].astype(object), row, table[place:]]).rename_axis("id")


@pytest.mark.parametrize("label", SUMMARIES)
@pytest.mark.parametrize("place", [0, 20, 40])
@pytest.mark.parametrize("categories", [2, 5])
def test_a_summary_is_no_person(label, place, categories, tmp_path):
    clean = likert(40, categories=5) if categories == 5 else (likert(40) > 3).astype(int)
    data = read(saved(with_row(clean, place, label, SUMMARIES[label](clean)), tmp_path))
    assert_reads_as(data, clean)
    assert label in data.notes[0]


def test_a_summary_is_found_without_a_label(tmp_path):
    clean = likert(40).reset_index(drop=True)
    table = pd.concat([clean, clean.mean().round(2).to_frame().T])
    np.testing.assert_array_equal(read(saved(table, tmp_path, index=False)).to_array(), clean)


def test_the_means_of_groups_are_no_persons(tmp_path):
    clean = likert(60)
    table = with_row(clean, 60, "classe B", clean[30:].mean().round(2))
    table = with_row(table, 30, "classe A", clean[:30].mean().round(2))
    assert_reads_as(read(saved(table, tmp_path)), clean)


def test_a_row_in_doubt_is_refused_with_both_remedies(tmp_path):
    clean = likert(40)
    path = saved(with_row(clean, 0, "Punkte", clean.max()), tmp_path)
    refused(path, "exclude=['Punkte']", "exclude=[]")
    assert_reads_as(read(path, exclude=["Punkte"]), clean)
    assert len(read(path, exclude=[]).persons) == 41
    refused(path, "exclude=", "'nobody'", exclude=["nobody"])


@pytest.mark.parametrize("seed", range(20))
def test_ordinary_persons_are_all_kept(seed, tmp_path):
    rng = np.random.default_rng(seed)
    clean = likert(int(rng.integers(8, 80)), int(rng.integers(3, 12)), seed)
    clean = (clean > 3).astype(int) if seed % 2 else clean
    if seed % 4 > 1:
        letters = rng.choice(list("abcdefghijkl"), (len(clean), 8))
        clean.index = pd.Index(["".join(name) for name in letters], name="name")
    assert_reads_as(read(saved(clean, tmp_path)), clean)


def test_a_few_names_among_numbers_are_persons(tmp_path):
    clean = (likert(60) > 3).astype(int)
    clean = clean.rename(index=dict(zip(clean.index[[3, 10]], ["Ada", "Bo"], strict=True)))
    clean.loc["Ada"], clean.loc["Bo"] = [1, 0, 0, 1, 1, 0], 0
    assert_reads_as(read(saved(clean, tmp_path)), clean)


def test_a_repeated_header_is_no_person(tmp_path):
    clean = likert(40)
    assert_reads_as(read(saved(with_row(clean, 25, "id", clean.columns), tmp_path)), clean)


@pytest.mark.parametrize("word", ["absent", "krank", "欠席"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_person_near_the_top_is_no_heading(word, place, tmp_path):
    table = likert(40).astype(object)
    table.iloc[place] = word
    refused(path := saved(table, tmp_path), f"missing=['{word}']")
    assert_reads_as(read(path, missing=[word]), table.replace(word, np.nan))


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_missing_header_loses_nobody(with_ids, tmp_path):
    clean = likert(40)
    refused(path := saved(clean, tmp_path, header=False, index=with_ids), "header=False")
    np.testing.assert_array_equal(read(path, header=False).to_array(), clean)


def test_items_may_be_named_by_numbers(tmp_path):
    clean = likert(40).set_axis(list("123456"), axis=1)
    assert_reads_as(read(saved(clean, tmp_path)), clean)


def test_a_stray_quote_is_refused_with_its_line(tmp_path):
    lines = likert(40).to_csv().splitlines()
    lines[7], lines[15] = '"' + lines[7], lines[15].replace(",", '",', 1)
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    refused(path, "quote", "line 8")


def test_a_comment_may_run_over_lines(tmp_path):
    clean = likert(40)
    remarks = [f'fine, "really"\nsee you, {k}' for k in range(40)]
    assert_reads_as(read(saved(clean.assign(remark=remarks), tmp_path)), clean)


def test_names_under_a_spanning_title(tmp_path):
    clean = likert(30, 4).set_axis(["calme", "triste", "gai", "fâché"], axis=1)
    text = "id,Êtes-vous d'accord ?,,,\n" + clean.rename_axis("").to_csv()
    (path := tmp_path / "a.csv").write_text(text, "utf-8")
    assert_reads_as(read(path), clean)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig"])
def test_a_byte_order_mark_names_the_encoding(encoding, tmp_path):
    clean = likert(30).add_prefix("é")
    assert_reads_as(read(saved(clean, tmp_path, sep="\t", encoding=encoding)), clean)


def with_names(table):
    letters = np.random.default_rng(0).choice(list("aeioklmnst"), (len(table), 2, 5))
    names = [" ".join("".join(word).title() for word in name) for name in letters]
    return table.set_axis(pd.Index(names, name="id"))


def test_the_points_possible_are_no_person_among_names():
    clean = with_names(likert(60))
    refused(with_row(clean, 0, "Erreichbare Punkte", clean.max()), "['Erreichbare Punkte']")


def test_a_key_among_names_is_refused_or_noted():
    choices = with_names(likert(60, 10)).map(lambda x: "ABCDE"[x - 1])
    key = "BDCABDCABD"
    refused(with_row(choices, 30, "KEY", key), "exclude=['KEY']", key=key)
    table = with_row(choices, 30, "Richtige Antwort", key)
    assert "Richtige Antwort" in read(table, key=key).notes[0]
    table.iloc[0] = list(key)
    refused(table, table.index[0], "Richtige Antwort", key=key)
    assert list(read(table, key="Richtige Antwort").persons) == list(choices.index)


def test_a_count_of_gaps_is_no_person():
    clean = likert(60).mask(np.random.default_rng(0).random((60, 6)) < 0.04)
    table = with_row(
        with_row(clean, 60, "Gültig", clean.count()), 61, "Fehlend", clean.isna().sum()
    )
    assert_reads_as(read(table), clean)
    refused(with_row(likert(60), 30, "Fehlend", [0] * 6), "exclude=['Fehlend']")
