"""The record of how a fit was sampled."""

import json
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple, Self

from scipy.special import softmax

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.geometry import Geometry

type Stop = Literal["converged", "draws", "modes", "stalled", "cap", "max_time"]


class Estimate(NamedTuple):
    """A value and its Monte Carlo error."""

    value: float
    error: float


@dataclass(frozen=True)
class Search:
    """A search for modes: whether it ran its course, and the log masses of what it found."""

    starts: int
    complete: bool
    masses: list[Estimate]
    dropped: list[Estimate]

    @property
    def weights(self) -> Array:
        """The weight of each mode that was kept."""
        return softmax([mass.value for mass in self.masses])


class Accuracy(NamedTuple):
    """How an approximation did against the likelihood of all persons, at so many `draws`.

    The `shift` that corrected it and the `error` that was left are those of the median
    parameter, in posterior SDs. If that was too rough, the chains were `steered` by the likelihood
    itself.
    """

    draws: int
    shift: float
    error: float
    steered: bool

    @property
    def sentence(self) -> str:
        """What was checked and what followed, in words."""
        checked = f"Checked against the likelihood of all persons at {self.draws} draws, "
        if self.steered:
            return (
                f"{checked}the approximation was too rough, so that likelihood steered the chains."
            )
        corrected = f", after a correction by {self.shift:.2f}" if self.shift else ""
        return (
            f"{checked}the approximation was off by {self.error:.2f} posterior SDs for a typical "
            f"parameter{corrected}."
        )


@dataclass(frozen=True)
class SamplingRecord:
    """How a fit was sampled.

    Attributes
    ----------
    runs : list of str
        The groups that hold one run each, if the posterior is their mixture.
    monitored : list of str
        The variables on which convergence is judged, along with the `geometry`.
    restarts : list of dict
        The chains that were restarted from a clearly worse arrangement.
    accuracy : Accuracy, optional
        That of a fit whose persons were integrated out.
    unchecked : bool
        Whether it is an approximate fit of format 3 or earlier, whose draws are few and biased.
    """

    method: str
    backend: str
    seed: int | None
    tune: int
    thin: int
    seconds: float
    stopped: Stop
    runs: list[str]
    monitored: list[str]
    geometry: Geometry
    aligned: bool
    restarts: list[dict[str, float]]
    search: Search | None
    versions: dict[str, str]
    accuracy: Accuracy | None = None
    unchecked: bool = False
    converged: bool = False

    @property
    def approximate(self) -> bool:
        """Whether the posterior is approximate."""
        return self.method == "approximate"

    def to_json(self) -> str:
        """Write the record as text."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` wrote."""
        saved = json.loads(text)
        saved["geometry"] = Geometry(*saved["geometry"])
        if search := saved["search"]:
            for key in ("masses", "dropped"):
                search[key] = [Estimate(*pair) for pair in search[key]]
            saved["search"] = Search(**search)
        if accuracy := saved.get("accuracy"):
            saved["accuracy"] = Accuracy(*accuracy)
        return cls(**saved)
