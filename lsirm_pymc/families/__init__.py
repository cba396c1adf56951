"""The registry of response families. A new family is one module and one entry here."""

from lsirm_pymc.families.base import Family
from lsirm_pymc.families.binary import Binary
from lsirm_pymc.families.bounded import Bounded
from lsirm_pymc.families.continuous import Continuous
from lsirm_pymc.families.graded import Graded
from lsirm_pymc.families.partial_credit import PartialCredit

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Binary(), Graded(), PartialCredit(), Continuous(), Bounded())
}

# What `family=` takes. A binary item becomes bounded through `guessing=`.
CHOICES = [name for name in FAMILIES if name != Bounded.name]
