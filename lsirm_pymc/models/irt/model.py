"""`ItemModel`: an item response model as a list of components."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NotRequired, Self, TypedDict

import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from lsirm_pymc.core.aliases import Seed
from lsirm_pymc.core.arrays import Tensor
from lsirm_pymc.core.declarations import PREDICTOR_INPUTS
from lsirm_pymc.core.priors import Priors, resolve_priors
from lsirm_pymc.data.gaps import with_skips
from lsirm_pymc.data.responses import AnswerTable, Responses
from lsirm_pymc.data.tables import as_responses
from lsirm_pymc.errors import listing
from lsirm_pymc.kernel.plain import ItemLikelihood
from lsirm_pymc.models.blueprint import Blueprint, observe, variables_of
from lsirm_pymc.models.components.base import Building, Component
from lsirm_pymc.models.components.link import add_link
from lsirm_pymc.models.components.map import Map
from lsirm_pymc.models.components.outcomes import add_outcomes
from lsirm_pymc.models.components.traits import Traits
from lsirm_pymc.models.description import Description, Source
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.irt.building import add_inputs, include, start_building
from lsirm_pymc.models.irt.options import (
    AsymptoteChoice,
    FamilyChoice,
    check_gamma,
    check_interaction,
    check_ndim,
    check_trait_shape,
    item_asymptotes,
    item_families,
)
from lsirm_pymc.models.irt.outcome_options import with_outcomes
from lsirm_pymc.models.irt.population_options import Aspects, with_population
from lsirm_pymc.models.irt.simulate import simulate_items
from lsirm_pymc.models.irt.trait_options import TraitChoice, read_traits
from lsirm_pymc.models.outcomes import as_fitted
from lsirm_pymc.models.simulation import Simulation

type Extra = Callable[[Responses], Tensor] | None

JEON_2021 = Source(
    "Jeon et al., 2021",
    "Jeon, M., Jin, I. H., Schweinberger, M., & Baugh, S. (2021). Mapping unobserved "
    "item-respondent interactions: A latent space item response model with interaction map. "
    "Psychometrika, 86, 378-403.",
)


class ModelOptions(TypedDict):
    """The options that models with and without a map share."""

    family: FamilyChoice
    priors: Priors | str | None
    traits: TraitChoice
    formula: str | None
    trait_shape: NotRequired[str]
    testlets: NotRequired[TraitChoice]
    groups: NotRequired[str | None]
    position_formula: NotRequired[str | None]
    differ: NotRequired[Aspects]
    repeats: NotRequired[bool]
    omissions: NotRequired[str]


@dataclass(frozen=True)
class ItemModel:
    """An item response model. Calling it with data builds the PyMC model, as a factory does.

    Parameters
    ----------
    name : str
        Its key in `zoo`.
    title : str
        What the methods paragraph calls it.
    components : tuple of Component
        They are added in this order, and together provide at least theta and beta.
    asymptotes : tuple of str
        Which of ``"guessing"`` and ``"ceiling"`` are estimated by default.
    source : Source, optional
        What the methods paragraph cites.
    timed : bool
        Whether it models the response times too.
    """

    name: str
    title: str
    components: tuple[Component, ...]
    asymptotes: tuple[str, ...] = ()
    source: Source | None = None
    timed: bool = False

    def __post_init__(self) -> None:
        for component in self.components:
            if not isinstance(component, Component):
                raise TypeError(f"{component!r} is not an instance of a Component.")
        counts = Counter(self.provided)
        wrong = [name for name in counts if name not in PREDICTOR_INPUTS]
        wrong += [name for name in counts if counts[name] > 1 and name != "extra"]
        wrong += [name for name in ("theta", "beta") if name not in counts]
        if len({counts[name] for name in Map.provides}) > 1:
            wrong += Map.provides
        if wrong:
            raise ValueError(
                f"The components of {self.name} provide {self.provided}; check {listing(wrong)}. "
                "They must give theta and beta once, and may give alpha, a map (gamma, z and w) "
                "and terms called extra."
            )

    @property
    def provided(self) -> list[str]:
        """The predictor's inputs that the components provide."""
        return [name for component in self.components for name in component.provides]

    @property
    def has_map(self) -> bool:
        """Whether persons and items have positions."""
        return "z" in self.provided

    @property
    def has_slopes(self) -> bool:
        """Whether items have slopes."""
        return "alpha" in self.provided

    @property
    def can_shape_trait(self) -> bool:
        """Whether the trait heeds ``trait_shape=``."""
        return any(type(component) is Traits for component in self.components)

    def with_map(self) -> Self:
        """Give the same model with a map."""
        return replace(self, components=(Map(), *self.components))

    def without_map(self) -> Self:
        """Give the same model without its map."""
        return replace(self, components=tuple(x for x in self.components if "z" not in x.provides))

    def __call__(
        self,
        data: AnswerTable,
        *,
        family: FamilyChoice = None,
        ndim: int | None = None,
        gamma: str | float | None = None,
        priors: Priors | str | None = None,
        traits: TraitChoice = None,
        formula: str | None = None,
        extra: Extra = None,
        guessing: AsymptoteChoice = None,
        ceiling: AsymptoteChoice = None,
        interaction: str = "distance",
        correlated_slopes: bool = False,
        trait_shape: str = "normal",
        testlets: TraitChoice = None,
        bifactor: bool = False,
        anchors: xr.DataTree | None = None,
        groups: str | None = None,
        position_formula: str | None = None,
        differ: Aspects = None,
        repeats: bool = True,
        omissions: str = "ignore",
        maps: str = "shared",
    ) -> pm.Model:
        """Build the model. The options are those of `lsirm2pl`, `irt4pl` and `lsirm_rt`."""
        data = with_skips(as_responses(data, groups), scored_wrong=omissions == "wrong")
        families = item_families(data, family)
        priors = resolve_priors(priors)
        if formula is not None and not isinstance(formula, str):
            raise TypeError(
                f'formula= must be text, such as "age + (1 | school)", not {formula!r}.'
            )
        if extra is not None and not callable(extra):
            raise TypeError("extra= must be a function that takes the data and returns a term.")
        of_items = read_traits(data, traits, testlets, bifactor, self.has_slopes)
        wanting = "correlated_slopes=" if correlated_slopes else "A slope on each of several traits"
        has_learned_slopes = self.has_slopes and priors.alpha is None
        if (correlated_slopes or of_items.own_slopes) and not has_learned_slopes:
            raise ValueError(
                f"{wanting} needs slopes with the default prior of alpha. Take a 2PL, and leave "
                "priors= unset."
            )
        if guessing is None and "guessing" in self.asymptotes:
            guessing = "estimated"
        if ceiling is None and "ceiling" in self.asymptotes:
            ceiling = "estimated"
        floors, ceilings = item_asymptotes(data, families, guessing, ceiling)

        form = ItemForm(
            self.has_slopes,
            families,
            priors,
            traits=of_items.traits,
            formula=formula,
            guessing=floors,
            ceiling=ceilings,
            correlated_slopes=correlated_slopes,
            trait_shape=check_trait_shape(trait_shape),
            other_traits=of_items.other_traits,
            own_slopes=of_items.own_slopes,
        )
        if self.has_map:
            ndim = check_ndim(2 if ndim is None else ndim)
            gamma = check_gamma("lognormal" if gamma is None else gamma)
            form = replace(form, ndim=ndim, gamma=gamma, interaction=check_interaction(interaction))
        elif ndim is not None or gamma is not None:
            raise TypeError(f"{self.name} has no map, so it takes neither ndim= nor gamma=.")
        form = with_population(form, data, groups, position_formula, differ, repeats)
        form = with_outcomes(form, data, self.timed, maps, omissions, anchors is not None)
        if anchors is not None:
            from lsirm_pymc.results.items.anchors import anchors_from  # which imports this module

            form = replace(form, anchors=anchors_from(anchors, data, form, self.build(data, form)))
        return self.build(data, form, extra)

    def build(self, data: Responses, form: ItemForm, extra: Extra = None) -> pm.Model:
        """Make the PyMC model for options that have been made definite."""
        data = as_fitted(data, form)
        building = start_building(data, form)
        with pm.Model(model=None) as model:
            add_inputs(building, self.components)
            self._check_heeded(building)
            if form.anchors:
                add_link(form.anchors)
            add_outcomes(building)
            variables = variables_of(model)
            if extra is not None:
                include(building, {"extra": extra(data)})
            description = Description(
                "items",
                self.name,
                self.title,
                form.equations(extra="extra" in building.inputs),
                self.source,
                origin="factory" if extra is None else "changed",
                items=form,
            )
            blueprint = Blueprint(description, data, variables)
            observe("y", ItemLikelihood(building.design), building.inputs, "cell", blueprint)
        return model

    def as_part_of(self, joint: Description, form: ItemForm) -> Description:
        """Describe this model, in this form, as a part of a joint one."""
        return replace(
            joint,
            kind="items",
            name=self.name,
            title=self.title,
            source=self.source,
            equations=form.equations(),
            origin="joint_part",
            items=form,
            network=None,
        )

    def _check_heeded(self, building: Building) -> None:
        """Refuse options that no component acts on."""
        terms = building.terms
        n_traits = building.design.structure.n_traits
        if (building.inputs["theta"].ndim == 2) != (building.design.structure.loadings is not None):
            raise ValueError(
                f"The options ask for {n_traits} trait(s), and the theta of {self.name} has "
                f"{building.inputs['theta'].ndim} dimension(s). Leave traits= and formula= unset."
            )
        if building.form.trait_shape == "estimated" and not self.can_shape_trait:
            raise ValueError(f"The trait of {self.name} has its own shape. Leave trait_shape= out.")
        if building.form.own_slopes and "other_slopes" not in building.inputs:
            raise ValueError(f"The slopes of {self.name} are on one trait. Give each item one.")
        needed = ["population_mean"] if building.form.has_classes else []
        needed += ["z_raw"] if building.form.moves_positions else []
        if any(name not in pm.modelcontext(None).named_vars for name in needed):
            raise ValueError(
                f"The components of {self.name} have their own prior of the persons, which knows "
                "no groups, waves or position_formula=. Build it on Traits and Map."
            )
        if building.form.formula is None and building.form.anchors is None:
            return
        wanted = {name for term in (terms.fixed, *terms.varying) for name in term.maps}
        if terms.fixed not in building.coefficients or not wanted <= building.effects_taken:
            raise ValueError(
                f"The components of {self.name} cannot apply this formula or link. Leave it out."
            )

    def simulate(
        self, *, n_persons: int, random_seed: Seed = None, **options: ArrayLike
    ) -> Simulation:
        """Simulate from the model; `lsirm_pymc.simulate` describes the options."""
        return simulate_items(
            self.name,
            self.components,
            self.asymptotes,
            self.timed,
            n_persons=n_persons,
            random_seed=random_seed,
            **options,  # type: ignore[arg-type]
        )
