"""The sampler of the default model: a sweep, and its three moves of the mean.

The mean log rate, cell types × samples, is `coef @ basis` plus any random intercepts. The rows of
`basis` are each sample's depth, its K factor scores, ones, and the centred design. The columns of `coef`
are ones, the loadings, the intercept and the effects. A free depth makes Poisson counts multinomial.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..._compute.jit import inlined, kernel, leaf
from .columns import SPIKE, Column, draw_column, makes_majority, move_slab
from .gaussian import (
    NO,
    WEIGHT,
    YES,
    ZERO,
    Regressions,
    draw_eliminated,
    draw_selection,
    draw_swept,
    eliminate,
    fill_systems,
    include,
    multiply,
    recentre,
)
from .groups import Groups, draw_intercepts, integrate_out, move_group_priors, trade_with_factors
from .latent import Latent, apply_change, judge_change, learn_sites, refresh_log_rates, site_regression
from .scales import Scales, move_factor_scales, move_noise


class Mean(NamedTuple):
    """The parameters of the mean."""

    basis: np.ndarray
    coef: np.ndarray
    component: np.ndarray
    """Cell types × (intercept and effects): the part of the slab that each comes from."""
    slab: np.ndarray
    slab_prior: np.ndarray
    n_blocks: np.ndarray
    """Per column: how many blocks of types to regrow in a sweep."""
    extra_types: np.ndarray
    """Types to move again in each sweep, some more than once."""
    score_mean: np.ndarray
    """Like the first 1 + K rows of `basis`: the factors' random intercepts."""


@inlined
def move_samples(
    rng: Generator, mean: Mean, scales: Scales, latent: Latent, work: Regressions, spare: Regressions
) -> None:
    """Each sample's depth and factor scores."""
    loadings, precision, linear, systems, steps, change, _, accepted = work
    size, n_types = loadings.shape
    site_regression(latent, spare.precision, spare.linear)
    for j in range(n_types):
        for k in range(size):
            loadings[k, j] = mean.coef[j, k]
        for i in range(len(systems)):
            precision[i, j], linear[i, j] = spare.precision[j, i], spare.linear[j, i]
    fill_systems(loadings, precision, linear, systems)
    for i in range(len(systems)):
        for k in range(1, size):
            systems[i, k, k] += scales.sample_weight[i]
            systems[i, k, size] -= scales.sample_weight[i] * (mean.basis[k, i] - mean.score_mean[k, i])
        eliminate(systems[i], size)
        draw_eliminated(rng, systems[i], size, steps[i])
    multiply(steps, loadings, change)
    for j in range(n_types):
        for i in range(len(systems)):
            spare.change[j, i] = change[i, j]
    judge_change(rng, latent, spare.change, NO, accepted)
    apply_change(latent, spare.change, NO, accepted)
    for i in range(len(systems)):
        for k in range(size if accepted[i] else 0):
            mean.basis[k, i] += steps[i, k]


@leaf
def move_types(
    rng: Generator,
    mean: Mean,
    scales: Scales,
    latent: Latent,
    groups: Groups | None,
    active: int,
    work: Regressions,
    start: int,
    damping: float,
) -> None:
    """Each type's loadings, intercept, indicators and effects, and its intercepts in the `active` grouping.

    `latent` and `work` hold the types from `start` on. `damping` shortens the step, for types whose sites fit badly.
    """
    design, precision, linear, systems, steps, change, component, accepted = work
    n_factors, size = len(scales.log_loading), len(design)
    site_regression(latent, precision, linear)
    for j in range(len(systems) if damping > 0 else 0):
        for i in range(design.shape[1]):  # a noisy look at the present mean, which is an auxiliary variable
            linear[j, i] += math.sqrt(damping * precision[j, i]) * rng.standard_normal()
            precision[j, i] *= 1 + damping
    fill_systems(design, precision, linear, systems)
    if groups is not None:
        integrate_out(groups, active, start, design, precision, linear, systems)
    backwards = rng.random() < 0.5
    for j in range(len(systems)):
        system, coef, old = systems[j], mean.coef[start + j], mean.component[start + j]
        recentre(system, coef)
        for k in range(n_factors):
            system[k, k] += math.exp(-2 * scales.log_loading[k])
        eliminate(system, n_factors)
        draw_selection(rng, system, mean.slab, old, component[j], steps[j], backwards, NO)
        draw_eliminated(rng, system, n_factors, steps[j])
        for k in range(size):
            steps[j, k] -= coef[1 + k]
    multiply(steps, design, change)
    if groups is not None:
        draw_intercepts(rng, groups, active, start, precision, linear, change, NO)
    judge_change(rng, latent, change, YES, accepted)
    for j in range(len(systems)):
        for r in range(len(mean.slab)):
            if component[j, r] != mean.component[start + j, r] and makes_majority(
                mean.component[:, r], component[j, r]
            ):
                accepted[j] = False
        if accepted[j]:
            for k in range(size):
                mean.coef[start + j, 1 + k] += steps[j, k]
            for r in range(len(mean.slab)):
                mean.component[start + j, r] = component[j, r]
        elif groups is not None:
            for g in range(groups.sizes[active]):
                groups.values[active, start + j, g] = groups.previous[j, g]
    apply_change(latent, change, YES, accepted)


@inlined
def move_columns(
    rng: Generator,
    mean: Mean,
    scales: Scales,
    latent: Latent,
    groups: Groups | None,
    active: int,
    work: Regressions,
    column: Column,
) -> None:
    """Each design column's effects with a shift of the scores along it. Its rows are the types, then the scores."""
    basis, coef, slab = mean.basis, mean.coef, mean.slab
    design, precision, linear, systems, steps, change, _, _ = work
    n_types, n_shifts = len(coef), len(mean.score_mean)
    size, n_samples = design.shape
    for j in range(n_types):
        for i in range(n_samples):
            cell = np.uint64(j * n_samples + i)
            precision[j, i] = latent.precision[cell]
            linear[j, i] = latent.precision[cell] * (latent.log_rate[cell] - latent.mean[cell])
    for k in range(n_shifts):
        for i in range(n_samples):
            weight = scales.sample_weight[i] if k else 0.0
            precision[n_types + k, i], linear[n_types + k, i] = weight, weight * (basis[k, i] - mean.score_mean[k, i])
    fill_systems(design, precision, linear, systems)
    if groups is not None:
        integrate_out(groups, active, ZERO, design, precision, linear, systems)

    # A type's other effects stay integrated out throughout, and are drawn at the end.
    for j in range(n_types):
        recentre(systems[j], coef[j])
        eliminate(systems[j], ZERO)
        for r in range(size):
            include(systems[j], ZERO, slab, r, mean.component[j, r], 1.0)
    for r in range(size):
        for j in range(n_types):
            include(systems[j], ZERO, slab, r, mean.component[j, r], -1.0)
            column.variance[j], column.component[j] = 1 / max(systems[j, r, r], 1e-12), mean.component[j, r]
            column.estimate[j] = systems[j, r, size] * column.variance[j]
        for k in range(n_shifts):
            for other in range(n_shifts):
                column.system[k, other] = systems[n_types + k, r, r] if other == k else 0.0
            column.system[k, n_shifts] = -systems[n_types + k, r, size]
        draw_column(rng, column, coef, slab, r, int(mean.n_blocks[r] + rng.random()))
        if slab[r, SPIKE, WEIGHT] > 0:
            move_slab(rng, column, slab, r, mean.slab_prior[r])
        for j in range(n_types):
            step = 0.0
            for k in range(n_shifts):
                step += coef[j, k] * column.shift[k]
            for row in range(size):
                systems[j, row, size] -= systems[j, row, r] * step
            steps[j, r], mean.component[j, r] = step - coef[j, n_shifts + r], column.component[j]
            include(systems[j], ZERO, slab, r, column.component[j], 1.0)
        for k in range(n_shifts):
            steps[n_types + k, r] = -column.shift[k]
            for later in range(r + 1, size):
                systems[n_types + k, later, size] += systems[n_types + k, r, later] * column.shift[k]
    for j in range(n_types):
        draw_swept(rng, systems[j], ZERO, mean.component[j], coef[j, n_shifts:], NO)
        for r in range(size):
            steps[j, r] += coef[j, n_shifts + r]

    multiply(steps, design, change)
    for k in range(n_shifts):
        for i in range(n_samples):
            basis[k, i] -= change[n_types + k, i]
    if groups is not None:
        draw_intercepts(rng, groups, active, ZERO, precision, linear, change, YES)
        move_group_priors(rng, groups, active, n_types)
        for k in range(1, n_shifts):
            for i in range(n_samples):
                g = groups.codes[active, i]
                mean.score_mean[k, i] += groups.values[active, n_types + k, g] - groups.previous[n_types + k, g]
    for j in range(n_types):
        for i in range(n_samples):
            latent.mean[np.uint64(j * n_samples + i)] += change[j, i]


@kernel
def advance(
    rng: Generator,
    mean: Mean,
    scales: Scales,
    latent: Latent,
    groups: Groups | None,
    by_sample: Regressions,
    by_type: Regressions,
    one_type: Regressions,
    by_column: Regressions,
    column: Column,
    thin: int,
    pace: float,
    kept: np.ndarray,
) -> None:
    """Fill `kept` (draws × intercept, effects and log noise × types), `thin` sweeps apart. Sites learn at `pace`."""
    (first, n_samples), size = mean.score_mean.shape, len(mean.slab)
    for sweep in range(len(kept) * thin):
        active = ZERO if groups is None else int(rng.random() * len(groups.sizes))
        refresh_log_rates(rng, latent)
        if pace > 0:
            learn_sites(latent, pace)
        move_noise(rng, scales, latent, mean.basis, mean.score_mean)
        move_samples(rng, mean, scales, latent, by_sample, by_type)
        if groups is not None:
            trade_with_factors(rng, groups, active, by_sample, mean.basis, mean.score_mean)
        move_types(rng, mean, scales, latent, groups, active, by_type, ZERO, 0.0)
        for j in mean.extra_types:
            cells = slice(j * n_samples, (j + 1) * n_samples)
            own = Latent(
                latent.counts[cells],
                latent.log_rate[cells],
                latent.rate[cells],
                latent.mean[cells],
                latent.precision[cells],
                latent.site_precision[cells],
                latent.site_linear[cells],
                latent.scratch,
            )
            refresh_log_rates(rng, own)
            move_types(rng, mean, scales, own, groups, active, one_type, j, max(4 * rng.random() - 1, 0.0))
        move_columns(rng, mean, scales, latent, groups, active, by_column, column)
        move_factor_scales(rng, scales, groups, mean.coef, mean.basis, mean.score_mean)
        for j in range(len(mean.coef)):
            kept[sweep // thin, size, j] = scales.log_noise[j]
            for r in range(size):
                kept[sweep // thin, r, j] = mean.coef[j, first + r]
