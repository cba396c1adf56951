"""Columns and values: only what fits with the rest is an item, or an answer."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from conftest import assert_reads_as, likert, read, refused

import lsirm_pymc as lp

N = 150
FEELINGS = ["moe", "blij", "boos", "kalm", "wakker", "trots"]


def pasted(table, option):
    """Read a table, with the option that its refusal offers if it is refused."""
    try:
        return read(table)
    except lp.DataError as error:
        offer = re.search(rf"{option}=(\[.*?\]|\{{.*?\}})(?=\.|$)", str(error))
        return read(table, **{option: ast.literal_eval(offer[1])})


def further_columns(rng, items):
    places = rng.permuted(np.tile(np.arange(1, 7), (N, 1)), axis=1)
    ticks = np.where(rng.random((N, 3)) < 0.4, 1.0, np.nan)
    chosen = [",".join(np.array(list("1234"))[rng.random(4) < 0.6]) for _ in range(N)]
    return {
        "times": {f"{x}_zeit": rng.lognormal(2, 0.6, N).round(1) for x in items},
        "times in a series": {f"rt{k}": rng.lognormal(7, 0.6, N).round() for k in range(6)},
        "display order": {f"volgorde{k}": places[:, k] for k in range(6)},
        "check boxes": {f"hobby_{k}": ticks[:, k] for k in range(3)},
        "several choices": {"q7": chosen},
        "form status": {"formulario_completo": rng.choice([0, 1, 2], N, p=[0.1, 0.1, 0.8])},
        "sex": {"płeć": rng.integers(1, 3, N)},
        "age": {"ikä": rng.integers(18, 70, N)},
        "consent": {"toestemming": np.ones(N, int)},
        "row number": {"lfd": np.arange(N) + 1},
    }


KINDS = list(further_columns(np.random.default_rng(0), []))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("names", [None, FEELINGS], ids=["numbered", "named"])
@pytest.mark.parametrize("seed", [1, 2])
def test_what_does_not_fit_is_no_item(kind, names, seed):
    clean = likert(N, seed=seed)
    clean = clean.set_axis(names or clean.columns, axis=1)
    table = clean.assign(**further_columns(np.random.default_rng(seed + 100), clean)[kind])
    assert_reads_as(pasted(table, "items"), clean)


@pytest.mark.parametrize("seed", range(12))
def test_ordinary_mixed_tests_need_no_option(seed):
    rng = np.random.default_rng(seed)
    persons = int(rng.choice([40, 150, 800]))
    theta = rng.normal(size=persons)
    table = {}
    for k, top in enumerate(rng.choice([1, 1, 1, 2, 3, 4], int(rng.integers(8, 25)))):
        cuts = np.sort(rng.normal(0, 1.2, top))
        latent = rng.uniform(0.8, 2) * theta + rng.logistic(size=persons)
        table[f"q{k + 1}"] = np.searchsorted(cuts, latent)
    assert_reads_as(read(table := pd.DataFrame(table)), table)


def test_a_question_about_school_or_groups_is_an_item():
    questions = ["I like to work in a group", "My time at school", "Age is no matter to me"]
    clean = likert(N).set_axis([*questions, "I feel safe", "I am heard", "It is fair"], axis=1)
    assert_reads_as(read(clean), clean)


@pytest.mark.parametrize("codes", [(70, 79, 10, 20), (70, 71, 10, 11), (79, 79, 10, 20)])
def test_uneven_scoring_codes_are_never_ratings(codes):
    clean = likert(N, categories=4)
    table = clean.replace(dict(enumerate(codes, 1)))
    with pytest.raises(lp.DataError, match="recode="):
        lp.irt2pl(read(table))
    scores = {code: code // 10 % 7 for code in codes}
    assert_reads_as(read(table, recode=scores), table.replace(scores))


def test_a_code_is_judged_on_its_own_items_scale():
    wide = (
        likert(N, 4, seed=3, categories=11).set_axis(["nps1", "nps2", "nps3", "nps4"], axis=1) - 1
    )
    clean = likert(N, seed=3).join(wide.set_axis(likert(N, seed=3).index))
    assert (wide == 9).any(axis=None)
    assert_reads_as(read(clean), clean)
    table = clean.copy()
    table.iloc[[4, 9, 30], 1] = 9
    refused(table, "9 in q2", "missing={'q2': [9]}")
    assert_reads_as(pasted(table, "missing"), clean.mask(table != clean))


@pytest.mark.parametrize("seed", range(8))
def test_rare_high_ratings_are_no_codes(seed):
    rng = np.random.default_rng(seed)
    pain = np.exp(0.6 + 0.5 * rng.normal(size=(60, 1)) + 0.5 * rng.normal(size=(60, 6)))
    table = pd.DataFrame(np.minimum(pain.astype(int), 10)).add_prefix("pain")
    table.iloc[0, 0] = 10
    assert_reads_as(read(table), table)


@pytest.mark.parametrize("code", [0, 6])
def test_a_code_that_adjoins_the_scale_shows_in_the_other_answers(code):
    clean = likert(600, 10)
    gaps = np.random.default_rng(1).random(clean.shape) < 0.03
    refused(clean.mask(gaps, code), f"missing=[{code}]")


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_true_end_is_an_answer(seed):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(600, 1)) + rng.normal(size=(600, 10))
    table = pd.DataFrame(np.searchsorted([-2.8, -1.2, -0.3, 0.5, 1.4], latent)).add_prefix("q")
    assert_reads_as(read(table), table)


def test_copies_are_named():
    clean = likert(N)
    assert not read(clean).notes
    notes = read(clean.assign(q7=clean["q2"], q8=6 - clean["q3"])).notes
    assert any("q2 = q7" in note and "q3 = q8" in note for note in notes)


def test_a_row_number_is_not_the_person_of_a_long_table():
    clean = likert(40)
    long = clean.rename_axis("Benutzer").reset_index().melt("Benutzer", None, "item", "resp")
    assert_reads_as(read(long.assign(id=range(len(long)))), clean)


@pytest.mark.parametrize("persons", [3, 5, 12])
def test_a_small_table_keeps_its_ids(persons):
    clean = likert(persons).set_axis([f"S{k}" for k in range(persons)])
    assert_reads_as(read(clean.rename_axis("Schüler").reset_index()), clean)


def test_minus_one_is_a_code_below_a_scale_from_zero_and_an_answer_on_one_about_zero():
    gaps = np.random.default_rng(0).random((N, 6)) < 0.05
    for categories in (2, 4):
        refused((likert(N, categories=categories) - 1).mask(gaps, -1), "missing=[-1]")
    about_zero = likert(N).map({1: -1, 2: -1, 3: 0, 4: 1, 5: 1}.get)
    assert_reads_as(read(about_zero), about_zero)


def test_an_essay_is_an_item_and_a_count_of_siblings_is_not():
    ratings = likert(400, 11)
    table = (ratings.iloc[:, :10] > 3).astype(int).assign(Aufsatz=ratings["q11"] - 1)
    assert_reads_as(read(table), table)
    refused(table.assign(Geschwister=np.arange(400) % 5), "'Geschwister'")


def test_the_offered_levels_and_recode_work_when_pasted():
    clean = likert(N, 9)
    words = clean.astype(object)
    words.iloc[:, 3:6] = np.where(clean.iloc[:, 3:6] > 3, "kyllä", "ei")
    words.iloc[:, 6:] = clean.iloc[:, 6:].map(lambda x: f"taso {'abcde'[x - 1]}")
    assert pasted(words, "levels").shape == clean.shape
    assert_reads_as(pasted(clean.replace({1: "1 - nie", 5: "5 - immer"}), "recode"), clean)
