"""What a model says of itself while it is built.

The sampler, the alignment, the tables and the methods paragraph read these declarations, and never
guess from a variable's name.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, get_args
from weakref import WeakKeyDictionary

import pymc as pm
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import Geometry

Role = Literal["population", "nuisance", "aligned", "unit", "latent"]

# The inputs of the predictor that a component can provide.
PREDICTOR_INPUTS = ("theta", "alpha", "beta", "gamma", "z", "w", "extra")

STRICTLY_JUDGED: tuple[Role, ...] = ("population", "nuisance")
JUDGED: tuple[Role, ...] = (*STRICTLY_JUDGED, "unit")


class Hierarchy(NamedTuple):
    """The names of the scalars that are a vector's prior mean and SD; empty where it has none."""

    mean: str
    sd: str


class Symmetry(Protocol):
    """A change of the variables that leaves the likelihood alone."""

    def align(self, draws: dict[str, Array], mode: Array) -> None:
        """Choose, in place, alike representatives for all (chain, draw, ...) arrays.

        `mode` numbers the chains by their arrangement.
        """


@dataclass
class Declarations:
    """All that was declared in one model.

    `standardised` has the vectors that enter only as mean + SD x vector, with those two scalars.
    `shortcuts` has, for a part of the graph, a compiled Op that `fit` may put in its place.
    """

    roles: dict[str, Role] = field(default_factory=dict)
    scales: dict[str, str] = field(default_factory=dict)
    hierarchies: dict[str, Hierarchy] = field(default_factory=dict)
    standardised: dict[str, Hierarchy] = field(default_factory=dict)
    priors: list[str] = field(default_factory=list)
    equations: list[str] = field(default_factory=list)
    symmetries: list[Symmetry] = field(default_factory=list)
    geometry: Geometry = field(default_factory=Geometry)
    shortcuts: dict[TensorVariable, TensorVariable] = field(default_factory=dict)


_BY_MODEL: WeakKeyDictionary[pm.Model, Declarations] = WeakKeyDictionary()


def declarations() -> Declarations:
    """Give the declarations of the model in context."""
    return _BY_MODEL.setdefault(pm.modelcontext(None), Declarations())


def declare(
    variable: TensorVariable, role: Role, *, scale: str = "", mean: str = "", sd: str = ""
) -> TensorVariable:
    """Say what part a variable of the model in context plays.

    Parameters
    ----------
    variable : a free variable or a Deterministic
    role : {"population", "nuisance", "aligned", "unit", "latent"}
        ``"population"`` is for effects, SDs and correlations: every entry must converge, and is in
        `effect_table` and `summary`. ``"nuisance"`` is the same, but left out of `summary`.
        ``"aligned"`` means something only after alignment, and is in `summary` alone. ``"unit"``
        has an entry for each item or person, of which 99% must converge. ``"latent"`` is only
        stored.
    scale : str
        Shown beside it in `effect_table`, as in ``"of log alpha"``.
    mean, sd : str
        The names of the scalars that are its prior mean and SD. The sampler then avoids the funnel.

    Returns
    -------
    The variable.
    """
    if role not in get_args(Role):
        raise ValueError(f"role={role!r} is unknown. Choose from {list(get_args(Role))}.")
    if variable.name is None:
        raise ValueError("Only a named variable can be declared. Wrap it in pm.Deterministic.")
    declared = declarations()
    declared.roles[variable.name] = role
    if scale:
        declared.scales[variable.name] = scale
    if mean or sd:
        declared.hierarchies[variable.name] = Hierarchy(mean, sd)
    return variable


def declare_prior(text: str) -> None:
    """State a prior of the model in context, as the methods paragraph will give it.

    Parameters
    ----------
    text : str
        A clause, such as ``"log gamma ~ Normal(0.5, SD 1)"``.
    """
    priors = declarations().priors
    if text not in priors:
        priors.append(text)


def declare_equation(text: str) -> None:
    """Add a line to the equations that `summary` and the report give of the model in context.

    Parameters
    ----------
    text : str
    """
    declarations().equations.append(text)


def declare_symmetry(symmetry: Symmetry) -> None:
    """Name a change that leaves the likelihood alone. Draws are aligned in the order declared."""
    declarations().symmetries.append(symmetry)


def declare_geometry(geometry: Geometry) -> None:
    """Say on which distances or inner products convergence is judged."""
    declarations().geometry = geometry
