"""Which genes tell the cell types apart, given how far each reference is trusted."""

import numpy as np

from .kernels.contrasts import LOG_OFFSET, add_best, gene_scores, type_moments
from .library import Library

_MARKERS = 100  # of each type
_SEPARATING = 1000  # in all
_SEPARATING_SHARE = 2.0  # against the markers' 1, given many replicates


def log_profiles(library: Library) -> np.ndarray:
    """The scale on which references are compared."""
    return np.log(library.profiles + np.float32(LOG_OFFSET))


def marker_weights(lead: np.ndarray, leader: np.ndarray) -> np.ndarray:
    """A weight for each gene: those that a type leads by most share 1."""
    weights = np.zeros(len(leader))
    add_best(lead, leader, _MARKERS, True, 1.0, weights)
    return weights


def weigh_genes(library: Library, logs: np.ndarray, trust: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's importance, summing to 1, and each type's mean profile, with profiles counted by their `trust`."""
    n_types, n_genes, shares = len(library.cell_types), len(library.genes), library.within_type(trust)
    replicates = 1 / library.by_type(shares**2)
    moments = np.zeros((3, n_types, n_genes), np.float32)
    type_moments(library.profiles, logs, library.types, shares, moments)
    leader, scores = np.empty(n_genes, np.int32), np.empty((2, n_genes), np.float32)
    gene_scores(moments, replicates, library.by_type(shares * library.read), leader, scores)

    importance, freedom = marker_weights(scores[0], leader), replicates.sum() - n_types
    # Genes that are no clear markers are only safe where replicates have shown that they are stable.
    add_best(scores[1], leader, _SEPARATING, False, _SEPARATING_SHARE * (freedom + 0.5) / (freedom + 4), importance)
    total = importance.sum()
    return importance / total if total else importance + 1 / n_genes, moments[0]
