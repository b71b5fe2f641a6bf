"""From inclusion probabilities to q-values: the smallest false discovery rate at which each effect is selected."""

import numpy as np

from ..problem import Model

LEAST_PPI = 0.75
"""Strong effects must not pay for a doubtful one. A PPI of this or less is never selected by the two-stage model."""


def q_values(ppi: np.ndarray, least: float = LEAST_PPI) -> np.ndarray:
    """The q-values of `ppi`, with an FDR for each row."""
    return np.array([np.where(row > least, expected_fdr(row), 1.0) for row in ppi])


def one_posterior_q_values(ppi: np.ndarray, model: Model) -> np.ndarray:
    """Of covariates × cell types, for the published model and for the default model of format 1."""
    return expected_fdr(ppi.ravel()).reshape(ppi.shape) if model == "published" else q_values(ppi, 0.5)


def expected_fdr(ppi: np.ndarray) -> np.ndarray:
    """Equation 14 of Guo et al.: the mean of 1 - PPI over all effects whose PPI is at least this one's."""
    null, rank, ties = np.unique(1 - ppi, return_inverse=True, return_counts=True)
    return (np.cumsum(null * ties) / np.cumsum(ties))[rank]
