"""Expected proportions at any design row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._compute.tasks import single_threaded_blas
from ..design.coding import Comparison
from ..problem import Posterior
from .draws import SparseDraws
from .summary import mean_and_interval

DRAWS = 400
_BATCH = 16
_FLOOR = -40  # log shares are cut here, so that a product of two stays a normal float32


@dataclass(frozen=True)
class Forecast:
    """A thinned posterior. Every forecast has the same number of draws, so that layers mix with equal weight."""

    intercept: np.ndarray
    """Draws × P."""
    coef: SparseDraws
    """Draws × R × P."""
    noise: np.ndarray

    @classmethod
    def of(cls, posterior: Posterior) -> Self:
        """Thin `posterior` evenly over its chains."""
        shape = posterior.intercept.shape[:2]
        kept = np.unravel_index(evenly(shape[0] * shape[1], DRAWS), shape)
        return cls(posterior.intercept[kept], SparseDraws.of(posterior.coef[kept]), posterior.noise.astype(np.float32))

    def proportions(self, rows: np.ndarray) -> np.ndarray:
        """Rows × P × draws: the mean of `softmax(prediction + noise)` over the noise."""
        coef, noise = self.coef.dense(), _relative(self.noise)
        result = np.empty((len(rows), *self.intercept.shape[::-1]), np.float32)
        with single_threaded_blas():  # on a busy machine, threads spend far longer waiting than these products take
            for row, out in zip(rows.astype(np.float32), result, strict=True):
                abundance = _relative(self.intercept + row @ coef)
                out[:] = (abundance * (np.reciprocal(abundance @ noise.T) @ noise)).T / len(noise)
        return result

    def expected_proportions(self, rows: np.ndarray) -> np.ndarray:
        """Their mean, lower and upper bound × rows × P."""
        distinct, inverse = np.unique(rows, axis=0, return_inverse=True)
        batches = np.split(distinct, range(_BATCH, len(distinct), _BATCH))
        return np.concatenate([mean_and_interval(self.proportions(batch)) for batch in batches], axis=1)[:, inverse]

    def log2_fold_change(self, comparison: Comparison) -> np.ndarray:
        """P × draws: the change in expected proportion."""
        return np.tensordot(comparison.signs, np.log2(self.proportions(comparison.rows), dtype=float), 1)


def evenly(total: int, size: int) -> np.ndarray:
    """`size` positions spread over `total`, which repeat if there are more of them."""
    return np.arange(size) * total // size


def _relative(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), _FLOOR))
