"""How numba compiles and stores our kernels. Other libraries' functions are not touched."""

import hashlib
import pickle
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core import caching, compiler, compiler_machinery, serialize

from .._messages import logger
from .tasks import checkpoint


@cache
def _explain_the_wait() -> None:
    logger.warning("sccomp_bayes is compiling for this machine. That takes some seconds, on first use only.")


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=True)
class _Checkpoint(compiler_machinery.AnalysisPass):
    _name = "sccomp_bayes_checkpoint"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, _: Any) -> bool:
        checkpoint()
        return False


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=True)
class _OptimiseOnce(compiler_machinery.AnalysisPass):
    """A function that only kernels call is copied into each and optimised there, so its own copy never runs."""

    _name = "sccomp_bayes_optimise_once"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if state.flags.no_cpython_wrapper and state.library is None:
            state.library = state.targetctx.codegen().create_library(state.func_id.func_qualname)
            state.library.enable_object_caching()
            state.library._optimize_final_module = lambda: None  # if numba renames it, compiling is only slower
        return False


class StoppableCompiler(compiler.CompilerBase):
    """numba's own steps, with a pause before each. Ctrl-C reaches only the main thread, and tasks compile on others."""

    def define_pipelines(self) -> list[Any]:
        """The steps of compiling one function. numba does not ask for them if it finds the function on disk."""
        _explain_the_wait()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [step for own in pipeline.passes for step in [(_Checkpoint, "stop if interrupted"), own]]
        pipeline.passes.insert(0, (_OptimiseOnce, "leave optimising to the callers"))
        pipeline.finalize()
        return [pipeline]


class _CheckedCode(caching.CompileResultCacheImpl):
    """Machine code beside its digest: running damaged code would crash the process, or give wrong numbers."""

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        code = serialize.dumps(super().reduce(compiled))
        return code, hashlib.sha256(code).digest()

    def rebuild(self, target_context: Any, stored: tuple[bytes, bytes]) -> Any:
        code, digest = stored
        return super().rebuild(target_context, pickle.loads(code)) if hashlib.sha256(code).digest() == digest else None


class DiskCache(caching.FunctionCache):
    """A cache whose failures cost a compile, and never an error."""

    _impl_class = _CheckedCode

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The stored function, or None."""
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()  # a damaged index would also fail every later save
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store the function if the disk allows it."""
        with suppress(Exception):  # a full or read-only disk, or a damaged index that could not be replaced
            super().save_overload(sig, data)
