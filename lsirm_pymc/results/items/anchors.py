"""What an earlier fit tells a new form about the items that both have."""

from itertools import product

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors
from sklearn.covariance import ledoit_wolf

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.models.components.link import is_logged
from lsirm_pymc.models.forms import Anchors, ItemForm
from lsirm_pymc.results.items.posterior import ItemPosterior

_FEWEST_ITEMS = 2


def _settings(form: ItemForm) -> dict[str, object]:
    """List what must be the same in both models, for their parameters to mean the same."""
    return {
        "slopes": form.slopes,
        "ndim": form.ndim,
        "interaction": form.interaction,
        "fixed gamma": None if isinstance(form.gamma, str) else form.gamma,
        "guessing": form.guessing if form.guessing in (None, "estimated") else "fixed",
        "ceiling": form.ceiling if form.ceiling in (None, "estimated") else "fixed",
        "testlets": form.other_traits is not None,
    }


def _check_models(earlier: ItemPosterior, form: ItemForm) -> None:
    if earlier.description.origin != "factory":
        raise ValueError("anchors= must be a fit of a factory's own model, without extra=.")
    for one in (earlier.form, form):
        if one.has_population:
            raise ValueError(
                "anchors= does not go with groups, waves or position_formula=. Fit both cohorts "
                "together, as groups."
            )
        if one.priors.alpha or one.priors.beta or one.traits or one.own_slopes:
            raise ValueError(
                "anchors= links one trait, with or without testlets, under learned priors of the "
                "items. Fit both forms without traits=, bifactor= or a preset of priors."
            )
    if form.gamma == "spike_slab":
        raise ValueError("With anchors=, gamma comes from the earlier fit. Leave gamma= out.")
    before = _settings(earlier.form)
    for name, value in _settings(form).items():
        if value != before[name]:
            raise ValueError(
                f"The fit in anchors= is of {earlier.description.name} with {name} {before[name]}, "
                f"and this model has {value}. Use the same model and options."
            )


def _shared_items(earlier: ItemPosterior, data: Responses, form: ItemForm) -> list[str]:
    old = earlier.data
    items = [name for name in data.items if name in old.items[old.informative]]
    items = [name for name in items if len(data.levels[data.items.get_loc(name)]) > 1]
    if len(items) < max(_FEWEST_ITEMS, form.ndim + 1):
        raise DataError(
            f"The fit in anchors= shares {len(items)} items with these data, and a link takes "
            f"{max(_FEWEST_ITEMS, form.ndim + 1)}. Items are matched by name; it has "
            f"{listing(old.items)}."
        )
    turned = [set(x.recoded.get("reverse", ())) for x in (old, data)]
    if unlike := sorted((turned[0] ^ turned[1]) & set(items)):
        raise DataError(f"Only one of the two forms reverses {listing(unlike)}. Read both alike.")
    for name, i, k in zip(
        items, old.items.get_indexer(items), data.items.get_indexer(items), strict=True
    ):
        family = earlier.design.families[i]
        before = list(map(old.scales[i].label, old.levels[i]))
        now = list(map(data.scales[k].label, data.levels[k]))
        if family.name != form.families[k] or (family.categorical and before != now):
            raise DataError(
                f"The anchor item {name!r} was {family.name} with the answers {listing(before)}, "
                f"and is now {form.families[k]} with {listing(now)}. Make them agree with levels= "
                "and family=, or rename the item."
            )
    return items


def _carried(model: pm.Model, earlier: ItemPosterior) -> list[str]:
    """Name the free variables of the items. Those behind theta belong to each cohort."""
    of_cohort = set(ancestors([model["theta"]]))
    names = []
    for variable in model.free_RVs:
        name = variable.name
        dims = model.named_vars_to_dims.get(name, ())
        by_item = dims[1:] in ((), ("axis",)) and any(x.endswith(("item", "_cut")) for x in dims)
        is_plain = model.rvs_to_transforms[variable] is None or is_logged(model, name)
        if (by_item or not variable.ndim) and is_plain and variable not in of_cohort:
            names.append(name)
    return [name for name in names if name in earlier]


def anchors_from(idata: xr.DataTree, data: Responses, form: ItemForm, model: pm.Model) -> Anchors:
    """Summarise a fit's heaviest mode for a `model` of new data, which is not yet linked."""
    earlier = ItemPosterior(idata, slab=True).warn_if_unconverged()
    _check_models(earlier, form)
    items = _shared_items(earlier, data, form)

    entries = {}
    for name in _carried(model, earlier):
        draws = earlier[name].astype(float)
        draws = np.log(draws) if is_logged(model, name) else draws
        dims = model.named_vars_to_dims.get(name, ())
        labels = product(*(map(str, x) for x in earlier.labels(name)))
        for label, values in zip(labels, draws.reshape(len(draws), -1).T, strict=True):
            is_cut = dims and dims[0].endswith("_cut")
            if not dims or (label[0].rpartition("[")[0] if is_cut else label[0]) in items:
                entries[name, label] = values

    draws = np.array(list(entries.values())).T
    sd = draws.std(axis=0)
    covariance = ledoit_wolf(draws / sd)[0] * np.outer(sd, sd)
    at = earlier.data.items.get_indexer(items)
    return Anchors(
        tuple(items),
        tuple(earlier.design.centre[at].tolist()),
        tuple(earlier.design.unit[at].tolist()),
        tuple(name for name, _ in entries),
        tuple(label for _, label in entries),
        tuple(draws.mean(axis=0).tolist()),
        tuple(map(tuple, covariance.tolist())),
    )
