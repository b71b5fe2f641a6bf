"""Spike-and-slab regression under a Gaussian likelihood, from which the published model's proposals are drawn.

A `system` is the precision matrix of the coefficients, with the linear term as a last column.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...._compute.jit import leaf
from ...._compute.vecmath import exp


class Slab(NamedTuple):
    """For each coefficient: the prior probability that it is present, and its precision about 0 if it is."""

    inclusion: np.ndarray
    precision: np.ndarray


@leaf
def _sweep(system: np.ndarray, k: int, precision: float, sign: float) -> None:
    """Sweep coefficient `k` in with its prior `precision` (`sign` 1), or out without it (-1).

    Swept coefficients hold minus their covariance, and their mean. The others hold what is left to explain.
    """
    size = len(system)
    system[k, k] += precision if sign > 0 else 0.0
    inverse = 1 / system[k, k]
    for row in range(size):
        if row != k:
            factor = system[row, k] * inverse
            for column in range(size + 1):
                system[row, column] -= factor * system[k, column]
            system[row, k] = sign * factor
    for column in range(size + 1):
        system[k, column] *= sign * inverse
    system[k, k] = -inverse - (precision if sign < 0 else 0.0)


@leaf
def draw_selection(
    rng: Generator,
    system: np.ndarray,
    slab: Slab,
    start: np.ndarray,
    included: np.ndarray,
    coef: np.ndarray,
    backwards: bool,
    replay: bool,
) -> float:
    """One Gibbs scan of the indicators from `start`, with all values integrated out; then a draw of the values.

    With `replay`, `included` and `coef` are given instead. Either way, returns the log density of that path, less its
    2π. A scan whose direction is a coin toss is reversible.
    """
    size, log_density, product = len(system), 0.0, 1.0  # logs are slow, so factors gather in the product
    for step in range(2 * size):
        k = size - 1 - step % size if backwards else step % size
        old, new = False, start[k]
        if step >= size:  # the first pass only sweeps in what the start includes
            old, precision, linear = start[k], system[k, k], system[k, size]
            if old:
                precision, linear = -1 / precision - slab.precision[k], -linear / precision
            variance = 1 / (max(precision, 0.0) + slab.precision[k])
            present = slab.inclusion[k] * math.sqrt(slab.precision[k] * variance)
            absent = (1 - slab.inclusion[k]) * exp(-0.5 * linear * linear * variance)
            new = included[k] if replay else rng.random() * (present + absent) >= absent
            included[k] = new
            product *= (present if new else absent) / (present + absent)
        if new != old:
            _sweep(system, k, slab.precision[k], 1.0 if new else -1.0)
        if product < 1e-100:
            log_density, product = log_density + math.log(product), 1.0

    for k in range(size):
        if not included[k]:
            coef[k] = 0.0
            continue
        root, precision = math.sqrt(-system[k, k]), -1 / system[k, k]
        if not replay:
            coef[k] = system[k, size] + root * rng.standard_normal()
        surprise = coef[k] - system[k, size]
        log_density, product = log_density - 0.5 * surprise * surprise * precision, product * root * precision
        if not 1e-100 < product < 1e100:
            log_density, product = log_density + math.log(product), 1.0
        system[k, size] = -surprise
        for row in range(k + 1, size):
            factor = system[k, row] * precision
            for column in range(row, size + 1 if included[row] else 0):
                system[row, column] += factor * system[k, column]
    return log_density + math.log(product)
