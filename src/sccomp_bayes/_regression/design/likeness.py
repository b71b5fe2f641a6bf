"""Whether a column that the design leaves out shows in the counts: analyses of variance of log-ratios."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from ..._groups import group_sums
from ..._ratios import centred_log_ratios

_MOST_TYPES = 100  # the commonest, so that the cost stays small


@dataclass(frozen=True)
class Likeness:
    """How alike the samples are that share a value."""

    p_value: float
    correlation: float
    """Between two such samples: the mean over cell types, or that of one type where it alone is the evidence."""


class Residuals:
    """What the columns `x` and an intercept leave of `y`, scaled so that no sample or cell type outweighs the rest."""

    def __init__(self, y: np.ndarray, x: np.ndarray) -> None:
        self.basis = span(x)
        self.freedom = len(y) - self.basis.shape[1]
        left = _decorrelated(unit_columns(remainder(y, self.basis)), self.freedom)
        # The median sample keeps its size: with few types, a small residual is too unsure to be scaled up.
        sizes = np.linalg.norm(left, axis=1, keepdims=True)
        left /= np.maximum(sizes, max(np.median(sizes), 1e-12))
        self.values = unit_columns(remainder(left, self.basis))

    def by_groups(self, codes: np.ndarray) -> Likeness | None:
        """The test of a level for each of `codes`, or None if the samples leave nothing to test it on."""
        sizes = np.bincount(codes)
        known, left = (group_sums(part, codes) / np.sqrt(sizes)[:, None] for part in [self.basis, self.values])
        # The groups' span, less what it shares with the design's, without a matrix of samples by groups.
        shared, directions = np.linalg.eigh(known.T @ known)
        is_new = shared < 1 - 1e-8
        regained = (known @ directions[:, is_new]).T @ left / np.sqrt(1 - shared[is_new])[:, None]
        freedom = len(sizes) - int((~is_new).sum())
        size = (len(codes) - sizes @ (known**2).sum(axis=1)) / max(freedom, 1)
        return self._test((left**2).sum(axis=0) + (regained**2).sum(axis=0), freedom, size)

    def by_number(self, values: np.ndarray) -> Likeness | None:
        """The test of a linear trend."""
        direction = unit_columns(remainder(unit_columns(values[:, None] - values.mean()), self.basis))
        return self._test(((direction.T @ self.values) ** 2).sum(axis=0), direction.shape[1], len(values) / 2)

    def _test(self, explained: np.ndarray, freedom: int, size: float) -> Likeness | None:
        """An F-test of all types together, and of each alone, with Bonferroni's correction."""
        within = self.freedom - freedom
        if min(freedom, within, len(explained)) < 1:
            return None
        shares = np.minimum([explained.mean(), explained.max()], 1 - 1e-12)
        ratios = shares / (1 - shares) * within / freedom
        dimensions = np.array([self._dimension, 1])
        p_values = fdtrc(freedom * dimensions, within * dimensions, ratios) * [1 / 0.8, len(explained) / 0.2]
        ratio = ratios[p_values.argmin()]
        return Likeness(min(p_values.min(), 1), (ratio - 1) / (ratio - 1 + size))

    @cached_property
    def _dimension(self) -> float:
        """How many independent types the correlated ones are worth, without the bias of few samples."""
        n, n_types = self.freedom, self.values.shape[1]
        excess = ((self.values.T @ self.values) ** 2).sum() - n_types**2 / n
        return float(np.clip(n_types**2 * (n * (n + 1) - 2) / (n**2 * max(excess, 1e-12)) - 2 / n, 1, n_types))


def _decorrelated(values: np.ndarray, freedom: int) -> np.ndarray:
    """Damp the few directions in which samples vary most, which would else stand for all cell types."""
    sizes, directions = np.linalg.eigh(values.T @ values)
    return values @ (directions / np.sqrt(sizes + 2 * max(len(sizes) / max(freedom, 1), 1))) @ directions.T


def log_ratios(counts: np.ndarray) -> np.ndarray:
    """Centred log-ratios of the commonest types."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    logs = centred_log_ratios(counts)[:, np.argsort(-shares.mean(axis=0), kind="stable")[:_MOST_TYPES]]
    return logs - logs.mean(axis=1, keepdims=True)


def span(x: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span an intercept and `x`."""
    centred = unit_columns(x - x.mean(axis=0))
    sizes, directions = np.linalg.eigh(centred.T @ centred)
    kept = sizes > 1e-9
    return np.column_stack([np.full(len(x), len(x) ** -0.5), centred @ directions[:, kept] / np.sqrt(sizes[kept])])


def remainder(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What the orthonormal `basis` leaves of `values`."""
    return values - basis @ (basis.T @ values)


def unit_columns(values: np.ndarray) -> np.ndarray:
    """The columns that are not zero, at length 1."""
    lengths = np.linalg.norm(values, axis=0)
    return values[:, lengths > 1e-7] / lengths[lengths > 1e-7]
