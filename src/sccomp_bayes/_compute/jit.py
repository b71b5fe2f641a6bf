"""The decorators that every compiled function goes through."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from .compiler import DiskCache, StoppableCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": StoppableCompiler}
_SHARED = ("compiler.py", "gamma.py", "jit.py", "least_squares.py", "vecmath.py")
# Without "nnan" and "ninf", so that a NaN still fails an acceptance test.
_FAST = {"contract", "reassoc", "nsz", "arcp"}
_njit: Any = numba.njit  # its type hints lack the options that trim compile time


@cache
def _source_digest(folder: Path) -> str:
    sources = [*sorted(folder.glob("*.py")), *(Path(__file__).with_name(name) for name in _SHARED)]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk. Its callees belong in its folder, or in `_SHARED`."""
    return _stored(function, allocates=True)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing. Without reference counts, one that takes many arrays compiles much sooner."""
    return _stored(function, allocates=False)


def _stored(function: Function, *, allocates: bool) -> Function:
    # numba watches only the function's own file. The digest in its name also retires it when a callee changes.
    function.__qualname__ += "_" + _source_digest(Path(function.__code__.co_filename).parent)
    compiled = _njit(function, _nrt=allocates, fastmath=_FAST, **_OPTIONS)
    with suppress(RuntimeError):  # no writable cache folder
        compiled._cache = DiskCache(function)  # what `cache=True` does, with our class in place of numba's
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call: without a Python entry point, it compiles sooner."""
    return cast(Function, _njit(function, no_cpython_wrapper=True, _nrt=True, fastmath=_FAST, **_OPTIONS))


def leaf(function: Function) -> Function:
    """A subroutine that allocates nothing. It skips reference counting, which outweighs work on small matrices."""
    return cast(Function, _njit(function, no_cpython_wrapper=True, _nrt=False, fastmath=_FAST, **_OPTIONS))


def inlined(function: Function) -> Function:
    """Paste a function into its caller. numba optimises a callee again in every caller, so depth costs compile time."""
    return cast(Function, _njit(function, inline="always"))


def elementwise(function: Function) -> Function:
    """Compile scalar arithmetic, in the order written, into the loops that call it, so that they vectorise.

    Write a square as `x ** 2.0`: numba makes a loop of `x ** 2`, which stops that.
    """
    return cast(Function, _njit(function, no_cpython_wrapper=True, forceinline=True, fastmath={"contract"}, **_OPTIONS))
