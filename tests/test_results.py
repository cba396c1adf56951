"""Tables, predictions and the saved format, on reloaded fits."""

import numpy as np
import oracle
import pandas as pd
import pytest
import xarray as xr
from conftest import clustered_data, mixed_data, mixed_table
from scipy.spatial.distance import cdist
from scipy.special import expit

import lsirm_pymc as lp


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
