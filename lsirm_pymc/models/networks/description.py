"""The description of a network model, which travels in its graph and is saved with its fits."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from lsirm_pymc.models.description import Description
from lsirm_pymc.priors import Priors


@dataclass(frozen=True)
class NetworkDescription:
    """A network model's form. `items` describes the item response model joined to it, if any."""

    name: str
    equations: tuple[str, ...]
    priors: Priors
    ndim: int = 0
    squared_responses: bool = False  # whether responses follow minus the squared distance
    items: Description | None = None
    variables: tuple[str, ...] = ()

    @property
    def pseudo(self) -> bool:
        """Whether the model uses each response more than once."""
        return self.name in ("dlsjm", "ising")

    def to_json(self) -> str:
        """Write the description as text."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` wrote."""
        saved = json.loads(text)
        if "name" not in saved:
            raise ValueError(
                "This is for fits of network models, and that is an item response fit."
            )
        items = saved["items"] and Description.from_json(json.dumps(saved["items"]))
        lists = {name: tuple(saved[name]) for name in ("equations", "variables")}
        return cls(**saved | lists | {"priors": Priors(**saved["priors"]), "items": items})
