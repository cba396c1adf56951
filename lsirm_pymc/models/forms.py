"""A factory's options, made definite. With the data, they are enough to build a model again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lsirm_pymc.core.aliases import Json
from lsirm_pymc.core.priors import Priors
from lsirm_pymc.families import family_named
from lsirm_pymc.families.base import Asymptote, Family, FamilyOptions


@dataclass(frozen=True)
class ItemForm:
    """The options of an item response model. `families` and `traits` have a name for each item."""

    slopes: bool
    families: tuple[str, ...]
    priors: Priors
    ndim: int = 0
    gamma: str | float = 0.0
    interaction: str = "distance"
    traits: tuple[str, ...] | None = None
    formula: str | None = None
    guessing: Asymptote = None
    ceiling: Asymptote = None
    correlated_slopes: bool = False
    trait_shape: str = "normal"

    @property
    def inner(self) -> bool:
        """Whether the map's term is an inner product."""
        return self.interaction == "inner"

    def item_families(self) -> list[Family]:
        """Give each item its family, in the variant that the options ask for."""
        options = FamilyOptions(self.priors, self.guessing, self.ceiling)
        variants = {name: family_named(name).with_options(options) for name in set(self.families)}
        return [variants[name] for name in self.families]

    def equations(self, extra: bool = False) -> tuple[str, ...]:
        """State the predictor, and then the response equation of each family in use."""
        trait = "theta_j,trait(i)" if self.traits else "theta_j"
        eta = f"eta = alpha_i {trait} + beta_i" if self.slopes else f"eta = {trait} + beta_i"
        if self.ndim:
            eta += " + gamma z_j . w_i" if self.inner else " - gamma ||z_j - w_i||"
        if extra:
            eta += " + extra_ji"
        lines = [eta]
        if self.formula is not None:
            lines.append(f"with the effects {self.formula}")
        by_family = {family.name: family.equation for family in self.item_families()}
        return (*lines, *(f"{name}: {equation}" for name, equation in by_family.items()))


@dataclass(frozen=True)
class NetworkForm:
    """The options of a network model.

    Attributes
    ----------
    groups : int, optional
        The number of clusters or blocks.
    response : str, optional
        The name of the item response model that is joined to the ties.
    squared_responses : bool
        Whether that model only stands for a logit that falls with the squared distance.
    """

    priors: Priors
    ndim: int = 0
    directed: bool = False
    person_effects: bool = False
    groups: int | None = None
    response: str | None = None
    squared_responses: bool = False


def with_tuples(saved: Mapping[str, Json]) -> dict[str, object]:
    """Turn the lists that JSON made of a record's fields back into tuples."""
    return {key: tuple(x) if isinstance(x, list) else x for key, x in saved.items()}


def form_from[T](form: Callable[..., T], saved: Mapping[str, Json]) -> T:
    """Make a form of its fields as JSON holds them."""
    return form(**with_tuples(saved) | {"priors": Priors(**saved["priors"])})  # type: ignore[arg-type]
