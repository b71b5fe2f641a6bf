"""How the SD of each type's residuals changes with covariates: estimates for stage 2 to select among."""

import numpy as np

from ...lineages import centred, sum_by_lineage
from ...problem import Problem
from .algebra import orthogonal_columns, resampled_errors, weighted_grams
from .estimates import Estimates
from .estimation.measurements import Measurements

_DEGREES = 6.0
"""Residuals are weighed as a Student t, so that one far sample does not make a group variable ..."""
_NORMAL_SCALE = 0.78
"""... whose squared scale is this share of a normal's variance."""
_INFORMATION = 2 * _DEGREES / (_DEGREES + 3)
_TYPICAL_LOG_SD, _PRIOR_SD = -0.9, 1.5
_POOLING = 10
"""A type's own scatter of scores is pooled with that of all types, as if they were this many replicates."""
_ROUNDS = 30
_DRAWS = 600
_OWN_SHARE = 0.3


def estimate_variability(
    problem: Problem, measured: Measurements, mean: np.ndarray, x: np.ndarray, rng: np.random.Generator
) -> Estimates:
    """The regression on `x` of the log SD about `mean`, stage 1's coefficients, with counting noise set apart."""
    lineages, clusters = problem.lineages, problem.clusters
    fixed, _ = orthogonal_columns(problem.x)
    free = 1 - (fixed**2).sum(axis=0) / len(x)  # a residual's share of its sample's variance
    residual = measured.value.T - mean[0] - problem.x @ mean[1:]
    usable = ((free > 1e-6)[:, None] & (sum_by_lineage(problem.counts, lineages) > 0)).T
    noise = measured.variance.T
    spread = np.average(centred(residual, 1 / (noise + 1), lineages) ** 2, axis=0, weights=1 / (noise + 1))
    squares = (centred(residual, 1 / (noise + spread), lineages) ** 2).T / free.clip(1e-6)

    columns, to_design = orthogonal_columns(x)
    centre = np.eye(len(columns))[0] * _TYPICAL_LOG_SD
    coef, prior = np.tile(centre, (len(squares), 1)), np.eye(len(columns)) / _PRIOR_SD**2
    for _ in range(_ROUNDS):
        variance = np.exp(2 * coef @ columns)
        total = variance + measured.variance
        share = usable * variance / total
        score = share * ((_DEGREES + 1) * squares / (_DEGREES * _NORMAL_SCALE * total + squares) - 1)
        inverse = np.linalg.inv(weighted_grams(columns, _INFORMATION * share**2 * free) + prior)
        coef += (inverse @ (score @ columns.T - (coef - centre) @ prior)[..., None])[..., 0].clip(-1, 1) / 2

    errors = resampled_errors(columns, score, inverse, clusters, _DRAWS, rng)
    n_replicates = int(clusters.max() + 1)
    resampled = errors[:, 1:].var(axis=0).sum(axis=0).clip(1e-12) * n_replicates / max(n_replicates - len(columns), 1)
    dispersion = resampled / np.trace(inverse[:, 1:, 1:], axis1=1, axis2=2)
    pooled = (n_replicates * dispersion + _POOLING * max(np.median(dispersion), 1)) / (n_replicates + _POOLING)
    errors *= np.sqrt(pooled / dispersion * n_replicates / max(n_replicates - len(columns), 1))
    return Estimates(
        mean=to_design @ coef.T,
        deviations=(to_design @ errors * np.sqrt(1 - _OWN_SHARE)).astype(np.float32),
        covariance=to_design @ (_OWN_SHARE * pooled[:, None, None] * inverse) @ to_design.T,
        own_spread=np.full(len(coef), np.sqrt(2 / (n_replicates + _POOLING)) / _OWN_SHARE),
        common_spread=0.2,
        n_factors=-1,
        lineages=np.zeros(len(coef), np.int64),
        relative=False,
    )
