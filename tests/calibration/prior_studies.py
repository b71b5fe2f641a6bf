"""Studies drawn from each model's prior, written from the manual's equations with no code of the samplers'."""

from types import SimpleNamespace

import numpy as np
from scipy.special import softmax

from sccomp_bayes._regression.models.priors import PublishedPriors, RobustPriors
from sccomp_bayes._regression.problem import Problem

# Under the paper's own priors most studies have a single type with any cells, which would test little.
PUBLISHED = PublishedPriors(inclusion=0.4, slab_shape=3, slab_scale=3, intercept_variance=1.5)
ROBUST = RobustPriors(inclusion=0.33, effect_size=1.25)
N_SAMPLES = 12
DONOR, BATCH = np.arange(N_SAMPLES) // 2, np.arange(N_SAMPLES) % 3
X = np.column_stack([DONOR % 2, np.linspace(-0.8, 0.8, N_SAMPLES) + 0.5 * (DONOR % 2), np.arange(N_SAMPLES) % 2])
FORCED = np.array([False, False, True])


def _problem(rng, log_abundance, groups):
    cells = rng.choice([20, 200, 5000], N_SAMPLES)
    counts = rng.multinomial(cells, softmax(log_abundance, axis=1)).astype(float)
    return Problem(counts, X, FORCED, np.arange(3), groups, np.eye(3)[:2])


def published_study(rng, n_types=4):
    variance = PUBLISHED.slab_scale / rng.standard_gamma(PUBLISHED.slab_shape, n_types)
    included = (rng.random((3, n_types)) < PUBLISHED.inclusion) | FORCED[:, None]
    coef = included * rng.normal(0, np.sqrt(variance), (3, n_types))
    intercept = rng.normal(0, np.sqrt(PUBLISHED.intercept_variance), n_types)
    alpha = np.exp(intercept + X @ coef)
    log_gamma = np.log(rng.standard_gamma(alpha + 1)) + np.log(rng.random(alpha.shape)) / alpha
    problem = _problem(rng, log_gamma, np.zeros((0, N_SAMPLES), int))
    return problem, SimpleNamespace(intercept=intercept, coef=coef, scale=variance)


def _t_precision(rng, shape):
    return rng.chisquare(5, shape) / 5


def robust_study(rng, grouped, n_types=6):
    n_factors = n_types // 3
    centre, log_scatter = rng.normal(np.log(0.4), 1), rng.normal(np.log(0.4), 0.3)
    log_noise = rng.normal(centre, np.exp(log_scatter), n_types)
    log_loading = rng.normal(centre - np.log(np.arange(1, n_factors + 1)) / 2, 0.7)
    loadings = rng.normal(0, np.exp(log_loading)[:, None], (n_factors, n_types))

    size = ROBUST.effect_size * rng.lognormal(0, 0.3, 3)
    while True:
        share = rng.beta(20 * ROBUST.inclusion, 20 * (1 - ROBUST.inclusion), 3)
        chances = np.column_stack([1 - share, 0.465 * share, 0.465 * share, 0.07 * share])
        chances[FORCED] = 0, 0, 0, 1
        component = np.array([rng.choice(4, n_types, p=row) for row in chances])
        if all((component == direction).mean(axis=1).max() <= 0.5 for direction in [1, 2]):
            break
    typical = size[:, None] * rng.normal(1, 0.42, component.shape)
    coef = np.choose(component, [0, typical, -typical, rng.normal(0, 2.5, component.shape)])
    at_mean = rng.normal(0, 4, n_types)

    codes = np.array([DONOR, BATCH] if grouped else np.zeros((0, N_SAMPLES)), int)
    groupings, type_offsets, score_mean = [], 0, np.zeros((N_SAMPLES, n_factors))
    for code in codes:
        group_centre = np.repeat(rng.normal([np.log(0.4), 0], 1), [n_types, n_factors])
        log_scale = rng.normal(group_centre, 0.6)
        precision = np.exp(-2 * log_scale) * np.ones((code.max() + 1, 1))
        precision[:, :n_types] *= _t_precision(rng, (len(precision), n_types))
        values = rng.normal(0, precision**-0.5)
        type_offsets, score_mean = type_offsets + values[code, :n_types], score_mean + values[code, n_types:]
        groupings.append(SimpleNamespace(centre=group_centre, log_scale=log_scale, precision=precision, values=values))

    weight = rng.gamma(3, 1 / 3, (N_SAMPLES, 1))
    scores = rng.normal(score_mean, weight**-0.5)
    mean = at_mean + (X - X.mean(axis=0)) @ coef + scores @ loadings + type_offsets
    precision = weight * _t_precision(rng, mean.shape) * np.exp(-2 * log_noise)
    log_abundance = rng.normal(mean, precision**-0.5)
    truth = SimpleNamespace(
        intercept=at_mean - X.mean(axis=0) @ coef,
        coef=coef,
        scale=np.exp(log_noise),
        at_mean=at_mean,
        component=component,
        chances=chances,
        size=size,
        pool=(centre, log_scatter),
        log_loading=log_loading,
        loadings=loadings,
        scores=scores,
        score_mean=score_mean,
        weight=weight[:, 0],
        groupings=groupings,
        mean=mean,
        precision=precision,
        log_abundance=log_abundance,
    )
    return _problem(rng, log_abundance, codes), truth
