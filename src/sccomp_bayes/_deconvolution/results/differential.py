"""Changes of expression within each cell type, from how a gene's change between samples depends on their fractions."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from ..._compute.tasks import checkpoint

_OFFSET = 0.05  # the average gene is 1
_PRIOR_FREEDOM = 4.0  # with which a gene borrows the scatter of all genes
_OWN_ERROR, _HANDED_OVER = 0.05, 0.3  # the least error of a type's amount, and how much of one falls on another type
_INFLATION = 1.3  # of the variances, since the amounts are estimates too
_GENES_A_BLOCK = 500


@dataclass(frozen=True)
class Changes:
    """Columns × types × genes: the `baseline` level, its `change` for a unit of the column, and that change's test."""

    baseline: np.ndarray
    change: np.ndarray
    error: np.ndarray
    p_value: np.ndarray

    @property
    def log2_fold_change(self) -> np.ndarray:
        """With levels that the fit puts below zero taken as zero."""
        before = np.maximum(np.maximum(self.baseline, -self.change), 0) + _OFFSET
        return np.log2(1 + self.change / before)


def changes_by_type(
    values: np.ndarray, amounts: np.ndarray, x: np.ndarray, others: np.ndarray, read: np.ndarray, doubt: np.ndarray
) -> Changes:
    """Fit `values = sum over types of amounts * (baseline + x @ change)` for each gene, by relative errors.

    `values` is samples × genes, and `read` what a read is worth in each sample. `others` are further columns, which
    scale a gene in all types alike. `doubt` is types × columns: the relative error in the amounts that follows `x`.
    """
    (n_samples, n_types), n_columns = amounts.shape, x.shape[1]
    design = np.hstack([amounts, *(amounts * column[:, None] for column in x.T)])
    others = others - others.mean(axis=0)
    freedom = n_samples - np.linalg.matrix_rank(np.hstack([design, others]))
    parts = [
        _weighted_fit(values[:, start : start + _GENES_A_BLOCK].T.astype(np.float64), design, others, read)
        for start in range(0, values.shape[1], _GENES_A_BLOCK)
    ]
    coefficients, unscaled, squares = (np.concatenate(part) for part in zip(*parts, strict=True))
    scatter = (squares + _PRIOR_FREEDOM * np.median(squares) / freedom) / (freedom + _PRIOR_FREEDOM)
    coefficients = coefficients.T.reshape(1 + n_columns, n_types, -1)
    baseline, change = coefficients[:1], coefficients[1:]
    variances = (_INFLATION * scatter * unscaled.T).reshape(coefficients.shape)[1:]

    # An error in the amounts that follows the covariate rescales a type's level, and hands part of it to the others.
    # The regression's doubt of a responding type is a worst case, and is drawn halfway towards the typical type's.
    doubt = np.hypot(_OWN_ERROR, np.sqrt(doubt * np.median(doubt, axis=0))).T[:, :, None]
    own = doubt * np.maximum(np.minimum(baseline, baseline + change), 0)
    handed = (_HANDED_OVER * doubt * np.maximum(np.maximum(baseline, baseline + change), 0)) ** 2
    error = np.sqrt(variances + own**2 + np.maximum(handed.sum(axis=1, keepdims=True) - handed, 0)) + 1e-12
    p_value = 2 * stats.t.sf(np.abs(change) / error, freedom + _PRIOR_FREEDOM)
    return Changes(np.broadcast_to(baseline, change.shape), change, error, p_value)


def _weighted_fit(
    values: np.ndarray, design: np.ndarray, others: np.ndarray, read: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For genes × samples: the coefficients, their variances for a scatter of 1, and the residual sum of squares."""
    checkpoint()
    size, mean = design.shape[1], values.mean(axis=1, keepdims=True)
    expected = (values + mean) / 2
    for _ in range(3):
        # A scatter of 15% between samples, beside counting noise.
        roots = 1 / np.sqrt((0.15 * (expected + _OFFSET)) ** 2 + read * (expected + read))
        columns = np.concatenate([roots[:, :, None] * design, (roots * expected)[:, :, None] * others], axis=2)
        information = columns.transpose(0, 2, 1) @ columns
        information += 1e-9 * np.trace(information, axis1=1, axis2=2)[:, None, None] * np.eye(columns.shape[2])
        covariance = np.linalg.inv(information)
        coefficients = covariance @ (columns.transpose(0, 2, 1) @ (roots * values)[:, :, None])
        fitted = (columns @ coefficients)[:, :, 0] / roots
        expected = 0.95 * np.maximum(fitted, 0) + 0.05 * np.minimum(mean, values + 0.1 * mean)
    variances = covariance.diagonal(axis1=1, axis2=2)
    return coefficients[:, :size, 0], variances[:, :size], ((roots * (values - fitted)) ** 2).sum(axis=1)
