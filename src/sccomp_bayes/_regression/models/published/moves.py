"""The sampler of the published model: Dirichlet-multinomial counts with spike-and-slab coefficients.

Matrices are cell types × samples. The intercept is coefficient 0, with a slab that has no spike.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...._compute.jit import kernel, leaf, subroutine
from ...._compute.vecmath import exp, log_rising
from ...kernels.gaussian import NO, PRECISION, WEIGHT, YES, ZERO, draw_selection, eliminate, fill_systems, multiply

ALPHA, VALUE, SLOPE, INFORMATION, LOG_ALPHA = range(5)


class State(NamedTuple):
    """One chain."""

    counts: np.ndarray
    design: np.ndarray
    """Columns × samples, the first all ones."""
    slab: np.ndarray
    variance_prior: np.ndarray
    """Shape and scale of the inverse gamma."""
    coef: np.ndarray
    """Cell types × columns."""
    included: np.ndarray
    slab_variance: np.ndarray


@leaf
def evaluate(counts: np.ndarray, design: np.ndarray, coef: np.ndarray, terms: np.ndarray) -> None:
    """Each count's own part of the log likelihood, with its slope and information in log alpha."""
    multiply(coef, design, terms[LOG_ALPHA])
    y, flat = counts.reshape(counts.size), terms.reshape(len(terms), counts.size)
    log_alpha, alphas, values, slopes, information = (
        flat[LOG_ALPHA],
        flat[ALPHA],
        flat[VALUE],
        flat[SLOPE],
        flat[INFORMATION],
    )
    for i in range(len(y)):
        bounded = -300.0 if log_alpha[i] < -300.0 else log_alpha[i]
        alphas[i] = exp(100.0 if bounded > 100.0 else bounded)
    for i in range(len(y)):
        value, slope = log_rising(alphas[i], y[i])
        values[i], slopes[i] = value, alphas[i] * slope
    for i in range(len(y)):
        a, b = alphas[i], alphas[i] + y[i]
        information[i] = y[i] * ((a + b) / (b * b) + a * a / ((a + 0.5) * (b + 0.5)))


@leaf
def log_likelihood(terms: np.ndarray, cells: np.ndarray, totals: np.ndarray) -> float:
    """The Dirichlet-multinomial log likelihood, less a constant. Leaves each sample's summed alpha in `totals`."""
    result = 0.0
    for i in range(len(cells)):
        totals[i] = 0.0
    for j in range(terms.shape[1]):
        for i in range(len(cells)):
            totals[i] += terms[ALPHA, j, i]
            result += terms[VALUE, j, i]
    for i in range(len(cells)):
        result -= log_rising(totals[i], cells[i])[0]
    return result


@leaf
def _copy_terms(source: np.ndarray, source_type: int, target: np.ndarray, target_type: int) -> None:
    for part in range(len(source)):
        for i in range(source.shape[2]):
            target[part, target_type, i] = source[part, source_type, i]


@leaf
def _set_slab(slab: np.ndarray, variance: float) -> None:
    for r in range(1, len(slab)):
        slab[r, 1, PRECISION] = 1 / variance


@leaf
def _log_prior_ratio(
    slab: np.ndarray, new_included: np.ndarray, new: np.ndarray, included: np.ndarray, old: np.ndarray
) -> float:
    result = 0.0
    for r in range(len(old)):
        precision = slab[r, 1, PRECISION]
        result -= 0.5 * precision * (new[r] * new[r] - old[r] * old[r])
        if new_included[r] != included[r]:
            odds = slab[r, 1, WEIGHT] * math.sqrt(precision) / slab[r, 0, WEIGHT]
            result += (new_included[r] - included[r]) * math.log(odds)
    return result


@subroutine
def _approximate(
    design: np.ndarray, terms: np.ndarray, rates: np.ndarray, style: np.ndarray, systems: np.ndarray, fit: np.ndarray
) -> None:
    """Each type's log likelihood given the rates, and a quadratic expansion in its `style`: damping and power."""
    _, n_types, n_samples = terms.shape
    precision, linear = np.empty((n_types, n_samples)), np.empty((n_types, n_samples))
    for j in range(n_types):
        total, damp, power = 0.0, style[j, 0], style[j, 1]
        for i in range(n_samples):
            expected = rates[i] * terms[ALPHA, j, i]
            slope = terms[SLOPE, j, i] - expected
            total += terms[VALUE, j, i] - expected
            # Halfway between observed and expected information: either alone vanishes for some counts.
            observed = terms[INFORMATION, j, i] - slope
            curvature = 0.5 * power * (terms[INFORMATION, j, i] + (observed if observed > 0 else 0.0)) + damp
            precision[j, i], linear[j, i] = curvature, power * slope + curvature * terms[LOG_ALPHA, j, i]
        fit[j] = total
    fill_systems(design, precision, linear, systems)


@subroutine
def _move_types(
    rng: Generator, state: State, terms: np.ndarray, trial: np.ndarray, rates: np.ndarray, climb: bool
) -> None:
    """Propose all of a type's indicators and coefficients at once. Given the rates, types are independent."""
    counts, design, slab, _, coef, included, slab_variance = state
    n_types, size = coef.shape
    n_samples = len(rates)
    new_coef, new_included = np.empty((n_types, size)), np.empty((n_types, size), np.int64)
    systems = np.empty((n_types, size, size + 1))
    style, fit, log_ratio = np.empty((n_types, 2)), np.empty(n_types), np.empty(n_types)
    for j in range(n_types):
        # Now and then a short step, for likelihoods that are flat on one side, as with a group of zeros.
        style[j, 0] = (30.0 if climb else exp(6 * rng.random() ** 2 - 2.5)) / n_samples
        # And now and then a wide one: from the tails, a narrow proposal is refused, as it could not lead back.
        style[j, 1] = 0.2 + 0.4 * rng.random() if rng.random() < 0.25 else 1.0
    backwards = rng.random() < 0.5

    _approximate(design, terms, rates, style, systems, fit)
    for j in range(n_types):
        _set_slab(slab, slab_variance[j])
        eliminate(systems[j], ZERO)
        forth = draw_selection(rng, systems[j], slab, included[j], new_included[j], new_coef[j], backwards, NO)
        log_ratio[j] = _log_prior_ratio(slab, new_included[j], new_coef[j], included[j], coef[j]) - fit[j] - forth

    evaluate(counts, design, new_coef, trial)
    _approximate(design, trial, rates, style, systems, fit)
    for j in range(n_types):
        _set_slab(slab, slab_variance[j])
        eliminate(systems[j], ZERO)
        back = draw_selection(rng, systems[j], slab, new_included[j], included[j], coef[j], not backwards, YES)
        if rng.random() < exp(log_ratio[j] + fit[j] + back) or (climb and math.isfinite(log_ratio[j])):
            for r in range(size):
                coef[j, r], included[j, r] = new_coef[j, r], new_included[j, r]
            _copy_terms(trial, j, terms, j)


@leaf
def _propose_ridge(rng: Generator, state: State, r: int, new_coef: np.ndarray) -> float:
    """Shift column `r` in every type that has it, which changes little but the precision. Returns the prior ratio."""
    _, design, slab, _, coef, included, slab_variance = state
    n_types, size = coef.shape
    n_samples = design.shape[1]
    centre = square = 0.0
    for i in range(n_samples):
        centre += design[r, i] / n_samples if r else 0.0
        square += design[r, i] ** 2
    step = rng.standard_normal() * math.exp(1 + 1.5 * rng.random())
    step /= math.sqrt(n_types * (square - n_samples * centre**2))
    log_ratio = 0.0
    for j in range(n_types):
        for column in range(size):
            new_coef[j, column] = coef[j, column]
        if included[j, r]:
            new_coef[j, r] += step
            new_coef[j, 0] -= step * centre
            _set_slab(slab, slab_variance[j])
            log_ratio += _log_prior_ratio(slab, included[j], new_coef[j], included[j], coef[j])
    return log_ratio


@leaf
def _draw_rate(rng: Generator, total: float, cells: float) -> float:
    """Gamma(A) / Gamma(A + n) is an integral over u ~ Beta(A, n). Given the rate, -log u, types are independent."""
    if total > 1:
        return math.log1p(rng.standard_gamma(cells) / rng.standard_gamma(total))
    # A gamma draw of tiny shape underflows, but this form of its log does not.
    log_odds = math.log(rng.standard_gamma(cells) / rng.standard_gamma(total + 1)) - math.log(1 - rng.random()) / total
    return log_odds if log_odds > 40 else math.log1p(math.exp(log_odds))


@kernel
def advance(
    rng: Generator, state: State, extra_types: np.ndarray, ridge_rate: float, thin: int, climb: bool, kept: np.ndarray
) -> None:
    """Fill `kept` (draws × columns and slab variance × types), `thin` sweeps apart.

    `extra_types` move again in each sweep. A share `ridge_rate` of sweeps moves along the ridges.
    `climb` accepts all proposals.
    """
    counts, design, slab, variance_prior, coef, included, slab_variance = state
    n_types, n_samples = counts.shape
    size = len(design)
    terms, trial = np.empty((5, n_types, n_samples)), np.empty((5, n_types, n_samples))
    own_terms, own_trial = np.empty((5, 1, n_samples)), np.empty((5, 1, n_samples))
    totals, new_totals, rates = np.empty(n_samples), np.empty(n_samples), np.empty(n_samples)
    new_coef, cells, shares = np.empty((n_types, size)), np.zeros(n_samples), np.zeros(n_types)
    for j in range(n_types):
        for i in range(n_samples):
            cells[i] += counts[j, i]
    for j in range(n_types):
        for i in range(n_samples):
            shares[j] += counts[j, i] / cells[i] / n_samples
    evaluate(counts, design, coef, terms)

    for sweep in range(len(kept) * thin):
        fit = log_likelihood(terms, cells, totals)
        for r in range(size):
            moving = 0.0
            for j in range(n_types):
                moving += shares[j] * included[j, r]
            if moving < 0.7 or rng.random() > ridge_rate:  # with less, the other types hold the precision in place
                continue
            log_ratio = _propose_ridge(rng, state, r, new_coef)
            evaluate(counts, design, new_coef, trial)
            new_fit = log_likelihood(trial, cells, new_totals)
            if math.log(rng.random()) < log_ratio + new_fit - fit:
                fit, terms, trial, totals, new_totals = new_fit, trial, terms, new_totals, totals
                for j in range(n_types):
                    coef[j, 0], coef[j, r] = new_coef[j, 0], new_coef[j, r]

        for i in range(n_samples):
            rates[i] = _draw_rate(rng, totals[i], cells[i])
        _move_types(rng, state, terms, trial, rates, climb)
        for j in extra_types:
            own = slice(j, j + 1)
            alone = State(counts[own], design, slab, variance_prior, coef[own], included[own], slab_variance[own])
            _copy_terms(terms, j, own_terms, ZERO)
            _move_types(rng, alone, own_terms, own_trial, rates, climb)
            _copy_terms(own_terms, ZERO, terms, j)

        for j in range(n_types):
            shape, scale = variance_prior[0], variance_prior[1]
            for r in range(1, size):
                shape += 0.5 * included[j, r]
                scale += 0.5 * coef[j, r] ** 2
            slab_variance[j] = min(scale / rng.standard_gamma(shape), 1e12)
            kept[sweep // thin, size, j] = slab_variance[j]
            for r in range(size):
                kept[sweep // thin, r, j] = coef[j, r]
