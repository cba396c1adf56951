"""Figures draw on reloaded fits, keep text as text, and keep labels apart."""

from itertools import combinations

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from conftest import AWKWARD, clustered_data, likert, quick, read
from matplotlib.collections import PolyCollection
from matplotlib.patches import Ellipse
from matplotlib.text import Text

import lsirm_pymc as lp
from lsirm_pymc.plots import fonts
from lsirm_pymc.plots.labels import place_labels
from lsirm_pymc.plots.style import canvas

pytestmark = pytest.mark.slow

FIGURES = {
    "map": lambda fit: lp.plot_map(
        fit, color=lp.cluster_items(fit, "neyman_scott", draws=5), regions=True
    ),
    "items": lp.plot_items,
    "slopes": lambda fit: lp.plot_items(fit, "alpha"),
    "distances": lp.plot_distances,
    "together": lambda fit: lp.plot_together(lp.cluster_items(fit, draws=5)),
    "neighbours": lambda fit: lp.plot_neighbours(fit, fit["posterior/item"].values[0]),
    "profile": lambda fit: lp.plot_profile(fit, fit["posterior/person"].values[0]),
    "shifts": lambda fit: lp.plot_shifts(lp.compare_maps(fit, fit)),
    "q3": lambda fit: lp.plot_q3(lp.q3(fit, draws=20)),
}


def texts(figure):
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text)]


def assert_labels_apart(ax):
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.p0) and ax.bbox.contains(*box.p1) for box in boxes)


@pytest.mark.parametrize("name", FIGURES)
def test_figures_name_the_items_as_they_are(clustered, mixed, name):
    assert set(AWKWARD.values()) <= set(texts(FIGURES[name](clustered)))
    assert {"g1", "p1", "c1"} <= set(texts(FIGURES[name](mixed)))
    assert not plt.get_fignums()


def test_other_figures(mixed, no_map_needed):
    assert " 2|4" in texts(lp.plot_thresholds(mixed))
    assert len(lp.plot_persons(mixed).axes[0].collections[0].get_offsets()) == 119
    assert any("In-sample ROC" in text for text in texts(lp.plot_gof(mixed)))
    assert "not needed" in lp.plot_evidence(no_map_needed).axes[0].get_title()


@pytest.mark.parametrize("plot", [az.plot_trace, az.plot_dist, az.plot_autocorr])
def test_arviz_reads_a_fit(clustered, plot):
    assert "gamma" in plot(clustered, var_names=["gamma"], backend="none").data


def test_the_map(clustered):
    figure = lp.plot_map(clustered, color="true_cluster", person_color="side", regions=True)
    ax = figure.axes[0]
    assert ax.get_aspect() == 1 and len(ax.findobj(Ellipse)) == len(ax.texts) == 18
    assert {" true_cluster A", " persons: side west"} <= set(texts(figure))
    assert_labels_apart(ax)
    assert lp.plot_map(clustered, persons="density").axes[0].findobj(PolyCollection)
    assert len(lp.plot_map(clustered, color=lp.item_table(clustered)["alpha"]).axes) == 2
    with pytest.raises(ValueError, match="true_cluster"):
        lp.plot_map(clustered, color="absent")


def test_crowded_labels_do_not_collide():
    points = pd.DataFrame(np.random.default_rng(0).normal(0, 0.05, (60, 2)), columns=["x", "y"])
    ax = canvas(8, 8).add_subplot(xlim=(-2, 2), ylim=(-2, 2))
    ax.figure.set_layout_engine("none")
    place_labels(
        ax, points, "item " + points.index.to_series().astype(str), pd.Series("black", points.index)
    )
    assert len(ax.texts) == 60
    assert_labels_apart(ax)


def test_one_and_three_dimensions(clustered):
    line, cube = (quick(lp.lsirm2pl(clustered_data(), ndim=n), draws=30, tune=100) for n in (1, 3))
    strip = lp.plot_map(line, regions=True).axes[0]
    assert len(strip.get_yticks()) == 0
    assert_labels_apart(strip)
    assert lp.plot_map(cube, axes=(1, 3), rotation="varimax").axes[0].get_ylabel() == "Axis 3"
    assert len(lp.plot_map({"2": clustered, "3": cube}).axes) == 2
    assert len(lp.plot_map_interactive(line).data) == 2
    with pytest.raises(ValueError, match="1 to 3"):
        lp.plot_map(cube, axes=(1, 4))


def test_glyphs_that_no_font_has_give_one_message(monkeypatch, tmp_path):
    monkeypatch.setattr(fonts.font_manager, "findSystemFonts", list)
    monkeypatch.setattr(fonts, "_settled", set())
    monkeypatch.setattr(fonts, "_further", [])
    data = read(likert(40).add_prefix("快乐"))
    idata = quick(lp.irt1pl(data), draws=20, tune=20)
    with pytest.warns(lp.DataWarning, match="Noto Sans CJK") as told:
        lp.plot_items(idata).savefig(tmp_path / "a.png")
    assert sum(x.category is not lp.ConvergenceWarning for x in told) == 1
