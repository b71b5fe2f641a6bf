"""Every independent piece of work runs through `Workers`: on threads by default, else on the user's executor."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

Result = TypeVar("Result")
_thread = threading.local()


def checkpoint() -> None:
    """Give up if the caller has failed or was interrupted. Long tasks call this between kernels."""
    if hasattr(_thread, "stop") and _thread.stop.is_set():
        raise CancelledError


def progress_bar(description: str, total: int, unit: str) -> tqdm:
    """A bar that appears only once the work has proved long."""
    return tqdm(desc=description, total=total, unit=unit, delay=2, leave=False)


class Workers:
    """A context in which tasks run. Leaving it, for any reason, leaves none of its threads behind."""

    def __init__(self, n_jobs: int | None = None, executor: Any = None) -> None:
        self.n_jobs = (os.cpu_count() or 1) if n_jobs in (None, -1) else n_jobs
        self._executor = executor
        self._stop = threading.Event()
        self._pending: deque[Any] = deque()
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if self._executor is None:
            self._cleanup.enter_context(threadpool_limits(1))
            pool = ThreadPoolExecutor(self.n_jobs, initializer=setattr, initargs=(_thread, "stop", self._stop))
            self._executor = self._cleanup.enter_context(pool)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for future in self._pending:
            future.cancel()
        self._cleanup.close()

    def share(self, value: Any) -> Any:
        """What to put in tasks in place of a large `value` that they all use, so that it travels once."""
        return value

    def map(self, function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
        """Yield `function(*task)` in order, drawing only a few tasks ahead so that memory stays bounded.

        `function` is a plain module-level function: a compiled one would lose its disk cache on a cluster.
        """
        for task in tasks:
            self._pending.append(self._executor.submit(function, *task))
            if len(self._pending) > 2 * self.n_jobs:
                yield self._pending.popleft().result()
        while self._pending:
            yield self._pending.popleft().result()
