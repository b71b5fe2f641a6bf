"""Studies drawn from the published model's prior, written from the manual's equations with no code of the samplers'."""

from types import SimpleNamespace

import numpy as np
from scipy.special import softmax

from sccomp_bayes._regression.models.priors import PublishedPriors
from sccomp_bayes._regression.problem import Problem

# Under the paper's own priors most studies have a single type with any cells, which would test little.
PUBLISHED = PublishedPriors(inclusion=0.4, slab_shape=3, slab_scale=3, intercept_variance=1.5)
N_SAMPLES = 12
DONOR = np.arange(N_SAMPLES) // 2
X = np.column_stack([DONOR % 2, np.linspace(-0.8, 0.8, N_SAMPLES) + 0.5 * (DONOR % 2), np.arange(N_SAMPLES) % 2])
FORCED = np.array([False, False, True])


def _problem(rng, log_abundance):
    cells = rng.choice([20, 200, 5000], N_SAMPLES)
    counts = rng.multinomial(cells, softmax(log_abundance, axis=1)).astype(float)
    return Problem(counts, X, FORCED, np.zeros((0, N_SAMPLES), int), np.eye(3)[:2])


def published_study(rng, n_types=4):
    variance = PUBLISHED.slab_scale / rng.standard_gamma(PUBLISHED.slab_shape, n_types)
    included = (rng.random((3, n_types)) < PUBLISHED.inclusion) | FORCED[:, None]
    coef = included * rng.normal(0, np.sqrt(variance), (3, n_types))
    intercept = rng.normal(0, np.sqrt(PUBLISHED.intercept_variance), n_types)
    alpha = np.exp(intercept + X @ coef)
    log_gamma = np.log(rng.standard_gamma(alpha + 1)) + np.log(rng.random(alpha.shape)) / alpha
    problem = _problem(rng, log_gamma)
    return problem, SimpleNamespace(intercept=intercept, coef=coef, scale=variance)
