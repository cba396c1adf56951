"""The draws of one run of chains, as flat vectors."""

from dataclasses import dataclass, field

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.results.convergence import Mixing
from lsirm_pymc.results.record import Stop


@dataclass
class Run:
    """Draws as (chain, draw, coordinate), and how they came about.

    `draws` may lack the persons' coordinates. `with_persons` has them, for one draw in `every`.
    `mode` numbers the chains by their arrangement. `mixing` is None if it was not measured.
    If the persons were `integrated` out, neither array has them.
    """

    draws: Array
    with_persons: Array
    every: int
    stats: dict[str, Array]
    mode: Array
    thin: int
    stopped: Stop
    restarts: list[dict[str, float]] = field(default_factory=list)
    mixing: Mixing | None = None
    integrated: bool = False

    @property
    def split(self) -> bool:
        """Whether the persons are kept apart."""
        return self.draws.shape[2] < self.with_persons.shape[2]
