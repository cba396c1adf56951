"""`outcome_part`: the answers, times or skips of a joint fit, each as a fit of its own."""

from dataclasses import replace

import xarray as xr

from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.outcomes import Outcome
from lsirm_pymc.models.description import Description
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.irt.irt1pl import IRT1PL
from lsirm_pymc.models.irt.irt2pl import IRT2PL
from lsirm_pymc.models.irt.lsirm1pl import LSIRM1PL
from lsirm_pymc.models.irt.lsirm2pl import LSIRM2PL
from lsirm_pymc.results.items.posterior import ItemPosterior
from lsirm_pymc.results.layout import group_of, write_design
from lsirm_pymc.results.saved import as_fit

_PARTS = {"times": "time", "answering": "answering"}
_OF_DATA = ("observed_data", "constant_data", "responses", "evidence", "time_evidence", "lsirm")


def _as_part(fit: ItemPosterior, form: ItemForm) -> Description:
    with_map, without_map = (LSIRM2PL, IRT2PL) if form.slopes else (LSIRM1PL, IRT1PL)
    model = with_map if form.ndim else without_map
    return model.as_part_of(fit.description, form)


def _answers(fit: ItemPosterior) -> xr.DataTree:
    groups = {name: group.to_dataset() for name, group in fit.idata.children.items()}
    groups.pop("time_evidence", None)
    groups["observed_data"] = groups["observed_data"].drop_vars(x.observed for x in fit.outcomes)
    omissions = "ignore" if fit.form.omissions == "model" else fit.form.omissions
    form = replace(fit.form, times=False, separate_maps=False, omissions=omissions)
    return as_fit(groups, _as_part(fit, form), fit.record)


def _other(fit: ItemPosterior, outcome: Outcome) -> xr.DataTree:
    structure = replace(outcome.design.structure, group=fit.design.structure.group)
    design = Design(outcome.design.data, outcome.design.families, structure)
    names = {name: key for key, name in outcome.variables.items()}
    of_trait = {"sd": "sigma_theta", "group_mean": "population_mean", "group_sd": "population_sd"}
    prior = {f"{outcome.trait}_{part}": name for part, name in of_trait.items()}
    if structure.ndim:
        prior["population_position"] = "population_position"
    prior = {old: new for old, new in prior.items() if old in fit}
    names |= prior
    labels = {"item": list(design.data.items), "person": list(design.data.persons)}
    groups = write_design(design, design.y, labels)
    groups["observed_data"] = xr.Dataset({"y": ("cell", design.y)})
    for name, node in fit.idata.children.items():
        group = node.to_dataset()
        if name.endswith("_stats"):
            groups[name] = group
        elif name not in _OF_DATA and name != "log_likelihood":
            kept = {old: new for old, new in names.items() if old in group}
            groups[name] = group[list(kept)].rename(kept)
            if outcome.has_own_map and "population_position" in kept:
                groups[name]["population_position"] = xr.zeros_like(group["population_position"])
    if outcome.name == "time" and "time_evidence" in fit.idata.children:
        groups["evidence"] = group_of(fit.idata, "time_evidence")

    form = ItemForm(
        slopes="alpha" in outcome.variables,
        families=tuple(family.name for family in design.families),
        priors=fit.form.priors.of_times(),
        ndim=design.structure.ndim,
        gamma="lognormal",
        groups=fit.form.groups,
    )
    roles = {names[name]: role for name, role in fit.description.roles.items() if name in names}
    description = replace(
        _as_part(fit, form),
        inputs=tuple(outcome.variables),
        roles=roles,
        scales={},
        trait_prior={name: name for name in prior.values()},
    )
    monitored = [name for name in names.values() if name in roles or name == "w"]
    return as_fit(groups, description, replace(fit.record, monitored=monitored))


def outcome_part(idata: xr.DataTree, outcome: str) -> xr.DataTree:
    """Take one outcome of a fit with response times or skips, as a fit of its own.

    Every function for item response fits then works on it, such as `plot_map`, `q3` or
    `reliability`. Its draws still owe something to the other outcomes.

    Parameters
    ----------
    idata : DataTree
    outcome : {"answers", "times", "answering"}
        For ``"times"``, each answer is minus the log of the time, so the ability is the speed and
        an easy item is a quick one. For ``"answering"``, it is 1 if the item was answered.

    Returns
    -------
    DataTree

    Examples
    --------
    >>> lp.plot_map(lp.outcome_part(idata, "times"))
    """
    fit = ItemPosterior(idata, mode=None)
    if outcome == "answers":
        return _answers(fit) if fit.outcomes else idata
    for one in fit.outcomes:
        if one.name == _PARTS.get(outcome):
            return _other(fit, one)
    raise ValueError(f"This fit has no outcome {outcome!r}. Choose from {part_names(fit)}.")


def part_names(fit: ItemPosterior) -> list[str]:
    """Name the parts that a fit has."""
    modelled = [outcome.name for outcome in fit.outcomes]
    return ["answers", *(part for part, name in _PARTS.items() if name in modelled)]
