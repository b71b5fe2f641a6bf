"""Means and intervals of an equal-weight mixture of sets of draws. A flat fit is a mixture of one."""

from collections.abc import Sequence

import numpy as np

TAIL = 0.025
SUMMARY = ("ppi", "coef", "lower", "upper", "coef_included", "lower_included", "upper_included")


def summarise(present: Sequence[np.ndarray], n_draws: Sequence[int]) -> tuple[float, ...]:
    """`SUMMARY` of one effect, from each set's draws that are not zero and its number of draws in all."""
    sizes = [len(part) for part in present]
    ppi = sum(size / total for size, total in zip(sizes, n_draws, strict=True)) / len(present)
    if ppi == 0:
        return 0.0, 0.0, 0.0, 0.0, np.nan, np.nan, np.nan
    values = np.concatenate(present)
    weights = np.repeat([1 / (total * len(present)) for total in n_draws], sizes)
    if len(present) == 1:
        values.sort()
    else:
        order = values.argsort()
        values, weights = values[order], weights[order]
    mean, absent = float(weights @ values), 1 - ppi
    lower, upper = _lower(values, weights, absent), -_lower(-values[::-1], weights[::-1], absent)
    included = _lower(values, weights, 0.0), -_lower(-values[::-1], weights[::-1], 0.0)
    return ppi, mean, lower, upper + 0.0, mean / ppi, *included


def _lower(values: np.ndarray, weights: np.ndarray, at_zero: float) -> float:
    """The lower quantile of sorted `values` together with a mass at zero."""
    below = np.cumsum(weights)
    target = TAIL * (below[-1] + at_zero) * (1 - 1e-9)
    position = int(np.searchsorted(below, target))
    if position < len(values) and values[position] < 0:
        return float(values[position])
    negative = int(np.searchsorted(values, 0))
    if (below[negative - 1] if negative else 0) + at_zero >= target:
        return 0.0
    return float(values[np.searchsorted(below, target - at_zero)])


def mean_and_interval(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same for equally weighted draws along the last axis, without regard to zeros."""
    ordered, tail = np.sort(draws), int(np.ceil(TAIL * draws.shape[-1])) - 1
    return ordered.mean(axis=-1, dtype=float), ordered[..., tail].astype(float), ordered[..., -1 - tail].astype(float)
