"""The paper's EM algorithm for the posterior mode."""

import numpy as np

from ..._compute.jit import kernel
from .products import dot, mix


@kernel
def em_steps(
    profiles: np.ndarray,
    types: np.ndarray,
    counts: np.ndarray,
    alpha: np.ndarray,
    beta: float,
    n_steps: int,
    tolerance: float,
    weights: np.ndarray,
) -> bool:
    """Update `weights` (mu_t * psi_tm) up to `n_steps` times; true once a step moves them by under `tolerance`."""
    ratio, reads = np.empty(len(counts)), np.empty(len(weights))
    for _ in range(n_steps):
        mix(profiles, weights, ratio)
        for g in range(len(counts)):
            ratio[g] = counts[g] / ratio[g] if ratio[g] > 0 else 0.0
        mu, psi_totals, mu_total = np.zeros(len(alpha)), np.zeros(len(alpha)), 0.0
        for p in range(len(weights)):
            reads[p] = weights[p] * dot(profiles[p], ratio)
            mu[types[p]] += reads[p]
            psi_totals[types[p]] += reads[p] + (beta - 1) + 1e-200
        for t in range(len(alpha)):
            mu[t] += alpha[t] - 1
            mu_total += mu[t]
        change = 0.0
        for p in range(len(weights)):
            updated = mu[types[p]] / mu_total * ((reads[p] + (beta - 1) + 1e-200) / psi_totals[types[p]])
            updated = updated if updated > 1e-100 else 0.0
            change += abs(updated - weights[p])
            weights[p] = updated
        if change < tolerance:
            return True
    return False
