"""The response families. A new one is a module and an entry in `FAMILIES`."""

from lsirm_pymc.core.declarations import PREDICTOR_INPUTS
from lsirm_pymc.families.base import Family
from lsirm_pymc.families.binary import Binary
from lsirm_pymc.families.categorical import Categorical
from lsirm_pymc.families.continuous import Continuous
from lsirm_pymc.families.count import Count
from lsirm_pymc.families.graded import Graded
from lsirm_pymc.families.log_speed import LogSpeed
from lsirm_pymc.families.partial_credit import PartialCredit

_BUILT_IN = (Binary(), Graded(), PartialCredit(), Continuous(), Count(), LogSpeed())

FAMILIES: dict[str, Family] = {family.name: family for family in _BUILT_IN}


def register_family(family: Family) -> None:
    """Make a family known to ``family=``, to `simulate`, and to the readers of saved fits.

    Parameters
    ----------
    family : Family
        It replaces an earlier one of the same name, unless that is the package's own.
    """
    if not isinstance(family, Family):
        raise TypeError(f"register_family takes an instance of a Family, not {family!r}.")
    for attribute in ("name", "equation"):
        if not isinstance(getattr(family, attribute, None), str):
            raise TypeError(f"{type(family).__name__} needs the attribute {attribute}, as text.")
    if isinstance(family, Categorical) and not (family.n_categories or family.has_thresholds):
        raise TypeError(f"{type(family).__name__} needs the attribute n_categories.")
    if any(family.name == other.name for other in _BUILT_IN):
        raise ValueError(f"The package has a family {family.name!r}. Choose another name.")
    if taken := [name for name in family.parameters if name in PREDICTOR_INPUTS]:
        raise ValueError(
            f"The predictor has a parameter {taken[0]!r}. Name the family's otherwise."
        )
    FAMILIES[family.name] = family


def family_named(name: object) -> Family:
    """Look up a family."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(
            f"family={name!r} is unknown. Choose from {list(FAMILIES)}; a family of your own must "
            "be registered first, also to read its saved fits."
        )
    return FAMILIES[name]
