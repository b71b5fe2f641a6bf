"""From inclusion probabilities to q-values: the smallest false discovery rate at which each effect is selected."""

import numpy as np

from ..problem import Model


def q_values(ppi: np.ndarray, model: Model) -> np.ndarray:
    """The q-values of `ppi`, covariates × cell types."""
    if model == "published":
        return expected_fdr(ppi.ravel()).reshape(ppi.shape)
    return np.array([_robust_q_values(row) for row in ppi])


def expected_fdr(ppi: np.ndarray) -> np.ndarray:
    """Equation 14 of Guo et al.: the mean of 1 - PPI over all effects whose PPI is at least this one's."""
    null, rank, ties = np.unique(1 - ppi, return_inverse=True, return_counts=True)
    return (np.cumsum(null * ties) / np.cumsum(ties))[rank]


def _robust_q_values(ppi: np.ndarray) -> np.ndarray:
    """One covariate's q-values. Strong effects must not pay for one that is more likely absent than present."""
    return np.where(ppi > 0.5, expected_fdr(ppi), 1.0)
