"""What is printed or drawn says what it is: reversed items, scales, and unconverged fits."""

import json
import warnings

import numpy as np
import pytest
import xarray as xr
from conftest import clustered_data, quick, read
from matplotlib.text import Text

import lsirm_pymc as lp

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def raw():
    table = clustered_data().to_frame()
    return read(table.assign(A1=1 - table["A1"]), reverse=["A1"])


@pytest.fixture(scope="module")
def turned(raw):
    return quick(lp.lsirm2pl(raw))


def with_convergence(idata, converged):
    changed = idata.copy()
    record = json.loads(changed["lsirm/sampling"].item()) | {"converged": converged}
    changed["lsirm/sampling"] = xr.DataArray(np.array(json.dumps(record), object))
    return changed


def texts(figure):
    return [text.get_text().strip() for text in figure.findobj(Text)]


def test_tables_mark_a_reversed_item(turned, raw, clustered):
    tables = [
        lp.item_table(turned),
        lp.neighbours(turned, "B1"),
        lp.person_distances(turned, ["0001"]),
        lp.curves(turned).expected,
        lp.gof(turned, draws=20).item_means,
        lp.compare_maps(turned, clustered).items,
        lp.item_statistics(raw),
    ]
    for table in tables:
        assert set(table.index.get_level_values("item")[table["reversed"]]) == {"A1"}
    for pairs in (lp.item_distances(turned), lp.q3(turned, draws=20).pairs):
        assert pairs["reversed_a"].sum() == 17 and not pairs["reversed_b"].any()
    assert "A1 (rev.)" in repr(lp.cluster_items(turned, draws=5))
    assert "reversed" not in lp.item_table(clustered)


def test_figures_and_the_report_mark_a_reversed_item(turned, raw, clustered, tmp_path):
    figures = [
        *(plot(turned) for plot in (lp.plot_map, lp.plot_items, lp.plot_distances, lp.plot_q3)),
        lp.plot_curves(turned),
        lp.plot_neighbours(turned, "B1"),
        lp.plot_profile(turned, "0001"),
        lp.plot_together(lp.cluster_items(turned, draws=5)),
        lp.plot_shifts(lp.compare_maps(turned, clustered)),
        lp.plot_tetrachoric(raw),
        lp.plot_score_profile(raw),
    ]
    for figure in figures:
        assert "A1 (rev.)" in texts(figure) and "A1" not in texts(figure)
    assert "A1 (rev.)" in lp.plot_map_interactive(turned).to_json()
    page = lp.report(turned, tmp_path / "a.html").read_text("utf-8")
    assert "<td>A1 (rev.)</td>" in page and "<td>A1</td>" not in page


@pytest.mark.parametrize(
    "function",
    [
        lp.item_table,
        lp.person_table,
        lp.effect_table,
        lp.item_distances,
        lp.predict,
        lp.waic,
        lp.maps,
        lambda idata: lp.curves(idata, "A1"),
        lambda idata: lp.cluster_items(idata, draws=2),
        lambda idata: lp.contrast_groups(idata, "coin"),
        lambda idata: lp.hypothesis(idata, "gamma > 1"),
        lambda idata: lp.score(idata, clustered_data().to_frame().head(3)),
    ],
)
def test_an_unconverged_fit_is_never_read_in_silence(clustered, function):
    with pytest.warns(lp.ConvergenceWarning):
        function(with_convergence(clustered, False))
    with warnings.catch_warnings(action="error", category=lp.ConvergenceWarning):
        function(with_convergence(clustered, True))


def test_a_figure_says_that_its_fit_has_not_converged(clustered):
    assert "The fit has not converged." in texts(lp.plot_items(with_convergence(clustered, False)))


def test_printed_figures_name_their_scale(no_map_needed):
    found, brief = lp.evidence(no_map_needed), repr(lp.summary(no_map_needed))
    assert f"The Bayes factor is {np.exp(found.log_bayes_factor):.2g};" in repr(found)
    assert "of log alpha" in brief and "BIC" not in brief


def test_scores_and_draws_come_with_diagnostics(clustered):
    new = clustered_data().to_frame().head(40)
    assert lp.score(clustered, new).attrs["diagnostics"]["ess_low"] > 50
    with pytest.warns(lp.FitWarning, match="rough"):
        lp.score(clustered, new, draws=20)
    stats = clustered["sample_stats"]
    assert stats["reached_max_treedepth"].dtype == bool
    assert not stats["reached_max_treedepth"].values[stats["depth"].values < 10].any()
