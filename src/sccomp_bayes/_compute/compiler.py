"""How numba compiles and stores our kernels. Other libraries' functions are not touched."""

import gc
import hashlib
import pickle
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core import caching, codegen, compiler, compiler_machinery, serialize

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


class _Callee(codegen.JITCodeLibrary):
    """Of a function that only kernels call. Each kernel optimises and assembles its own copy, so this one is neither.

    Were numba to rename these steps, compiling would only be slower.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        linkages = [
            (function, function.linkage) for function in self._final_module.functions if not function.is_declaration
        ]
        for function, _ in linkages:
            function.linkage = "available_externally"  # LLVM emits no code for these
        super()._finalize_final_module()
        for function, linkage in linkages:
            function.linkage = linkage


class StoppableCompiler(compiler.CompilerBase):
    """numba's own steps, with a pause before each. Ctrl-C reaches only the main thread, and tasks compile on others."""

    def compile_extra(self, function: Any) -> Any:
        """Compile one function, while numba holds its lock."""
        if self.state.flags.no_cpython_wrapper and self.state.library is None:
            self.state.library = _Callee(self.state.targetctx.codegen(), function.__qualname__)
        # Each full collection would walk all the user's objects too, for a seventh of the wait.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        """The steps of compiling one function. numba does not ask for them if it finds the function on disk."""
        _explain_the_wait()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [step for own in pipeline.passes for step in [(_Checkpoint, "stop if interrupted"), own]]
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
