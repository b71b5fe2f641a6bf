"""The two main kernels beside what this processor could do, on one core. Part of `speed.py`."""

from collections.abc import Callable

import numba
import numpy as np
from harness import timed
from synthetic import composition
from threadpoolctl import threadpool_limits

from sccomp_bayes._compute.vecmath import exp, log
from sccomp_bayes._deconvolution.solver.newton import minimise, relative_errors
from sccomp_bayes._regression.models.robust.algebra import orthogonal_columns
from sccomp_bayes._regression.models.robust.estimation.chain import EstimationChain, prepare
from sccomp_bayes._regression.models.robust.estimation.priors import NoisePriors
from sccomp_bayes._regression.problem import Problem


def nanoseconds(work: Callable[[], object], per: int, repeats: int = 1) -> float:
    def repeated() -> None:
        for _ in range(repeats):
            work()

    return 1e9 * timed(repeated, best_of=5).processor / per / repeats


@numba.njit(error_model="numpy")
def _apply(function: Callable[[float], float], x: np.ndarray, result: np.ndarray) -> None:
    for _ in range(1000):
        for i in range(len(x)):
            result[i] = function(x[i])


def main() -> None:
    with threadpool_limits(1):
        rng = np.random.Generator(np.random.SFC64(0))
        square, x = rng.random((600, 600)), 1 + rng.random(1024)
        multiply_add = nanoseconds(lambda: square @ square, 600**3)
        one_exp, one_log = (nanoseconds(lambda f=f: _apply(f, x, np.empty_like(x)), 1000 * len(x)) for f in [exp, log])
        uniform = nanoseconds(lambda: rng.random(100_000), 100_000, 10)
        print(f"ns each: multiply-add {multiply_add:.3f}, exp {one_exp:.2f}, log {one_log:.2f}, uniform {uniform:.2f}")

        counts, samples = (table.to_numpy(float) for table in composition(200, 40, 2, 5000))
        data = prepare(Problem(counts, samples, np.zeros(2, bool), np.zeros((0, 200), int), np.eye(2)))
        chain = EstimationChain(data, orthogonal_columns(samples)[0], NoisePriors(), rng)
        chain.warm_up(50)
        products = sum(size * (size + 7) / 2 for size in [chain.n_factors, 3 + chain.n_factors])
        normal = nanoseconds(lambda: rng.standard_normal(100_000), 100_000, 10)
        floor = 3 * one_log + 4 * uniform + normal + products * multiply_add
        sweep = nanoseconds(lambda: chain.warm_up(100), 100 * counts.size)
        print(f"a sweep of the default regression: {sweep:.0f} ns a count, against {floor:.0f} for its bare operations")

        profiles = rng.dirichlet(np.ones(5000), 32).astype(np.float32)
        weights = np.full(32, 1 / 32)
        loss = relative_errors(weights @ profiles, 1e-5, np.full(5000, 1 / 5000))
        step = nanoseconds(lambda: minimise(profiles, loss, 1e-6, weights), profiles.size, 50)
        # The Hessian is in single precision, at twice the pace; then four passes over the profiles, and the loss twice.
        floor = (33 / 4 + 4) * multiply_add + 4 * one_log / 32
        print(f"a Newton step of the deconvolution: {step:.2f} ns a gene and profile, against {floor:.2f}")
