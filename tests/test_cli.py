"""The `lsirm` command."""

import subprocess
import sys

import arviz as az
import pandas as pd
import pytest
from conftest import AWKWARD, clustered_data

import lsirm_pymc as lp
from lsirm_pymc.cli import main

pytestmark = pytest.mark.slow

BRIEF = [
    "--draws",
    "60",
    "--tune",
    "100",
    "--chains",
    "2",
    "--cores",
    "1",
    "--seed",
    "1",
    "--quiet",
]


@pytest.fixture
def source(tmp_path):
    clustered_data().to_frame().head(200).rename_axis("id").to_csv(tmp_path / "answers.csv")
    return tmp_path / "answers.csv"


def run(*words):
    return main([str(word) for word in words])


def test_fit_leads_with_the_verdict_and_writes_everything(source, tmp_path, capsys):
    out = tmp_path / "results"
    out.mkdir()
    (out / "thresholds.csv").write_text("the user's own")
    assert run("fit", source, "--out", out, *BRIEF) == 0
    told = capsys.readouterr().out
    assert "The map has 2 axes" in told
    assert "Guessing does not explain it" in told and "irt3pl" not in told
    assert (
        told.index("200 persons")
        < told.index("The map is needed")
        < told.index("irt2pl")
        < told.index("R-hat")
    )
    expected = {"fit.nc", "items.csv", "persons.csv", "map.png", "report.html", ".lsirm.json"}
    assert {path.name for path in out.iterdir()} == expected | {
        "thresholds.csv",
        "fit_without_map.nc",
    }
    assert lp.summary(az.from_netcdf(out / "fit_without_map.nc")).evidence is None
    assert (out / "thresholds.csv").read_text() == "the user's own"
    items = pd.read_csv(out / "items.csv", index_col=0)
    assert "'=1+1" in items.index and AWKWARD["A2"] in items.index and "cluster" in items
    assert pd.read_csv(out / "persons.csv", dtype=str)["person"][7] == "0007"
    assert lp.evidence(az.from_netcdf(out / "fit.nc")).verdict == "needed"

    first = (out / "report.html").read_text("utf-8")
    assert run("report", out / "fit.nc", "--out", tmp_path / "again.html") == 0
    assert (tmp_path / "again.html").read_text("utf-8") == first and "irt2pl" in first


def test_reading_flags(tmp_path, capsys):
    rows = [
        "who;a;b;c;pick",
        *(
            f"p{k};{['no', 'yes', 'maybe'][k % 3]};{k % 2};{-9 if k < 3 else k % 4};{'AB'[k % 2]}"
            for k in range(30)
        ),
    ]
    (path := tmp_path / "a.csv").write_text("\n".join(rows))
    (info := tmp_path / "info.csv").write_text("item,kind\na,x\nb,x\nc,y\npick,y")
    assert run("read", path) == 2 and "--missing" in capsys.readouterr().err
    flags = [
        "--person",
        "who",
        "--items",
        "a,b,c,pick",
        "--missing",
        "-9,99",
        "--key",
        "pick=B",
        "--reverse",
        "b",
    ]
    flags += ["--levels", '{"a": ["no", "maybe", "yes"]}', "--recode", "3=2", "--item-info", info]
    assert run("read", path, *flags) == 0
    assert "30 persons x 4 items, 2.5%" in capsys.readouterr().out


def test_bad_input_gets_one_message_and_destroys_nothing(source, tmp_path, capsys):
    assert run("fit", tmp_path / "absent.csv", "--out", tmp_path / "new") == 2
    assert run("report", source) == 2
    mine = source.rename(tmp_path / "persons.csv")
    assert run("fit", mine, "--out", tmp_path) == 2
    told = capsys.readouterr().err
    assert "no file" in told and "not a saved fit" in told and "would overwrite" in told
    assert list(tmp_path.iterdir()) == [mine]


def test_help_imports_nothing_heavy():
    code = "import sys, lsirm_pymc.cli; print({'pymc', 'numpy', 'pandas'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "set()\n"
    )
