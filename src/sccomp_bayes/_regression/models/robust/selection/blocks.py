"""The blocks of related cell types that may change together, and how a chain moves between them."""

from typing import NamedTuple

import numpy as np

from ....lineages import centred
from ....mcmc.runner import evenly
from ..estimates import Evidence
from .priors import SelectionPriors

_MOST_SEEDS = 128
_SHARPNESS = 6
_SLACK = 0.05  # lets a block's members differ, when judging what a factor could do in their place


class Blocks(NamedTuple):
    """Block 0 is none. The others are equally likely."""

    pull: np.ndarray
    """Blocks × P: the chance that the block moves a type, with the direction as its sign."""
    scores: np.ndarray
    imitation: np.ndarray
    """The scores that look most like a block of size 1, and what they and the shifts then add to each type."""
    cumulative: np.ndarray
    log_chance: np.ndarray
    """Blocks are proposed as their evidence suggests, with these chances."""
    neighbours: np.ndarray
    """Seeds × P: the types in order of likeness."""
    basis: np.ndarray
    """P × (K + shifts): each type's loadings, and a 1 for its lineage."""


def related_blocks(evidence: Evidence, priors: SelectionPriors) -> Blocks:
    """For each type, the types whose log-ratios vary most like its own, going up or down."""
    loadings, lineages = evidence.loadings, evidence.lineages.astype(np.int64)
    (n_factors, n_types), covariance = loadings.shape, loadings.T @ loadings + np.diag(evidence.own_variance)
    for _ in range(2 * bool(evidence.n_shifts)):
        covariance = centred(covariance, np.ones(n_types), lineages).T
    likeness = covariance[evenly(n_types, min(n_types, _MOST_SEEDS))] / np.sqrt(np.diag(covariance))
    neighbours = (-likeness).argsort(axis=1, kind="stable")
    rank = neighbours.argsort(axis=1) + 0.5
    sizes = [max(share * n_types, 2) for share in priors.block_shares]
    up = np.vstack([priors.block_certainty / (1 + (rank / size) ** _SHARPNESS) for size in sizes])
    up /= 1 + (evidence.own_variance / priors.effect_size**2) ** 2  # an all but unseen type is not known to be related
    pull = np.vstack([np.zeros(n_types), up, -up])

    basis = np.vstack([loadings, lineages == np.arange(evidence.n_shifts)[:, None]])
    precision = 1 / (evidence.own_variance + _SLACK)
    prior = np.diag(np.arange(len(basis)) < n_factors)
    scores = pull @ np.linalg.solve((basis * precision) @ basis.T + prior, basis * precision).T
    imitation = scores @ basis
    distinct = (pull - imitation) * precision
    information, size = (distinct * pull).sum(axis=1) + 2, priors.effect_size
    log_evidence = ((distinct @ evidence.estimate + 2 * size) ** 2 / information - np.log(information))[1:] / 2
    suggested = np.exp((log_evidence - log_evidence.max()) / 2)
    chance = np.r_[0.3, 0.5 * suggested / suggested.sum() + 0.2 / len(suggested)]
    own_scores, by_type = np.ascontiguousarray(scores[:, :n_factors]), np.ascontiguousarray(basis.T)
    return Blocks(pull, own_scores, imitation, chance.cumsum(), np.log(chance), neighbours, by_type)
