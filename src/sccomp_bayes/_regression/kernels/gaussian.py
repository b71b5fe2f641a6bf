"""Spike-and-slab regression under a Gaussian likelihood: the step that both models build their moves on.

A `system` is the precision matrix of D coefficients, with the linear term as a last column.
A `slab` is coefficients × components × (weight, mean, precision), and its component 0 is the spike.
It has two components or four.
"""

import math
from typing import NamedTuple, cast

import numpy as np
from numpy.random import Generator

from ..._compute.jit import inlined, leaf, subroutine
from ..._compute.vecmath import exp

WEIGHT, MEAN, PRECISION = range(3)
# A function is compiled anew for each literal that it is called with, but not for NumPy's scalars.
ZERO, ANY = cast(int, np.int64(0)), cast(int, np.int64(-1))
YES, NO = cast(bool, np.True_), cast(bool, np.False_)


class Regressions(NamedTuple):
    """Working arrays for a batch of regressions that share a design."""

    design: np.ndarray
    precision: np.ndarray
    linear: np.ndarray
    systems: np.ndarray
    steps: np.ndarray
    change: np.ndarray
    component: np.ndarray
    accepted: np.ndarray


@subroutine
def multiply(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    """A matrix product, compiled once for all callers."""
    np.dot(left, right, product)


@subroutine
def fill_systems(design: np.ndarray, precision: np.ndarray, linear: np.ndarray, systems: np.ndarray) -> None:
    """The upper triangles of weighted least-squares systems that share a design, as two matrix products.

    `design` is D × observations; `precision` and `linear` are systems × observations.
    """
    size, n_observations = design.shape
    if len(systems) == 1:  # with nothing to share the products, they are not worth storing
        for row in range(size):
            for column in range(row, size):
                total = 0.0
                for i in range(n_observations):
                    total += precision[0, i] * design[row, i] * design[np.uint64(column), i]
                systems[0, row, column] = total
            total = 0.0
            for i in range(n_observations):
                total += linear[0, i] * design[row, i]
            systems[0, row, size] = total
        return
    products = np.empty((size * (size + 1) // 2, n_observations))
    pair = 0
    for row in range(size):
        for column in range(row, size):
            for i in range(n_observations):
                products[pair, i] = design[row, i] * design[column, i]
            pair += 1
    packed, right = np.empty((len(systems), pair)), np.empty((len(systems), size))
    np.dot(precision, products.T, packed)
    np.dot(linear, design.T, right)
    for s in range(len(systems)):
        pair = 0
        for row in range(size):
            for column in range(row, size):
                systems[s, row, column] = packed[s, pair]
                pair += 1
            systems[s, row, size] = right[s, row]


@leaf
def _subtract_row(system: np.ndarray, row: int, factor: float, k: int, start: int) -> None:
    # Unsigned indices spare the test for negative ones.
    target, source, column, stop = np.uint64(row), np.uint64(k), np.uint64(start), np.uint64(system.shape[1])
    while column < stop:
        system[target, column] -= factor * system[source, column]
        column += np.uint64(1)


@leaf
def pivot(system: np.ndarray, first: int, k: int, sign: float) -> None:
    """Sweep coefficient `k` into (`sign` 1) or out of (-1) the symmetric block from `first` on.

    Swept coefficients hold minus their covariance, and their mean. The others hold what is left to explain.
    """
    size = len(system)
    inverse = 1 / system[k, k]
    for row in range(first, size):
        if row != k:
            factor = system[row, k] * inverse
            _subtract_row(system, row, factor, k, first)
            system[row, k] = sign * factor
    for column in range(first, size + 1):
        system[k, column] *= sign * inverse
    system[k, k] = -inverse


@leaf
def include(system: np.ndarray, first: int, slab: np.ndarray, r: int, component: int, sign: float) -> None:
    """Sweep coefficient `first + r` in with the prior of its `component` (`sign` 1), or out without it (-1)."""
    if component == 0:
        return
    k, precision = first + r, slab[r, component, PRECISION]
    if sign < 0:
        pivot(system, first, k, sign)
    system[k, k] += sign * precision
    system[k, len(system)] += sign * precision * slab[r, component, MEAN]
    if sign > 0:
        pivot(system, first, k, sign)


@leaf
def recentre(system: np.ndarray, coef: np.ndarray) -> None:
    """Turn the upper triangle for a change of the last entries of `coef` into one for their values."""
    size = len(system)
    for row in range(size):
        total = 0.0
        for column in range(size):
            total += system[min(row, column), max(row, column)] * coef[len(coef) - size + column]
        system[row, size] += total


@inlined
def _fit(precision: float, linear: float, slab: np.ndarray, r: int, k: int) -> tuple[float, float]:
    """Component `k`'s weighted evidence against the spike, as an exponent and a factor."""
    if k >= slab.shape[1] or slab[r, k, WEIGHT] == 0:
        return -np.inf, 0.0
    pull, variance = slab[r, k, PRECISION] * slab[r, k, MEAN], 1 / (precision + slab[r, k, PRECISION])
    exponent = 0.5 * ((linear + pull) * (linear + pull) * variance - pull * slab[r, k, MEAN])
    return exponent, slab[r, k, WEIGHT] * math.sqrt(slab[r, k, PRECISION] * variance)


@leaf
def _fold(log_part: float, product: float) -> tuple[float, float]:
    """A density is kept as a log and a product, since logs are slow. This empties the product before it overflows."""
    return (log_part, product) if 1e-100 < product < 1e100 else (log_part + math.log(product), 1.0)


@leaf
def choose_component(
    rng: Generator, precision: float, linear: float, slab: np.ndarray, r: int, given: int
) -> tuple[int, float]:
    """Draw coefficient `r`'s component from its likelihood if `given` is `ANY`. Also return its probability."""
    fits = _fit(precision, linear, slab, r, 1), _fit(precision, linear, slab, r, 2), _fit(precision, linear, slab, r, 3)
    best = max(fits[0][0], fits[1][0], fits[2][0], 0.0 if slab[r, 0, WEIGHT] > 0 else -np.inf)
    masses = (
        slab[r, 0, WEIGHT] * exp(-best),
        fits[0][1] * exp(fits[0][0] - best),
        fits[1][1] * exp(fits[1][0] - best) if slab.shape[1] > 2 else 0.0,
        fits[2][1] * exp(fits[2][0] - best) if slab.shape[1] > 2 else 0.0,
    )
    total = masses[0] + masses[1] + masses[2] + masses[3]
    if given < 0:
        place = rng.random() * total
        given = (place >= masses[0]) + (place >= masses[0] + masses[1]) + (place >= total - masses[3] and masses[3] > 0)
        while given > 0 and masses[given] == 0:  # only by rounding
            given -= 1
    return given, masses[given] / total


@leaf
def draw_swept(
    rng: Generator, system: np.ndarray, first: int, component: np.ndarray, coef: np.ndarray, replay: bool
) -> float:
    """Draw the swept coefficients, one given another, and zero the rest. Returns the log density, less its 2π."""
    size = len(system)
    log_density, product = 0.0, 1.0
    for k in range(first, size):
        if component[k - first] == 0:
            coef[k] = 0.0
            continue
        root, precision = math.sqrt(-system[k, k]), -1 / system[k, k]
        if not replay:
            coef[k] = system[k, size] + root * rng.standard_normal()
        surprise = coef[k] - system[k, size]
        log_density, product = _fold(log_density - 0.5 * surprise * surprise * precision, product * root * precision)
        system[k, size] = -surprise
        for row in range(k + 1, size):
            if component[row - first]:
                _subtract_row(system, row, -system[k, row] * precision, k, row)
    return log_density + math.log(product)


@leaf
def eliminate(system: np.ndarray, n_first: int) -> None:
    """Integrate the first coefficients out of the upper triangle, and mirror what is left."""
    size = len(system)
    for k in range(n_first):
        inverse = 1 / system[k, k]
        for row in range(k + 1, size):
            _subtract_row(system, row, system[k, row] * inverse, k, row)
    for row in range(n_first, size):
        for column in range(row + 1, size):
            system[column, row] = system[row, column]


@leaf
def draw_eliminated(rng: Generator, system: np.ndarray, n_first: int, coef: np.ndarray) -> None:
    """Draw the coefficients that `eliminate` took out, given the later ones."""
    size = len(system)
    for k in range(n_first - 1, -1, -1):
        linear = system[k, size]
        for column in range(k + 1, size):
            linear -= system[k, column] * coef[column]
        coef[k] = (linear + math.sqrt(system[k, k]) * rng.standard_normal()) / system[k, k]


@leaf
def draw_selection(
    rng: Generator,
    system: np.ndarray,
    slab: np.ndarray,
    start: np.ndarray,
    component: np.ndarray,
    coef: np.ndarray,
    backwards: bool,
    replay: bool,
) -> float:
    """One Gibbs scan of the last coefficients' components from `start`, with all values integrated out; then a draw.

    With `replay`, `component` and `coef` are given instead. Either way, returns the log density of that path.
    A scan whose direction is a coin toss is reversible.
    """
    size, n_selectable = len(system), len(start)
    first = size - n_selectable
    log_density, product = 0.0, 1.0
    for step in range(2 * n_selectable):
        r = step if step < n_selectable else step - n_selectable
        r = n_selectable - 1 - r if backwards else r
        k, old, new = first + r, 0, start[r]
        if step >= n_selectable:  # the first pass only sweeps in what the start includes
            old = start[r]
            precision, linear = system[k, k], system[k, size]
            if old:
                linear = -linear / precision - slab[r, old, PRECISION] * slab[r, old, MEAN]
                precision = -1 / precision - slab[r, old, PRECISION]
            new, chance = choose_component(rng, max(precision, 0.0), linear, slab, r, component[r] if replay else -1)
            component[r] = new
            log_density, product = _fold(log_density, product * chance)
        if new != old:
            include(system, first, slab, r, old, -1.0)
            include(system, first, slab, r, new, 1.0)
    return log_density + math.log(product) + draw_swept(rng, system, first, component, coef, replay)


@leaf
def draw_log_scale(rng: Generator, current: float, n: float, squares: float, centre: float, spread: float) -> float:
    """Metropolis steps for the log SD of `n` centred normals, given their sum of `squares` and a normal prior."""
    prior = 1 / (spread * spread)
    for _ in range(2):
        step = rng.standard_normal() * 2.4 / math.sqrt(2 * n + prior)
        fit = 0.5 * squares * (math.exp(-2 * current) - math.exp(-2 * (current + step)))
        if rng.random() < math.exp(fit - step * (n + (current + 0.5 * step - centre) * prior)):
            current += step
    return current
