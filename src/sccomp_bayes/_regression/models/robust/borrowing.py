"""What the other tested effects can lend to one comparison, if they are small.

Where age goes with disease, a flat prior lets an absurd effect of age rival any effect of disease. And a third group
that looks like the controls is more controls. So, for selection alone, the other tested effects get a normal prior
that is wide unless their estimates are small. Terms that are only adjusted for keep their flat prior.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from .estimates import Estimates

_LEAST_SD = 0.3
_CAUTION = 6.0
"""Effects are sparse, so those that there are have several times the variance of all."""
_DOUBT = 2.0
"""A type's own estimate widens its prior once its square is this many times its variance."""


def describe_columns(x: np.ndarray, forced: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number shared by the columns of a term and its interactions, or -1 if untested; and which are plain levels."""
    centred = x - x.mean(axis=0)
    terms = connected_components(np.abs(np.linalg.pinv(centred, 1e-9) @ centred) > 1e-9, directed=False)[1]
    is_level = np.array([np.allclose(x[:, terms == term].sum(axis=1), 1) for term in range(terms.max() + 1)])[terms]
    return np.where(forced, -1, terms), is_level


def borrowed_weights(
    estimates: Estimates, weights: np.ndarray, terms: np.ndarray, is_level: np.ndarray
) -> tuple[np.ndarray, np.ndarray | float]:
    """Each type's best weights for the comparison (P × R), and the variance that the other effects then let in."""
    own, identity = np.isin(terms, terms[weights != 0]), np.eye(len(weights))
    columns = identity[~own & (terms >= 0)]
    levels = identity[own & (weights == 0)] if (terms[own] >= 0).all() and is_level[own].all() else identity[:0]
    if not len(columns) + len(levels):
        return weights, 0.0
    mean, covariance = estimates.mean[1:].T[..., None], estimates.total_covariance()[:, 1:, 1:]
    # The other levels are measured from the side of the comparison that they resemble more. A choice for each type
    # would widen every difference.
    sides = [levels - side / max(side.sum(), 1e-9) for side in [weights.clip(0), -weights.clip(max=0)]]
    distance = [np.log1p((side @ mean)[..., 0] ** 2 / (side @ covariance * side).sum(axis=2)).sum() for side in sides]
    others = np.vstack([columns, sides[np.argmin(distance)]])

    squares, shared = (others @ mean)[..., 0] ** 2, others @ covariance
    errors = shared @ others.T
    variance = np.diagonal(errors, axis1=1, axis2=2)
    usual = np.average(squares - variance, axis=0, weights=(variance + _LEAST_SD**2) ** -2)
    prior = np.maximum(np.maximum(_CAUTION * usual, squares - _DOUBT * variance), _LEAST_SD**2)
    taken = np.linalg.solve(errors + prior[..., None] * np.eye(prior.shape[1]), (shared @ weights)[..., None])
    return weights - (taken * others).sum(axis=1), (taken[..., 0] ** 2 * prior).sum(axis=1)
