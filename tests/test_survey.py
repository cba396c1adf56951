"""A survey of a folder: rows, resuming, and the same table from a Dask cluster."""

import json
import shutil

import pandas as pd
import pytest
from conftest import cluster_that_loses_a_worker, quick

import lsirm_pymc as lp
from lsirm_pymc.cli import main
from lsirm_pymc.stats.compare.findings import findings
from lsirm_pymc.workflows import survey

pytestmark = pytest.mark.slow

OPTIONS = {
    "gamma": "lognormal",
    "ndim": 2,
    "draws": 300,
    "tune": 60,
    "chains": 2,
    "progressbar": False,
}
GOOD = ["a long.csv", "b.csv", "d.csv", "e.csv"]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for k, name in enumerate(GOOD):
        table = lp.simulate("lsirm2pl", n_persons=80 + k, n_items=6, random_seed=k).data.to_frame()
        if "long" in name:
            table = table.iloc[:, ::-1].melt(var_name="item", value_name="resp", ignore_index=False)
            table["item_family"] = table["item"].map(lambda item: "=x" if item < "item4" else "y")
        table.rename_axis("id").to_csv(folder / name)
    (folder / "c.csv").write_text("only one column\n1\n")
    (folder / "notes.md").write_text("Not a table.")
    return folder


@pytest.fixture(scope="module")
def local(tables, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    return lp.survey(tables, out, cores=1, **OPTIONS), out


def test_each_table_gets_a_row_and_a_bad_one_its_reason(local, tables):
    rows, out = local
    assert (
        list(rows.index) == sorted([*GOOD, "c.csv"])
        and "one column" in rows.loc["c.csv", "problem"]
    )
    assert (
        list(rows.loc[GOOD, "persons"]) == [80, 81, 82, 83]
        and rows.loc[GOOD, "problem"].isna().all()
    )
    fits = lp.analyse(
        lp.read_responses(tables / "b.csv"), model="lsirm2pl", random_seed=0, **OPTIONS
    )
    row, gain = rows.loc["b.csv"], findings(fits["lsirm2pl"]).comparison["elpd"]
    assert row["gamma"] == pytest.approx(float(fits["lsirm2pl"]["posterior/gamma"].mean()))
    assert row["loo_gain"] == pytest.approx(gain["lsirm2pl"] - gain["irt2pl"])
    assert row["q3_mean_abs"] == lp.q3(fits["irt2pl"]).mean_abs and not row["converged"]
    items = pd.read_csv(out / "items.csv").query("table == 'a long.csv'")
    assert list(items["item"]) == [f"item{k}" for k in range(6, 0, -1)]
    assert list(items["group"]) == ["y"] * 3 + ["'=x"] * 3 and list(items["order"]) == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    assert (out / "maps.png").exists() and len(pd.read_csv(out / "survey.csv")) == 5


def test_a_killed_run_resumes_and_redoes_only_what_changed(local, tables, tmp_path, monkeypatch):
    folder, out, done = shutil.copytree(tables, tmp_path / "tables"), tmp_path / "out", []

    def recorded(name, *arguments):
        if len(done) == stop:
            raise KeyboardInterrupt
        done.append(name)
        return json.loads((local[1] / "tables" / f"{name}.json").read_text())

    def run(**changes):
        done.clear()
        return lp.survey(folder, out, cores=1, **OPTIONS | changes)

    monkeypatch.setattr(survey, "survey_table", recorded)
    stop = 2
    with pytest.raises(KeyboardInterrupt):
        run()
    stop = None
    pd.testing.assert_frame_equal(run(), local[0])
    assert done == ["c.csv", "d.csv", "e.csv"]
    (folder / "b.csv").write_text((folder / "d.csv").read_text())
    (out / "tables" / "e.csv.json").write_text('{"row": {')
    (folder / "d.csv").unlink()
    assert "d.csv" not in run().index and done == ["b.csv", "e.csv"]
    run(priors=lp.Priors(gamma=(0, 1)))
    assert len(done) == 4


def test_the_command_gives_a_verdict_and_refuses_what_would_fail_every_table(
    tables, tmp_path, capsys
):
    (folder := tmp_path / "one").mkdir()
    shutil.copy(tables / "b.csv", folder)
    words = [
        "survey",
        str(folder),
        "--draws",
        "60",
        "--tune",
        "60",
        "--chains",
        "2",
        "--quiet",
        "--out",
    ]
    assert main([*words, str(tmp_path / "out")]) == 0
    assert pd.read_csv(tmp_path / "out" / "survey.csv")["verdict"][0] in capsys.readouterr().out
    assert main([*words, str(folder)]) == 2 and "another --out" in capsys.readouterr().err
    assert main([*words, str(tmp_path / "out"), "--ndim", "0"]) == 2


@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_local_results(local, tables, tmp_path):
    with cluster_that_loses_a_worker() as client:
        rows = lp.survey(tables, tmp_path / "out", scheduler=client.scheduler.address, **OPTIONS)
        pd.testing.assert_frame_equal(rows, local[0])

        data = lp.read_responses(tables / "b.csv")
        small, brief = quick(lp.irt2pl(data)), {"random_seed": 1, "progressbar": False}
        for run in (
            lambda **where: lp.score(small, data, **where)["theta"],
            lambda **where: lp.kfold(small, 2, model=lp.irt2pl(data), **brief, **where).elpd_i,
            lambda **where: lp.null_check(small, 1, **brief, **where).replicates,
        ):
            assert run(scheduler=client).equals(run(cores=1))
