"""A panel of small maps, one for each table of a survey."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lsirm_pymc.plots.labels import short
from lsirm_pymc.plots.style import MAIN, MARKERS, canvas, categories, styled

PER_PAGE = 20
_COLUMNS = 4
_MOST_NAMED = 8


@styled
def plot_panel(rows: pd.DataFrame, items: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw each table's items at gamma times their position, by group or else in their order."""
    columns = min(_COLUMNS, len(items))
    count = -(-len(items) // columns)
    figure = canvas(max(3.4 * columns, 6.5), 3.5 * count + 0.5)
    for k, (name, table) in enumerate(items.items()):
        row = rows.loc[name]
        ax = figure.add_subplot(count, columns, k + 1, aspect="equal")
        placed = table.dropna(subset="w1")
        placed = pd.DataFrame({"x": placed["w1"], "y": placed.get("w2", 0.0)}) * row["gamma"]
        if "group" in table:
            groups = categories(placed.assign(color=table["group"]), MAIN)
            for label, members, color, marker in groups:
                ax.scatter(
                    members["x"],
                    members["y"],
                    s=22,
                    color=color,
                    marker=MARKERS[marker],
                    label=f" {short(label)}",
                )
            if len(groups) <= _MOST_NAMED:
                ax.legend(fontsize=6, handletextpad=0, labelspacing=0.2, borderaxespad=0)
        else:
            ax.scatter(
                placed["x"], placed["y"], s=22, c=table["order"][placed.index], cmap="viridis"
            )
        # A weak map keeps a frame of two logits, so that it looks as small as it is.
        half = max(2.0, 1.15 * np.abs(placed.to_numpy()).max())
        text = [
            f"gamma {row['gamma']:.2f}",
            row["verdict"],
            "" if row["converged"] else "not converged",
        ]
        ax.set(xlim=(-half, half), ylim=(-half, half))
        ax.set_title(f"{short(name)}\n{', '.join(filter(None, text))}", fontsize=9)
    figure.supxlabel(
        "Items at gamma times their position (logits).\n"
        "Without groups, colour runs from the first item (dark) to the last (light).",
        fontsize=9,
    )
    return figure
