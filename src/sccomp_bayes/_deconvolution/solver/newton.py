"""Non-negative weights of least loss, by Newton steps that each solve a least-squares problem on a working set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .kernels import gram, minimise_quadratic, mix, poisson_loss, project, relative_loss

TAIL = 8.0  # with relative errors, no gene pulls harder than about this many that are twice their fit
_NEWCOMERS = 32  # profiles that may join the working set in one step, beyond doubling it
_FEW = 150  # profiles, beyond which BLAS is the faster way to their products
_MOST_STEPS = 200
_NEAR = 1e-6  # promised gain below which the minimum is near

Loss: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray, bool], float]
"""Takes the fitted values and whether the minimum is near; sets each gene's slope and the root of its curvature."""


@dataclass(frozen=True)
class Mixture:
    """A weight for each profile, the values that they give, and whether the solver settled."""

    weights: np.ndarray
    fitted: np.ndarray
    converged: bool


def relative_errors(observed: np.ndarray, offset: float, importance: np.ndarray) -> Loss:
    """The sum of `importance * ((1 + TAIL) * log(y + TAIL) - log(y))`, for `y` observed over fitted, both offset."""
    return lambda fitted, slope, scale, _: relative_loss(observed, offset, importance, TAIL, fitted, slope, scale)


def multinomial(observed: np.ndarray) -> Loss:
    """The mean of `fitted - observed * log(fitted)`."""
    # Far from the minimum the curvature is capped, or a gene fitted near zero could only double at each step.
    return lambda fitted, slope, scale, near: poisson_loss(observed, 1e300 if near else 1e3, fitted, slope, scale)


def minimise(profiles: np.ndarray, loss: Loss, tolerance: float, start: np.ndarray | None = None) -> Mixture:
    """Stop once a step promises to gain less than `tolerance`."""
    n_profiles, n_genes = profiles.shape
    if start is None:
        start = 1.0 * (np.arange(n_profiles) % (n_profiles // _NEWCOMERS + 1) == 0)
        start /= start.sum()
    weights, gradient = start, np.empty(n_profiles)
    fitted, slope, scale = np.empty(n_genes), np.empty(n_genes), np.empty(n_genes, np.float32)
    mix(profiles, weights, fitted)
    value = loss(fitted, slope, scale, False)
    for _ in range(_MOST_STEPS):
        project(profiles, slope, gradient)
        rows, complete = _working_set(weights, gradient)
        direction = np.zeros(n_profiles)
        direction[rows] = _newton_step(_hessian(profiles, rows, scale), gradient[rows], weights[rows])
        promise, step = -float(gradient @ direction), 1.0
        while True:
            trial = weights + step * direction
            mix(profiles, trial, fitted)
            reached = loss(fitted, slope, scale, promise <= _NEAR)
            if reached <= value - 0.1 * step * promise + 1e-12 or step < 1e-6:
                break
            step *= 0.5
        weights, value = trial, reached
        if promise <= tolerance and complete:
            return Mixture(weights, fitted, True)
    return Mixture(weights, fitted, False)


def _working_set(weights: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, bool]:
    """The profiles in the mixture and those that most want to join, and whether none that wants to was left out."""
    present = weights > 0
    rows = (present | (gradient < 0)).nonzero()[0]
    if len(rows) <= _NEWCOMERS or len(rows) <= (room := _NEWCOMERS + 2 * np.count_nonzero(present)):
        return rows, True
    return np.where(present, -np.inf, gradient).argsort(kind="stable")[:room], False


def _hessian(profiles: np.ndarray, rows: np.ndarray, scale: np.ndarray) -> np.ndarray:
    if (size := len(rows)) > _FEW:
        scaled = profiles[rows] * scale
        return (scaled @ scaled.T).astype(np.float64)
    padded = np.zeros(size + -size % 3, np.intp)
    padded[:size], products = rows, np.empty((len(padded), len(padded)))
    gram(profiles, padded, scale, products)
    return products[:size, :size].copy()


def _newton_step(hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The move to the minimum of the loss's quadratic model."""
    size, target = len(weights), weights.copy()
    hessian.ravel()[:: size + 1] *= 1 + 2e-6  # outweighs single-precision rounding, and does not move the optimum
    workspace = np.empty(size, np.int64), np.empty((size + 1, size))
    minimise_quadratic(hessian, hessian @ weights - gradient, target, *workspace)
    return target - weights
