"""The posterior of stage 1, written plainly. Nothing runs it but the tests, which hold each move to it."""

import numpy as np
from scipy.stats import gamma, norm

from .priors import NoisePriors
from .state import Data, State


def log_density(data: Data, priors: NoisePriors, state: State) -> float:
    """Up to a constant."""
    n_types = len(data.value)
    n_factors = state.scale.shape[1] - n_types
    terms, sd = np.flatnonzero(data.n_groups), np.exp(state.scale)
    random = sum(state.offsets[t][:, data.groups[t]] * data.slopes[t] for t in terms) + np.zeros((len(sd[0]), 1))

    mean = state.depth[data.lineages] + state.coef @ state.design + random[:n_types]
    weight = state.sample_weight * state.tail_weight * state.stratum_weight[:, data.strata]
    parts = [
        norm.logpdf(data.value, mean, np.sqrt(data.variance + sd[0, :n_types, None] ** 2 / weight)),
        norm.logpdf(state.design[:n_factors], random[n_types:], sd[0, n_types:, None] / np.sqrt(state.sample_weight)),
        norm.logpdf(state.coef[:, :n_factors], 0, sd[0, :n_types, None]),
        *(norm.logpdf(state.offsets[t, :, : data.n_groups[t]], 0, sd[1 + t, :, None]) for t in terms),
        # The scales
        norm.logpdf(state.scale[:, :n_types].T, state.pool_centre, np.exp(state.pool_scatter)),
        norm.logpdf(state.scale[:, n_types:], -np.log(np.arange(1, n_factors + 1)) / 2, priors.factor_spread),
        norm.logpdf(state.pool_centre, priors.centre, priors.centre_spread),
        norm.logpdf(state.pool_scatter, priors.scatter, priors.scatter_spread),
        # The weights
        _log_gamma(state.tail_weight, priors.tail_degrees / 2),
        _log_gamma(state.sample_weight, priors.sample_shape, 1 / state.stratum_rate[data.strata]),
        _log_gamma(state.stratum_rate, priors.stratum_shape),
        _log_gamma(state.stratum_weight, priors.stratum_shape),
    ]
    return float(sum(part.sum() for part in parts))


def _log_gamma(weight: np.ndarray, shape: float, mean: float | np.ndarray = 1.0) -> np.ndarray:
    return gamma.logpdf(weight, shape, scale=mean / shape)
