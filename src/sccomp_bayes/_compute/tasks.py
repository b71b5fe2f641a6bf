"""Every independent piece of work runs through `Workers`: on threads by default, else on the user's executor."""

import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from typing import Any, Self, TypeVar

from tqdm import tqdm

from .blas import single_threaded_blas

__all__ = ["Workers", "checkpoint", "progress_bar", "single_threaded_blas"]

Result = TypeVar("Result")
_thread = threading.local()
_PIECE = 8_000_000  # bytes; Dask warns of a task above ten million


class _Stopped(BaseException):
    """Ends a task that is no longer wanted. Like Ctrl-C, it passes through numba's `except Exception`."""


def checkpoint() -> None:
    """Give up if the caller has failed or was interrupted. Long tasks call this between kernels."""
    if (stop := getattr(_thread, "stop", None)) is not None and stop.is_set():
        raise _Stopped


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor is a thread that outlives the bar


def progress_bar(description: str, total: int, unit: str) -> tqdm:
    """A bar that appears only once the work has proved long."""
    return _Bar(desc=description, total=total, unit=unit, delay=2, leave=False, miniters=0)


class Workers:
    """A context in which tasks run. Leaving it, for any reason, leaves none of its threads behind.

    `n_jobs` is how many tasks run at once: as asked, or else the usable cores, or the threads of a Dask cluster.
    """

    def __init__(self, n_jobs: int | None = None, executor: Any = None) -> None:
        if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral)):
            raise TypeError(f"`n_jobs` must be a whole number or None, not {n_jobs!r}.")
        if n_jobs is not None and n_jobs < 1 and n_jobs != -1:
            raise ValueError(f"`n_jobs` must be at least 1, or -1 or None for every core, not {n_jobs}.")
        self._asked = None if n_jobs is None or n_jobs == -1 else int(n_jobs)
        self._client = _dask_client(executor)
        if not (executor is None or executor is self._client or isinstance(executor, Executor)):
            raise TypeError(
                f"`executor` must be a concurrent.futures.Executor or a Dask Client, not a {type(executor).__name__}."
            )
        self._executor, self._by_default = executor, n_jobs is None and executor is None
        self._limit: int | None = None
        self.n_jobs = self._size()

    def __enter__(self) -> Self:
        self._stop = threading.Event()
        self._unfinished: set[Any] = set()
        self._shared: list[Any] = []
        self._cleanup = ExitStack()
        self._cleanup.enter_context(single_threaded_blas())
        self._pool: Any = self._executor
        if self._pool is None:
            self._pool = self._cleanup.enter_context(ThreadPoolExecutor(self.n_jobs, "sccomp_bayes"))
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        with self._cleanup:
            if self._client is not None and self._client.status != "running":
                return
            running = [future for future in self._unfinished if not future.cancel()]
            if isinstance(self._pool, ThreadPoolExecutor):
                wait(running)
            if self._shared:
                self._client.cancel(self._shared)

    def limit_default(self, most: int) -> None:
        """From now on run at most this many tasks at once, unless the user has chosen how to run them."""
        self._limit = most if self._by_default and most < self.n_jobs else None

    def share(self, value: Any) -> Any:
        """What to pass to tasks, as an argument of its own, in place of a large `value`, so that it travels once."""
        if self._client is None:
            return value
        # Scattered data is lost with the workers that hold it. A task's result is made again by the scheduler.
        whole = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        pieces = [
            self._client.submit(bytes, whole[start : start + _PIECE], pure=False)
            for start in range(0, len(whole), _PIECE)
        ]
        self._shared.append(self._client.submit(_unpickled, *pieces, pure=False))
        return self._shared[-1]

    def map(self, function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
        """Yield `function(*task)` in order, drawing only a few tasks ahead so that memory stays bounded.

        `function` is a plain module-level function: a compiled one would lose its disk cache on a cluster.
        """
        pending: deque[Any] = deque()
        for number, task in enumerate(tasks, 1):
            pending.append(self._submit(function, task))
            self._unfinished.add(pending[-1])
            if self._client is not None and number % (2 * self.n_jobs) == 0:
                self.n_jobs = self._size()  # workers join and leave
            while len(pending) >= (self._limit or 2 * self.n_jobs + 1):
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _size(self) -> int:
        if self._asked is not None:
            return self._asked
        if self._client is not None:
            return max(sum(self._client.nthreads().values()), 1)
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def _submit(self, function: Callable[..., Any], task: tuple[Any, ...]) -> Any:
        stop = self._stop if isinstance(self._pool, ThreadPoolExecutor) else None
        unmerged = {"pure": False} if _is_dask(self._pool) else {}  # or Dask would run equal tasks only once
        return self._pool.submit(partial(_run, stop, function), *task, **unmerged)

    def _result(self, future: Any) -> Any:
        result = future.result()
        self._unfinished.remove(future)
        return result


def _run(stop: threading.Event | None, function: Callable[..., Result], *arguments: Any) -> Result:
    _thread.stop = stop
    try:
        with single_threaded_blas():
            return function(*arguments)
    finally:
        _thread.stop = None


def _is_dask(executor: Any) -> bool:
    distributed = sys.modules.get("distributed")
    return bool(distributed and isinstance(executor, distributed.Client | distributed.cfexecutor.ClientExecutor))


def _dask_client(executor: Any) -> Any:
    """`executor` if it is a Dask client, the current client if `executor` runs on its cluster, and else None."""
    if not _is_dask(executor):
        return None
    import distributed

    if isinstance(executor, distributed.Client):
        return executor
    try:
        client = distributed.Client.current()
    except ValueError:
        return None
    return client if executor.submit(_worker_address, pure=False).result() in client.nthreads() else None


def _worker_address() -> str:
    from distributed import get_worker

    return get_worker().address


def _unpickled(*pieces: bytes) -> Any:
    return pickle.loads(b"".join(pieces))
