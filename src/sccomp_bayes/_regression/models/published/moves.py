"""The sampler of the published model. `density.py` has its target, and `state.py` the names."""

import math

import numpy as np
from numpy.random import Generator

from ...._compute.gamma import standard_gamma
from ...._compute.jit import inlined, leaf, lean_kernel
from ...._compute.vecmath import exp, log_rising
from .spike_slab import Slab, draw_selection
from .state import Data, State, Terms, Tuning, Work


@leaf
def evaluate(data: Data, coef: np.ndarray, terms: Terms, j: int) -> None:
    """Fill type `j`'s terms."""
    y, log_alpha, alpha, value, slope = (
        data.counts[j],
        terms.log_alpha[j],
        terms.alpha[j],
        terms.value[j],
        terms.slope[j],
    )
    for i in range(len(y)):
        log_alpha[i] = 0.0
    for r in range(len(data.design)):
        for i in range(len(y) if coef[j, r] else 0):
            log_alpha[i] += coef[j, r] * data.design[r, i]
    for i in range(len(y)):
        bounded = -300.0 if log_alpha[i] < -300.0 else log_alpha[i]
        alpha[i] = exp(100.0 if bounded > 100.0 else bounded)
    for i in range(len(y)):
        value[i], slope[i] = log_rising(alpha[i], y[i])
    for i in range(len(y)):
        a, b = alpha[i], alpha[i] + y[i]
        slope[i] *= a
        terms.information[j, i] = y[i] * ((a + b) / (b * b) + a * a / ((a + 0.5) * (b + 0.5)))


@leaf
def log_likelihood(terms: Terms, cells: np.ndarray, totals: np.ndarray) -> float:
    """The Dirichlet-multinomial log likelihood, less a constant. Fills `totals` with each sample's summed alpha."""
    result = 0.0
    for i in range(len(cells)):
        totals[i] = 0.0
    for j in range(len(terms.alpha)):
        for i in range(len(cells)):
            totals[i] += terms.alpha[j, i]
            result += terms.value[j, i]
    for i in range(len(cells)):
        result -= log_rising(totals[i], cells[i])[0]
    return result


@leaf
def _adopt(state: State, work: Work, terms: Terms, trial: Terms, j: int) -> None:
    for r in range(state.coef.shape[1]):
        state.coef[j, r], state.included[j, r] = work.coef[j, r], work.included[j, r]
    for part in range(len(terms)):
        target, source = terms[part][j], trial[part][j]
        for i in range(len(target)):
            target[i] = source[i]


@leaf
def _log_prior_ratio(state: State, work: Work, slab: Slab, j: int) -> float:
    result = 0.0
    for r in range(len(slab.precision)):
        precision = 1 / state.slab_variance[j] if r else slab.precision[0]
        result -= 0.5 * precision * (work.coef[j, r] ** 2.0 - state.coef[j, r] ** 2.0)
        if work.included[j, r] != state.included[j, r]:
            odds = slab.inclusion[r] * math.sqrt(precision) / (1 - slab.inclusion[r])
            result += math.log(odds) if work.included[j, r] else -math.log(odds)
    return result


@leaf
def _approximate(design: np.ndarray, terms: Terms, work: Work, j: int, damping: float, power: float) -> float:
    """Type `j`'s log likelihood given the rates. Fills `work.system` with a quadratic expansion of it."""
    (size, n_samples), fit = design.shape, 0.0
    for i in range(n_samples):
        expected = work.rates[i] * terms.alpha[j, i]
        slope = terms.slope[j, i] - expected
        fit += terms.value[j, i] - expected
        # Halfway between observed and expected information: either alone vanishes for some counts.
        observed = terms.information[j, i] - slope
        curvature = 0.5 * power * (terms.information[j, i] + (observed if observed > 0 else 0.0)) + damping
        work.curvature[i], work.linear[i] = curvature, power * slope + curvature * terms.log_alpha[j, i]
    for a in range(size):
        total = 0.0
        for i in range(n_samples):
            work.weighted[i] = work.curvature[i] * design[a, i]
            total += work.linear[i] * design[a, i]
        work.system[a, size] = total
        for b in range(a + 1):
            total = 0.0
            for i in range(n_samples):
                total += work.weighted[i] * design[b, i]
            work.system[a, b] = work.system[b, a] = total
    return fit


@inlined
def move_type(
    rng: Generator, data: Data, slab: Slab, state: State, work: Work, terms: Terms, trial: Terms, j: int, climb: bool
) -> None:
    """Propose all of a type's indicators and coefficients at once. Given the rates, types are independent."""
    # Now and then a short step, for likelihoods that are flat on one side, as with a group of zeros.
    damping = (30.0 if climb else exp(6 * rng.random() ** 2.0 - 2.5)) / len(data.cells)
    # And now and then a wide one: from the tails, a narrow proposal is refused, as it could not lead back.
    power = 0.2 + 0.4 * rng.random() if rng.random() < 0.25 else 1.0
    backwards, log_ratio = rng.random() < 0.5, 0.0
    for r in range(1, len(slab.precision)):
        slab.precision[r] = 1 / state.slab_variance[j]
    for leg in range(2):
        back = leg == 1
        if back:
            evaluate(data, work.coef, trial, j)
        start, end = (work.included[j], state.included[j]) if back else (state.included[j], work.included[j])
        path = _approximate(data.design, trial if back else terms, work, j, damping, power)
        coef = state.coef[j] if back else work.coef[j]
        path += draw_selection(rng, work.system, slab, start, end, coef, backwards != back, back)
        log_ratio += path if back else -path
    log_ratio += _log_prior_ratio(state, work, slab, j)
    if rng.random() < exp(log_ratio) or (climb and math.isfinite(log_ratio)):
        _adopt(state, work, terms, trial, j)


@inlined
def move_ridge(
    rng: Generator, data: Data, slab: Slab, state: State, work: Work, terms: Terms, trial: Terms, r: int
) -> None:
    """Shift column `r` in every type that has it, which changes little but the precision."""
    (n_types, size), n_samples = state.coef.shape, len(data.cells)
    centre = square = 0.0
    for i in range(n_samples):
        centre += data.design[r, i] / n_samples if r else 0.0
        square += data.design[r, i] ** 2.0
    step = rng.standard_normal() * math.exp(1 + 1.5 * rng.random())
    step /= math.sqrt(n_types * (square - n_samples * centre**2.0))
    log_ratio = -log_likelihood(terms, data.cells, work.totals)
    for j in range(n_types):
        for column in range(size):
            work.coef[j, column], work.included[j, column] = state.coef[j, column], state.included[j, column]
        work.coef[j, r] += step * state.included[j, r]
        work.coef[j, 0] -= step * centre * state.included[j, r]
        log_ratio += _log_prior_ratio(state, work, slab, j)
        evaluate(data, work.coef, trial, j)
    if math.log(rng.random()) < log_ratio + log_likelihood(trial, data.cells, work.totals):
        for j in range(n_types):
            _adopt(state, work, terms, trial, j)


@inlined
def draw_rates(rng: Generator, data: Data, terms: Terms, work: Work) -> None:
    """Gamma(A) / Gamma(A + n) is an integral over u ~ Beta(A, n). Given the rate, -log u, types are independent."""
    log_likelihood(terms, data.cells, work.totals)
    for i in range(len(data.cells)):
        total = work.totals[i]
        # A gamma draw of tiny shape underflows, but this form of its log does not.
        log_odds = math.log(standard_gamma(rng, data.cells[i]) / standard_gamma(rng, total + 1))
        log_odds -= math.log(1 - rng.random()) / total
        work.rates[i] = log_odds if log_odds > 40 else math.log1p(math.exp(log_odds))


@inlined
def move_slab_variance(rng: Generator, data: Data, state: State, j: int) -> None:
    """Draw it from its inverse gamma."""
    shape, scale = data.slab_shape, data.slab_scale
    for r in range(1, state.coef.shape[1]):
        shape += 0.5 * state.included[j, r]
        scale += 0.5 * state.coef[j, r] ** 2.0
    state.slab_variance[j] = min(scale / standard_gamma(rng, shape), 1e12)


@lean_kernel
def advance(
    rng: Generator,
    data: Data,
    slab: Slab,
    tuning: Tuning,
    state: State,
    work: Work,
    terms: Terms,
    trial: Terms,
    thin: int,
    kept_coef: np.ndarray,
    kept_variance: np.ndarray,
) -> None:
    """Fill `kept_coef` (draws × columns × types) and `kept_variance` (draws × types), `thin` sweeps apart."""
    n_types, size = state.coef.shape
    for j in range(n_types):
        evaluate(data, state.coef, terms, j)
    for sweep in range(len(kept_coef) * thin):
        for r in range(size):
            moving = 0.0
            for j in range(n_types):
                moving += data.shares[j] * state.included[j, r]
            if moving >= 0.7 and rng.random() < tuning.ridge_rate:  # with less, the others hold the precision in place
                move_ridge(rng, data, slab, state, work, terms, trial, r)
        draw_rates(rng, data, terms, work)
        for place in range(len(tuning.order)):
            move_type(rng, data, slab, state, work, terms, trial, tuning.order[place], tuning.climb)
        for j in range(n_types):
            move_slab_variance(rng, data, state, j)
            kept_variance[sweep // thin, j] = state.slab_variance[j]
            for r in range(size):
                kept_coef[sweep // thin, r, j] = state.coef[j, r]
