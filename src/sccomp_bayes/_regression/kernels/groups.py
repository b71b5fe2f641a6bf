"""Random intercepts, for the cell types and for the factors' scores alike.

One grouping at a time is integrated out of a regression and drawn again after it, since an effect
between donors cannot move while the donors' intercepts stand still.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..._compute.jit import leaf
from .gaussian import Regressions, draw_eliminated, eliminate, fill_systems, multiply
from .hyperpriors import GROUP_SCALE_SPREAD, NOISE_CENTRE, NOISE_CENTRE_SPREAD, NOISE_DEGREES


class Groups(NamedTuple):
    """Each array is indexed by grouping first. The rows are the cell types, then a dummy, then the factors."""

    codes: np.ndarray
    """Each sample's group."""
    sizes: np.ndarray
    """The number of groups; the arrays below are padded to the largest."""
    values: np.ndarray
    """Rows × groups: the intercepts."""
    precision: np.ndarray
    """Rows × groups: of their prior, with its Student-t weight."""
    log_scale: np.ndarray
    """Per row."""
    scale_centre: np.ndarray
    """Per row: one value for the cell types, and one for the factors."""
    previous: np.ndarray
    """Rows × groups, of one grouping: what `draw_intercepts` replaced."""
    scratch: np.ndarray


@leaf
def integrate_out(
    groups: Groups,
    active: int,
    start: int,
    design: np.ndarray,
    precision: np.ndarray,
    linear: np.ndarray,
    systems: np.ndarray,
) -> None:
    """Turn `systems` for a change of coefficients into the same with one grouping's intercepts integrated out."""
    codes, values, prior, sums = (
        groups.codes[active],
        groups.values[active, start:],
        groups.precision[active, start:],
        groups.scratch,
    )
    size, n_samples = design.shape
    for j in range(len(systems)):
        for g in range(groups.sizes[active]):
            for row in range(size):
                sums[row, g] = 0.0
            sums[size, g], sums[size + 1, g] = -prior[j, g] * values[j, g], prior[j, g]
        for i in range(n_samples):
            for row in range(size):
                sums[row, codes[i]] += precision[j, i] * design[row, i]
            sums[size, codes[i]] += linear[j, i]
            sums[size + 1, codes[i]] += precision[j, i]
        for g in range(groups.sizes[active]):
            sums[size + 1, g] = 1 / sums[size + 1, g]
        for row in range(size):
            for column in range(row, size + 1):
                explained = 0.0
                for g in range(groups.sizes[active]):
                    explained += sums[row, g] * sums[column, g] * sums[size + 1, g]
                systems[j, row, column] -= explained


@leaf
def draw_intercepts(
    rng: Generator,
    groups: Groups,
    active: int,
    start: int,
    precision: np.ndarray,
    linear: np.ndarray,
    change: np.ndarray,
    with_scale: bool,
) -> None:
    """Draw one grouping's intercepts after a `change` in the rows' means, and add their own change to it.

    The rows begin at `start`. `with_scale` first moves their scale, while they are still integrated out.
    """
    codes, values, prior = groups.codes[active], groups.values[active, start:], groups.precision[active, start:]
    n_groups, total, pull = groups.sizes[active], groups.scratch[0], groups.scratch[1]
    for j in range(len(change)):
        for g in range(n_groups):
            total[g] = pull[g] = 0.0
        for i in range(len(codes)):
            total[codes[i]] += precision[j, i]
            pull[codes[i]] += linear[j, i] + precision[j, i] * (values[j, codes[i]] - change[j, i])
        if with_scale:
            step = rng.standard_normal() * 2.4 / math.sqrt(n_groups * rng.random() + GROUP_SCALE_SPREAD**-2)
            factor = math.exp(-2 * step)
            offset = groups.log_scale[active, start + j] + 0.5 * step - groups.scale_centre[active, start + j]
            gain = -step * (n_groups + offset / GROUP_SCALE_SPREAD**2)
            for g in range(n_groups):
                old, new = total[g] + prior[j, g], total[g] + prior[j, g] * factor
                gain += 0.5 * (pull[g] * pull[g] * (1 / new - 1 / old) + math.log(old / new))
            if rng.random() < math.exp(gain):
                groups.log_scale[active, start + j] += step
                for g in range(n_groups):
                    prior[j, g] *= factor
        for g in range(n_groups):
            variance = 1 / (total[g] + prior[j, g])
            groups.previous[j, g] = values[j, g]
            values[j, g] = pull[g] * variance + math.sqrt(variance) * rng.standard_normal()
        for i in range(len(codes)):
            change[j, i] += values[j, codes[i]] - groups.previous[j, codes[i]]


@leaf
def _draw_centre(rng: Generator, log_scale: np.ndarray, centre: np.ndarray, prior_mean: float) -> None:
    linear = prior_mean / NOISE_CENTRE_SPREAD**2
    for j in range(len(log_scale)):
        linear += log_scale[j] / GROUP_SCALE_SPREAD**2
    variance = 1 / (len(log_scale) / GROUP_SCALE_SPREAD**2 + 1 / NOISE_CENTRE_SPREAD**2)
    value = linear * variance + math.sqrt(variance) * rng.standard_normal()
    for j in range(len(centre)):
        centre[j] = value


@leaf
def move_group_priors(rng: Generator, groups: Groups, active: int, n_types: int) -> None:
    """Draw the Student-t weights of the cell types' intercepts, and the centres of the scales."""
    for j in range(n_types):
        variance = math.exp(2 * groups.log_scale[active, j])
        for g in range(groups.sizes[active]):
            value = groups.values[active, j, g]
            chi_square = 2 * rng.standard_gamma(0.5 * NOISE_DEGREES + 0.5)
            groups.precision[active, j, g] = chi_square / (NOISE_DEGREES * variance + value * value)
    _draw_centre(rng, groups.log_scale[active, :n_types], groups.scale_centre[active, :n_types], NOISE_CENTRE)
    _draw_centre(rng, groups.log_scale[active, n_types + 1 :], groups.scale_centre[active, n_types + 1 :], 0.0)


@leaf
def trade_with_factors(
    rng: Generator, groups: Groups, active: int, work: Regressions, scores: np.ndarray, score_mean: np.ndarray
) -> None:
    """Move part of each group's intercepts for the types into its samples' depths and scores. No mean changes.

    `work` is that of the samples' own move, with the loadings as its design.
    """
    codes, values, prior = groups.codes[active], groups.values[active], groups.precision[active]
    loadings, precision, linear, systems, steps, change, _, _ = work
    (size, n_types), n_groups = loadings.shape, groups.sizes[active]
    for g in range(n_groups):
        for j in range(n_types):
            precision[g, j], linear[g, j] = prior[j, g], prior[j, g] * values[j, g]
    fill_systems(loadings, precision[:n_groups], linear[:n_groups], systems[:n_groups])
    for g in range(n_groups):
        for k in range(1, size):
            systems[g, k, k] += prior[n_types + k, g]
            systems[g, k, size] -= prior[n_types + k, g] * values[n_types + k, g]
        eliminate(systems[g], size)
        draw_eliminated(rng, systems[g], size, steps[g])
    multiply(steps[:n_groups], loadings, change[:n_groups])
    for g in range(n_groups):
        for j in range(n_types):
            values[j, g] -= change[g, j]
        for k in range(1, size):
            values[n_types + k, g] += steps[g, k]
    for k in range(size):
        for i in range(len(codes)):
            scores[k, i] += steps[codes[i], k]
            score_mean[k, i] += steps[codes[i], k] if k else 0.0
