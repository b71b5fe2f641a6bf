"""What the package tells its user, apart from errors."""

import inspect
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

logger = logging.getLogger("sccomp_bayes")
_PACKAGE = Path(__file__).parent
_muted = ContextVar("muted", default=False)


class DataWarning(UserWarning):
    """The input, or how well the model explains it, calls for care in reading the result."""


class ConvergenceWarning(UserWarning):
    """A sampler or solver stopped before its answer was stable."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    if _muted.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def muted() -> Iterator[None]:
    """Give none of our warnings, in this thread only. The `warnings` module's filters belong to the whole process."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def listing(names: Iterable[object], most: int = 6) -> str:
    """Quote the first few names for a message, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
