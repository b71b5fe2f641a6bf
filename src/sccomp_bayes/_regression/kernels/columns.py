"""One design column's effects on all cell types at once, given the latent log rates.

The data fix only `effect + loadings @ shift`: a covariate that goes with the samples' depths or factor
scores can stand in for effects on many types. Integrating that shift out lets the sampler weigh such
explanations against each other. Each type enters as one noisy estimate.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..._compute.jit import leaf
from .gaussian import ANY, MEAN, NO, PRECISION, WEIGHT, ZERO, choose_component, draw_swept, pivot
from .hyperpriors import EFFECT_SIZE_SPREAD, EFFECT_VARIATION, WIDE_SHARE

SPIKE, UP, DOWN, WIDE = range(4)
LARGEST_BLOCK = 28


class Column(NamedTuple):
    """The working arrays of one column's update."""

    estimate: np.ndarray
    """Per type: of `effect + loadings @ shift`."""
    variance: np.ndarray
    component: np.ndarray
    effect: np.ndarray
    system: np.ndarray
    """Of the shift: it arrives as the prior, and is kept swept."""
    shift: np.ndarray
    backup: np.ndarray
    block: np.ndarray
    """Members, and their former components."""


@leaf
def makes_majority(component: np.ndarray, k: int) -> bool:
    """Whether one more type in component `k` would have most types go up, or most go down.

    The prior rules that out: counts cannot tell it from the other types going the other way.
    """
    if k in (SPIKE, WIDE):
        return False
    alike = 1
    for j in range(len(component)):
        alike += component[j] == k
    return 2 * alike > len(component)


@leaf
def _predict(column: Column, loadings: np.ndarray, j: int) -> tuple[float, float]:
    """Mean and variance of type `j`'s part of the shift. Leaves its covariance with the shift in `column.shift`."""
    system, size = column.system, len(column.system)
    mean = variance = 0.0
    for row in range(size):
        covariance = 0.0
        for k in range(size):
            covariance -= system[row, k] * loadings[j, k]
        column.shift[row] = covariance
        variance += covariance * loadings[j, row]
        mean += system[row, size] * loadings[j, row]
    return mean, variance


@leaf
def _observation(column: Column, slab: np.ndarray, r: int, j: int) -> tuple[float, float]:
    """What type `j`'s estimate says of its part of the shift, and with what precision."""
    k = column.component[j]
    return column.estimate[j] - slab[r, k, MEAN], 1 / (column.variance[j] + (1 / slab[r, k, PRECISION] if k else 0.0))


@leaf
def _observe(column: Column, loadings: np.ndarray, slab: np.ndarray, r: int, j: int, sign: float) -> None:
    """Add type `j` to what is known of the shift (`sign` 1), or take it out (-1)."""
    system, covariance, size = column.system, column.shift, len(column.system)
    mean, variance = _predict(column, loadings, j)
    target, weight = _observation(column, slab, r, j)
    gain = sign * weight / (1 + sign * weight * variance)
    for row in range(size):
        scaled = gain * covariance[row]
        for k in range(size):
            system[row, k] += scaled * covariance[k]
        system[row, size] += scaled * (target - mean)


@leaf
def _choose(
    rng: Generator, column: Column, loadings: np.ndarray, slab: np.ndarray, r: int, j: int, given: int
) -> float:
    """Draw the component of a type that has been taken out, unless `given`. Returns the type's log evidence."""
    mean, variance = _predict(column, loadings, j)
    precision = 1 / (column.variance[j] + variance)
    k, chance = choose_component(rng, precision, precision * (column.estimate[j] - mean), slab, r, given)
    column.component[j] = k
    target, weight = _observation(column, slab, r, j)
    variance += 1 / weight
    return math.log(slab[r, k, WEIGHT] / (chance * math.sqrt(variance))) - 0.5 * (target - mean) ** 2 / variance


@leaf
def _scan(rng: Generator, column: Column, loadings: np.ndarray, slab: np.ndarray, r: int) -> None:
    """Draw each type's component given the others'. Most stay, so a type is only taken out on paper."""
    for j in range(len(loadings)):
        mean, variance = _predict(column, loadings, j)
        target, weight = _observation(column, slab, r, j)
        inflation = 1 / max(1 - weight * variance, 1e-12)
        precision = 1 / (column.variance[j] + variance * inflation)
        rest = column.estimate[j] - (mean - variance * weight * target) * inflation
        chosen = choose_component(rng, precision, precision * rest, slab, r, ANY)[0]
        if chosen != column.component[j] and not makes_majority(column.component, chosen):
            _observe(column, loadings, slab, r, j, -1.0)
            column.component[j] = chosen
            _observe(column, loadings, slab, r, j, 1.0)


@leaf
def _regrow_block(rng: Generator, column: Column, loadings: np.ndarray, slab: np.ndarray, r: int) -> None:
    """Redraw the components of some types that move together, which hold each other in place one at a time.

    They are all taken out and put back in turn. The ratio of evidences along the two paths corrects for the order.
    """
    n_types, size = len(loadings), len(column.system)
    members, former, distance = column.block[0], column.block[1], column.effect
    seed = int(rng.random() * n_types)
    length = min(2 + int(rng.random() * (LARGEST_BLOCK - 1)), n_types - 1)  # one type must stay, to fix the depth
    for j in range(n_types):
        distance[j] = 1e-9 * rng.random() if size == 1 else 0.0
        for k in range(size):
            distance[j] += (loadings[j, k] - loadings[seed, k]) ** 2
    for m in range(length):
        nearest = 0
        for j in range(n_types):
            nearest = j if distance[j] < distance[nearest] else nearest
        members[m], former[m], distance[nearest] = nearest, column.component[nearest], np.inf
    for row in range(size):
        for k in range(size + 1):
            column.backup[row, k] = column.system[row, k]

    gain = 0.0
    for m in range(length - 1, -1, -1):
        _observe(column, loadings, slab, r, members[m], -1.0)
        gain -= _choose(rng, column, loadings, slab, r, members[m], former[m])
    for m in range(length):
        gain += _choose(rng, column, loadings, slab, r, members[m], ANY)
        _observe(column, loadings, slab, r, members[m], 1.0)
    n_up = n_down = 0
    for j in range(n_types):
        n_up, n_down = n_up + (column.component[j] == UP), n_down + (column.component[j] == DOWN)
    if 2 * max(n_up, n_down) > n_types or not rng.random() < math.exp(gain):
        for m in range(length):
            column.component[members[m]] = former[m]
        for row in range(size):
            for k in range(size + 1):
                column.system[row, k] = column.backup[row, k]


@leaf
def draw_column(rng: Generator, column: Column, loadings: np.ndarray, slab: np.ndarray, r: int, n_blocks: int) -> None:
    """Draw `column`'s components, then its shift, then its effects."""
    system, size = column.system, len(column.system)
    for j in range(len(loadings)):
        target, weight = _observation(column, slab, r, j)
        for row in range(size):
            scaled = weight * loadings[j, row]
            for k in range(size):
                system[row, k] += scaled * loadings[j, k]
            system[row, size] += scaled * target
    for k in range(size):
        pivot(system, ZERO, k, 1.0)
    if slab[r, SPIKE, WEIGHT] > 0:
        for _ in range(n_blocks):
            _regrow_block(rng, column, loadings, slab, r)
        _scan(rng, column, loadings, slab, r)
    for k in range(size):
        column.block[0, k] = WIDE
    draw_swept(rng, system, ZERO, column.block[0], column.shift, NO)
    for j in range(len(loadings)):
        k, rest = column.component[j], column.estimate[j]
        for row in range(size):
            rest -= loadings[j, row] * column.shift[row]
        variance = 1 / (1 / column.variance[j] + slab[r, k, PRECISION])
        mean = (rest / column.variance[j] + slab[r, k, PRECISION] * slab[r, k, MEAN]) * variance
        column.effect[j] = mean + math.sqrt(variance) * rng.standard_normal() if k else 0.0


@leaf
def move_slab(rng: Generator, column: Column, slab: np.ndarray, r: int, prior: np.ndarray) -> None:
    """Draw a column's share of changing types and its typical effect. `prior`: their beta and centre."""
    inside, outside = prior[0], prior[1]
    n = total = squares = 0.0
    for j in range(len(column.effect)):
        k, effect = column.component[j], column.effect[j]
        inside, outside = inside + (k != SPIKE), outside + (k == SPIKE)
        if k in (UP, DOWN):
            n, total, squares = n + 1, total + (effect if k == UP else -effect), squares + effect * effect
    inside, outside = rng.standard_gamma(inside), rng.standard_gamma(outside)
    share = min(max(inside / (inside + outside), 1e-12), 1 - 1e-12)

    size = slab[r, UP, MEAN]
    for _ in range(2):
        step = rng.standard_normal() * 2.4 / math.sqrt(n * (2 + EFFECT_VARIATION**-2) + EFFECT_SIZE_SPREAD**-2)
        old, new = 1 / size, math.exp(-step) / size
        fit = (new - old) * (total - 0.5 * squares * (new + old)) / EFFECT_VARIATION**2
        offset = math.log(size / prior[2]) + 0.5 * step
        if rng.random() < math.exp(fit - step * (n + offset / EFFECT_SIZE_SPREAD**2)):
            size = 1 / new
    slab[r, SPIKE, WEIGHT], slab[r, WIDE, WEIGHT] = 1 - share, share * WIDE_SHARE
    slab[r, UP, WEIGHT] = slab[r, DOWN, WEIGHT] = 0.5 * share * (1 - WIDE_SHARE)
    slab[r, UP, MEAN], slab[r, DOWN, MEAN] = size, -size
    slab[r, UP, PRECISION] = slab[r, DOWN, PRECISION] = 1 / (EFFECT_VARIATION * size) ** 2
