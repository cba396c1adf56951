"""What sampling a model yields, before it is aligned and assembled."""

from dataclasses import dataclass, field

from lsirm_pymc.inference.evidence.curve import Curve
from lsirm_pymc.inference.evidence.peak import Peak
from lsirm_pymc.results.items.summaries import Everyone, PersonSummary
from lsirm_pymc.results.record import Accuracy, Search
from lsirm_pymc.results.run import Run


@dataclass(frozen=True, eq=False)
class Sampled:
    """Runs by the name of their group, their weights, and the record of any search for modes.

    Attributes
    ----------
    rivals : dict
        For options that could stand in for the map, what each adds to the log likelihood.
    persons : list of PersonSummary
        One for each mode, if the persons were integrated out.
    everyone : Everyone, optional
        Who those persons are, if the model's data are only a sample of them.
    """

    runs: dict[str, Run]
    weights: list[float] = field(default_factory=lambda: [1.0])
    search: Search | None = None
    curve: Curve | Peak | None = None
    rivals: dict[str, float] = field(default_factory=dict)
    accuracy: Accuracy | None = None
    persons: list[PersonSummary] = field(default_factory=list)
    everyone: Everyone | None = None
    time_curve: Curve | None = None
