"""The description of a model, which travels in its graph and is saved with its fits."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

import pymc as pm

from lsirm_pymc.data.responses import Responses
from lsirm_pymc.families import FAMILIES
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.structure import Structure
from lsirm_pymc.priors import Priors


@dataclass(frozen=True)
class Description:
    """All that is needed, with the data, to build a model again.

    `variables` lists the parts of the model as its factory made it, so that a change shows.
    """

    slopes: bool
    ndim: int
    gamma: str | float
    families: tuple[str, ...]
    priors: Priors
    variables: tuple[str, ...] = ()
    traits: tuple[str, ...] | None = None
    formula: str | None = None
    guessing: str | tuple[float, ...] | None = None
    ceiling: str | tuple[float, ...] | None = None
    correlated_slopes: bool = False
    interaction: str = "distance"
    extra: bool = False

    @property
    def name(self) -> str:
        """The model's name in the zoo."""
        if self.ndim or self.guessing is None:
            return f"{'lsirm' if self.ndim else 'irt'}{2 if self.slopes else 1}pl"
        return "irt3pl" if self.ceiling is None else "irt4pl"

    @property
    def likelihoods(self) -> list[str]:
        """The registered family of each item."""
        binary = "binary" if self.guessing is None else "bounded"
        return [binary if name == "binary" else name for name in self.families]

    @property
    def equations(self) -> list[str]:
        """The predictor, then the response equation of each family in use."""
        theta = "theta_j,trait(i)" if self.traits else "theta_j"
        eta = f"eta = {'alpha_i ' if self.slopes else ''}{theta} + beta_i"
        if self.ndim:
            eta += " + gamma z_j . w_i" if self.interaction == "inner" else " - gamma ||z_j - w_i||"
        told = [eta + " + extra_ji" * self.extra]
        told += [f"with the effects {self.formula}"] * (self.formula is not None)
        for family, name in dict(zip(self.families, self.likelihoods, strict=True)).items():
            equation = FAMILIES[name].equation
            told.append(
                f"{family}: {equation if self.ceiling else equation.replace('ceiling_i', '1')}"
            )
        return told

    def design(
        self, data: Responses, scaling: Any = None, structure: Structure | None = None
    ) -> Design:
        """Prepare `data` for this model's likelihood."""
        standardised = not isinstance(self.priors.sigma, tuple)
        return Design(data, self.likelihoods, standardised, scaling, structure)

    def to_json(self) -> str:
        """Write the description as text."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` wrote."""
        saved = json.loads(text)
        if "families" not in saved:
            raise ValueError(f"This is for item response fits, and not for one of {saved['name']}.")
        lists: dict[str, Any] = {k: tuple(x) for k, x in saved.items() if isinstance(x, list)}
        return cls(**saved | lists | {"priors": Priors(**saved["priors"])})


def variables_of(model: pm.Model) -> tuple[str, ...]:
    """List what enters a model's density, by role and name."""
    roles = {
        "free": model.free_RVs,
        "observed": [
            rv for rv in model.observed_RVs if not getattr(rv.owner.op, "description", None)
        ],
        "potential": model.potentials,
        "data": model.data_vars,
    }
    return tuple(sorted(f"{role}:{var.name}" for role, group in roles.items() for var in group))


def described(model: pm.Model) -> Any:
    """Find the observed variable that carries a model's description."""
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"Expected a PyMC model, not {type(model).__name__}. Build one first, as in "
            "lp.fit(lp.lsirm2pl(data))."
        )
    found = [rv for rv in model.observed_RVs if getattr(rv.owner.op, "description", None)]
    if len(found) != 1:
        raise ValueError(
            f"The model has {len(found)} observed variables from a factory, and needs exactly one. "
            "Start from a factory in lp.zoo, or sample this model with pm.sample."
        )
    return found[0]
