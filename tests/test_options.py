"""The options behind keyed answers, and a wrong key."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import melt, quick, read, shared

import lsirm_pymc as lp
from lsirm_pymc.data.adaptive import is_adaptive
from lsirm_pymc.results.items.fit import ItemFit


def choices(seed=0):
    """A is right, and the other options are chosen at random."""
    rng = np.random.default_rng(seed)
    right = rng.logistic(size=(400, 12)) < 1.4 * rng.normal(size=(400, 1))
    table = pd.DataFrame(np.where(right, "A", rng.choice(list("BCD"), right.shape)))
    table.index = pd.Index([f"p{k}" for k in range(400)], name="id")
    return table.add_prefix("q")


def test_the_table_of_options_is_what_pandas_counts():
    table = choices()
    found = lp.distractors(read(table, key=12 * "A")).loc["q3"]
    rest = (table.drop(columns="q3") == "A").sum(axis=1)
    for option, row in found.iterrows():
        chose = table["q3"] == option
        assert row["n"] == chose.sum() and row["key"] == (option == "A")
        assert row["share_lower"] < chose.mean() == pytest.approx(row["share"])
        assert row["item_rest"] == pytest.approx(rest.corr(chose))


@pytest.mark.parametrize("seed", range(5))
def test_a_wrong_key_is_noted_and_a_right_one_is_not(seed):
    table = choices(seed).mask(np.random.default_rng(seed).random((400, 12)) < 0.1)
    assert not read(table, key=12 * "A").notes
    key = dict.fromkeys(table, "A") | {"q5": "C"}
    for shape in (table, melt(table).sample(frac=1, random_state=0)):
        data = read(shape, key=key)
        assert len(data.notes) == 1 and "q5 (option A)" in data.notes[0]
        assert list(lp.distractors(data).query("better_key").index) == [("q5", "A")]


def test_sat12_has_one_wrong_key():
    data = read(shared("data/sat12_choices.csv"), key=shared("data/choice_keys.csv"))
    assert list(lp.distractors(data).query("better_key").index) == [("q32", "3")]
    assert len(data.notes) == 1 and "q32 (option 3)" in data.notes[0]


def test_a_saved_fit_keeps_the_options_and_its_report_opens_with_the_key(tmp_path):
    table = choices().replace("B", "$x_{").rename(columns={"q5": "<i>q5"})
    data = read(table, key=dict.fromkeys(table, "A") | {"<i>q5": "C"})
    quick(lp.irt2pl(data)).to_netcdf(tmp_path / "fit.nc")
    idata = az.from_netcdf(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(lp.distractors(ItemFit(idata).data), lp.distractors(data))
    assert lp.item_table(idata)["better_key"].dropna().to_dict() == {"<i>q5": "A"}
    page = lp.report(idata, tmp_path / "report.html").read_text("utf-8")
    to_do = page[page.index("What to do") : page.index("What was read")]
    assert to_do.count("<li>") == 1 and "&lt;i&gt;q5" in to_do and "option A" in to_do
    texts = [text.get_text() for text in lp.plot_distractors(data, ["q1"]).axes[0].texts]
    assert sorted(texts) == ["$x_{", "A", "C", "D"]


def test_scored_answers_have_no_options():
    with pytest.raises(lp.DataError, match="key="):
        lp.distractors(read(choices() == "A"))


def easier_after_a_miss(seed, follows_answers):
    """Give 600 persons 8 of 24 items, by their last answer or by a coin."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=600)
    table = np.full((600, 24), np.nan)
    level = np.ones(600, int)
    for step in range(8):
        right = rng.logistic(size=600) < 1.5 * (theta - level + 1)
        table[np.arange(600), 3 * step + level] = right
        goes_up = right if follows_answers else rng.random(600) < 0.5
        level = np.clip(level + 2 * goes_up - 1, 0, 2)
    return read(table)


@pytest.mark.parametrize("follows_answers", [True, False])
def test_a_test_is_adaptive_only_if_answers_choose_the_items(follows_answers):
    found = {is_adaptive(easier_after_a_miss(seed, follows_answers)) for seed in range(10)}
    assert found == {follows_answers}


def test_skips_that_follow_ability_are_no_adaptive_test():
    pirls = read(pd.read_csv(shared("data/pirls_omissions.csv.gz")), items="R31*", missing=9)
    assert pirls.missing_share > 0.02 and not is_adaptive(pirls)
