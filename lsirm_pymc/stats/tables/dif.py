"""`dif`: differential item functioning between groups of persons."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Labels
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.marks import labelled
from lsirm_pymc.data.responses import AnswerTable, Responses
from lsirm_pymc.data.scoring import as_list, check_names
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.inference.fit import fit
from lsirm_pymc.inference.options import TimedFitOptions
from lsirm_pymc.models.formula.covariates import relevel
from lsirm_pymc.models.registry import Factory, item_model
from lsirm_pymc.results.intervals import interval, level_of, noting_ci_prob
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.tables.slope_dif import fit_alone, log_slopes, slope_ratios

MODERATE = 0.43  # logits; one unit of the delta scale, where ETS's class B begins
_MOST_GROUPS = 12


@dataclass(frozen=True, repr=False, eq=False)
class Dif(Printed):
    """DIF of each group against the `reference` group.

    Attributes
    ----------
    table : DataFrame
        By group and item: the ``shift`` in logits by which the item is easier for that group at
        equal ability, its interval, the ``probability`` that it is positive, and whether it is
        ``flagged``: at least 0.43 in size, with an interval that leaves out 0. With slopes, also
        the ``slope_ratio`` of that group's to the reference's, its interval, and whether it is
        ``slope_flagged``: at least 1.3 either way, with an interval that leaves out 1.
    impact : DataFrame
        By group: the ``difference`` in mean theta from the reference group.
    fit : DataTree
    by : str
        The column that holds the groups.
    """

    table: pd.DataFrame
    impact: pd.DataFrame
    reference: Hashable
    fit: xr.DataTree
    by: str

    def blocks(self) -> Sequence[Block]:
        shown = labelled(self.table)
        marks = shown.filter(["flagged", "slope_flagged"])
        flagged = shown[marks.any(axis=1)] if len(shown) > 5 else shown
        in_slope = f", and {marks['slope_flagged'].sum()} in slope" if marks.shape[1] > 1 else ""
        return [
            f"DIF against {self.by} {self.reference}: {self.table['flagged'].sum()} of "
            f"{len(self.table)} flagged{in_slope}. Intervals are "
            f"{level_of(self.table, 'shift_lower')}.",
            flagged.round(2),
            "Difference in mean theta:",
            self.impact.round(2),
            *self.table.attrs.get("marks", ()),
        ]


def _shared_items(data: Responses, groups: pd.Series) -> np.ndarray:
    """Mark, for each further group, the items that both it and the first group answered."""
    seen = np.zeros((len(groups.cat.categories), len(data.items)), bool)
    group = groups.cat.codes.to_numpy()[data.person]
    has_group = group >= 0
    seen[group[has_group], data.item[has_group]] = True
    return seen[0] & seen[1:] & data.informative


def _check_links(shared: np.ndarray, studied: np.ndarray, groups: pd.Index) -> None:
    for of_group, group in zip(shared, groups[1:], strict=True):
        if of_group.sum() < 2 or (
            studied.any() and not 0 < (of_group & studied).sum() < of_group.sum()
        ):
            raise DataError(
                f"The groups {groups[0]!r} and {group!r} share {of_group.sum()} items, which "
                "leaves no item to study or none as an anchor. Choose another reference=, or "
                "other items=."
            )


@noting_ci_prob
def dif(
    data: AnswerTable,
    by: str,
    items: Labels | None = None,
    *,
    reference: Hashable | None = None,
    model: str = "irt2pl",
    slopes: bool = True,
    ci_prob: float = 0.95,
    options: Mapping[str, object] | None = None,
    **sampling: Unpack[TimedFitOptions],
) -> Dif:
    """Fit a model in which items may be easier, or steeper, for one group than for another.

    Parameters
    ----------
    data : Responses or DataFrame
    by : str
        The column of `person_info` that holds the groups.
    items : list of str, optional
        Test one contrast: a shift that these items share, with the others as anchors. By default
        every item that both groups answered is screened, and the median one is the anchor.
    reference : optional
        The group to compare with; by default the largest.
    model : str
        A key of `zoo`.
    slopes : bool
        Also compare the slopes, if the model has any. That takes a further fit of each group alone.
    ci_prob : float
    options : dict, optional
        Passed to the model's factory, such as ``family`` or ``traits``.
    **sampling
        Passed to `fit`.

    Returns
    -------
    Dif

    Examples
    --------
    >>> data = lp.simulate("irt2pl", n_persons=400, n_items=10, groups=2).data
    >>> lp.dif(data, "group").table.query("flagged")
    """
    data = as_responses(data)
    check_names("by", [by], data.person_info.columns, "columns of person_info")
    sizes = data.person_info[by].astype(object).value_counts()
    if not 2 <= len(sizes) <= _MOST_GROUPS:
        raise DataError(
            f"{by!r} makes {len(sizes)} groups; give from 2 to {_MOST_GROUPS}, or use formula=."
        )
    reference = sizes.index[0] if reference is None else reference
    if reference not in sizes.index:
        raise DataError(f"reference={reference!r} is not one of the groups {listing(sizes.index)}.")
    named = [] if items is None else list(map(str, as_list(items)))
    check_names("items", named, data.items)
    studied = data.items.isin(named)
    if items is not None and (studied.all() or not studied.any()):
        raise DataError("items= must name some of the items, and leave others as anchors.")
    groups = relevel(data.person_info[by].astype(object), reference)
    shared = _shared_items(data, groups)
    _check_links(shared, studied, groups.cat.categories)
    data = replace(
        data,
        person_info=data.person_info.assign(**{by: groups}),
        item_info=data.item_info.assign(studied=studied.astype(int)),
    )
    # With the main effect of `studied`, the group is coded by contrasts in the interaction too.
    formula = f"`{by}` + `{by}`:C(item, contr.sum)" if items is None else f"`{by}` * studied"
    factory: Factory = item_model(model)
    idata = fit(factory(data, formula=formula, **(options or {})), **sampling)

    result = ItemFit(idata).exact("dif")
    effects = result["item_effects"]
    alpha = result["alpha"] if result.form.slopes else np.ones(effects.shape[:2])
    tables = {}
    impact = {}
    for k, group in enumerate(groups.cat.categories[1:]):
        difference = result["effect"][:, 1 + k]
        shift = effects[..., k]
        if items is None:
            anchor = np.median((shift / alpha)[:, shared[k]], axis=1)
            difference = difference + anchor
            shift = shift - alpha * anchor[:, None]
            shift = shift[:, shared[k]]
        else:
            shift = shift[:, [studied.argmax()]]
        names = (
            data.items[shared[k]] if items is None else [listing(data.items[studied & shared[k]])]
        )
        columns = interval(shift, "shift", ci_prob) | {
            "probability": (np.sign(shift).mean(axis=0) + 1) / 2
        }
        tables[group] = pd.DataFrame(columns, names)
        impact[group] = interval(difference, "difference", ci_prob)
    table = pd.concat(tables, names=["group", "item"])
    clear = table["shift_lower"] * table["shift_upper"] > 0
    table["flagged"] = clear & (table["shift"].abs() >= MODERATE)
    marks = result.marks
    if slopes and result.form.slopes:
        rows = (np.flatnonzero(groups == group) for group in groups.cat.categories)
        families = {"family": dict(zip(data.items, result.form.families, strict=True))}
        models = (
            factory(data.of_persons(some), **{**(options or {}), **families}) for some in rows
        )
        alone = [fit_alone(x, partial(fit, **sampling)) for x in models]
        first, *others = map(log_slopes, alone)
        traits = list(map(result.trait_of, range(len(data.items))))
        ratios = [
            slope_ratios(draws - first, traits, of_group, studied, ci_prob)
            for draws, of_group in zip(others, shared, strict=True)
        ]
        table = table.join(pd.concat(ratios).set_axis(table.index))
        if not all(one.record.converged for one in alone):
            marks.append("A group's own fit, for its slopes, has not converged.")
    table = result.marked(table)
    if marks:
        table.attrs["marks"] = marks
    return Dif(
        table,
        pd.DataFrame.from_dict(impact, "index").rename_axis("group"),
        reference,
        idata,
        by,
    )
