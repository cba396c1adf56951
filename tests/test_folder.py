"""The command's results replace only earlier results, all at once, and a killed run goes on."""

import errno
import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import likert

from lsirm_pymc import cli
from lsirm_pymc.workflows import analyse as workflow
from lsirm_pymc.workflows import folder, replacing

pytestmark = pytest.mark.slow

BRIEF = "--draws 40 --tune 60 --chains 2 --cores 1 --quiet --model irt1pl"


def fit_into(out, *more, seed=1):
    words = ["fit", out / "answers.csv", "--out", out, "--seed", seed, *BRIEF.split(), *more]
    return cli.main(list(map(str, words)))


def contents(out):
    return {x.name: x.read_bytes() for x in out.iterdir() if x.is_file() and x.name[0] != "."}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    likert(60).to_csv(out / "answers.csv")
    assert fit_into(out) == 0
    return out


@pytest.fixture
def out(first_run, tmp_path):
    """A folder with answers and the results of an earlier run."""
    return Path(shutil.copytree(first_run, tmp_path / "out"))


def forbid_sampling(monkeypatch):
    monkeypatch.setattr(workflow, "fit", lambda *_, **__: pytest.fail("sampled"))


def test_an_earlier_run_is_replaced_and_its_leftovers_go(out):
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    assert fit_into(out, "--recode", "1=0,2=0,3=0,4=1,5=1") == 0
    after = contents(out)
    assert set(before) - set(after) == {"thresholds.csv"} and after["notes.txt"] == b"mine"
    assert after["items.csv"] != before["items.csv"] and not (out / replacing.UNFINISHED).exists()


@pytest.mark.parametrize("whose", ["input", "edited", "foreign", "link"])
def test_the_users_files_are_refused_before_sampling(out, whose, monkeypatch, capsys):
    forbid_sampling(monkeypatch)
    if whose == "edited":
        (out / "persons.csv").write_text((out / "persons.csv").read_text() + "my remark")
    elif whose == "foreign":
        (out / replacing.LEDGER).unlink()
    elif whose == "link":
        (out / "persons.csv").unlink()
        (out / "persons.csv").symlink_to(out / "answers.csv")
    before = contents(out)
    assert fit_into(out, *["--person-info", out / "persons.csv"] * (whose == "input")) == 2
    told = capsys.readouterr().err
    culprit = "answers.csv" if whose == "link" else "persons.csv"
    assert "would overwrite" in told and culprit in told and contents(out) == before


@pytest.mark.parametrize("name", ["fit.nc", "persons.csv", "report.html"])
def test_one_locked_file_leaves_all_as_they_were(out, name, monkeypatch, capsys):
    before, replace = contents(out), os.replace

    def unless_locked(source, goal):
        if out / name in (Path(source), Path(goal)):
            raise PermissionError(errno.EACCES, "It is open in another program")
        replace(source, goal)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", unless_locked)
        assert fit_into(out, seed=2) == 2
    assert f"{name} cannot be replaced" in capsys.readouterr().err and contents(out) == before
    forbid_sampling(monkeypatch)
    assert fit_into(out, seed=2) == 0 and contents(out)["items.csv"] != before["items.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_a_full_disk_gives_a_message(out):
    before = contents(out)
    code = (
        "import resource, sys, xarray; from pathlib import Path\n"
        "from lsirm_pymc.workflows.folder import write_results\n"
        "from lsirm_pymc.stats.exam.review import Review\n"
        "idata = xarray.load_datatree('fit.nc', engine='h5netcdf')\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))\n"
        "write_results(Review(idata), None, Path())"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=out, capture_output=True, text=True)
    assert done.returncode == 1 and "Free some space" in done.stderr and contents(out) == before


def test_an_interrupted_run_goes_on_from_its_finished_fits(out, monkeypatch, capsys):
    before, real_fit, fitted = contents(out), workflow.fit, []
    with_map = ["--model", "lsirm1pl", "--ndim", "2", "--gamma", "1"]

    def fit_but_the_second(model, **options):
        fitted.append("z" in model.named_vars)
        if len(fitted) == 2:
            raise KeyboardInterrupt
        return real_fit(model, **options)

    monkeypatch.setattr(workflow, "fit", fit_but_the_second)
    assert fit_into(out, *with_map) == 130 and contents(out) == before
    assert fit_into(out, *with_map) == 0 and fitted == [True, False, False]
    assert "Going on from" in capsys.readouterr().out and (out / "map.png").exists()


def test_fits_of_other_data_are_not_taken_up(out, monkeypatch):
    def fails(*_):
        raise OSError("no room")

    with monkeypatch.context() as patch:
        patch.setattr(folder, "render", fails)
        assert fit_into(out) == 2
    before, changed = contents(out), likert(60)
    changed.iloc[0, 0] = 1 + changed.iloc[0, 0] % 5
    changed.to_csv(out / "answers.csv")
    assert fit_into(out) == 0 and contents(out)["persons.csv"] != before["persons.csv"]


def test_a_read_only_home_is_replaced_with_a_remedy(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path / "absent"))
    monkeypatch.delenv("PYTENSOR_FLAGS", raising=False)
    cli.main(["report", str(tmp_path / "fit.nc")])
    assert "set HOME" in capsys.readouterr().err
    tempfile.TemporaryFile(dir=os.environ["HOME"]).close()


def test_printing_never_fails(tmp_path, monkeypatch):
    likert(30).add_prefix("問").to_csv(path := tmp_path / "a.csv")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli.main(["read", str(path)]) == 0 and rb"\u554fq1" in console.buffer.getvalue()


def test_files_among_the_unfinished_ones_and_an_edited_report_stay(out, capsys):
    (mine := out / replacing.UNFINISHED / "mine.csv").parent.mkdir()
    mine.write_text("mine")
    assert fit_into(out) == 0 and list(mine.parent.iterdir()) == [mine]
    assert cli.main(["report", str(out / "fit.nc")]) == 0
    (out / "report.html").write_text(edited := (out / "report.html").read_text() + "my remark")
    assert cli.main(["report", str(out / "fit.nc")]) == 2
    assert (out / "report.html").read_text() == edited
