"""`plot_change`: each group's ability over the waves, and its path across the map."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsirm_pymc.models.formula.population import FEWEST_POOLED
from lsirm_pymc.plots.groups import CLEAR, draw_groups, group_colors, group_label, group_marker
from lsirm_pymc.plots.labels import short
from lsirm_pymc.plots.map_marks import draw_panel
from lsirm_pymc.plots.maps import finish_maps
from lsirm_pymc.plots.sheet import Sheet, Size
from lsirm_pymc.plots.style import styled
from lsirm_pymc.results.intervals import CI_PROB
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.groups.change import change
from lsirm_pymc.stats.maps.coordinates import maps


def _abilities(ax: Axes, table: pd.DataFrame, waves: pd.Index, noun: str, in_legend: bool) -> None:
    """Draw a few groups with their intervals, or many behind everyone."""
    everyone, *groups = table["group"].unique()
    colors = group_colors(pd.Index(groups or [everyone]))
    if len(groups) >= FEWEST_POOLED:
        for name, color in colors.items():
            rows = table[table["group"] == name]
            ax.plot(
                waves.get_indexer(rows["wave"]), rows["ability"], color=color, alpha=0.3, lw=0.8
            )
        colors = {everyone: "black"}
    for k, (name, color) in enumerate(colors.items()):
        rows = table[table["group"] == name]
        at = waves.get_indexer(rows["wave"]) + 0.04 * (k - (len(colors) - 1) / 2)
        label = group_label(noun, name) if in_legend and len(colors) > 1 else None
        ax.plot(
            at,
            rows["ability"],
            color=color,
            marker=group_marker(k, len(colors)),
            markersize=5,
            label=label,
        )
        ax.vlines(at, rows["ability_lower"], rows["ability_upper"], color=color, linewidth=1.2)
    ax.set_xticks(np.arange(len(waves)), list(map(short, waves)))
    ax.set_xlim(-0.4, len(waves) - 0.6)


def _about_moves(groups: pd.DataFrame) -> str:
    """Say how many of the moves that are drawn are more than chance."""
    probabilities = groups["shift_probability"].dropna()
    clear = (probabilities > CLEAR).sum()
    return (
        f"Of {len(probabilities)} moves on the map, {clear or 'none'} "
        f"{'is' if clear < 2 else 'are'} clear at {CLEAR:.0%}."
    )


def _panels(sheet: Sheet, n_traits: int, has_map: bool) -> tuple[list[Axes], list[Axes]]:
    """Make a panel for each trait and two for any map: side by side, or below each other."""
    if not has_map:
        figure = sheet.open(6.5, max(4.2, 1.8 * n_traits))
        return list(figure.subplots(n_traits, squeeze=False).ravel()), []
    if sheet.is_narrow:
        heights = [2.4] * n_traits + [3.0, 4.4]
        figure = sheet.open(1, sum(heights), keeps_height=True)
        *of_traits, close_up, whole = figure.subplots(len(heights), height_ratios=heights)
        return of_traits, [close_up, whole]
    figure = sheet.open(15, max(5.2, 1.8 * n_traits))
    grid = figure.add_gridspec(n_traits, 3, width_ratios=[1, 1.2, 1.6])
    of_traits = [figure.add_subplot(grid[k, 0]) for k in range(n_traits)]
    return of_traits, [figure.add_subplot(grid[:, k]) for k in (1, 2)]


@styled
def plot_change(
    idata: xr.DataTree,
    *,
    paths: bool = True,
    ci_prob: float = CI_PROB,
    mode: int = 0,
    size: Size = None,
    titles: bool = True,
    notes: bool = True,
) -> Figure:
    """Draw each group's mean ability by wave, and its path on any map.

    One panel has the paths with their credible regions, and one has them among the items. A move
    that is not clear at 95% is dotted.

    Parameters
    ----------
    idata : DataTree
        A fit to data that were read with ``wave=``.
    paths : bool
        False leaves out the map, and draws the abilities alone.
    ci_prob, mode
        As for `item_table`.
    size, titles, notes
        As for `plot_map`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    sheet = Sheet(size, titles, notes)
    fit = ItemFit(idata, mode)
    if not fit.form.waves:
        raise ValueError("This fit has no waves. To draw its groups, use plot_map.")
    table = change(idata, ci_prob=ci_prob, mode=mode).waves
    rows = pd.DataFrame({"trait": "", "group": ""} | dict(table.reset_index().items()))
    traits = rows["trait"].unique()
    with_map = paths and fit.has_map
    of_traits, of_map = _panels(sheet, len(traits), with_map)
    for ax, trait in zip(of_traits, traits, strict=True):
        of_trait = rows[rows["trait"] == trait]
        _abilities(ax, of_trait, fit.data.waves, fit.form.groups or "", not with_map)
        ax.set_ylabel(f"Mean ability in {short(trait)}" if trait else "Mean ability")
    note = f"Bars hold {ci_prob:.0%} of the posterior."
    if rows["group"].nunique() > FEWEST_POOLED:
        note += " Black is everyone, and each thin line a group."
    ax.set_xlabel("Wave")
    sheet.note(ax, note)

    if not with_map:
        sheet.legend()
        return sheet.finish(table=table)
    (one,) = maps(idata, ci_prob=ci_prob, mode=mode)
    close_up, whole = of_map
    sheet.title(close_up, "Paths of the mean positions")
    draw_groups(close_up, one)
    close_up.set_aspect("auto" if one.is_strip else "equal", "datalim")
    close_up.set_xlabel("Axis 1")
    sheet.note(close_up, f"Regions hold {ci_prob:.0%} of the draws.", _about_moves(one.groups))
    if one.is_strip:
        close_up.set_yticks([])
    else:
        close_up.set_ylabel("Axis 2")
    whole.locator_params(nbins=5)
    colors = draw_panel(whole, one, "none", regions=False, group_regions=False)
    return finish_maps(sheet, [whole], [one], [colors], labels=None, notes=[])
