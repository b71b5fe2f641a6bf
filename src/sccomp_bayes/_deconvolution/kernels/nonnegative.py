"""A quadratic minimised over non-negative weights: Lawson and Hanson's active set, from a warm start."""

import numpy as np

from ..._compute.jit import subroutine
from .products import dot

_TOLERANCE = 1e-20  # gain below which a weight stays at zero; the losses are of order one


@subroutine
def minimise_quadratic(hessian: np.ndarray, linear: np.ndarray, weights: np.ndarray) -> None:
    """Move `weights` to the minimum of `w @ hessian @ w / 2 - linear @ w` with `w >= 0`."""
    size = len(weights)
    free, factor, trial = np.zeros(size, np.int64), np.zeros((size, size)), np.zeros(size)
    n_free = n_factored = 0
    for i in range(size):
        if weights[i] > 0:
            free[n_free] = i
            n_free += 1
    for _ in range(10 * size + 10):
        _solve_free(hessian, linear, free[:n_free], n_factored, factor, trial)
        n_factored = n_free
        step, blocking = 1.0, -1
        for k in range(n_free):
            weight = weights[free[k]]
            if trial[k] <= 0 and weight <= step * (weight - trial[k]):
                step, blocking = weight / (weight - trial[k] + 1e-300), k
        for k in range(n_free):
            weights[free[k]] = max(weights[free[k]] + step * (trial[k] - weights[free[k]]), 0.0)
        if blocking >= 0:
            weights[free[blocking]] = 0.0
            n_free, n_factored = n_free - 1, blocking
            for k in range(blocking, n_free):
                free[k] = free[k + 1]
            continue
        best, entering = _TOLERANCE, -1
        for i in range(size):
            if weights[i] == 0:
                descent = linear[i] - dot(hessian[i], weights)
                if descent > 0 and descent * descent > best * hessian[i, i]:
                    best, entering = descent * descent / hessian[i, i], i
        if entering < 0 or n_free == size:
            return
        free[n_free] = entering
        n_free += 1


@subroutine
def _solve_free(
    hessian: np.ndarray, linear: np.ndarray, free: np.ndarray, n_factored: int, factor: np.ndarray, out: np.ndarray
) -> None:
    """Solve for the free weights by a Cholesky factor whose first `n_factored` rows still hold."""
    for i in range(n_factored, len(free)):
        row = factor[i]
        for j in range(i):
            row[j] = (hessian[free[i], free[j]] - dot(row, factor[j][:j])) / factor[j, j]
        diagonal = hessian[free[i], free[i]]
        row[i] = np.sqrt(max(diagonal - dot(row, row[:i]), 1e-9 * diagonal))
    for i in range(len(free)):
        out[i] = (linear[free[i]] - dot(factor[i], out[:i])) / factor[i, i]
    for i in range(len(free) - 1, -1, -1):
        solved = out[i] / factor[i, i]
        out[i] = solved
        for j in range(i):
            out[j] -= factor[i, j] * solved
