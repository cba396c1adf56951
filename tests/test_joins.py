"""Tables that describe persons or items, and keys, go with the answers by id or name."""

import numpy as np
import pandas as pd
import pytest
from conftest import likert, melt, read, refused

import lsirm_pymc as lp


@pytest.fixture
def answers():
    return likert(30).set_axis(pd.Index(range(1, 31), name="student")).reset_index()


def roster(key="student"):
    return pd.DataFrame({key: range(1, 36), "age": range(101, 136)})


ROSTERS = {
    "as it is": roster(),
    "shuffled": roster().sample(frac=1, random_state=1),
    "shuffled and renumbered": roster().sample(frac=1, random_state=1, ignore_index=True),
    "by index": roster().set_index("student"),
    "another spelling": roster("Student ID"),
    "another language": roster("Matrikel").iloc[::-1].reset_index(drop=True),
    "leading zeros": roster().assign(student=lambda t: t["student"].map("{:03d}".format)),
    "as decimals": roster().astype(float),
    "after a row number": roster().iloc[::-1].reset_index(drop=True).reset_index(names=""),
    "a row twice": pd.concat([roster(), roster().head(1)], ignore_index=True),
}


@pytest.mark.parametrize("kind", ROSTERS)
@pytest.mark.parametrize("from_files", [False, True])
def test_everyone_gets_their_own_row(answers, kind, from_files, tmp_path):
    info = ROSTERS[kind]
    if from_files:
        info.to_csv(tmp_path / "roster.csv", index=info.index.name is not None)
        answers.to_csv(tmp_path / "answers.csv", index=False)
        answers, info = tmp_path / "answers.csv", tmp_path / "roster.csv"
    assert list(read(answers, person_info=info).person_info["age"]) == list(range(101, 131))


def test_a_key_in_doubt_is_refused(answers):
    refused(answers, "one row for each person", person_info=roster()[["age"]].head(30))
    two = roster("seat").head(30).assign(rank=range(30, 0, -1))
    refused(answers, "'seat'", "'rank'", person_info=two)
    twice = pd.concat([roster(), roster().head(1).assign(age=7)], ignore_index=True)
    refused(answers, "several different rows for 1", person_info=twice)
    refused(answers.drop(columns="student"), "no ids", person_info=roster().head(30))


def test_tables_without_ids_go_together_by_index(answers):
    ages = pd.DataFrame({"age": np.arange(30) // 2}).sample(frac=1, random_state=0)
    data = read(answers.drop(columns="student"), person_info=ages)
    assert list(data.person_info["age"]) == list(np.arange(30) // 2)


def test_items_are_matched_by_name(answers):
    info = pd.DataFrame({"Aufgabe": [f"q{k}" for k in range(8, 0, -1)], "words": range(8, 0, -1)})
    assert list(read(answers, item_info=info).item_info["words"]) == [1, 2, 3, 4, 5, 6]
    refused(answers, "item_info", "q1", item_info=info.head(7))


def test_a_missing_code_is_a_gap_in_covariates_too(answers):
    answers = answers.assign(age=[-99, *range(21, 50)])
    info = roster().assign(income=[5, -99, *range(33)]).drop(columns="age")
    data = read(answers, missing=[-99], person_info=info)
    assert data.person_info.isna().to_numpy().nonzero()[0].tolist() == [0, 1]
    assert "age" in data.notes[0] and "income" in data.notes[0]
    assert read(answers, missing={"q1": [-99]}).person_info["age"].iloc[0] == -99


RIGHT = dict(zip([f"q{k}" for k in range(1, 7)], "BDCAAC", strict=True))


@pytest.fixture
def scores():
    return (likert(60) > 2).astype(int)


@pytest.fixture
def choices(scores):
    rng = np.random.default_rng(0)
    wrong = {x: rng.choice(sorted(set("ABCD") - {right}), 60) for x, right in RIGHT.items()}
    return pd.DataFrame({x: np.where(scores[x], RIGHT[x], wrong[x]) for x in RIGHT}, scores.index)


KEY_FILES = {
    "by item": "item,key\n" + "\n".join(f"{x},{y}" for x, y in reversed(RIGHT.items())),
    "no header": "\n".join(f"{x};{y}" for x, y in RIGHT.items()),
    "in a row": ",".join(RIGHT) + "\n" + ",".join(RIGHT.values()),
    "one word": "BDCAAC\n",
    "one to a line": "\n".join(RIGHT.values()),
}


@pytest.mark.parametrize("kind", KEY_FILES)
def test_a_key_from_a_file(scores, choices, kind, tmp_path):
    (path := tmp_path / "key.csv").write_text(KEY_FILES[kind])
    for table in (choices, melt(choices)):
        np.testing.assert_array_equal(read(table, key=str(path)).to_array(), scores)


@pytest.mark.parametrize("key", ["Lösung", "BDCAAC", "bdcaac", RIGHT])
@pytest.mark.parametrize("place", [0, 30, 60])
def test_a_key_row_is_no_person(scores, choices, key, place):
    row = pd.DataFrame([RIGHT], pd.Index(["Lösung"], name="id"))
    table = pd.concat([choices[:place], row, choices[place:]]).reset_index()
    np.testing.assert_array_equal(read(table, key=key).to_array(), scores)


def test_a_key_that_names_the_items_needs_no_more(scores, choices):
    table = choices.assign(Klasse=list("AB") * 30, Punkte=np.arange(60) % 17)
    data = read(table, key=RIGHT)
    assert list(data.items) == list(RIGHT) and list(data.person_info) == ["Klasse", "Punkte"]
    refused(choices, "5 entries for 6 items", key="BDCAA")
    with pytest.raises(lp.DataError, match="no file"):
        read(choices, key="absent.csv")


@pytest.mark.parametrize("mark", ["-", 9])
def test_a_mark_that_is_no_option_is_noted(choices, mark):
    numbered, key = choices.map("_ABCD".index), "243113"
    assert not read(numbered, key=key).notes
    marked = numbered.mask(np.random.default_rng(0).random((60, 6)) < 0.1, mark)
    assert f"missing=[{mark!r}]" in read(marked, key=key).notes[0]
