"""Figures fit a journal's column, tables go to LaTeX and Word, and results show as HTML."""

import inspect
import re

import docx
import numpy as np
import pandas as pd
import pytest
from conftest import AWKWARD, clustered_data
from matplotlib.text import Text

import lsirm_pymc as lp

FIGURES = {
    "map": lambda fit, **options: lp.plot_map(fit, color="true_cluster", regions=True, **options),
    "items": lp.plot_items,
    "persons": lp.plot_persons,
    "distances": lp.plot_distances,
    "curves": lambda fit, **options: lp.plot_curves(fit, items=["B1", "B3"], **options),
    "q3": lambda fit, **options: lp.plot_q3(lp.q3(fit, draws=20), **options),
    "gof": lambda fit, **options: lp.plot_gof(lp.gof(fit, draws=20), **options),
    "tetrachoric": lambda fit, **options: lp.plot_tetrachoric(clustered_data(), **options),
}


def shown_text(figure):
    figure.draw_without_rendering()
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def test_every_plot_takes_a_size():
    plots = [name for name in lp.__all__ if re.fullmatch(r"plot_(?!.*interactive).*", name)]
    assert len(plots) > 15
    for name in plots:
        assert {"size", "titles", "notes"} <= set(inspect.signature(getattr(lp, name)).parameters)


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_is_legible_in_a_column(clustered, name):
    figure = FIGURES[name](clustered, size=3.5)
    assert figure.get_figwidth() == 3.5 and figure.get_figheight() < 9
    assert min(text.get_fontsize() for text in shown_text(figure)) >= 6
    drawn = figure.get_tightbbox()
    assert drawn.x0 > -0.03 and drawn.x1 < 3.53


def test_titles_and_notes_can_be_left_off(clustered):
    def words(**options):
        return " ".join(
            text.get_text() for text in shown_text(FIGURES["map"](clustered, **options))
        )

    assert "gamma =" in words(notes=False) and "Ellipses" not in words(notes=False)
    assert "gamma =" not in words(titles=False) and "Ellipses" in words(titles=False)
    assert tuple(lp.plot_items(clustered, size=(4, 6)).get_size_inches()) == (4, 6)


@pytest.mark.parametrize("size", [0, -3, 350, "wide", (3, 4, 5), np.nan])
def test_a_size_is_in_inches(clustered, size):
    with pytest.raises(ValueError, match="in inches"):
        lp.plot_items(clustered, size=size)


def estimates(*rows):
    return pd.DataFrame(rows, columns=["effect", "effect_lower", "effect_upper"])


def test_digits_show_each_interval():
    table = estimates((0.5123, 0.21, 0.8), (-0.001, -0.3, 0.3), (0.00042, 0.0002, 0.0007))
    assert lp.paper_table(table)["effect"].str.replace("\N{MINUS SIGN}", "-").tolist() == [
        "0.51 [0.21, 0.80]",
        "0.00 [-0.30, 0.30]",
        "0.0004 [0.0002, 0.0007]",
    ]
    assert (
        lp.paper_table(estimates((1512.3, 1400.2, 1630.9)))["effect"][0] == "1,512 [1,400, 1,631]"
    )
    assert lp.paper_table(table, digits=1)["effect"][0] == "0.5 [0.2, 0.8]"
    assert lp.paper_table(pd.DataFrame({"p": [0.0001, 0.04]}))["p"].tolist() == ["< 0.001", "0.040"]


def test_twin_and_empty_columns_go(classical):
    table = lp.item_table(classical).assign(again=lambda t: t["mean"], nothing=np.nan)
    text = lp.paper_table(table)
    assert "difficulty" in text and not {"again", "nothing", "difficulty lower"} & set(text)
    assert not text.T.duplicated().any()
    with pytest.raises(ValueError, match=r"dificulty.*difficulty"):
        lp.paper_table(table, ["dificulty"])
    with pytest.raises(TypeError, match=r"\.item_means"):
        lp.paper_table(lp.gof(classical, draws=20))


def test_names_stay_text_in_latex_and_word(tmp_path):
    names = [r"\input{x} & 5%", "[a]_$b$", "<w:p>\x07é"]
    table = estimates(*[(1, 0.5, 1.5)] * 3).set_axis(names)
    latex = lp.to_latex(table, caption="50% & more")
    assert r"\textbackslash{}input\{x\} \& 5\% & 1.00 [0.50, 1.50] \\" in latex
    assert r"{}[a]\_\$b\$" in latex and r"\caption{50\% \& more}" in latex
    (written,) = docx.Document(lp.to_word(table, tmp_path / "table.docx")).tables
    assert [row.cells[0].text for row in written.rows[1:]] == [*names[:2], "<w:p> é"]
    assert written.rows[1].cells[1].text == "1.00 [0.50, 1.50]"


def test_a_table_tells_the_level_of_its_intervals(clustered, tmp_path):
    items = lp.item_table(clustered, ci_prob=0.975)
    assert r"97.5\% intervals" in lp.to_latex(items.head(3), ["easiness"])
    assert "intervals" not in lp.to_latex(items, ["n"])
    contrasts = lp.contrast_groups(clustered, np.arange(400) < 150).contrasts
    (note,) = docx.Document(lp.to_word(contrasts, tmp_path / "t.docx")).paragraphs
    assert note.text == "Brackets hold 90% intervals."
    two_levels = pd.concat([items, lp.item_table(clustered)])
    copied = items.assign(**estimates((1.0, 0.5, 1.5)).iloc[0])
    assert "intervals" not in lp.to_latex(two_levels) + lp.to_latex(copied)
    assert r"97.5\% intervals" in lp.to_latex(lp.paper_table(items))


def test_a_verdict_stays_in_a_table_when_it_is_always_no():
    table = pd.DataFrame({"flagged": [False, False], "clear": pd.array([True, None], "boolean")})
    assert lp.paper_table(table).to_dict("list") == {"flagged": ["no", "no"], "clear": ["yes", ""]}


def test_word_gives_an_interval_room_and_turns_the_page_for_many(tmp_path):
    table = estimates((-10.5, -11.25, -9.75))
    many = pd.concat([(table + k).add_prefix("abcdef"[k]) for k in range(6)], axis=1)
    narrow, wide = (docx.Document(lp.to_word(x, tmp_path / "t.docx")) for x in (table, many))
    name, interval = narrow.tables[0].columns
    assert interval.width.pt > max(100, 2 * name.width.pt)
    pages = [document.sections[0] for document in (narrow, wide)]
    assert [page.page_width > page.page_height for page in pages] == [False, True]


@pytest.mark.parametrize("result", [lp.summary, lp.diagnose, lp.cluster_items])
def test_results_show_as_html_with_names_as_text(clustered, result):
    found = result(clustered)
    page = found._repr_html_()
    assert set(re.findall(r"<(\w+)", page)) <= {
        "div",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert repr(found).split()[0] in page
    assert not any(name in page for name in AWKWARD.values() if "<" in name)
