"""A Parquet file read in parts, and one fit spread over a Dask cluster."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import cluster_that_loses_a_worker, quick

import lsirm_pymc as lp
from lsirm_pymc.data import parts
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.posterior import Posterior

pytestmark = pytest.mark.slow

N = 9000
OPTIONS = {"method": "approximate", "draws": None, "tune": None, "chains": None}


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(parts, "SAMPLE", 2500)
    monkeypatch.setattr(parts, "CELLS_IN_A_PART", 12_000)


def table_sorted_by_group():
    """The second group is abler and skips the last item. One answer in the first item is rare."""
    rng = np.random.default_rng(0)
    group = np.arange(N) >= N // 2
    theta = rng.normal(size=N) + 0.5 * (group - 0.5)
    options = {"family": "graded", "categories": 3, "theta": theta, "random_seed": 1}
    table = lp.simulate("irt2pl", n_persons=N, n_items=8, **options).data.to_frame()
    table.loc[group, "item8"] = 99
    table.loc[table.index[table["item1"] == 2][-3:], "item1"] = 3
    table["item2"] = 2 - table["item2"]
    return table.assign(id=[f"p{k}" for k in range(N)], group=np.where(group, "b", "a"))


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "answers.parquet"
    table_sorted_by_group().to_parquet(path, index=False, row_group_size=4000)
    return path


def read(path, **options):
    with pytest.warns(lp.DataWarning):
        return lp.read_responses(path, missing=[99], reverse=["item2"], **options)


@pytest.mark.long
def test_a_table_in_parts_gives_the_fit_of_the_whole(file, tmp_path):
    some = read(file, in_parts=True)
    assert 2300 < len(some.persons) < 2700 and "9,000" in repr(some)
    in_parts, whole = (quick(lp.irt2pl(x, formula="group"), **OPTIONS) for x in (some, read(file)))
    for name in ("alpha", "threshold", "effect"):
        ours, theirs = (Posterior(idata)[name] for idata in (in_parts, whole))
        assert np.abs((ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)).max() < 0.6
        np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.3)

    in_parts.to_netcdf(tmp_path / "fit.nc")
    in_parts = az.from_netcdf(tmp_path / "fit.nc")
    assert len(ItemFit(in_parts).data.persons) == len(some.persons)
    ours, theirs = map(lp.person_table, (in_parts, whole))
    estimates = ours.columns[ours.columns.str.match("ability|expected|theta")]
    assert (ours[estimates] - theirs[estimates]).abs().mean().max() < 0.03
    ranks = ours.columns[ours.columns.str.match("percentile")]
    assert (ours[ranks] - theirs[ranks]).abs().mean().max() < 1
    exact = ours.columns.difference([*estimates, *ranks])
    pd.testing.assert_frame_equal(ours[exact], theirs[exact], check_dtype=False)
    ours, theirs = (lp.item_table(idata)[["n", "mean"]] for idata in (in_parts, whole))
    pd.testing.assert_frame_equal(ours, theirs)
    ours, theirs = (lp.loo(idata, by="person") for idata in (in_parts, whole))
    assert ours.n_data_points == N and ours.elpd == pytest.approx(theirs.elpd, abs=3)
    assert "9,000 persons" in lp.report(in_parts, tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(ValueError, match="in parts"):
        lp.predict(in_parts)


def test_a_sample_is_never_fitted_in_place_of_the_table(file):
    data = read(file, in_parts=True)
    with pytest.raises(ValueError, match="method='approximate'"):
        quick(lp.irt2pl(data))
    with pytest.raises(ValueError, match="cannot be integrated out"):
        quick(lp.irt2pl(data, extra=lambda _: np.ones(8)), **OPTIONS)


def test_what_cannot_be_read_in_parts_is_refused(tmp_path):
    table = table_sorted_by_group()
    table.to_csv(tmp_path / "answers.csv")
    with pytest.raises(lp.DataError, match="Only Parquet"):
        lp.read_responses(tmp_path / "answers.csv", in_parts=True)
    table.loc[table.index[-1], "id"] = "p7"
    table.to_parquet(tmp_path / "twice.parquet", index=False)
    with pytest.raises(lp.DataError, match="p7 are in more than one row"):
        quick(lp.irt2pl(read(tmp_path / "twice.parquet", in_parts=True)), **OPTIONS)


@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_local_fit(file):
    model = lp.irt2pl(read(file, in_parts=True), formula="group")
    local = quick(model, **OPTIONS)
    with cluster_that_loses_a_worker(holding=10) as client:
        spread = quick(model, scheduler=client.scheduler.address, **OPTIONS)
    for group in ("posterior", "person_summary"):
        assert spread[group].equals(local[group])
