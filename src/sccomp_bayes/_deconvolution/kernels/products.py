"""Products with the profiles, which are float32 (profiles × genes) so that twice as many fit the caches."""

import numpy as np

from ..._compute.jit import subroutine

_STRIP = 256  # genes whose scaled values stay in the first-level cache


@subroutine
def mix(profiles: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """`out = weights @ profiles`, skipping the profiles with no weight."""
    for g in range(len(out)):
        out[g] = 0.0
    for p in range(len(weights)):
        weight, profile = weights[p], profiles[p]
        if weight != 0:
            for g in range(len(out)):
                out[g] += weight * profile[g]


@subroutine
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Inner product in double precision."""
    total = 0.0
    for g in range(len(right)):
        total += left[g] * right[g]
    return total


@subroutine
def gram(profiles: np.ndarray, rows: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """`A @ A.T` for `A = profiles[rows] * scale`."""
    size = len(rows)
    padded = (size + 3) // 4 * 4
    out = np.zeros((padded, padded))
    strip = np.zeros((padded, _STRIP), np.float32)
    for start in range(0, len(scale), _STRIP):
        factors = scale[start : start + _STRIP]
        for i in range(size):
            source, scaled = profiles[rows[i]][start : start + _STRIP], strip[i]
            for g in range(len(factors)):
                scaled[g] = source[g] * factors[g]
        for i in range(0, size, 2):
            for j in range(0, i + 1, 4):
                _add_tile(strip, i, j, len(factors), out)
    for i in range(size):
        for j in range(i):
            out[j, i] = out[i, j]
    return out


@subroutine
def _add_tile(strip: np.ndarray, i: int, j: int, width: int, out: np.ndarray) -> None:
    """Two rows against four: eight sums in registers for six loads."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = np.float32(0)
    a, b, c0, c1, c2, c3 = strip[i], strip[i + 1], strip[j], strip[j + 1], strip[j + 2], strip[j + 3]
    for g in range(width):
        a0 += a[g] * c0[g]
        a1 += a[g] * c1[g]
        a2 += a[g] * c2[g]
        a3 += a[g] * c3[g]
        b0 += b[g] * c0[g]
        b1 += b[g] * c1[g]
        b2 += b[g] * c2[g]
        b3 += b[g] * c3[g]
    out[i, j] += a0
    out[i, j + 1] += a1
    out[i, j + 2] += a2
    out[i, j + 3] += a3
    out[i + 1, j] += b0
    out[i + 1, j + 1] += b1
    out[i + 1, j + 2] += b2
    out[i + 1, j + 3] += b3
