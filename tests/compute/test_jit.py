import math
import os
import subprocess
import sys
import threading

import numba
import pytest

from sccomp_bayes._compute import tasks
from sccomp_bayes._compute.jit import kernel, leaf, lean_kernel, subroutine
from sccomp_bayes._compute.vecmath import log_rising

SCRIPT = """
from sccomp_bayes._compute.jit import lean_kernel

@lean_kernel
def double(x):
    return 2 * x

print(double(21), "loaded" if double.stats.cache_hits else "compiled")
"""


def test_functions_of_other_libraries_compile():
    made = {}
    exec("def f(x): return x + 1", made)  # as numba makes a jitclass's constructor: it has no module
    assert numba.njit(made["f"])(1) == 2


def test_a_lean_kernels_copy_of_a_callee_is_not_the_one_that_other_code_runs():
    @leaf
    def too_long_to_inline(unused, x):
        return log_rising(x, 1.0)[0] + log_rising(x + 1, 1.0)[0] + log_rising(x + 2, 1.0)[0] + log_rising(x + 3, 1.0)[0]

    def call(x):
        return too_long_to_inline(7.0, x)

    assert [lean_kernel(call)(1.0), numba.njit(call)(1.0)] == pytest.approx([math.log(24)] * 2)


def test_a_damaged_or_unwritable_cache_costs_one_compile(tmp_path):
    script, cache = tmp_path / "script.py", tmp_path / "cache"
    script.write_text(SCRIPT)

    def run():
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
        return subprocess.check_output([sys.executable, script], env=environment, text=True).strip()

    assert run() == "42 compiled"
    (index,), (code,) = cache.rglob("*.nbi"), cache.rglob("*.nbc")
    index.write_bytes(index.read_bytes()[:20])
    assert run() == "42 compiled"
    whole = code.read_bytes()
    code.write_bytes(whole[:500] + bytes(500) + whole[1000:])
    assert [run(), run()] == ["42 compiled", "42 loaded"]
    index.unlink()
    index.mkdir()  # can be neither read nor replaced, even by root
    assert run() == "42 compiled"


def test_a_compile_stops_when_the_caller_leaves_and_can_start_again():
    compiling = threading.Event()

    def slow_to_type(x):
        raise NotImplementedError

    @numba.extending.overload(slow_to_type)
    def _(x):
        if not compiling.is_set():
            compiling.set()
            tasks._thread.stop.wait(30)
        return lambda x: x + 1

    inner = subroutine(lambda x: slow_to_type(x))
    outer = kernel(lambda x: inner(x))

    def interrupted():
        yield (1,)
        compiling.wait(30)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), tasks.Workers(1) as workers:
        list(workers.map(outer, interrupted()))
    assert not outer.signatures
    assert outer(1) == 2
