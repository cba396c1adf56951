"""The awkward inputs and real tables that lie beside the repository."""

import subprocess
import sys

import pytest
from conftest import read, refused, shared

import lsirm_pymc as lp

READ = [
    ("average_row.csv", {}, (40, 6)),
    ("key_row.csv", {"key": "ABCD"}, (40, 4)),
    ("key_row.csv", {"key": "KEY"}, (40, 4)),
    ("second_row_absent.csv", {"missing": ["absent"]}, (40, 5)),
    ("surveymonkey.csv", {}, (30, 4)),
    ("unnamed_note_columns.csv", {}, (40, 5)),
    ("google_forms.csv", {}, (40, 6)),
    ("long_row_id.csv", {}, (40, 5)),
    ("zero_to_ten.csv", {}, (60, 6)),
    ("utf16_bom.txt", {}, (40, 5)),
    ("far_corner.xlsx", {}, (30, 5)),
    ("cjk_names.csv", {}, (120, 10)),
    ("survey_export.csv", {}, (60, 6)),
]
REFUSED = {
    "second_row_absent.csv": "missing=['absent']",
    "stray_quote.csv": "line 5",
    "no_header.csv": "header=False",
    "redcap_complete.csv": "'phq9_complete'",
    "named_items_with_sex.csv": "'Geschlecht'",
    "qualtrics_gender.csv": "items=['Q3_1', 'Q3_2', 'Q3_3', 'Q3_4', 'Q3_5']",
    "nine_beside_0to10.csv": "9 in q1, q2",
}
NETWORKS = {
    "edges_no_header.csv": (5, 8),
    "matrix_no_header.csv": (4, 6),
    "edges_decimal_ids.csv": (5, 4),
    "edges_gephi.csv": (5, 6),
}


@pytest.mark.parametrize(("name", "options", "shape"), READ)
def test_inputs_that_are_read(name, options, shape):
    assert read(shared(f"inputs/{name}"), **options).shape == shape


@pytest.mark.parametrize("name", REFUSED)
def test_inputs_that_are_refused(name):
    refused(shared(f"inputs/{name}"), REFUSED[name])


@pytest.mark.parametrize("name", NETWORKS)
def test_networks(name):
    found = lp.network(shared(f"inputs/{name}"), directed=True)
    assert (len(found.persons), (found.ties == 1).sum()) == NETWORKS[name]


def test_the_roster():
    data = read(shared("inputs/info_answers.csv"), person_info=shared("inputs/info_roster.csv"))
    assert list(data.person_info["age"]) == [100 + int(k) for k in data.persons]


@pytest.mark.long
def test_the_scripts():
    for script in sorted(shared("inputs/scripts").glob("*.py")):
        done = subprocess.run([sys.executable, script], capture_output=True, text=True)
        assert done.returncode == 0, f"{script.name}: {done.stdout}{done.stderr}"
