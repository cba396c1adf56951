"""The description of a model, which is saved with its fits."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple, Self

from lsirm_pymc.core.declarations import Role
from lsirm_pymc.models.forms import ItemForm, NetworkForm, form_from, with_tuples

type Kind = Literal["items", "ties", "answer_network"]
type Origin = Literal["factory", "changed", "by_hand", "joint_part"]


class Source(NamedTuple):
    """A publication, as a sentence cites it and as a list of references gives it."""

    citation: str
    reference: str


@dataclass(frozen=True)
class Description:
    """All that a reader of a fit must know of its model.

    Attributes
    ----------
    kind : {"items", "ties", "answer_network"}
        What is observed: item responses; ties, perhaps with responses; or answers as a network.
    name, title : str
        The key of `zoo`, and the model in words.
    origin : {"factory", "changed", "by_hand", "joint_part"}
        Only a model that is still its factory's own can be built again from its forms.
    pseudo : bool
        Whether the likelihood uses each answer more than once.
    prior_text : tuple of str, optional
        The priors in words; None if the fit was saved without them.
    inputs : tuple of str
        The variables that the likelihood is computed from.
    roles, scales : dict
        By variable, as `declare` takes them. Latent variables are left out.
    trait_prior : dict, optional
        If the persons are independent and normal, the variables that hold their traits' mean, SD
        and correlation, and whatever groups and waves add, under the keys in `prior_names`.
    """

    kind: Kind
    name: str
    title: str
    equations: tuple[str, ...]
    source: Source | None = None
    origin: Origin = "factory"
    items: ItemForm | None = None
    network: NetworkForm | None = None
    pseudo: bool = False
    prior_text: tuple[str, ...] | None = None
    inputs: tuple[str, ...] = ()
    roles: dict[str, Role] = field(default_factory=dict)
    scales: dict[str, str] = field(default_factory=dict)
    trait_prior: dict[str, str] | None = None

    def with_role(self, *roles: Role) -> list[str]:
        """List the variables that have one of these roles."""
        return [name for name, role in self.roles.items() if role in roles]

    def to_json(self) -> str:
        """Write the description as text."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` wrote."""
        saved = json.loads(text)
        for key, form in (("items", ItemForm), ("network", NetworkForm)):
            if saved[key] is not None:
                saved[key] = form_from(form, saved[key])
        fields = with_tuples(saved)
        if saved["source"] is not None:
            fields["source"] = Source(*saved["source"])
        return cls(**fields)  # type: ignore[arg-type]
