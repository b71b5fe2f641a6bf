"""Expected proportions at any design row."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..._compute.tasks import single_threaded_blas
from ..design.coding import Comparison
from ..lineages import softmax_by_lineage
from ..mcmc.runner import evenly
from ..problem import FORECAST_DRAWS
from .draws import SparseDraws
from .summary import mean_and_interval

_BATCH = 16


@dataclass(frozen=True)
class Forecast:
    """Coefficients of the mean proportions."""

    intercept: np.ndarray
    """Draws × P."""
    coef: SparseDraws
    """Draws × R × P."""
    lineages: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    noise: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), np.float32))
    """Some rows × P: departures to average proportions over. Only fits of format 1 have any."""

    @classmethod
    def of(cls, intercept: np.ndarray, coef: np.ndarray, lineages: np.ndarray) -> Self:
        """Thin draws evenly."""
        kept = evenly(len(intercept), FORECAST_DRAWS)
        return cls(intercept[kept], SparseDraws.of(coef[kept]), lineages)

    def proportions(self, rows: np.ndarray) -> np.ndarray:
        """Rows × P × draws."""
        coef, noise = self.coef.dense(), softmax_by_lineage(self.noise, np.zeros(1, int))
        result = np.empty((len(rows), *self.intercept.shape[::-1]), np.float32)
        with single_threaded_blas():  # on a busy machine, threads spend far longer waiting than these products take
            for row, out in zip(rows.astype(np.float32), result, strict=True):
                shares = softmax_by_lineage(self.intercept + row @ coef, self.lineages)
                if len(noise) > 1:
                    shares *= np.reciprocal(shares @ noise.T) @ noise / len(noise)
                out[:] = shares.T
        return result

    def expected_proportions(self, rows: np.ndarray) -> np.ndarray:
        """Their mean, lower and upper bound × rows × P."""
        distinct, inverse = np.unique(rows, axis=0, return_inverse=True)
        batches = np.split(distinct, range(_BATCH, len(distinct), _BATCH))
        expected = np.concatenate([mean_and_interval(self.proportions(batch)) for batch in batches], axis=1)
        return expected[:, inverse.ravel()]

    def log2_fold_change(self, comparison: Comparison) -> np.ndarray:
        """P × draws: the change in expected proportion."""
        return np.tensordot(comparison.signs, np.log2(self.proportions(comparison.rows), dtype=float), 1)
