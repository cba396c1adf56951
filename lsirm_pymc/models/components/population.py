"""The persons' means and SDs by group and wave, and how a respondent's waves go together.

    value_gt = level_g + change_t + change_gt

The first wave has no change, and both sums over the groups are 0 when each counts by its size. So
the average person at the first wave sets the origin of the trait and of the map. If one of a few
groups lacks a wave, nothing would tell some of those parts, so each value is then a part by itself.
"""

from typing import NamedTuple, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import shared
from lsirm_pymc.core.declarations import Role, declarations, declare, declare_prior
from lsirm_pymc.core.scales import normal_text, sd_text
from lsirm_pymc.kernel.fused.rows import InRows, RowsVariant
from lsirm_pymc.kernel.marginal.placing import autoregression_root
from lsirm_pymc.models.components.base import Building
from lsirm_pymc.models.components.correlations import correlation_root
from lsirm_pymc.models.formula.population import Population

type Dims = tuple[str, ...]


def population_coordinates(population: Population) -> dict[str, object]:
    """Label the dimensions of groups, waves and respondents."""
    coords = {
        "group": population.groups,
        "contrast": population.groups[:-1],
        "wave": population.waves,
        "later_wave": population.waves[1:],
        "respondent": population.respondents,
        "position_covariate": [column.name for column in population.position_columns],
    }
    return {dim: labels for dim, labels in coords.items() if len(labels)}


def _class_dims(population: Population) -> Dims:
    sizes = {"group": len(population.groups), "wave": len(population.waves)}
    return tuple(dim for dim, size in sizes.items() if size)


def _centred(raw: TensorVariable, shares: Array) -> TensorVariable:
    """Make independent standard normal effects, less their mean by these shares.

    One number fewer than there are effects gives their differences from the last.
    """
    in_common = raw.sum(axis=0) * shared("in_common", 1 / (1 + np.sqrt(len(shares))))
    apart = pt.concatenate([raw + in_common, pt.zeros_like(raw[:1])])
    return apart - (pt.shape_padright(shared("shares", shares), raw.ndim - 1) * apart).sum(axis=0)


def _over_groups(population: Population, name: str, sd: float, dims: Dims) -> TensorVariable:
    """Add an effect of each group."""
    spread: TensorVariable | float = sd
    if population.is_pooled:
        spread = declare(pm.HalfNormal(f"{name}_spread", sd), "population")
    raw = declare(pm.Normal(f"{name}_raw", dims=("contrast", *dims)), "latent")
    return spread * _centred(raw, population.shares)


def _over_known(population: Population, name: str, sd: float, dims: Dims) -> TensorVariable:
    """Add an effect of each group at each wave at which it answered, and give the others 0."""
    known = population.is_known
    group, wave = np.nonzero(known)
    at_first = population.shares[group] * (wave == 0)
    pm.modelcontext(None).add_coord("class_contrast", range(len(group) - 1))
    raw = declare(pm.Normal(f"class_{name}_raw", dims=("class_contrast", *dims)), "latent")
    effects = sd * _centred(raw, at_first / at_first.sum())
    place = np.where(known, known.cumsum().reshape(known.shape), 0)
    return pt.concatenate([pt.zeros_like(effects[:1]), effects])[shared("known", place)]


def _by_class(population: Population, name: str, sd: float, dims: Dims) -> TensorVariable:
    """Add a value for each group and wave, and for each entry along the further `dims`."""
    if population.wave is None:
        return _over_groups(population, f"group_{name}", sd, dims)
    if not population.is_known.all():
        return _over_known(population, name, sd, dims)
    change = declare(pm.Normal(f"{name}_change", 0, sd, dims=("later_wave", *dims)), "latent")
    if population.group is None:
        return pt.concatenate([pt.zeros_like(change[:1]), change])
    level = _over_groups(population, f"group_{name}", sd, dims)[:, None]
    own_change = _over_groups(population, f"group_{name}_change", sd, ("later_wave", *dims))
    return pt.concatenate([level, level + change + own_change], axis=1)


def _prior_text(population: Population, what: str, sd: float) -> str:
    effects = f"effects of {' and '.join(f'{dim}s' for dim in _class_dims(population))} on {what}"
    if not population.is_pooled:
        return f"{effects} ~ {normal_text((0, sd))}"
    of_waves = f", and for the waves SD {sd:g}" if len(population.waves) else ""
    return f"{effects} normal, with {sd_text('an SD between groups', sd)}{of_waves}"


class Standard(NamedTuple):
    """Standard normals for each row. With waves, a `root` makes them of `raw` ones by wave."""

    rows: TensorVariable
    raw: TensorVariable | None = None
    root: TensorVariable | None = None


def _over_waves(population: Population, name: str, root: TensorVariable, dims: Dims) -> Standard:
    """Add standard normals for every wave, correlate them by a root, and keep the table's rows."""
    raw = declare(pm.Normal(name, dims=("wave", "respondent", *dims)), "latent")
    correlated = root @ raw.reshape((raw.shape[0], -1))
    place = population.wave * len(population.respondents) + population.respondent  # type: ignore[operator]
    return Standard(correlated.reshape((-1, *raw.shape[2:]))[shared("place", place)], raw, root)


def located(
    population: Population,
    standard: Standard,
    width: int,
    mean: TensorVariable,
    sd: TensorVariable | None = None,
) -> TensorVariable:
    """Give each row's `width` standard normals the mean and any SD of its group and wave."""
    classes = population.classes()
    of_class = shared("class", classes)
    shape = -1, width
    rows = standard.rows.reshape(shape)
    means = mean.reshape(shape)
    sds = pt.ones((1, width)) if sd is None else sd.reshape(shape)
    values = means[of_class] + (rows if sd is None else sds[of_class] * rows)

    raw = rows[None]
    root = pt.ones((1, 1))
    respondent = wave = np.zeros(len(classes))
    if standard.raw is not None and standard.root is not None:
        raw = standard.raw.reshape((standard.raw.shape[0], *shape))
        root = standard.root
        respondent = np.asarray(population.respondent)
        wave = np.asarray(population.wave)
    in_rows = InRows(RowsVariant(width, standard.root is not None, sd is not None))
    indices = (shared("row", x.astype("uint32")) for x in (classes, respondent, wave))
    declarations().shortcuts[values] = cast(
        TensorVariable, in_rows(raw, root, means, sds, *indices)
    )
    return values


def add_standard_traits(building: Building, dims: Dims) -> Standard:
    """Add each row's standard normal traits, which correlate over any waves."""
    population = building.terms.population
    if population.wave is None:
        return Standard(declare(pm.Normal("theta_raw", dims=("person", *dims)), "latent"))
    root = correlation_root("wave", list(population.waves), building.priors.correlation)
    return _over_waves(population, "theta_raw", root, dims)


def add_trait_moments(
    building: Building, sd: TensorVariable | float, dims: Dims
) -> tuple[TensorVariable, TensorVariable]:
    """Add the trait's mean and SD by group and wave, which lie about 0 and `sd`."""
    population = building.terms.population
    priors = building.priors
    declare_prior(_prior_text(population, "the mean of theta", priors.effect))
    declare_prior(_prior_text(population, "its log SD", priors.group_log_sd))
    means = _by_class(population, "mean", priors.effect, dims)
    sds = sd * pt.exp(_by_class(population, "log_sd", priors.group_log_sd, dims))
    role: Role = "unit" if population.is_pooled else "nuisance"
    dims = *_class_dims(population), *dims
    return (
        declare(pm.Deterministic("population_mean", means, dims=dims), role),
        declare(pm.Deterministic("population_sd", sds, dims=dims), role),
    )


def add_group_moments(
    building: Building, trait: str, sd: TensorVariable | float
) -> tuple[TensorVariable, TensorVariable]:
    """Do the same for the trait of an outcome, in each group."""
    population = building.terms.population
    priors = building.priors
    declare_prior(f"the groups' effects on {trait} as those on theta")
    means = _over_groups(population, f"group_{trait}", priors.effect, ())
    sds = sd * pt.exp(_over_groups(population, f"group_{trait}_log_sd", priors.group_log_sd, ()))
    role: Role = "unit" if population.is_pooled else "nuisance"
    return (
        declare(pm.Deterministic(f"{trait}_group_mean", means, dims="group"), role),
        declare(pm.Deterministic(f"{trait}_group_sd", sds, dims="group"), role),
    )


def _standard_positions(population: Population) -> Standard:
    if population.wave is None:
        return Standard(declare(pm.Normal("z_raw", dims=("person", "axis")), "latent"))
    declare_prior("the correlation of a position with that at the next wave uniform from 0 to 1")
    stability = declare(pm.Beta("position_stability", 1, 1), "population")
    root = autoregression_root(stability, len(population.waves))
    return _over_waves(population, "z_raw", pt.as_tensor(root), ("axis",))


def add_moved_positions(building: Building, gamma: TensorVariable) -> TensorVariable:
    """Add z, about the mean that a row's group, wave and covariates give it."""
    population = building.terms.population
    sd = building.priors.group_position
    standard = _standard_positions(population)
    z = standard.rows
    if dims := _class_dims(population):
        declare_prior(_prior_text(population, "the mean position", sd))
        means = _by_class(population, "position", sd, ("axis",))
        means = pm.Deterministic("population_position", means, dims=(*dims, "axis"))
        z = located(population, standard, building.ndim, declare(means, "latent"))
        # Convergence is judged on what rotation leaves alone.
        lengths = gamma * pt.sqrt((means**2).sum(axis=-1))
        declare(pm.Deterministic("population_remoteness", lengths, dims=dims), "unit")
    if (covariates := population.position_covariates()) is not None:
        declare_prior(
            f"effects on the position ~ {normal_text((0, sd))}, for an indicator's step or two SDs "
            "of a number"
        )
        dims = "position_covariate", "axis"
        steps = shared("step", [column.scale for column in population.position_columns])
        by_step = declare(pm.Normal("position_step", 0, sd, dims=dims), "latent")
        slopes = pm.Deterministic("position_slope", by_step / steps[:, None], dims=dims)
        z = z + shared("position_covariates", covariates) @ declare(slopes, "latent")
        lengths = gamma * pt.sqrt((by_step**2).sum(axis=-1))
        declare(pm.Deterministic("position_reach", lengths, dims=dims[0]), "unit")
    return pm.Deterministic("z", z, dims=("person", "axis"))


def add_repeats(building: Building) -> dict[str, TensorVariable]:
    """Add what a respondent brings to an item at every wave, beyond their trait and position."""
    prior = building.priors.repeat_sd
    declare_prior(f"a respondent's lasting effects on items normal, with {sd_text('SD', prior)}")
    return {
        "repeat_sd": declare(pm.HalfNormal("repeat_sd", prior), "population"),
        "repeat_raw": declare(pm.Normal("repeat_raw", dims=("respondent", "item")), "latent"),
    }
