"""How numba compiles and stores our kernels. Other libraries' functions are not touched."""

import gc
import hashlib
import pickle
from contextlib import suppress
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import caching, codegen, compiler, compiler_machinery, serialize

from .._messages import logger
from .tasks import checkpoint

# numba's steps for what code that allocates nothing does not have: `with`, comprehensions and array expressions.
_NOT_FOR_LOOPS = {"with_lifting", "inline_closure_likes", "nopython_rewrites"}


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


class _Library(codegen.JITCodeLibrary):
    """Code that is optimised only once it is linked. Were numba to rename these steps, it would only compile slower."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


def _mark(module: ir.Module, prefix: str, *attributes: str) -> None:
    """Before the module is parsed: afterwards, older llvmlite would mark a function's result in its place."""
    for function in module.functions:
        if function.name.startswith(prefix) and not function.is_declaration:
            function.attributes.update(attributes)


class _LeanKernel(_Library):
    """Of a kernel without reference counts. numba's first round of optimising is there to prune those."""

    def add_ir_module(self, module: ir.Module) -> None:
        _mark(module, "_ZN7cpython", "noinline", "optnone")  # it unpacks the arguments, once a call
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:  # a callee
                # LLVM then drops the many arguments that it does not use. Not "internal": that keeps its name, by
                # which other compiled code would reach this changed copy.
                function.linkage = "private"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization, tuning.slp_vectorization, tuning.loop_unrolling = True, False, False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _Callee(_Library):
    """Of a function that only kernels call. It is neither optimised nor assembled: each kernel does that to a copy."""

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


class _Leaf(_Callee):
    """Of a lean kernel's callee. It stays a function, as one huge function takes longer to compile than its parts."""

    def add_ir_module(self, module: ir.Module) -> None:
        _mark(module, "_ZN", "noinline")
        super().add_ir_module(module)


class StoppableCompiler(compiler.CompilerBase):
    """numba's own steps, with a pause before each. Ctrl-C reaches only the main thread, and tasks compile on others."""

    def compile_extra(self, function: Any) -> Any:
        """Compile one function, while numba holds its lock."""
        state, flags = self.state, self.state.flags
        if state.library is None and flags.no_cpython_wrapper:
            library = _Callee if flags.nrt or flags.forceinline else _Leaf
            state.library = library(state.targetctx.codegen(), function.__qualname__)
        elif state.library is None and not flags.nrt:
            state.library = _LeanKernel(state.targetctx.codegen(), function.__qualname__)
            state.library.enable_object_caching()
        # Each full collection would walk all the user's objects too, for a seventh of the wait.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()

    # Python keeps its frames in chunks of 16 KB, which it maps and unmaps whenever a call crosses the edge of one.
    # numba's deep calls do so 100,000 times. A frame of just over 512 KB opens a chunk with as much room to spare.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=2**16)

    def define_pipelines(self) -> list[Any]:
        """The steps of compiling one function. numba does not ask for them if it finds the function on disk."""
        _explain_the_wait()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        needed = [step for step in pipeline.passes if self.state.flags.nrt or step[0].name() not in _NOT_FOR_LOOPS]
        pipeline.passes = [step for own in needed for step in [(_Checkpoint, "stop if interrupted"), own]]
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
