"""The solver's inner loops. None calls another or allocates, which keeps the first call's compile short.

Profiles are float32 (profiles × genes), so that twice as many fit the caches. Sums are taken in float64.
"""

import numpy as np

from ..._compute.jit import kernel
from ..._compute.vecmath import log

_LEAST_CURVATURE = 0.1
_TOLERANCE = 1e-20  # gain below which a weight stays at zero; the losses are of order one


@kernel
def mix(profiles: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """`out = weights @ profiles`, skipping the profiles with no weight."""
    for g in range(len(out)):
        out[g] = 0.0
    for p in range(len(weights)):
        weight = weights[p]
        if weight != 0:
            for g in range(len(out)):
                out[g] += weight * profiles[p, g]


@kernel
def project(profiles: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """`out = profiles @ values`."""
    for p in range(len(out)):
        total = 0.0
        for g in range(len(values)):
            total += profiles[p, g] * values[g]
        out[p] = total


@kernel
def gram(profiles: np.ndarray, rows: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """`out = A @ A.T`, for `A = profiles[rows] * scale`. The count of `rows` is a multiple of three.

    Three rows meet three, so that nine sums stay in registers. For a few rows this is several times as fast as BLAS.
    """
    for i in range(0, len(rows), 3):
        for j in range(0, i + 1, 3):
            a, b, c, x, y, z = rows[i], rows[i + 1], rows[i + 2], rows[j], rows[j + 1], rows[j + 2]
            ax = ay = az = bx = by = bz = cx = cy = cz = np.float32(0)
            for g in range(len(scale)):
                weight = scale[g] * scale[g]
                first, second, third = weight * profiles[a, g], weight * profiles[b, g], weight * profiles[c, g]
                left, middle, right = profiles[x, g], profiles[y, g], profiles[z, g]
                ax, ay, az = ax + first * left, ay + first * middle, az + first * right
                bx, by, bz = bx + second * left, by + second * middle, bz + second * right
                cx, cy, cz = cx + third * left, cy + third * middle, cz + third * right
            for k, total in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
                out[i + k // 3, j + k % 3] = out[j + k % 3, i + k // 3] = total


@kernel
def relative_loss(
    observed: np.ndarray,
    offset: float,
    importance: np.ndarray,
    tail: float,
    fitted: np.ndarray,
    slope: np.ndarray,
    scale: np.ndarray,
) -> float:
    """The default model's loss. Sets its `slope` in each fitted value, and the root of a positive curvature."""
    loss = 0.0
    for g in range(len(fitted)):
        inverse = 1 / (fitted[g] + offset)
        ratio = (observed[g] + offset) * inverse
        damping = (1 + tail) / (ratio + tail)
        loss -= importance[g] * (1 + 1 / tail) * ((1 + tail) * log(damping) + log(ratio))
        pull = damping * (ratio - 1)
        curvature = pull + ratio * damping * damping
        slope[g] = -importance[g] * pull * inverse
        scale[g] = np.sqrt(importance[g] * (curvature if curvature > _LEAST_CURVATURE else _LEAST_CURVATURE)) * inverse
    return loss


@kernel
def poisson_loss(observed: np.ndarray, cap: float, fitted: np.ndarray, slope: np.ndarray, scale: np.ndarray) -> float:
    """The same for the Poisson form of the multinomial, whose minimum has the right total with no constraint."""
    loss, share = 0.0, 1 / len(fitted)
    for g in range(len(fitted)):
        mean = fitted[g] + 1e-10
        ratio = observed[g] / mean
        loss += mean - observed[g] * log(mean)
        slope[g] = share * (1 - ratio)
        scale[g] = np.sqrt(share * (1e-3 if ratio < 1e-3 else cap if ratio > cap else ratio) / mean)
    return share * loss


@kernel
def minimise_quadratic(
    hessian: np.ndarray, linear: np.ndarray, weights: np.ndarray, free: np.ndarray, factor: np.ndarray
) -> None:
    """Move `weights` to the minimum of `w @ hessian @ w / 2 - linear @ w` with `w >= 0`.

    This is Lawson and Hanson's active set, from a warm start. `free` and `factor` are workspace: the positive weights'
    numbers, and their Cholesky factor with one more row for the solution.
    """
    size = len(weights)
    trial = factor[size]
    n_free = n_factored = 0
    for i in range(size):
        if weights[i] > 0:
            free[n_free] = i
            n_free += 1
    for _ in range(10 * size + 10):
        for i in range(n_factored, n_free):
            for j in range(i + 1):
                rest = hessian[free[i], free[j]]
                least = 1e-9 * rest + 1e-300
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(rest if rest > least else least)
        for i in range(n_free):
            rest = linear[free[i]]
            for k in range(i):
                rest -= factor[i, k] * trial[k]
            trial[i] = rest / factor[i, i]
        step, blocking = 1.0, -1
        for back in range(n_free):
            i = n_free - 1 - back
            solved, weight = trial[i] / factor[i, i], weights[free[i]]
            trial[i] = solved
            for k in range(i):
                trial[k] -= factor[i, k] * solved
            if solved <= 0 and weight <= step * (weight - solved):
                step, blocking = weight / (weight - solved + 1e-300), i

        kept = 0
        for i in range(n_free):
            moved = weights[free[i]] + step * (trial[i] - weights[free[i]])
            weights[free[i]] = moved if moved > 0 and i != blocking else 0.0
            free[kept] = free[i]
            kept += i != blocking
        n_free = kept
        n_factored = n_free if blocking < 0 else blocking
        if blocking < 0:
            best, entering = _TOLERANCE, -1
            for i in range(size):
                if weights[i] == 0:
                    descent = linear[i]
                    for k in range(size):
                        descent -= hessian[i, k] * weights[k]
                    if descent > 0 and descent * descent > best * hessian[i, i]:
                        best, entering = descent * descent / hessian[i, i], i
            if entering < 0 or n_free == size:
                return
            free[n_free] = entering
            n_free += 1
