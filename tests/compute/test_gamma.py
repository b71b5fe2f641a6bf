import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from sccomp_bayes._compute.gamma import standard_gamma

SCRIPT = """
import numpy as np
from sccomp_bayes._compute.gamma import standard_gamma
from sccomp_bayes._compute.jit import lean_kernel

@lean_kernel
def draw(rng):
    return standard_gamma(rng, 3)

print(draw(np.random.default_rng(0)), len(draw.stats.cache_hits))
"""


@numba.njit
def draws(rng, shapes):
    return [standard_gamma(rng, shape) for shape in shapes]


@pytest.mark.parametrize("bits", [np.random.SFC64, np.random.PCG64, np.random.MT19937])
def test_the_draws_are_numpys_and_leave_the_generator_where_numpy_would(bits):
    ours, numpys = np.random.Generator(bits(1)), np.random.Generator(bits(1))
    shapes = np.r_[1.0, np.geomspace(1e-3, 1e9, 2000)]
    assert draws(ours, shapes) == list(numpys.standard_gamma(shapes))
    assert ours.random() == numpys.random()


def test_a_stored_kernel_finds_numpys_function_in_another_process(tmp_path):
    script, environment = tmp_path / "script.py", {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    script.write_text(SCRIPT)
    printed = [subprocess.check_output([sys.executable, script], env=environment, text=True).split() for _ in range(2)]
    expected = str(np.random.default_rng(0).standard_gamma(3))
    assert printed == [[expected, "0"], [expected, "1"]]
