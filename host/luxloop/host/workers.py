"""Runs tasks in this process, on the local cores or on a Dask cluster, with the same results.

BLAS adds up in another order when it has more threads, so every task gets just one.
"""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import loky
from threadpoolctl import ThreadpoolController

from luxloop.spec.checks import whole_number
from luxloop.spec.errors import InputError, LuxloopError

_CONNECT_SECONDS = 10
_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Otherwise glibc returns each task's arrays to the system, and the next faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
}
_MOST_KEPT = 16
_kept: dict[int, Any] = {}  # in a worker: the shared data that it was sent


@dataclass(frozen=True, eq=False)
class Task:
    """``function(shared, item)``. Workers keep each ``shared`` for the tasks that follow."""

    function: Callable[[Any, Any], Any]
    shared: Any
    item: Any = None


class Workers(Protocol):
    def run(self, tasks: Sequence[Task]) -> Iterator[Any]:
        """The result of each task, in their order."""

    def close(self) -> None: ...


def open_workers(
    count: int | None = None, scheduler: str | None = None, *, shareable: bool = True
) -> closing[Workers]:
    """``count`` local processes, by default one a core, or the cluster at ``scheduler``.

    Work that is not ``shareable``, since it needs the one board, stays in this process.
    """
    if count is not None:
        whole_number("workers", count, least=1)
    if count is not None and scheduler is not None:
        raise InputError("give a number of workers or a scheduler, not both")
    if not shareable and (scheduler is not None or count not in (None, 1)):
        raise InputError("this board runs one job at a time: it takes no workers or scheduler")
    if scheduler is not None:
        return closing(_Cluster(scheduler))
    return closing(_Cores((count or loky.cpu_count()) if shareable else 1))


def one_thread() -> Any:
    """Hold BLAS to one thread: for good, or for the length of a ``with`` block."""
    return _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found

    return ThreadpoolController()


class _Cores:
    def __init__(self, count: int) -> None:
        self._count = count
        self._pool: Any = None
        self._size = 0
        self._holders: dict[int, tuple[Any, set[int]]] = {}  # each is kept, so its id stays its own

    def run(self, tasks: Sequence[Task]) -> Iterator[Any]:
        if min(self._count, len(tasks)) <= 1:
            for task in tasks:
                with one_thread():
                    result = task.function(task.shared, task.item)
                yield result
            return
        self._start(min(self._count, len(tasks)))
        futures = [self._submit(task) for task in tasks]
        try:
            for task, future in zip(tasks, futures, strict=True):
                holders = self._holders[id(task.shared)][1]
                worker, outcome = future.result()
                if outcome is None:
                    holders.clear()
                    worker, outcome = self._submit(task).result()
                holders.add(worker)
                yield _delivered(*outcome)
        except loky.BrokenProcessPool:
            raise LuxloopError(
                "a worker process died, perhaps for lack of memory: try fewer workers"
            ) from None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def _start(self, size: int) -> None:
        """A pool that is large enough; five tasks on a large machine start only five processes."""
        if self._pool is None or size > self._size:
            self.close()
            self._size = size
            self._pool = loky.ProcessPoolExecutor(
                size, initializer=_serve, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
            )

    def _submit(self, task: Task) -> Any:
        """Without the shared data, once every worker has been sent it."""
        key = id(task.shared)
        _, holders = self._holders.setdefault(key, (task.shared, set()))
        shared = () if len(holders) >= self._size else (task.shared,)
        return self._pool.submit(_perform_with_kept, task.function, task.item, key, *shared)


class _Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("a scheduler needs Dask: pip install 'luxloop[cluster]'") from None
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
        if not self._client.nthreads():
            warnings.warn(f"the scheduler at {address} has no worker yet: waiting", stacklevel=1)
        self._sent: dict[int, tuple[Any, Any]] = {}

    def run(self, tasks: Sequence[Task]) -> Iterator[Any]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        futures = [
            self._client.submit(_perform, t.function, self._send(t.shared), t.item, pure=False)
            for t in tasks
        ]
        try:
            for future in futures:
                yield _delivered(*future.result())
        except (CancelledError, KilledWorker) as error:
            raise LuxloopError(f"the cluster could not finish a task: {error}") from None

    def close(self) -> None:
        self._client.close()

    def _send(self, shared: Any) -> Any:
        """As a task, not by `scatter`: the scheduler can then make up for a worker that is lost."""
        if id(shared) not in self._sent:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self._client.submit(lambda: shared, pure=False)
            self._sent[id(shared)] = shared, future  # kept, so that its id is not used again
        return self._sent[id(shared)][1]


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _perform(function: Callable[[Any, Any], Any], shared: Any, item: Any) -> tuple[Any, list[Any]]:
    one_thread()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        return function(shared, item), [each.message for each in caught]


def _perform_with_kept(
    function: Callable[[Any, Any], Any], item: Any, key: int, *shared: Any
) -> tuple[int, Any]:
    """This worker's id and the outcome, which is None if it no longer has the shared data."""
    if shared:
        _kept[key] = shared[0]
        if len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]
    return os.getpid(), _perform(function, _kept[key], item) if key in _kept else None


def _delivered(result: Any, caught: list[Warning]) -> Any:
    for warning in caught:
        warnings.warn(warning, stacklevel=1)
    return result
