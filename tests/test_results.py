"""Tables, predictions and the saved format, on reloaded fits."""

from pathlib import Path

import arviz as az
import numpy as np
import oracle
import pandas as pd
import pytest
import xarray as xr
from conftest import clustered_data, mixed_data, mixed_table, quick, read
from scipy.spatial.distance import cdist
from scipy.special import expit

import lsirm_pymc as lp
from lsirm_pymc.results.items.fit import ItemFit


def flat(idata, name):
    values = idata["posterior"][name].values
    return values.reshape(-1, *values.shape[2:])


def test_tables_are_net_of_mean_distance(clustered):
    z, w, gamma, alpha = (flat(clustered, name) for name in ("z", "w", "gamma", "alpha"))
    pull = gamma[:, None, None] * np.array([cdist(a, b) for a, b in zip(z, w, strict=True)])
    easiness = flat(clustered, "beta") - pull.mean(axis=1)
    items, persons, data = lp.item_table(clustered), lp.person_table(clustered), clustered_data()
    assert list(items.index) == list(data.items) and list(persons.index) == list(data.persons)
    np.testing.assert_allclose(items["easiness"], easiness.mean(axis=0))
    np.testing.assert_allclose(
        items["difficulty_upper"], np.quantile(-easiness / alpha, 0.95, axis=0)
    )
    chance = expit(
        alpha[:, None] * flat(clustered, "theta")[..., None]
        + flat(clustered, "beta")[:, None]
        - pull
    )
    np.testing.assert_allclose(lp.predict(clustered), chance.mean(axis=0))
    np.testing.assert_allclose(persons["expected_score"], chance.sum(axis=2).mean(axis=0))
    ranks = persons.corr("spearman", numeric_only=True)["sum_score"]
    assert ranks["ability"] > 0.97 > ranks["theta"]
    assert items["true_cluster"].iloc[-1] == "C" and "side" in persons


def test_awkward_persons_and_items_keep_their_rows(mixed):
    items, persons = lp.item_table(mixed), lp.person_table(mixed)
    assert "no information" in items.loc["g3", "note"] and np.isnan(items.loc["g3", "easiness"])
    assert persons.loc[7, "note"] == "no answers" and persons.loc[7, "n"] == 0
    (drawn,) = lp.maps(mixed)
    assert 7 not in drawn.persons.index and "g3" not in drawn.items.index
    assert list(lp.threshold_table(mixed).loc["g1"].index) == ["1|2", "2|4", "4|5"]
    assert 30 < items.loc["c1", "sigma"] < 200 and np.isnan(items.loc["g1", "sigma"])


def test_predictions_are_in_the_users_values(mixed):
    table, expected = mixed_table(), lp.predict(mixed)
    assert expected.notna().all(axis=None) and (expected["g3"] == 4).all()
    numeric = table.drop(columns="b2")
    assert ((expected[list(numeric)].mean() - numeric.mean()).abs() <= 0.25 * numeric.std()).all()
    imputed = lp.predict(mixed, draws=200, random_seed=0)
    assert (imputed[0].where(table.notna()) == table).sum().sum() == table.notna().sum().sum()
    assert set(imputed[0]["b2"]) == {"N", "Y"} and set(imputed[0]["g1"]) == {1, 2, 4, 5}
    for item in ("g1", "p1", "c1"):
        gaps = np.array([one[item][table[item].isna()] for one in imputed])
        error = gaps.std(axis=0) / np.sqrt(len(gaps))
        assert (np.abs(gaps.mean(axis=0) - expected[item][table[item].isna()]) < 4.5 * error).all()


def test_summary_states_the_model_and_the_bic_of_lsirm12pl(clustered):
    brief, data = lp.summary(clustered), clustered_data()
    means = {
        name: flat(clustered, name).mean(axis=0)
        for name in ("theta", "alpha", "beta", "gamma", "z", "w")
    }
    count = 2 * 18 + 400 + 2 + 2 * (18 + 400)
    expected = -2 * oracle.pointwise(data, ["binary"] * 18, means).sum() + count * np.log(400 * 18)
    assert brief.bic == pytest.approx(expected)
    assert "alpha_i theta_j + beta_i - gamma ||z_j - w_i||" in repr(brief)
    assert brief.parameters.loc["gamma", "mean"] == pytest.approx(means["gamma"])


def test_a_fit_survives_the_file_whole(tmp_path):
    table = (
        lp.simulate("irt2pl", n_persons=20, n_items=3, random_seed=0).data.to_frame().astype(bool)
    )
    table.index, table.columns = (
        ["NA", "007", *"abcdefghijklmnopq", "Zo\u00eb"],
        ["a/b", "1", "\u95ee"],
    )
    info = {
        "a/b": pd.Categorical(["lo", "hi"] * 10, ["lo", "hi"], ordered=True),
        "index": [np.nan, *np.linspace(0, 1, 19)],
        "code": ["007", None] * 10,
        "day": pd.date_range("2026-01-01", periods=20),
        "count": range(20),
    }
    data = read(table, person_info=pd.DataFrame(info, table.index))
    idata = quick(lp.irt2pl(data), draws=30)
    idata.to_netcdf(tmp_path / "fit.nc")
    again = az.from_netcdf(tmp_path / "fit.nc")
    for function in (lp.item_table, lp.person_table, lp.predict):
        pd.testing.assert_frame_equal(function(again), function(idata))
    pd.testing.assert_frame_equal(ItemFit(again).data.to_frame(), data.to_frame())
    pd.testing.assert_frame_equal(
        ItemFit(again).data.person_info, data.person_info, check_dtype=False
    )
    assert repr(lp.summary(again)) == repr(lp.summary(idata))


def test_format_1_still_opens(tmp_path):
    idata = az.from_netcdf(Path(__file__).parent / "saved" / "format1.nc")
    assert idata.attrs["lsirm_format"] == 1
    fit = ItemFit(idata)
    found = np.hstack(
        [fit.predictor().log_likelihood(i)[3] for i in np.flatnonzero(fit.design.fitted)]
    )
    np.testing.assert_allclose(
        found, oracle.pointwise(fit.data, fit.form.families, oracle.one_draw(idata))
    )
    assert {"slab", "spike", "slab_persons", "evidence"} <= set(idata.children)
    assert lp.evidence(idata).verdict == "unclear"
    assert "too small" in lp.report(idata, tmp_path / "report.html").read_text(encoding="utf-8")


def test_other_trees_and_later_formats_are_refused(mixed):
    with pytest.raises(TypeError, match=r"lp.fit"):
        lp.item_table(xr.DataTree())
    later = mixed.copy()
    later.attrs["lsirm_format"] = 3
    with pytest.raises(ValueError, match="Upgrade"):
        lp.summary(later)


def test_person_draws_may_stand_thinned_in_a_group_of_their_own(mixed):
    posterior, apart = mixed["posterior"].to_dataset(), mixed.copy()
    apart["posterior"] = xr.DataTree(posterior.drop_dims("person"))
    apart["posterior_persons"] = xr.DataTree(
        posterior[["theta", "z"]].isel(draw=slice(None, None, 2))
    )
    thinned = mixed.isel(draw=slice(None, None, 2), missing_dims="ignore")
    pd.testing.assert_frame_equal(lp.person_table(apart), lp.person_table(thinned))
    assert lp.person_draws(apart).sizes == {
        "chain": 2,
        "draw": 100,
        "person": len(mixed_data().persons),
        "axis": 2,
    }
