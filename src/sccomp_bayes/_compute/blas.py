"""BLAS on one thread for as long as anyone needs it: tasks fill the cores, and sums keep their order."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS, and set it back afterwards, however calls on several threads overlap."""
    per_thread, process_wide = _libraries()
    with _shared_limit.held(process_wide), per_thread.limit(limits=1):
        yield


@cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """The libraries whose limit is each thread's own, and the rest. Finding them takes milliseconds."""
    import scipy.linalg  # noqa: F401 (loads the BLAS of the kernels)

    blas = ThreadpoolController().select(user_api="blas")
    own = [
        *blas.select(internal_api="mkl").info(),
        *blas.select(internal_api="openblas").select(threading_layer="openmp").info(),
    ]
    paths = [library["filepath"] for library in own]
    others = [library["filepath"] for library in blas.info() if library["filepath"] not in paths]
    return blas.select(filepath=paths), blas.select(filepath=others)


class _SharedLimit:
    """The first thread to come sets the limit, and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._restore: Callable[[], None]

    @contextmanager
    def held(self, libraries: ThreadpoolController) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._restore = libraries.limit(limits=1).restore_original_limits
                _give_up_control(libraries)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()
                    _give_up_control(libraries)


def _give_up_control(libraries: ThreadpoolController) -> None:
    """Other threads cannot change the limit until the one that set it leaves one of threadpoolctl's blocks."""
    with libraries.limit(limits=None):
        pass


_shared_limit = _SharedLimit()
