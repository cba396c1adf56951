"""Input past a limit is refused before it takes much memory, and input within them is read."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pytest
from conftest import assert_reads_as, likert, read, refused

from lsirm_pymc import memory
from lsirm_pymc.data.limits import LIMITS

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

# The caps count from when the libraries are loaded. Going past either ends the process.
CAPPED = """
import resource, sys, time, psutil, openpyxl
from lsirm_pymc import read_responses
from lsirm_pymc.cli import main
room = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (room, room))
seconds = int(time.process_time()) + 11
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
sys.exit(main(["read", sys.argv[1]]))
"""


def capped(path):
    return subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True)


def gzipped(path, head, block, times):
    path.write_bytes(gzip.compress(head) + gzip.compress(block) * times)
    return path


def many_rows(folder):
    return gzipped(folder / "a.csv.gz", b"a,b,c\n", b"1,0,1\n" * 10**6, 100)


def many_cells(folder):
    names = ",".join(f"q{k}" for k in range(1000)).encode() + b"\n"
    return gzipped(folder / "a.csv.gz", names, (b"1," * 999 + b"0\n") * 10_000, 60)


def many_columns(folder):
    return gzipped(folder / "a.csv.gz", b"", b"1," * 10**7, 100)


def one_long_cell(folder):
    return gzipped(folder / "a.csv.gz", b"a,b\n1,0\n0,", b" " * 10**7, 500)


def swollen_workbook(folder):
    likert(30).to_excel(small := folder / "small.xlsx")
    with (
        zipfile.ZipFile(small) as source,
        zipfile.ZipFile(folder / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as goal,
    ):
        for name in source.namelist():
            with goal.open(name, "w", force_zip64=True) as member:
                member.write(source.read(name))
                for _ in range(120 * name.endswith("sheet1.xml")):
                    member.write(b" " * 10**7)
    return folder / "a.xlsx"


@on_linux
@pytest.mark.parametrize(
    "make", [many_rows, many_cells, many_columns, one_long_cell, swollen_workbook]
)
def test_a_small_file_that_expands_is_refused_under_a_cap(make, tmp_path):
    done = capped(make(tmp_path))
    assert done.returncode == 2 and "limit" in done.stderr


@on_linux
def test_ordinary_files_are_read_under_the_cap(tmp_path):
    likert(30).to_csv(tmp_path / "a.csv")
    likert(30).to_excel(tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    book.active["XFD1048576"] = " "
    book.save(tmp_path / "a.xlsx")
    for name in ("a.csv", "a.xlsx"):
        assert "30 persons x 6 items" in capped(tmp_path / name).stdout


def test_a_header_of_25000_items_is_read(tmp_path):
    table = likert(12, 25_000).add_prefix("item_number_")
    table.to_csv(path := tmp_path / "a.csv")
    assert_reads_as(read(path, items="item*", levels=[1, 2, 3, 4, 5]), table)


def test_tables_in_memory_have_the_limits_too(monkeypatch):
    refused(np.broadcast_to(np.int8(1), (10**6, 10**4)), "limit")
    monkeypatch.setitem(LIMITS, "persons", 100)
    refused(likert(), "120 persons", "limit is 100")


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "use", "cache"),
    [
        ("0::/pod/job", "pod", "memory.max", "memory.current", "inactive_file"),
        (
            "4:memory:/pod/job",
            "memory/pod",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_a_containers_limit_counts(membership, folder, limit, use, cache, tmp_path, monkeypatch):
    (group := tmp_path / folder).mkdir(parents=True)
    (group / limit).write_text("5000\n")
    (group / use).write_text("3000\n")
    (group / "memory.stat").write_text(f"{cache} 500\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    assert memory.free_bytes() == 2500
    likert().to_csv(path := tmp_path / "a.csv")
    refused(path, "memory")
    (group / limit).write_text("max\n")
    assert memory.free_bytes() > 10**6
