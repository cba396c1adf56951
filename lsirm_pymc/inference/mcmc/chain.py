"""NUTS chains that can be paused and continued, on top of nutpie.

nutpie cannot extend a finished run. Each chain is therefore started as a long run whose draws come
to us through nutpie's expand callback, and that callback waits until more draws are wanted. The
draws depend on the seed alone, whatever the number of cores.
"""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import Protocol, Self

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.mcmc.coordinates import Coordinates
from lsirm_pymc.inference.mcmc.entry import entry_point
from lsirm_pymc.internals.nuts import BackgroundChain, Steering

# A step between iterations. It returns its argument, or another vector to go on from.
type Step = Callable[[np.ndarray], np.ndarray]

_TURN = 10  # iterations that a chain runs before it lets another have the core


class Chain:
    """One chain, which hands each draw after warm-up to `keep`, as the target's vector.

    After warm-up, `between` follows each iteration of NUTS.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        start: np.ndarray,
        keep: Callable[[int, np.ndarray], None],
        tune: int,
        most: int,
        seed: int,
        between: Step | None = None,
        **settings: float,
    ) -> None:
        self.tune = tune
        self.iterations = 0
        self.position = start
        self._coordinates = coordinates
        self._keep = keep
        self._most = most
        self._between = between
        self._steering = Steering(coordinates.packed, len(start))
        self._received = 0  # of nutpie's iterations, among which are those that serve moves
        self._rows: list[int] = []  # which of them are our draws
        self._lifts: list[float] = []
        self._allowed = 0
        self._closed = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._settings = settings | {"seed": seed}
        self._sampler: BackgroundChain | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def draws(self) -> int:
        """The number of draws so far; negative during warm-up."""
        return self.iterations - self.tune

    def _start(self) -> BackgroundChain:
        first = self._coordinates.to_sampler(self.position)
        tries = count()

        def initial_point(seed: int) -> Array:
            # nutpie asks again if it finds no finite density or gradient there.
            return first + np.random.default_rng(seed).normal(0, 0.01 * next(tries), len(first))

        return BackgroundChain(
            entry_point(),
            self._steering.addresses(),
            len(first),
            initial_point,
            self._receive,
            tune=self.tune,
            draws=2 * self._most + 1,  # a move after each draw takes an iteration of its own
            **self._settings,
        )

    def _receive(self, position: Array) -> None:
        """Take one draw, on nutpie's thread."""
        with self._changed:
            self._received += 1
            if self.iterations == self._allowed:
                self._changed.notify_all()
            try:
                if self._steering.moving:
                    self._steering.land(position)
                    return
                self._changed.wait_for(lambda: self._closed or self.iterations < self._allowed)
                if not self._closed:
                    self._take(position)
            except BaseException as error:  # ctypes would swallow it
                self._error = error
                self._changed.notify_all()

    def _take(self, position: np.ndarray) -> None:
        self.position = reached = self._coordinates.to_target(self._steering.read(position))
        if self.draws >= 0:
            self._rows.append(self._received - 1)
            self._lifts.append(self._steering.lift)
            self.position = self._between(reached) if self._between else reached
            if self.position is not reached:
                self._steering.leave(position, self._coordinates.to_sampler(self.position))
            self._keep(self.draws, self.position)
        self.iterations += 1
        if self.iterations == self._allowed:
            self._changed.notify_all()

    def run_to(self, draws: int) -> None:
        """Run until the chain has this many draws."""
        with self._changed:
            self._allowed = self.tune + draws
            self._sampler = self._sampler or self._start()
            self._changed.notify_all()
            self._wait_until(lambda: self.iterations >= self._allowed)
        if self._error:
            raise self._error

    def _wait_until(self, done: Callable[[], bool]) -> None:
        while not self._changed.wait_for(lambda: self._error or done(), 0.5):
            self._check_alive()

    def _check_alive(self) -> None:
        sampler = self._sampler
        self._sampler = None  # one that has ended cannot be stopped
        if sampler is not None:
            sampler.check_running()
        self._sampler = sampler

    def close(self) -> dict[str, np.ndarray]:
        """Stop the chain, and return the sampler's statistics for its draws."""
        with self._changed:
            if self._sampler is not None and self._rows:
                # nutpie records a draw's statistics after handing it over, so wait for its next.
                self._allowed = self.iterations
                self._wait_until(lambda: self._received > self._rows[-1] + 1)
            self._closed = True
            self._changed.notify_all()
        sampler = self._sampler
        self._sampler = None
        if sampler is None:
            return {}
        stats = sampler.stop()
        if self._error:
            return {}
        kept = {name: values[self._rows] for name, values in stats.items()}
        return kept | {"energy": kept["energy"] + self._lifts}


class Running(Protocol):
    """A chain of any kind that can be paused and continued."""

    iterations: int
    position: Array

    @property
    def draws(self) -> int: ...
    def run_to(self, draws: int) -> None: ...
    def close(self) -> dict[str, Array]: ...


def advance(
    chains: Sequence[Running],
    draws: int | np.ndarray,
    cores: int,
    deadline: float = np.inf,
    report: Callable[[int], None] = lambda iterations: None,
) -> bool:
    """Bring all chains to their `draws`, taking turns on the cores. False if time ran out."""
    waiting: queue.SimpleQueue[Running] = queue.SimpleQueue()
    goal = dict(zip(chains, np.broadcast_to(draws, len(chains)).tolist(), strict=True))
    for chain in chains:
        if chain.draws < goal[chain]:
            waiting.put(chain)
    stop = threading.Event()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not stop.is_set() and time.monotonic() < deadline:
                chain = waiting.get_nowait()
                before = chain.iterations
                chain.run_to(min(goal[chain], chain.draws + _TURN))
                report(chain.iterations - before)
                if chain.draws < goal[chain]:
                    waiting.put(chain)
        except queue.Empty:
            pass
        except BaseException as error:
            errors.append(error)
            stop.set()

    workers = [threading.Thread(target=work) for _ in range(min(cores, len(chains)))]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            while worker.is_alive():
                worker.join(0.2)  # an endless wait would not see Ctrl-C on Windows
    finally:
        stop.set()
        for worker in workers:
            if worker.is_alive():
                worker.join()
    if errors:
        raise errors[0]
    return all(chain.draws >= goal[chain] for chain in chains)
