"""Which genes tell the cell types apart, given how far each reference is trusted."""

from dataclasses import dataclass

import numpy as np

from ..inputs.library import Library
from .kernels import LOG_OFFSET, add_moments, least_leads

_MARKERS = 70  # of each type
_SEPARATING = 1500  # in all
_SEPARATING_SHARE = 3.0  # against the markers' 1, given many replicates
_LEVEL_POWER = -0.3  # the highest genes differ most between platforms
_LEAST_VARIANCE = 0.1  # of a gene's log between references that happen to agree
_POOLING = 2.0  # degrees of freedom with which a type borrows the variance of all types


@dataclass(frozen=True)
class Markers:
    """The `genes` that count, their `importance`, which sums to 1, and each type's mean profile over all genes."""

    genes: np.ndarray
    importance: np.ndarray
    means: np.ndarray


def log_profiles(library: Library) -> np.ndarray:
    """The scale on which references are compared."""
    return np.log(library.profiles + np.float32(LOG_OFFSET))


def best_of_each_type(lead: np.ndarray, leader: np.ndarray, n_types: int) -> list[np.ndarray]:
    """For each type, the genes that it leads by most."""
    led = ((leader == t).nonzero()[0] for t in range(n_types))
    return [genes[_best(lead[genes], _MARKERS)] for genes in led]


def choose_markers(library: Library, logs: np.ndarray, trust: np.ndarray) -> Markers:
    """Each type's clearest markers, and the genes that vary most between types. Profiles count by their `trust`."""
    n_types, n_genes, shares = len(library.cell_types), len(library.genes), library.within_type(trust)
    replicates = 1 / library.by_type(shares**2)
    means, mean_logs, squares = np.zeros((3, n_types, n_genes), np.float32)
    add_moments(library.profiles, logs, library.types, shares, means, mean_logs, squares)
    variances = _variances(means, squares - mean_logs**2, replicates, library.by_type(shares * library.read))
    leader, lead = np.empty(n_genes, np.int32), np.empty(n_genes, np.float32)
    least_leads(mean_logs, variances, leader, lead)

    importance = np.zeros(n_genes)
    for genes in best_of_each_type(lead, leader, n_types):
        importance[genes] = 1 / max(len(genes), 1)
    mean_logs -= mean_logs.sum(axis=0) / n_types
    between = np.einsum("tg,tg->g", mean_logs, mean_logs)
    separation = (between / (between + variances.sum(axis=0))) ** 2
    genes, freedom = _best(separation, _SEPARATING), replicates.sum() - n_types
    # Genes that are no clear markers are only safe where replicates have shown that they are stable.
    share = _SEPARATING_SHARE * (freedom + 0.5) / (freedom + 4)
    importance[genes] += share * _equal_for_each_type(separation[genes], leader[genes])

    genes = (importance > 0).nonzero()[0]
    if not len(genes):  # the types are identical
        return Markers(np.arange(n_genes), np.full(n_genes, 1 / n_genes), means)
    level = (means[leader[genes], genes] + LOG_OFFSET) ** _LEVEL_POWER
    importance = _equal_for_each_type(importance[genes] * level, leader[genes])
    return Markers(genes, importance / importance.sum(), means)


def _variances(means: np.ndarray, spread: np.ndarray, replicates: np.ndarray, read: np.ndarray) -> np.ndarray:
    """Of each type's log between its references: moderated over the types, plus counting noise and a floor."""
    spread *= replicates.astype(np.float32)[:, None]
    spread += spread.sum(axis=0) * np.float32(_POOLING / max((replicates - 1).sum(), 1))
    spread *= (1 / (replicates - 1 + _POOLING)).astype(np.float32)[:, None]
    if read.any():
        spread += read.astype(np.float32)[:, None] * means / (means + LOG_OFFSET) ** 2
    spread += _LEAST_VARIANCE
    return spread


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` highest positive scores. All that tie are in, so their order does not matter."""
    cut = np.partition(scores, -count)[-count] if len(scores) > count else 0
    return (scores >= max(cut * 0.9999, 1e-9)).nonzero()[0]


def _equal_for_each_type(values: np.ndarray, leader: np.ndarray) -> np.ndarray:
    return values / np.bincount(leader, values)[leader]
