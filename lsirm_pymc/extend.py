"""All that is needed to define a family or a model outside the package; see docs/extending.md."""

from lsirm_pymc.core.declarations import declare, declare_equation, declare_prior
from lsirm_pymc.families import register_family
from lsirm_pymc.families.base import Family
from lsirm_pymc.families.categorical import Categorical
from lsirm_pymc.models.components.base import Building, Component
from lsirm_pymc.models.components.easiness import Easiness
from lsirm_pymc.models.components.effects import Effects
from lsirm_pymc.models.components.map import Map
from lsirm_pymc.models.components.slopes import Slopes
from lsirm_pymc.models.components.traits import Traits
from lsirm_pymc.models.description import Source
from lsirm_pymc.models.irt.model import ItemModel
from lsirm_pymc.models.registry import register_model

__all__ = [
    "Building",
    "Categorical",
    "Component",
    "Easiness",
    "Effects",
    "Family",
    "ItemModel",
    "Map",
    "Slopes",
    "Source",
    "Traits",
    "declare",
    "declare_equation",
    "declare_prior",
    "register_family",
    "register_model",
]
