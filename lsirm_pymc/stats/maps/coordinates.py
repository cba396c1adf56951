"""A fit's map as tables, ready to be drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Array, Attribute
from lsirm_pymc.core.procrustes import best_rotation
from lsirm_pymc.data.marks import with_marks
from lsirm_pymc.results.fit import Fit, GroupPoints, Points, Side
from lsirm_pymc.results.intervals import CI_PROB
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.results.posterior import Posterior
from lsirm_pymc.stats.compare.evidence import evidence
from lsirm_pymc.stats.maps.displacement import displacement
from lsirm_pymc.stats.maps.rotation import rotation_matrix

type Fits = xr.DataTree | Mapping[str, xr.DataTree] | Sequence[xr.DataTree]


@dataclass(frozen=True, eq=False)
class MapCoordinates:
    """One map, on one or two of its axes.

    Attributes
    ----------
    items, persons : DataFrame
        The posterior mean ``x`` and ``y``, and a ``color`` value if one was asked for. The leading
        side also has the ``width``, ``height`` and ``angle`` of an ellipse that holds `ci_prob` of
        its draws. On one axis, ``y`` is 0, or random if there are lines to show.
    lead : {"item", "person"}
        The side that the map is about: the items, or in a network of persons the persons.
    lines : DataFrame
        Ties or edges, between the leading points at the positions ``a`` and ``b``.
    axis_names : tuple of str
        Empty if places mean nothing.
    matrix : ndarray
        What the fit's positions were multiplied by.
    share : float
        How much of the squared distances between the leading points these axes show.
    groups : DataFrame
        For each ``group`` and ``wave``, the mean position, its ellipse, and the
        ``shift_probability`` of the move from the wave before; empty if there are none.
    layer : str
        The wave or kind of tie, if a network has several.
    """

    title: str
    axes: tuple[int, ...]
    items: pd.DataFrame
    persons: pd.DataFrame
    captions: tuple[str, ...]
    ci_prob: float
    matrix: Array
    share: float
    lead: Side
    lines: pd.DataFrame
    axis_names: tuple[str, ...]
    item_noun: str
    groups: pd.DataFrame
    layer: str

    @property
    def leading(self) -> pd.DataFrame:
        """The table of the leading side."""
        return self.items if self.lead == "item" else self.persons

    @property
    def is_strip(self) -> bool:
        """Whether all points lie on one line."""
        return len(self.axis_names) == 1


def _regions(draws: Array, ci_prob: float) -> dict[str, Array]:
    centred = draws - draws.mean(axis=0)
    variances, directions = np.linalg.eigh(np.einsum("sia,sib->iab", centred, centred) / len(draws))
    spread = np.sqrt(np.maximum(variances, 1e-18))
    radii = np.linalg.norm(np.einsum("sia,iab->sib", centred, directions) / spread, axis=-1)
    size = 2 * spread * np.quantile(radii, ci_prob, axis=0)[:, None]
    angle = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1]))
    return {"width": size[:, 1], "height": size[:, 0], "angle": angle}


def _name_of(fit: Fit) -> str:
    form = fit.description.items
    return "Response times" if form and form.is_of_times else fit.description.name


def _captions(fit: Fit, points: Points, rotation: str | None) -> list[str]:
    captions = ["Simulated data."] if fit.simulated else []
    captions += fit.marks
    if fit.description.pseudo:
        captions.append("A pseudo-likelihood.")
    if "evidence" in fit.idata.children:
        found = evidence(fit.idata)
        verdicts = found.on_map(fit.description.items)
        captions += [one.headline for one in verdicts if one.verdict != "needed"]
        if any(one.verdict != "needed" for one in verdicts):
            captions.append("The map is drawn on the assumption that there is one.")
    captions += fit.about_modes + points.captions
    if rotation == "oblimin":
        captions.append("Oblimin rotation is oblique: it distorts distances.")
    elif rotation == "varimax":
        captions.append("Varimax rotation.")
    return captions


def shown_axes(axes: Sequence[int] | None, ndim: int) -> tuple[int, ...]:
    """Check the axes to show, or choose the first two."""
    chosen = tuple(range(1, min(ndim, 2) + 1) if axes is None else axes)
    if not 0 < len(set(chosen)) == len(chosen) <= 2 or not set(chosen) <= set(range(1, ndim + 1)):
        raise ValueError(f"axes={axes!r} must be one or two different axes, numbered 1 to {ndim}.")
    return chosen


def _colors(
    fit: Fit, lead: Side, color: Attribute | None, person_color: Attribute | None
) -> dict[Side, pd.Series]:
    """Look up the colours. `color` is for the leading side, unless only the other has it."""
    side = lead
    other: Side = "person" if lead == "item" else "item"
    if (
        isinstance(color, str)
        and color not in fit.attributes(lead)
        and color in fit.attributes(other)
    ):
        side = other
    colors: dict[Side, pd.Series] = {}
    if (found := fit.default_colors()) is not None:
        colors[lead] = found
    if person_color is not None:
        colors["person"] = fit.column("person", person_color)
    if color is not None:
        colors[side] = fit.column(side, color)
    return colors


def _towards(means: pd.DataFrame, reference: pd.DataFrame) -> Array:
    in_both = means.index.intersection(reference.index)
    if len(in_both) < 2:
        raise ValueError(
            "The fits share fewer than two points, so they have no common orientation."
        )
    wanted = reference.reindex(index=in_both, columns=range(means.shape[1]), fill_value=0.0)
    return best_rotation(means.loc[in_both].to_numpy().T @ (wanted - wanted.mean()).to_numpy())


def _orientation(
    means: pd.DataFrame, reference: pd.DataFrame | None, rotation: str | None
) -> Array:
    """Find the matrix that gives the `rotation` asked for, and follows an earlier map."""
    if reference is None:
        return (
            np.eye(means.shape[1])
            if rotation is None
            else rotation_matrix(means.to_numpy(), rotation)
        )
    if rotation != "oblimin":
        return _towards(means, reference)
    oblique = rotation_matrix(means.to_numpy(), rotation)
    return oblique @ _towards(means @ oblique, reference)


def _in_plane(points: Points, side: Side, plane: Array, ci_prob: float) -> pd.DataFrame:
    draws = points.draws[side]
    table = pd.DataFrame(draws.mean(axis=0) @ plane, points.names[side], ["x", "y"])
    if side == points.lead:
        return table.assign(**_regions(draws @ plane, ci_prob))
    return table


def _groups_in_plane(groups: GroupPoints | None, plane: Array, ci_prob: float) -> pd.DataFrame:
    if groups is None:
        return pd.DataFrame()
    draws = groups.draws @ plane
    x, y = draws.mean(axis=0).T
    table = groups.names.assign(x=x, y=y, **_regions(draws, ci_prob))
    table["shift_probability"] = np.nan
    for rows in table.groupby("group").indices.values():
        for before, after in pairwise(rows):
            move = groups.draws[:, after] - groups.draws[:, before]
            table.loc[after, "shift_probability"] = displacement(move, ci_prob)["probability"]
    table.attrs["noun"] = groups.noun
    return table


def _map_of(
    fit: Fit, points: Points, name: str, matrix: Array, axes: Sequence[int] | None, ci_prob: float
) -> MapCoordinates:
    """Project one mode's points, without colours or the fit's captions."""
    ndim = len(matrix)
    shown = shown_axes(axes, ndim)
    columns = np.subtract(shown, 1)
    plane = np.zeros((ndim, 2))
    plane[:, : len(shown)] = matrix[:, columns]
    items = _in_plane(points, "item", plane, ci_prob)
    persons = _in_plane(points, "person", plane, ci_prob)
    axis_names = [points.axes[k] for k in columns] if points.axes else []
    if len(shown) == 1 and (points.lead == "person" or not points.axes):
        # A network's points are spread out, so that they and their ties show.
        rng = np.random.default_rng(0)
        for table in (persons, items):
            table["y"] = rng.uniform(-1, 1, len(table)) * table["x"].std(ddof=0)
        axis_names = [*axis_names, "at random"] if axis_names else []

    spreads = (points.draws[points.lead].mean(axis=0) @ matrix).var(axis=0)
    share = float(spreads[columns].sum() / spreads.sum())
    captions = []
    if len(shown) < ndim:
        captions.append(
            f"The map has {ndim} axes, and this view shows {share:.0%} of the squared distances "
            f"between {points.lead}s."
        )
    title = [
        name or _name_of(fit),
        points.subtitle,
        fit.mode_name if fit.n_modes > 1 else "",
    ]
    return MapCoordinates(
        ", ".join(filter(None, title)),
        shown,
        with_marks(items, points.reversed_items),
        persons,
        tuple(captions),
        ci_prob,
        matrix,
        share,
        points.lead,
        points.lines,
        tuple(axis_names),
        points.item_noun,
        _groups_in_plane(points.groups, plane, ci_prob),
        points.layer,
    )


def _by_name(fits: Fits) -> Mapping[str, xr.DataTree]:
    if isinstance(fits, list | tuple):
        return {f"Fit {k + 1}": idata for k, idata in enumerate(fits)}
    return fits if isinstance(fits, dict) else {"": cast(xr.DataTree, fits)}


def maps(
    fits: Fits,
    *,
    color: Attribute | None = None,
    person_color: Attribute | None = None,
    axes: Sequence[int] | None = None,
    rotation: str | None = None,
    ci_prob: float = CI_PROB,
    mode: int | None = None,
) -> list[MapCoordinates]:
    """Compute what `plot_map` draws: a map for each fit, mode and layer, all turned alike.

    Parameters
    ----------
    fits, color, person_color, axes, rotation, ci_prob, mode
        As for `plot_map`.

    Returns
    -------
    list of MapCoordinates
    """
    result = []
    references: dict[Side, pd.DataFrame] = {}
    for name, idata in _by_name(fits).items():
        for number in Posterior(idata).modes_to_draw if mode is None else [mode]:
            fit = open_fit(idata, number, slab=True).warn_if_unconverged()
            panels = fit.panels()
            points = panels[0]
            lead = points.lead
            means = pd.DataFrame(points.draws[lead].mean(axis=0), points.names[lead])
            matrix = np.eye(means.shape[1])
            if points.turnable:
                matrix = _orientation(means, references.get(lead), rotation)
                references.setdefault(lead, means @ matrix)
            elif rotation is not None:
                raise ValueError(
                    f"The axes of {fit.description.name} cannot be rotated. Leave out rotation=."
                )

            colors = _colors(fit, lead, color, person_color)
            for points in panels:
                one = _map_of(fit, points, str(name), matrix, axes, ci_prob)
                for side, values in colors.items():
                    table = one.items if side == "item" else one.persons
                    table["color"] = values
                    table.attrs["color"] = str(values.name or "")
                captions = *_captions(fit, points, rotation), *one.captions
                result.append(replace(one, captions=captions))
    return result
