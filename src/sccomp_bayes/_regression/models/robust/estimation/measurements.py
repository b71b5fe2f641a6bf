"""Each count as a measurement of a log abundance, with a normal error.

The log of a count is such a measurement only where the count is high. For the others, expectation propagation finds
the normal curve that moves the log abundance as the Poisson likelihood does, under a plain regression of each type.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma, wrightomega

from ....._compute.tasks import checkpoint
from ..algebra import fitted_variances, weighted_grams

_HIGH_COUNT = 30
_ROUNDS = 16
_DAMPING = 0.7
_EFFECT_SD, _INTERCEPT_SD = 1.5, 5.0
_NOISE_DEGREES, _NOISE_SD = 4.0, 0.6
_LEAST_PRECISION = 1e-4
_FARTHEST = 8.0
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(12)


class Measurements(NamedTuple):
    """Cell types × samples."""

    value: np.ndarray
    variance: np.ndarray


def measure(counts: np.ndarray, x: np.ndarray, lineages: np.ndarray) -> Measurements:
    """The measurements of `counts`, samples × cell types. A sample has its own depth in each lineage."""
    y = np.array(counts.T, dtype=float, order="C")
    members = np.eye(lineages.max() + 1)[lineages].T
    has_cells = (members @ y > 0)[lineages]
    low = (y < _HIGH_COUNT) & has_cells
    start = np.where(y < _HIGH_COUNT, y + 1, y)
    value, precision = digamma(start), np.where(has_cells, 1 / polygamma(1, start), _LEAST_PRECISION)

    columns = np.vstack([np.ones(len(x)), (x - x.mean(axis=0)).T])
    prior = np.diag([_INTERCEPT_SD**-2] + [_EFFECT_SD**-2] * x.shape[1])
    depth = (members @ value / members.sum(axis=1, keepdims=True))[lineages]
    noise = np.full((len(y), 1), _NOISE_SD**2)
    for _ in range(_ROUNDS if low.any() else 0):
        checkpoint()
        weight = 1 / (noise + 1 / precision)
        fitted, fitted_variance = _regress(value - depth, weight, columns, prior)
        residual, kept = value - depth - fitted, 1 - weight * fitted_variance
        # What the other samples expect of each count.
        expected, spread = value - residual / kept, noise + fitted_variance / kept
        new_value, new_precision = match_poisson(y[low], expected[low], spread[low])
        linear = (1 - _DAMPING) * (precision * value)[low] + _DAMPING * new_precision * new_value
        precision[low] += _DAMPING * (new_precision - precision[low])
        value[low] = linear / precision[low]

        share = noise * weight
        squares, degrees = ((share * residual) ** 2).sum(axis=1), (share * kept).sum(axis=1)
        noise = ((squares + _NOISE_DEGREES * _NOISE_SD**2) / (degrees + _NOISE_DEGREES))[:, None]
        depth += (members @ (weight * residual) / (members @ weight))[lineages]
    return Measurements(value - depth, 1 / precision)


def match_poisson(y: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and precision that give a normal log rate the same mean and variance as the count `y` does."""
    rate = wrightomega(np.log(variance) + mean + variance * y) / variance  # at the mode
    mode, width = mean + variance * (y - rate), (rate + 1 / variance) ** -0.5
    total, first, second = np.zeros((3, len(y)))
    for node, node_weight in zip(_NODES, _WEIGHTS, strict=True):
        step = node * width
        mass = node_weight * np.exp(-rate * (np.expm1(step) - step - step * step / 2))
        total += mass
        first += mass * step
        second += mass * step * step
    shift = first / total
    slope = (mode + shift - mean) / variance
    # A cell where almost none is expected has a slope but hardly any curvature. Its value would lie absurdly far out.
    precision = np.maximum(1 / (second / total - shift * shift) - 1 / variance, slope / _FARTHEST).clip(
        _LEAST_PRECISION
    )
    return mode + shift + slope / precision, precision


def _regress(
    y: np.ndarray, weight: np.ndarray, columns: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's fitted values, and their variances."""
    covariance = np.linalg.inv(weighted_grams(columns, weight) + prior)
    coef = (covariance @ ((weight * y) @ columns.T)[..., None])[..., 0]
    return coef @ columns, fitted_variances(columns, covariance)
