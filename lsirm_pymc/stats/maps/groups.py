"""`contrast_groups`: do groups of persons lie in different places on the map?"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Unpack

import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Array, Attribute
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.inference.options import TimedFitOptions
from lsirm_pymc.results.intervals import CI_PROB, interval, noting_ci_prob
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.maps.displacement import displacement
from lsirm_pymc.stats.maps.group_means import group_means

_MOST_GROUPS = 30


@dataclass(frozen=True, repr=False, eq=False)
class GroupContrast(Printed):
    """Mean positions of groups of persons.

    Attributes
    ----------
    positions : DataFrame
        Each group's size and mean position, with intervals.
    contrasts : DataFrame
        For each two groups, the ``shift`` between their means (gamma times distance) with its
        interval, and the ``probability`` of the largest credible region that excludes no shift.
    """

    positions: pd.DataFrame
    contrasts: pd.DataFrame

    def blocks(self) -> Sequence[Block]:
        return [self.positions.round(2), self.contrasts.round(2)]


@noting_ci_prob
def contrast_groups(
    idata: xr.DataTree,
    by: Attribute,
    *,
    ci_prob: float = CI_PROB,
    mode: int = 0,
    **sampling: Unpack[TimedFitOptions],
) -> GroupContrast:
    """Contrast the mean positions of groups of persons within one fit.

    Each group gets its own mean of traits and position in the persons' prior. That latent
    regression is computed from the fit's draws, in a normal approximation. It undoes the pull of
    the common prior, and counts the sampling of persons, so it speaks of the groups' populations.
    If the groups answered different items, whose easiness would take up a part of their difference,
    the model is fitted again with those means. A fit with ``groups=`` has them already.

    Parameters
    ----------
    idata : DataTree
    by : str or Series
        A column of `person_info`, or each person's group.
    ci_prob, mode
        As for `item_table`.
    **sampling
        Passed to `fit`, if there is a refit.

    Returns
    -------
    GroupContrast
    """
    fit = ItemFit.of_map(idata, mode).exact("contrast_groups")
    if fit.form.waves:
        raise ValueError(
            "A respondent's waves are not independent, as contrast_groups would take them. Fit the "
            "model with groups=, and use group_differences or change."
        )
    is_modelled = isinstance(by, str) and by == fit.form.groups
    if fit.form.has_population and not is_modelled:
        raise ValueError(
            "The persons of this fit already have means of their own. To contrast other groups, "
            "fit it with those in groups= or in position_formula=."
        )
    labels = fit.column("person", by).iloc[fit.placed_persons]
    members = labels.groupby(labels, observed=True).indices
    if not 2 <= len(members) <= min(_MOST_GROUPS, labels.count() // 2):
        raise ValueError(
            f"by= makes {len(members)} groups of {labels.count()} persons; give from 2 to "
            f"{_MOST_GROUPS}, with several persons in each."
        )
    if is_modelled:
        gamma = fit["gamma"]
        own = fit.design.structure.classes[0][fit.placed_persons]
        means = {
            name: fit["population_position"][:, own[rows[0]]] for name, rows in members.items()
        }
    else:
        gamma, means = group_means(fit, members, sampling)
    positions: dict[Hashable, dict[str, Array | int]] = {
        name: {"n": len(rows)} for name, rows in members.items()
    }
    for name, mean in means.items():
        for k, axis in enumerate(mean.T):
            positions[name] |= interval(axis, f"z{k + 1}", ci_prob)
    contrasts = {
        (a, b): displacement(gamma[:, None] * (means[b] - means[a]), ci_prob)
        for a, b in combinations(means, 2)
    }
    return GroupContrast(
        pd.DataFrame.from_dict(positions, "index").rename_axis("group"),
        pd.DataFrame.from_dict(contrasts, "index").rename_axis(["group_a", "group_b"]),
    )
