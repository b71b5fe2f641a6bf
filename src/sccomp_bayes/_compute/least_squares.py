"""A draw from the posterior of a weighted regression with an offset for each group."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from .jit import leaf


class Regression(NamedTuple):
    """The inputs, results and working arrays of `draw_regression`. Each may be longer than one call needs."""

    y: np.ndarray
    weight: np.ndarray
    prior_precision: np.ndarray
    """Of each coefficient, about 0."""
    mean: np.ndarray
    draw: np.ndarray
    offsets: np.ndarray
    root: np.ndarray
    """The Cholesky factor of the coefficients' precision, with its diagonal inverted, and a last row for `y`."""
    weighted: np.ndarray
    group_sums: np.ndarray
    group_shares: np.ndarray
    group_precision: np.ndarray

    @classmethod
    def with_room(cls, n_observations: int, n_coefficients: int, n_groups: int) -> Self:
        """Arrays for regressions up to this size."""
        y, weight, weighted = np.zeros((3, n_observations))
        prior_precision, mean, draw = np.zeros((3, n_coefficients))
        offsets, shares, precision = np.zeros((3, n_groups))
        root, sums = np.zeros((n_coefficients + 1, n_coefficients)), np.zeros((n_coefficients + 1, n_groups))
        return cls(y, weight, prior_precision, mean, draw, offsets, root, weighted, sums, shares, precision)


@leaf
def draw_regression(
    rng: Generator,
    room: Regression,
    design: np.ndarray,
    groups: np.ndarray,
    slopes: np.ndarray,
    n_groups: int,
    offset_precision: float,
) -> None:
    """Fill `mean`, `draw` and `offsets` for `y ~ Normal(draw @ design + offsets[groups] * slopes, 1 / weight)`.

    The offsets are integrated out first, so that they never hold the coefficients in place.
    """
    y, weight, prior_precision, mean, draw, offsets, root, weighted, sums, shares, group_precision = room
    size, n = design.shape
    for g in range(n_groups):
        group_precision[g] = offset_precision
    for i in range(n if n_groups else 0):
        group_precision[groups[i]] += weight[i] * slopes[i] * slopes[i]
    for a in range(size + 1):
        row = design[a] if a < size else y
        for i in range(n):
            weighted[i] = weight[i] * row[i]
        for g in range(n_groups):
            sums[a, g] = 0.0
        for i in range(n if n_groups else 0):
            sums[a, groups[i]] += weighted[i] * slopes[i]
        for g in range(n_groups):
            shares[g] = sums[a, g] / group_precision[g]
        for b in range(a + (a < size)):
            total = prior_precision[a] if a == b else 0.0
            for i in range(n):
                total += weighted[i] * design[b, i]
            for g in range(n_groups):
                total -= shares[g] * sums[b, g]
            for c in range(b):
                total -= root[a, c] * root[b, c]
            root[a, b] = 1 / math.sqrt(1e-12 if total < 1e-12 else total) if a == b else total * root[b, b]
    for a in range(size - 1, -1, -1):
        centre, noisy = root[size, a], root[size, a] + rng.standard_normal()
        for b in range(a + 1, size):
            centre -= root[b, a] * mean[b]
            noisy -= root[b, a] * draw[b]
        mean[a], draw[a] = centre * root[a, a], noisy * root[a, a]
    for g in range(n_groups):
        total = sums[size, g] + rng.standard_normal() * math.sqrt(group_precision[g])
        for a in range(size):
            total -= sums[a, g] * draw[a]
        offsets[g] = total / group_precision[g]
