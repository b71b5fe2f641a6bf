"""The posterior of the published model, written plainly. Nothing runs it but the tests, which hold the moves to it."""

import numpy as np
from scipy.special import gammaln
from scipy.stats import invgamma, norm

from ...problem import Problem
from ..priors import PublishedPriors
from .state import State


def log_density(problem: Problem, priors: PublishedPriors, state: State) -> float:
    """Up to a constant."""
    intercept, coef, included = state.coef[:, 0], state.coef[:, 1:], state.included[:, 1:]
    y, alpha = problem.counts, np.exp(intercept + problem.x @ coef.T)
    parts = [
        gammaln(alpha + y) - gammaln(alpha),
        gammaln(alpha.sum(axis=1)) - gammaln((alpha + y).sum(axis=1)),
        norm.logpdf(intercept, 0, np.sqrt(priors.intercept_variance)),
        norm.logpdf(coef, 0, np.sqrt(state.slab_variance)[:, None])[included],
        np.log(np.where(included, priors.inclusion, 1 - priors.inclusion))[:, ~problem.forced],
        invgamma.logpdf(state.slab_variance, priors.slab_shape, scale=priors.slab_scale),
    ]
    return float(sum(part.sum() for part in parts))
