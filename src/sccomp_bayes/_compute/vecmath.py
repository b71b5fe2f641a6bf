"""Branch-free `exp`, `log` and `lgamma`: numba's own are library calls, which stop a loop from vectorising."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .jit import elementwise

_LN2 = 0.6931471805599453
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


def _reinterpret(source: Any, target: Any) -> Any:
    def typed(typing_context: Any, value: Any) -> Any:
        return target(source), lambda context, builder, _, args: builder.bitcast(
            args[0], context.get_value_type(target)
        )

    return intrinsic(typed)


_bits = _reinterpret(types.float64, types.int64)
_from_bits = _reinterpret(types.int64, types.float64)


@elementwise
def exp(x: float) -> float:
    """`e**x` to a relative 1e-14, with `x` clipped to ±700."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    shifted = x * (1 / _LN2) + _ROUNDER
    power = shifted - _ROUNDER
    r = x - power * _LN2_HIGH - power * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = 1 + r + r2 * (1 / 2 + r * (1 / 6))
    middle = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040))
    high = 1 / 40320 + r * (1 / 362880) + r2 * (1 / 3628800 + r * (1 / 39916800))
    return (low + r4 * (middle + r4 * high)) * _from_bits((_bits(shifted) + 1023) << 52)


@elementwise
def log(x: float) -> float:
    """Natural logarithm of a positive, normal `x`, to a relative 1e-13."""
    power = (_bits(x) - _ROOT_HALF_BITS) >> 52
    mantissa = _from_bits(_bits(x) - (power << 52))
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    z2 = z * z
    series = 2 + z * (2 / 3) + z2 * (2 / 5 + z * (2 / 7) + z2 * (2 / 9 + z * (2 / 11) + z2 * (2 / 13 + z * (2 / 15))))
    return (_from_bits(power + _ROUNDER_BITS) - _ROUNDER) * _LN2 + s * series


@elementwise
def _stirling_tail(inverse: float) -> float:
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))


@elementwise
def log_rising(a: float, y: float) -> tuple[float, float]:
    """`lgamma(a + y) - lgamma(a)` to 1e-8, and its derivative in `a`, for `a` in 1e-150 to 1e70 and `y >= 0`.

    Both arguments step up by four, to where Stirling's series holds. Nothing cancels when `a` dwarfs `y`.
    """
    b = a + y
    pair_a, pair_b = a * (a + 3), b * (b + 3)
    steps_a, over_steps_b = pair_a * (pair_a + 2), 1 / (pair_b * (pair_b + 2))
    over_a, over_b = 1 / (a + 4), 1 / (b + 4)
    growth = y * over_a
    ratio = 1 + growth
    log_ratio = log(ratio) + (growth - (ratio - 1)) * (a + 4) * over_b
    value = (a + 3.5) * log_ratio + y * (log(b + 4) - 1) + _stirling_tail(over_b) - _stirling_tail(over_a)
    slope = log_ratio + (over_a - over_b) * (0.5 + (over_a + over_b) * (1 / 12))
    slope += (2 * pair_a + 2) * (2 * a + 3) / steps_a - (2 * pair_b + 2) * (2 * b + 3) * over_steps_b
    return value + log(steps_a * over_steps_b), slope
