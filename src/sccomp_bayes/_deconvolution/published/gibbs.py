"""The paper's Gibbs sampler."""

import numpy as np

from ..._compute.tasks import checkpoint
from ..inputs.library import Library
from .kernels import allocate_reads
from .priors import Priors


def posterior_means(
    library: Library,
    priors: Priors,
    counts: np.ndarray,
    weights: np.ndarray,
    n_draws: int,
    n_warmup: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The posterior means of mu and psi, multiplied, from a chain that starts at `weights`."""
    reads, mu_sum, psi_sum = np.empty(len(weights)), np.zeros(len(library.cell_types)), np.zeros(len(weights))
    for iteration in range(n_warmup + n_draws):
        checkpoint()
        order = np.argsort(-weights, kind="stable")
        allocate_reads(library.profiles, counts, weights, order, int(rng.integers(2**63)), reads)
        mu_shape, psi_shape = library.by_type(reads) + priors.alpha, reads + priors.beta
        mu = _dirichlet(mu_shape, np.zeros(len(mu_shape), np.int64), rng)
        weights = np.maximum(mu[library.types] * _dirichlet(psi_shape, library.types, rng), 1e-200)
        if iteration >= n_warmup:  # the conditional means have the draws' mean, with less noise
            mu_sum += mu_shape / mu_shape.sum()
            psi_sum += library.within_type(psi_shape)
    return mu_sum[library.types] * psi_sum / n_draws**2


def _dirichlet(shapes: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A Dirichlet draw within each group, through logs: gamma draws of shape 0.01 often round to zero."""
    logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(len(shapes)) / shapes
    highest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(highest, groups, logs)
    draws = np.exp(logs - highest[groups])
    return draws / np.bincount(groups, draws)[groups]
