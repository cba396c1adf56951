"""The report, as a colleague's browser shows it."""

import os
import shutil

import pytest
from conftest import AWKWARD
from playwright.sync_api import sync_playwright

import lsirm_pymc as lp

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("classical", ["no map", "random seed 1", "PyMC"]),
        ("mixed", ["no information", "partial credit thresholds", "missing at random"]),
        ("no_map_needed", ["The map is not needed", "path sampling", "not clustered"]),
    ],
)
def test_report_of_each_kind_of_fit(request, tmp_path, name, words):
    page = lp.report(request.getfixturevalue(name), tmp_path / "new" / "report.html").read_text(
        "utf-8"
    )
    assert [word for word in words if word not in page] == []


def test_report_in_a_browser(clustered, tmp_path):
    chromium = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    if not chromium:
        pytest.skip("no Chromium on PATH or in $CHROMIUM")
    path, errors, requests = lp.report(clustered, tmp_path / "report.html"), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        for cluster, name in enumerate(AWKWARD.values(), 1):
            page.locator("#map .scatterlayer .trace").nth(cluster).locator(".point").nth(1).hover(
                force=True
            )
            page.locator("#map .hovertext").get_by_text(name, exact=True).wait_for(timeout=10_000)
            assert page.get_by_role("cell", name=name, exact=True).count() == 1
        assert page.locator("td b").count() == 0
        browser.close()
    assert errors == []
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]


def test_the_methods_tell_of_the_steps_that_were_taken(clustered, classical, tmp_path):
    with_map, without = (
        lp.report(fit, tmp_path / "report.html").read_text("utf-8").split("<h2>Methods")[1]
        for fit in (clustered, classical)
    )
    assert "spectral clustering" in with_map and "correlations under the map (Yen" in with_map
    assert "clustering" not in without and "correlations without a map" in without
    assert "infit" in without and "We compared" not in without
