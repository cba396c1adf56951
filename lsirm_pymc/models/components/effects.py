"""The coefficients of a formula's terms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import shared
from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.core.scales import normal_text, sd_text
from lsirm_pymc.kernel.structure import INPUT_DIMS
from lsirm_pymc.models.components.base import Building, Component, ItemTruth
from lsirm_pymc.models.components.correlations import correlation_root
from lsirm_pymc.models.formula.terms import COHORT_MEAN, INTERCEPT, Term, Terms

_UNITS = "for an indicator's step or two SDs of a number"


def fixed_effects_text(priors: Priors) -> str:
    """State the prior of the effects of covariates."""
    return f"effects ~ {normal_text((0, priors.effect))}, {_UNITS}"


def varying_effects_text(priors: Priors) -> str:
    """State the prior of effects that vary by group."""
    return f"effects that vary normal, with {sd_text('SD', priors.effect_sd)}, {_UNITS}"


class Effects(Component):
    """The effects that ``formula=`` asks for. It comes before the traits and the easiness."""

    def add(self, building: Building) -> dict[str, TensorVariable]:
        terms = building.terms
        building.coefficients[terms.fixed] = _fixed_effects(terms, building.priors)
        for term in terms.varying:
            if term.group == COHORT_MEAN:
                building.coefficients[term] = _cohort_mean(building.priors)
            elif not term.with_beta:
                building.coefficients[term] = _varying_effects(term, building)
        return {}

    def finish(self, building: Building) -> dict[str, TensorVariable]:
        terms = building.terms
        for term in terms.varying:
            if term.with_beta:
                building.coefficients[term] = _varying_effects(term, building)
        if building.form.formula is not None:
            _name_effects(building)

        inputs = {}
        by_input = {
            "item_effects": terms.person_covariates,
            "person_effects": terms.item_covariates,
            "answer_effects": terms.answer_covariates,
        }
        for name, covariates in by_input.items():
            effects = building.effects_on(name)
            if covariates and effects is not None:
                dims = INPUT_DIMS[name]
                pm.modelcontext(None).add_coord(dims[-1], list(covariates))
                table = effects.reshape((-1, len(covariates))) if len(dims) == 2 else effects
                inputs[name] = pm.Deterministic(name, table, dims=dims)
        return inputs

    def simulate(self, truth: ItemTruth) -> None:
        """Draw nothing, since simulated persons and items have no covariates."""


def _fixed_effects(terms: Terms, priors: Priors) -> TensorVariable:
    """Add the coefficients of the columns that do not vary by group."""
    count = len(terms.fixed.columns)
    if not count:
        return pt.zeros(0)
    declare_prior(fixed_effects_text(priors))
    standard = declare(pm.Normal("effect_raw", 0, priors.effect, shape=count), "latent")
    return (shared("standardiser", terms.standardiser()) * standard).sum(axis=1)


def _cohort_mean(priors: Priors) -> TensorVariable:
    """Add these persons' mean theta, on the scale of an earlier fit."""
    declare_prior(f"the cohort's mean theta ~ {normal_text((0, priors.effect))}")
    return declare(pm.Normal(COHORT_MEAN, 0, priors.effect), "population")


def _name_effects(building: Building) -> None:
    """Add `effect`: the coefficients, after the intercept at which every covariate is 0."""
    terms = building.terms
    columns = terms.fixed.columns
    coefficients = building.coefficients[terms.fixed]
    mean_slope = pt.mean(building.inputs.get("alpha", 1.0))
    on_trait = np.array([not (x.item_name or x.by_answer) for x in columns], bool)
    means = np.array([terms.mean(column) for column in columns]) * pt.where(on_trait, mean_slope, 1)
    intercept = building.mean_easiness - (means * coefficients).sum()

    pm.modelcontext(None).add_coord("term", ["Intercept", *(column.name for column in columns)])
    effect = pt.concatenate([intercept[None], coefficients])
    declare(pm.Deterministic("effect", effect, dims="term"), "population")


def _testlet_sds(term: Term, scales: Array) -> TensorVariable:
    """Add SDs for each testlet, and repeat them for every person."""
    testlets = term.items.levels
    labels = testlets
    if term.columns != [INTERCEPT]:
        labels = [f"{testlet}:{column.name}" for testlet in testlets for column in term.columns]
    dim = f"{term.group}_testlet"
    pm.modelcontext(None).add_coord(dim, labels)
    sds = pm.HalfNormal(f"sigma_{term.group}", np.tile(scales, len(testlets)), dims=dim)
    declare(sds, "population")
    place = np.arange(len(labels)).reshape(len(testlets), -1)
    return sds[shared("testlet", np.tile(place, (len(term.persons.levels), 1)))]


def _varying_effects(term: Term, building: Building) -> TensorVariable:
    """Add a term's coefficients by group."""
    priors = building.priors
    group = term.group
    names = [column.name for column in term.columns]
    dims = ("item" if group == "item" else f"{group}_level", f"{group}_term")
    pm.modelcontext(None).add_coords({dims[0]: term.levels, dims[1]: names})
    declare_prior(varying_effects_text(priors))

    scales = priors.effect_sd / np.array([column.scale for column in term.columns])
    if term.testlets:
        sds = _testlet_sds(term, scales)
    else:
        sds = declare(pm.HalfNormal(f"sigma_{group}", scales, dims=dims[1]), "population")

    standard = declare(pm.Normal(f"{group}_raw", dims=dims), "latent")
    if term.with_beta and building.standard_easiness is not None:
        root = correlation_root(group, ["Intercept", *names], priors.correlation)
        with_easiness = pt.concatenate([building.standard_easiness[:, None], standard], axis=1)
        standard = with_easiness @ root[1:].T
    elif term.correlated and len(names) > 1:
        standard = standard @ correlation_root(group, names, priors.correlation).T
    return pm.Deterministic(term.variable, standard * sds, dims=dims)
