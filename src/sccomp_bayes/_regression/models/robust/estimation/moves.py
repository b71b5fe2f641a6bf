"""The Gibbs sampler of stage 1. `density.py` has its target, and `state.py` the names."""

import math

import numpy as np
from numpy.random import Generator

from ....._compute.gamma import standard_gamma
from ....._compute.jit import leaf, lean_kernel
from ....._compute.least_squares import Regression, draw_regression
from ....._compute.vecmath import log
from .priors import NoisePriors
from .state import Data, Record, State, Work


@leaf
def take_row(data: Data, state: State, y: np.ndarray, work: Work, row: int, term: int) -> None:
    """Set `y` to the row less its depths and other terms' offsets, and its residuals to `y` less its regression."""
    (n_types, n_samples), residual = data.value.shape, work.residuals[row]
    if row < n_types:
        depth, stratum_weight = state.depth[data.lineages[row]], state.stratum_weight[row]
        for i in range(n_samples):
            y[i], work.measured[i] = data.value[row, i] - depth[i], data.variance[row, i]
            work.relative[i] = state.tail_weight[row, i] * stratum_weight[data.strata[i]]
    else:
        for i in range(n_samples):
            y[i], work.measured[i], work.relative[i] = state.design[row - n_types, i], 0.0, 1.0
    for other in range(len(data.groups)):
        for i in range(n_samples if other != term else 0):
            y[i] -= state.offsets[other, row, data.groups[other, i]] * data.slopes[other, i]
    for i in range(n_samples):
        residual[i], work.relative[i] = y[i], 1 / (work.relative[i] * state.sample_weight[i])
    for a in range(len(state.design) if row < n_types else 0):
        coef = state.coef[row, a]
        for i in range(n_samples):
            residual[i] -= coef * state.design[a, i]


@leaf
def move_scales(
    rng: Generator, data: Data, priors: NoisePriors, state: State, weight: np.ndarray, work: Work, row: int, term: int
) -> None:
    """Metropolis steps for the row's scales of noise and of one random term, whose offsets are integrated out."""
    (n_types, n_samples), n_factors, residual = data.value.shape, len(work.loadings), work.residuals[row]
    groups, slopes, n_groups = data.groups[term], data.slopes[term], data.n_groups[term]
    sums, group_weights = work.group_sums, work.group_weights
    noise_centre = between_centre = 0.0 if row < n_types else -0.5 * math.log(row - n_types + 1.0)
    noise_spread = between_spread = priors.factor_spread
    n_loadings, loading_squares = n_factors if row < n_types else 0, 0.0
    if row < n_types:
        noise_centre, noise_spread = state.pool_centre[0], math.exp(state.pool_scatter[0])
        between_centre, between_spread = state.pool_centre[1 + term], math.exp(state.pool_scatter[1 + term])
    for k in range(n_loadings):
        loading_squares += state.coef[row, k] ** 2.0

    current = -np.inf
    for step in range(3 if n_groups else 2):  # the first only weighs the present scales
        noise, between = state.scale[0, row], state.scale[1 + term, row]
        # Anything from none to all of the samples may say something about a scale.
        jump = 2.4 * rng.standard_normal() / math.sqrt(2 * (n_groups if step == 2 else n_samples) * rng.random() + 4)
        noise, between = noise + jump * (step == 1), between + jump * (step == 2)
        noise_variance, offset_variance = math.exp(2 * noise), math.exp(2 * between)
        twice = -(((noise - noise_centre) / noise_spread) ** 2.0) - ((between - between_centre) / between_spread) ** 2.0
        twice -= 2 * n_loadings * noise + loading_squares / noise_variance
        for i in range(n_samples):
            weight[i] = 1 / (work.measured[i] + noise_variance * work.relative[i])
            twice += log(weight[i]) - weight[i] * residual[i] * residual[i]
        for g in range(n_groups):
            sums[g], group_weights[g] = 0.0, 1.0
        for i in range(n_samples if n_groups else 0):
            sums[groups[i]] += weight[i] * slopes[i] * residual[i]
            group_weights[groups[i]] += weight[i] * slopes[i] * slopes[i] * offset_variance
        for g in range(n_groups):
            twice += offset_variance * sums[g] * sums[g] / group_weights[g] - log(group_weights[g])
        if rng.random() < math.exp((twice - current) / 2):
            current, state.scale[0, row], state.scale[1 + term, row] = twice, noise, between


@leaf
def move_coefficients(
    rng: Generator, data: Data, state: State, room: Regression, work: Work, row: int, term: int
) -> None:
    """Draw a type's loadings, coefficients and one term's offsets together.

    A factor is regressed on the fixed columns alone. What they explain of its scores passes to the types'
    coefficients, which changes no mean: this is how a factor and an effect that look alike trade places.
    """
    (n_types, n_samples), n_factors, residual = data.value.shape, len(work.loadings), work.residuals[row]
    groups, slopes, n_groups = data.groups[term], data.slopes[term], data.n_groups[term]
    design, variance = state.design[0 if row < n_types else n_factors :], math.exp(2 * state.scale[0, row])
    for i in range(n_samples):
        room.weight[i], residual[i] = 1 / (work.measured[i] + variance * work.relative[i]), room.y[i]
    for a in range(len(design)):
        room.prior_precision[a] = 1 / variance if row < n_types and a < n_factors else 0.0
    draw_regression(rng, room, design, groups, slopes, n_groups, math.exp(-2 * state.scale[1 + term, row]))
    work.variances[row] = variance
    for g in range(n_groups):
        state.offsets[term, row, g] = room.offsets[g]
    for i in range(n_samples if n_groups else 0):
        residual[i] -= room.offsets[groups[i]] * slopes[i]
    for a in range(len(design)):
        coef = room.draw[a]
        for i in range(n_samples):
            residual[i] -= coef * design[a, i]
        if row < n_types:
            state.coef[row, a] = coef
        else:
            for i in range(n_samples):
                state.design[row - n_types, i] -= coef * design[a, i]
            for j in range(n_types):
                state.coef[j, n_factors + a] += coef * state.coef[j, row - n_types]


@leaf
def move_tails(rng: Generator, data: Data, priors: NoisePriors, state: State, work: Work, j: int) -> None:
    """Split a type's residuals into noise and measurement error, and draw the weights of that noise."""
    n_samples, variance, degrees = len(work.squares), work.variances[j], priors.tail_degrees
    residual, squares, tail_weight = work.residuals[j], work.squares, state.tail_weight[j]
    for i in range(n_samples):
        work.normals[i], product = rng.standard_normal(), 1.0
        for _ in range((degrees + 1) // 2):
            product *= 1 - rng.random()
        work.uniforms[i] = product
    for i in range(n_samples):
        own = variance * work.relative[i]
        share = own / (own + work.measured[i])
        noise = share * residual[i] + math.sqrt(share * work.measured[i]) * work.normals[i]
        tail_weight[i] = (1e-12 - 2 * log(work.uniforms[i])) / (degrees + noise * noise / (own * tail_weight[i]))
        squares[i] = tail_weight[i] * noise * noise / variance
    for s in range(len(work.shapes)):
        work.shapes[s] = work.rates[s] = priors.stratum_shape
    for i in range(n_samples):
        work.shapes[data.strata[i]] += 0.5
        work.rates[data.strata[i]] += 0.5 * squares[i] * state.sample_weight[i]
    for s in range(len(work.shapes)):
        state.stratum_weight[j, s] = standard_gamma(rng, work.shapes[s]) / work.rates[s]
    for i in range(n_samples):
        work.sample_squares[i] += squares[i] * state.stratum_weight[j, data.strata[i]]


@leaf
def move_sample_weights(rng: Generator, data: Data, priors: NoisePriors, state: State, work: Work) -> None:
    """Draw each sample's weight from the noise of all its rows, and each stratum's rate from those weights."""
    n_rows, shape = len(work.variances), priors.sample_shape
    for s in range(len(work.shapes)):
        work.shapes[s] = work.rates[s] = priors.stratum_shape
    for i in range(len(state.sample_weight)):
        squares, stratum = work.sample_squares[i], data.strata[i]
        for row in range(len(state.coef), n_rows):
            squares += work.residuals[row, i] ** 2.0 / work.variances[row]
        rate = shape * state.stratum_rate[stratum] + squares / 2
        state.sample_weight[i], work.sample_squares[i] = standard_gamma(rng, shape + n_rows / 2) / rate, 0.0
        work.shapes[stratum] += shape
        work.rates[stratum] += shape * state.sample_weight[i]
    for s in range(len(work.shapes)):
        state.stratum_rate[s] = standard_gamma(rng, work.shapes[s]) / work.rates[s]


@leaf
def move_pools(rng: Generator, priors: NoisePriors, state: State) -> None:
    """Draw the centre of each pool of scales, and take a Metropolis step for its scatter."""
    n_types = len(state.coef)
    for part in range(len(state.scale)):
        scatter, total, squares = state.pool_scatter[part], 0.0, 0.0
        weight, centre_weight = math.exp(-2 * scatter), 1 / priors.centre_spread**2.0
        for j in range(n_types):
            total += state.scale[part, j]
        precision, linear = n_types * weight + centre_weight, total * weight + priors.centre * centre_weight
        state.pool_centre[part] = (linear + math.sqrt(precision) * rng.standard_normal()) / precision
        for j in range(n_types):
            squares += (state.scale[part, j] - state.pool_centre[part]) ** 2.0
        step = 2.4 * rng.standard_normal() / math.sqrt(2 * n_types + 1 / priors.scatter_spread**2.0)
        gain = 0.5 * squares * weight * (1 - math.exp(-2 * step)) - n_types * step
        if rng.random() < math.exp(gain - step * (scatter + step / 2 - priors.scatter) / priors.scatter_spread**2.0):
            state.pool_scatter[part] += step


@leaf
def move_scores(rng: Generator, data: Data, state: State, room: Regression, work: Work) -> None:
    """Draw each sample's scores and depths together, by regressing its types on their loadings."""
    (n_types, n_samples), n_factors, residuals = data.value.shape, len(work.loadings), work.residuals
    for k in range(n_factors):
        for j in range(n_types):
            work.loadings[k, j] = state.coef[j, k]
    for i in range(n_samples):
        for j in range(n_types):
            weight = state.sample_weight[i] * state.tail_weight[j, i] * state.stratum_weight[j, data.strata[i]]
            room.y[j], room.weight[j] = residuals[j, i], weight / (weight * data.variance[j, i] + work.variances[j])
        for k in range(n_factors):
            room.prior_precision[k], own = (
                state.sample_weight[i] / work.variances[n_types + k],
                residuals[n_types + k, i],
            )
            for j in range(n_types):
                room.y[j] += work.loadings[k, j] * own
        draw_regression(rng, room, work.loadings, data.lineages, work.ones, len(state.depth), 0.0)
        for k in range(n_factors):
            state.design[k, i] += room.draw[k] - residuals[n_types + k, i]
            residuals[n_types + k, i] = room.draw[k]
        for lineage in range(len(state.depth)):
            state.depth[lineage, i] += room.offsets[lineage]


@leaf
def shear_factors(rng: Generator, data: Data, state: State, work: Work, k: int, other: int) -> None:
    """Add a multiple of another factor's scores to factor `k`, and take it out of the loadings: no mean changes."""
    n_types, n_samples = data.value.shape
    own, added = work.residuals[n_types + k], work.residuals[n_types + other]
    precision = linear = 0.0
    for i in range(n_samples):
        weighted = state.sample_weight[i] * added[i] / work.variances[n_types + k]
        precision, linear = precision + weighted * added[i], linear - weighted * own[i]
    for term in range(len(data.groups)):
        offsets, weight = state.offsets[term, n_types:], math.exp(-2 * state.scale[1 + term, n_types + k])
        for g in range(data.n_groups[term]):
            weighted = weight * offsets[other, g]
            precision, linear = precision + weighted * offsets[other, g], linear - weighted * offsets[k, g]
    for j in range(n_types):
        weighted = state.coef[j, k] / work.variances[j]
        precision, linear = precision + weighted * state.coef[j, k], linear + weighted * state.coef[j, other]
    step = (linear + math.sqrt(precision) * rng.standard_normal()) / precision
    for i in range(n_samples):
        state.design[k, i] += step * state.design[other, i]
        own[i] += step * added[i]
    for term in range(len(data.groups)):
        for g in range(data.n_groups[term]):
            state.offsets[term, n_types + k, g] += step * state.offsets[term, n_types + other, g]
    for j in range(n_types):
        state.coef[j, other] -= step * state.coef[j, k]


@leaf
def _record_type(room: Regression, work: Work, record: Record, draw: int, j: int) -> None:
    """Keep the mean and covariance that type `j`'s coefficients were just drawn from."""
    inverse, first, total = work.inverse_root, len(work.loadings), 0.0
    for a in range(len(inverse)):
        record.mean[draw, a, j] = room.mean[first + a]
        for b in range(a + 1):
            entry = 1.0 if a == b else 0.0
            for c in range(b, a):
                entry -= room.root[first + a, first + c] * inverse[c, b]
            inverse[a, b] = entry * room.root[first + a, first + a]
            total += inverse[a, b] ** 2.0 if b else 0.0
            for c in range(b + 1):
                record.covariance_sum[j, b, c] += inverse[a, b] * inverse[a, c]
    record.variance[draw, j], record.noise_scale[draw, j] = total, math.sqrt(work.variances[j])


@lean_kernel
def advance(
    rng: Generator, data: Data, priors: NoisePriors, state: State, room: Regression, work: Work, record: Record
) -> None:
    """Run a sweep for each draw of `record`."""
    n_types, n_factors, n_terms = len(state.coef), len(work.loadings), len(data.groups)
    for draw in range(len(record.mean)):
        for step in range(n_types + n_factors):
            row = (step + n_types) % (n_types + n_factors)  # factors first, as they move the types' coefficients
            for turn in range(n_terms):
                term = n_terms - 1 - turn  # the first term last, so that the record has it integrated out
                take_row(data, state, room.y, work, row, term)
                move_scales(rng, data, priors, state, room.weight, work, row, term)
                move_coefficients(rng, data, state, room, work, row, term)
            if row < n_types:
                _record_type(room, work, record, draw, row)
                move_tails(rng, data, priors, state, work, row)
        move_sample_weights(rng, data, priors, state, work)
        move_pools(rng, priors, state)
        move_scores(rng, data, state, room, work)
        for k in range(n_factors):
            for other in range(n_factors):
                if k != other:
                    shear_factors(rng, data, state, work, k, other)
