"""Tables in LaTeX and in Word."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array, FilePath
from lsirm_pymc.reports.paper import MINUS, paper_table
from lsirm_pymc.reports.writing import write_whole

_UPRIGHT = 432  # points between the margins of a page
_SIDEWAYS = 612
_UNPRINTABLE = re.compile(r"[\x00-\x1f]")
_LATEX = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        MINUS: "$-$",
    }
)


def _grid(table: pd.DataFrame) -> list[list[str]]:
    """Give the header and the rows, with the index in front."""
    header = [str(name or "").replace("_", " ") for name in table.index.names] + list(table.columns)
    rows = np.hstack([table.index.to_frame().to_numpy(object), table.to_numpy(object)])
    return [[_UNPRINTABLE.sub(" ", str(cell)) for cell in row] for row in (header, *rows)]


def _latex_row(cells: list[str]) -> str:
    row = " & ".join(cell.translate(_LATEX) for cell in cells)
    # A first bracket or star would be read as an option of the line break before it.
    return ("{}" if row.lstrip().startswith(("[", "*")) else "") + row + r" \\"


def to_latex(
    table: pd.DataFrame,
    columns: Sequence[str] | None = None,
    *,
    digits: int | None = None,
    caption: str | None = None,
) -> str:
    """Write a table as LaTeX, for the package booktabs.

    Parameters
    ----------
    table, columns, digits
        As for `paper_table`.
    caption : str, optional
        Plain text. With it, the result is a floating table.

    Returns
    -------
    str

    Examples
    --------
    >>> print(lp.to_latex(lp.effect_table(idata), caption="Effects"))
    """
    text = paper_table(table, columns, digits=digits)
    header, *rows = map(_latex_row, _grid(text))
    layout = "l" * text.index.nlevels + "r" * text.shape[1]
    lines = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", header, r"\midrule", *rows]
    lines.append(r"\bottomrule")
    if note := text.attrs.get("intervals"):
        small = rf"\footnotesize {note.translate(_LATEX)}"
        lines.append(rf"\multicolumn{{{len(layout)}}}{{l}}{{{small}}} \\")
    lines.append(r"\end{tabular}")
    if caption is not None:
        head = [r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(_LATEX)}}}"]
        lines = [*head, *lines, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _widths(grid: list[list[str]]) -> Array:
    """Give each column the points for its longest cell, or for the longest word of its header."""
    columns = zip(*grid, strict=True)
    letters = [max(map(len, [*cells, *header.split()]), default=0) for header, *cells in columns]
    return 12 + 5.0 * np.array(letters)


def to_word(
    table: pd.DataFrame,
    path: FilePath,
    columns: Sequence[str] | None = None,
    *,
    digits: int | None = None,
    caption: str | None = None,
) -> Path:
    """Write a table as a Word file. That takes the extra ``word``.

    Parameters
    ----------
    table, columns, digits
        As for `paper_table`.
    path : path
    caption : str, optional

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> lp.to_word(lp.effect_table(idata), "effects.docx", caption="Table 1. Effects")
    """
    try:
        import docx
        from docx.enum.section import WD_ORIENT
        from docx.enum.text import WD_ALIGN_PARAGRAPH
        from docx.shared import Pt
    except ImportError as error:
        raise ImportError(
            'Word files need python-docx. In the folder of lsirm_pymc, run pip install ".[word]".'
        ) from error
    text = paper_table(table, columns, digits=digits)
    grid = _grid(text)
    document = docx.Document()
    if caption is not None:
        document.add_paragraph(_UNPRINTABLE.sub(" ", caption))
    written = document.add_table(0, len(grid[0]), style="Light Shading")
    widths = _widths(grid)
    page = document.sections[0]
    if widths.sum() > _UPRIGHT:
        widths *= min(1, _SIDEWAYS / widths.sum())
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    for column, width in zip(written.columns, widths, strict=True):
        column.width = Pt(width)
    for row in grid:
        for number, (cell, content) in enumerate(zip(written.add_row().cells, row, strict=True)):
            cell.width = Pt(widths[number])
            paragraph = cell.paragraphs[0]
            paragraph.add_run(content).font.size = Pt(9)
            if number >= text.index.nlevels:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    if note := text.attrs.get("intervals"):
        document.add_paragraph().add_run(note).font.size = Pt(9)
    contents = io.BytesIO()
    document.save(contents)
    write_whole(Path(path), contents.getvalue())
    return Path(path)
