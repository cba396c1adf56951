"""How long and how wide to sample, and the progress bar."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.mcmc.chain import Running, advance
from lsirm_pymc.pools import on_threads
from lsirm_pymc.workers import Scheduler

type InitialValues = Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]] | None


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit`, made definite.

    `deadline` is on the clock of `time.monotonic`. So many `runs` share the memory for draws.
    """

    rng: np.random.Generator
    method: str = "nuts"
    draws: int | None = None
    tune: int = 300
    chains: int = 4
    cores: int = 1
    deadline: float = np.inf
    target_accept: float = 0.8
    initvals: InitialValues = None
    scheduler: Scheduler = None
    runs: int = 1
    bar: tqdm = field(default_factory=lambda: tqdm(total=0, disable=True))

    def seed(self) -> int:
        """Draw the seed of one chain."""
        return int(self.rng.integers(2**62))

    @property
    def out_of_time(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() > self.deadline

    def count_one(self) -> None:
        """Show progress in work whose length is not known."""
        self.bar.total = self.bar.n + 2
        self.bar.update()

    def with_share(self, share: float) -> Settings:
        """Allow a share of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=now + share * (self.deadline - now))

    def map[T, R](self, work: Callable[[T, np.random.Generator], R], tasks: Iterable[T]) -> list[R]:
        """Do tasks on all cores, each with a generator of its own."""
        listed = list(tasks)
        return on_threads(work, listed, self.rng.spawn(len(listed)), cores=self.cores)

    def advance(
        self, chains: Sequence[Running], draws: int | Array, doing: str, timed: bool = True
    ) -> bool:
        """Bring the chains to `draws` draws. False if they were `timed` and time ran out."""
        self.bar.total = self.bar.n + int(
            np.maximum(np.subtract(draws, [chain.draws for chain in chains]), 0).sum()
        )
        self.bar.set_description_str(doing)
        deadline = self.deadline if timed else np.inf
        return advance(chains, draws, self.cores, deadline, self.bar.update)
