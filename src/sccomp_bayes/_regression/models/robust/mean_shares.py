"""The regression of mean proportions, which is what a bar plot shows.

Stage 1 fits log abundances. A mean of proportions also feels how widely each group's samples scatter, so it has
coefficients of its own: those whose predictions add up to the observed proportions in every group.
"""

import numpy as np

from ...lineages import centred, shares_of, softmax_by_lineage, sum_by_lineage
from ...mcmc.runner import evenly
from ...problem import Problem
from .algebra import fitted_variances, orthogonal_columns, resampled_errors, weighted_grams
from .estimates import Estimates

_ROUNDS = 40
_TOLERANCE = 1e-3
_LONGEST_STEP = 2.0


def mean_share_draws(problem: Problem, estimates: Estimates, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draws × (1 + R) × P: coefficients whose softmax is the mean proportion."""
    (columns, to_design), lineages = orthogonal_columns(problem.x), problem.lineages
    design = np.column_stack([np.ones(len(problem.x)), problem.x])
    cells = np.broadcast_to(sum_by_lineage(problem.counts, lineages), problem.counts.shape)
    # Half a cell for each coefficient keeps a type that is absent from a group finite.
    observed = shares_of(shares_of(problem.counts, lineages) + 0.5 * len(columns) / cells.sum(axis=0), lineages)
    counted, coef = cells.T > 0, estimates.mean.copy()
    for _ in range(_ROUNDS):
        expected = softmax_by_lineage(design @ coef, lineages).T
        weight, residual = expected * counted, (observed.T - expected) * counted
        ridge = 1e-6 * weight.sum(axis=1)[:, None, None] * np.eye(len(columns))
        inverse = np.linalg.inv(weighted_grams(columns, weight) + ridge)
        step = (inverse @ (residual @ columns.T)[..., None])[..., 0]
        longest = np.abs(step @ columns).max(axis=1, keepdims=True)
        if longest.max() < _TOLERANCE:
            break
        coef += to_design @ (step / np.maximum(longest / _LONGEST_STEP, 1)).T

    errors = estimates.errors(evenly(len(estimates.deviations), n_draws), rng)
    errors = centred(errors - errors.mean(axis=0), expected.mean(axis=1), lineages)
    # Where a few samples carry a mean, it is less sure than the log abundance. The samples' own scatter tops that up.
    leverage = (weight * fitted_variances(columns, inverse)).clip(max=0.75)
    resampled = resampled_errors(columns, residual / (1 - leverage), inverse, problem.clusters, n_draws, rng)
    modelled = (columns[1:] @ design / len(design) @ errors).var(axis=0).sum(axis=0)
    missing = np.sqrt((1 - modelled / resampled[:, 1:].var(axis=0).sum(axis=0).clip(1e-12)).clip(0))
    return (coef + errors + to_design @ (missing * (resampled - resampled.mean(axis=0)))).astype(np.float32)
