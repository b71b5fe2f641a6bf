"""The solver of both models: Newton steps, each a non-negative least-squares problem on a working set."""

import numpy as np

from ..._compute.jit import kernel, subroutine
from ..._compute.vecmath import log
from .nonnegative import minimise_quadratic
from .products import dot, gram, mix

TAIL = 4.0  # with relative errors, no gene pulls harder than 1 + TAIL times one that is twice its fit
_NEWCOMERS = 32  # profiles that may join the working set in one step
_MOST_STEPS = 200
_LEAST_CURVATURE = 0.1


@kernel
def minimise(
    profiles: np.ndarray, genes: np.ndarray, relative: bool, tolerance: float, weights: np.ndarray, fitted: np.ndarray
) -> bool:
    """Move `weights` to the least loss of `fitted = weights @ profiles`; true if it got there.

    `genes` has three rows: observed values, offsets and importances. Errors are `relative`, or else Poisson.
    All-zero `weights` ask for a cold start.
    """
    n_genes = len(fitted)
    slope, curvature, aim, trial = np.empty(n_genes), np.empty(n_genes), np.empty(n_genes), np.empty(n_genes)
    target = weights.copy()
    if dot(weights, weights) == 0:
        for p in range(len(weights)):
            weights[p] = 1 / len(weights)
    mix(profiles, weights, fitted)
    mix(profiles, target, aim)
    loss = _evaluate(genes, relative, True, fitted, slope, curvature)
    for _ in range(_MOST_STEPS):
        complete = _improve_target(profiles, fitted, slope, curvature, aim, target)
        mix(profiles, target, aim)
        promise = dot(slope, fitted) - dot(slope, aim)
        if promise <= tolerance and not complete:
            continue
        step = 1.0
        while True:
            for g in range(n_genes):
                trial[g] = fitted[g] + step * (aim[g] - fitted[g])
            reached = _evaluate(genes, relative, promise > 1e-6, trial, slope, curvature)
            if reached <= loss - 0.1 * step * promise + 1e-12 or step < 1e-6:
                break
            step *= 0.6
        loss = reached
        for g in range(n_genes):
            fitted[g] = trial[g]
        for p in range(len(weights)):
            weights[p] = (1 - step) * weights[p] + step * target[p]
        if promise <= tolerance:
            return True
    return False


@subroutine
def _evaluate(
    genes: np.ndarray, relative: bool, far: bool, fitted: np.ndarray, slope: np.ndarray, curvature: np.ndarray
) -> float:
    """The loss, with its slope and a positive curvature in each gene's fitted value."""
    observed, offset, importance, loss = genes[0], genes[1], genes[2], 0.0
    if relative:
        for g in range(len(fitted)):
            inverse = 1 / (fitted[g] + offset[g])
            ratio = (observed[g] + offset[g]) * inverse
            damping = (1 + TAIL) / (ratio + TAIL)
            loss -= importance[g] * (1 + 1 / TAIL) * ((1 + TAIL) * log(damping) + log(ratio))
            pull = damping * (ratio - 1)
            slope[g] = -importance[g] * pull * inverse
            curvature[g] = importance[g] * max(pull + ratio * damping * damping, _LEAST_CURVATURE) * inverse * inverse
    else:
        # The Poisson form of the multinomial: its minimum has the right total with no constraint.
        # While `far` from it the curvature is capped, or a gene fitted near zero could only double at each step.
        cap = 1e3 if far else 1e300
        for g in range(len(fitted)):
            mean = fitted[g] + offset[g]
            ratio = observed[g] / mean
            loss += importance[g] * (mean - observed[g] * log(mean))
            slope[g], curvature[g] = importance[g] * (1 - ratio), importance[g] * min(max(ratio, 1e-3), cap) / mean
    return loss


@subroutine
def _improve_target(
    profiles: np.ndarray,
    fitted: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    aim: np.ndarray,
    target: np.ndarray,
) -> bool:
    """Minimise the loss's quadratic model over the profiles in `target` and those that most want to join.

    True if none that wanted to join was left out.
    """
    scale, model_slope = np.empty(len(fitted), np.float32), np.empty(len(fitted))
    for g in range(len(fitted)):
        scale[g] = np.sqrt(curvature[g])
        model_slope[g] = slope[g] + curvature[g] * (aim[g] - fitted[g])
    gradient, waiting, rows = np.zeros(len(target)), np.zeros(len(target)), np.zeros(len(target), np.int64)
    size = 0
    for p in range(len(target)):
        gradient[p] = dot(profiles[p], model_slope)
        if target[p] > 0:
            rows[size] = p
            size += 1
        else:
            waiting[p] = gradient[p]
    complete = False
    for _ in range(_NEWCOMERS + size):
        keenest = 0
        for p in range(len(target)):
            if waiting[p] < waiting[keenest]:
                keenest = p
        complete = waiting[keenest] >= 0
        if complete:
            break
        rows[size], waiting[keenest] = keenest, 0.0
        size += 1

    hessian = gram(profiles, rows[:size], scale)
    weights, linear = np.zeros(size), np.zeros(size)
    for i in range(size):
        weights[i] = target[rows[i]]
        hessian[i, i] *= 1 + 1e-6  # outweighs single-precision rounding, and does not move the optimum
    for i in range(size):
        linear[i] = dot(hessian[i], weights) - gradient[rows[i]]
    minimise_quadratic(hessian, linear, weights)
    for i in range(size):
        target[rows[i]] = weights[i]
    return complete
