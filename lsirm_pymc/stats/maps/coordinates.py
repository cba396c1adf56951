"""The interaction map as tables, ready to be drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.data.marks import MARK, reversed_items, with_marks
from lsirm_pymc.models.procrustes import best_rotation
from lsirm_pymc.results.posterior import CI_PROB, Fit
from lsirm_pymc.stats.compare.evidence import evidence
from lsirm_pymc.stats.maps.rotation import rotation_matrix

type Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Map:
    """One map, on one or two of its axes.

    Attributes
    ----------
    items, persons : DataFrame
        The posterior mean ``x`` and ``y``, and a ``color`` value if one was asked for. Items also
        have the ``width``, ``height`` and ``angle`` of an ellipse that holds `ci_prob` of their
        draws. On one axis, ``y`` is 0.
    matrix : ndarray
        What the fit's positions were multiplied by.
    share : float
        How much of the squared distances between the items these axes show.
    """

    title: str
    axes: tuple[int, ...]
    items: pd.DataFrame
    persons: pd.DataFrame
    captions: tuple[str, ...]
    ci_prob: float
    matrix: Array
    share: float


def _regions(draws: Array, ci_prob: float) -> dict[str, Array]:
    centred = draws - draws.mean(axis=0)
    variances, directions = np.linalg.eigh(np.einsum("sia,sib->iab", centred, centred) / len(draws))
    spread = np.sqrt(np.maximum(variances, 1e-18))
    radii = np.linalg.norm(np.einsum("sia,iab->sib", centred, directions) / spread, axis=-1)
    size = 2 * spread * np.quantile(radii, ci_prob, axis=0)[:, None]
    angle = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1]))
    return {"width": size[:, 1], "height": size[:, 0], "angle": angle}


def _captions(fit: Fit, rotation: str | None) -> tuple[str, ...]:
    captions = ["Simulated data."] * fit.data.simulated + fit.marks
    captions += [
        "Persons do well on items that lie in their direction."
    ] * fit.design.structure.inner
    if "evidence" in fit.idata.children:
        found = evidence(fit.idata)
        captions += [found.headline] * (found.verdict != "needed")
        captions += ["Drawn from the slab side of the posterior."]
    captions += fit.about_modes
    if reversed_items(fit.data):
        captions.append(f"Persons near an item marked{MARK} give it low answers.")
    if any("disconnected" in note for note in fit.data.notes):
        captions.append("Some groups share no item; distances between them mean nothing.")
    if rotation == "oblimin":
        captions.append("Oblimin rotation is oblique: it distorts distances.")
    return tuple(captions + ["Varimax rotation."] * (rotation == "varimax"))


def shown_axes(axes: Sequence[int] | None, ndim: int) -> tuple[int, ...]:
    """Check the axes to show, or choose the first two."""
    chosen = tuple(range(1, min(ndim, 2) + 1) if axes is None else axes)
    if not 0 < len(set(chosen)) == len(chosen) <= 2 or not set(chosen) <= set(range(1, ndim + 1)):
        raise ValueError(f"axes={axes!r} must be one or two different axes, numbered 1 to {ndim}.")
    return chosen


def _colors(fit: Fit, color: Any, person_color: Any) -> tuple[Any, Any]:
    """Resolve colours; a `color` that names a column of persons alone is taken for them."""
    if isinstance(color, str) and color not in fit.data.item_info and color in fit.data.person_info:
        color, person_color = None, color
    pairs = ("item", color), ("person", person_color)
    items, persons = (None if given is None else fit.column(kind, given) for kind, given in pairs)
    return items, persons


def _towards(means: pd.DataFrame, reference: pd.DataFrame) -> Array:
    shared = means.index.intersection(reference.index)
    if len(shared) < 2:
        raise ValueError("The fits share fewer than two items, so they have no common orientation.")
    ndim = means.shape[1]
    wanted = reference.reindex(index=shared, columns=range(ndim), fill_value=0.0)
    return best_rotation(means.loc[shared].to_numpy().T @ (wanted - wanted.mean()).to_numpy())


def maps(
    fits: xr.DataTree | Mapping[str, xr.DataTree] | Sequence[xr.DataTree],
    *,
    color: Any = None,
    person_color: Any = None,
    axes: Sequence[int] | None = None,
    rotation: str | None = None,
    ci_prob: float = CI_PROB,
    mode: int | None = None,
) -> list[Map]:
    """Compute what `plot_map` draws: one `Map` for each fit and mode, in a common orientation.

    Parameters
    ----------
    fits, color, person_color, axes, rotation, ci_prob, mode
        As for `plot_map`.

    Returns
    -------
    list of Map
    """
    if isinstance(fits, list | tuple):
        fits = {f"Fit {k + 1}": idata for k, idata in enumerate(fits)}
    named: Any = fits if isinstance(fits, dict) else {"": fits}
    result = []
    reference = None
    for name, idata in named.items():
        for number in Fit.of_map(idata).modes_to_draw if mode is None else [mode]:
            fit = Fit.of_map(idata, number).heeded()
            w = fit["w"][:, fit.placed_items]
            items = fit.data.items[fit.placed_items]
            means = pd.DataFrame(w.mean(axis=0), items)
            matrix = np.eye(w.shape[2])
            if reference is not None:
                matrix = _towards(means, reference)
            if rotation is not None and (reference is None or rotation == "oblimin"):
                matrix = rotation_matrix(means.to_numpy(), rotation)
                matrix = (
                    matrix if reference is None else matrix @ _towards(means @ matrix, reference)
                )
            reference = means @ matrix if reference is None else reference

            shown = shown_axes(axes, w.shape[2])
            plane = np.zeros((w.shape[2], 2))
            plane[:, : len(shown)] = matrix[:, np.subtract(shown, 1)]
            z = fit.by_chain("z").mean(axis=(0, 1))[fit.placed_persons]
            tables = [
                pd.DataFrame(means.to_numpy() @ plane, items, ["x", "y"]).assign(
                    **_regions(w @ plane, ci_prob)
                ),
                pd.DataFrame(z @ plane, fit.data.persons[fit.placed_persons], ["x", "y"]),
            ]
            tables[0] = with_marks(tables[0], reversed_items(fit.data))
            for table, values in zip(tables, _colors(fit, color, person_color), strict=True):
                if values is not None:
                    table["color"] = values
                    table.attrs["color"] = str(values.name or "")
            title = [str(name) or fit.description.name, f"gamma = {fit['gamma'].mean():.2f}"]
            if fit.n_modes > 1:
                title.append(fit.mode_name)
            captions = _captions(fit, rotation)
            spreads = (means.to_numpy() @ matrix).var(axis=0)
            share = float(spreads[np.subtract(shown, 1)].sum() / spreads.sum())
            if len(shown) < len(spreads):
                captions += (
                    f"The map has {len(spreads)} axes, and this view shows {share:.0%} of the "
                    "squared distances between items.",
                )
            result.append(
                Map(", ".join(title), shown, tables[0], tables[1], captions, ci_prob, matrix, share)
            )
    return result
