"""Work on blocks of data that stay where they are: in this process, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from lsirm_pymc.workers import Scheduler, client_of

if TYPE_CHECKING:
    from distributed import Client

type Held = Any  # a value that a pool has computed, or on a cluster its future

_MOST_THREADS = 8  # by default, since each holds large arrays


def on_threads[R](work: Callable[..., R], *columns: Iterable[Any], cores: int = 0) -> list[R]:
    """Map a function over the columns, on so many cores or else on those at hand."""
    with ThreadPoolExecutor(cores or min(cpu_count(), _MOST_THREADS)) as executor:
        return list(executor.map(work, *columns))


class Pool(Protocol):
    """Calls a function for each block."""

    def hold(self, function: Callable[..., object], *columns: Sequence[Held]) -> list[Held]:
        """Map a function over the columns, and leave the results where they were computed."""

    def results[R](self, function: Callable[..., R], *columns: Sequence[Held]) -> Iterable[R]:
        """Do the same, and bring the results here in their order."""

    def from_here(self, make: Callable[..., object], tasks: Sequence[object]) -> list[Held]:
        """Hold what `make` gives for each task, though it can only run in this process."""


class _Threads:
    def __init__(self, executor: ThreadPoolExecutor) -> None:
        self._executor = executor

    def hold(self, function: Callable[..., object], *columns: Sequence[Held]) -> list[Held]:
        return list(self._executor.map(function, *columns))

    def results[R](self, function: Callable[..., R], *columns: Sequence[Held]) -> Iterable[R]:
        return self._executor.map(function, *columns)

    def from_here(self, make: Callable[..., object], tasks: Sequence[object]) -> list[Held]:
        return self.hold(make, tasks)


def _on_one_thread[R](function: Callable[..., R], *arguments: object) -> R:
    with threadpool_limits(1):  # so that rounding is the same as in the fit's own process
        return function(*arguments)


def _itself(value: object) -> object:
    return value


class _Cluster:
    """Every result comes of a task, so the scheduler can compute a lost worker's again."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def hold(self, function: Callable[..., object], *columns: Sequence[Held]) -> list[Held]:
        return self._client.map(partial(_on_one_thread, function), *columns, pure=False)

    def results[R](self, function: Callable[..., R], *columns: Sequence[Held]) -> Iterator[R]:
        futures = self.hold(function, *columns)[::-1]
        while futures:
            yield futures.pop().result()

    def from_here(self, make: Callable[..., object], tasks: Sequence[object]) -> list[Held]:
        return [self._client.submit(partial(_itself, make(task)), pure=False) for task in tasks]


@contextmanager
def open_pool(cores: int, scheduler: Scheduler) -> Iterator[Pool]:
    """Work on so many threads, or on the cluster of a `scheduler` if there is one."""
    with ExitStack() as stack:
        if scheduler is None:
            executor = ThreadPoolExecutor(cores)
            stack.callback(executor.shutdown, cancel_futures=True)
            yield _Threads(executor)
        else:
            yield _Cluster(stack.enter_context(client_of(scheduler)))
