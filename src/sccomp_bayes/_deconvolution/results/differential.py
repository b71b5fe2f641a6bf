"""Changes of expression within each cell type, from how a gene's change between samples depends on their fractions."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from ..._compute.tasks import Workers

_OFFSET = 0.05  # the average gene is 1
_PRIOR_FREEDOM = 4.0  # with which a gene borrows the scatter of all genes
_OWN_ERROR, _HANDED_OVER = 0.05, 0.3  # the least error of a type's amount, and how much of one falls on another type
_INFLATION = 1.3  # of the variances, since the amounts are estimates too
_NUMBERS_A_BLOCK = 500_000  # of weighted columns, which then stay in the processor's cache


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
    values: np.ndarray,
    amounts: np.ndarray,
    x: np.ndarray,
    others: np.ndarray,
    read: np.ndarray,
    doubt: np.ndarray,
    workers: Workers,
) -> Changes:
    """Fit `values = sum over types of amounts * (baseline + x @ change)` for each gene, by relative errors.

    `values` is samples × genes, and `read` what a read is worth in each sample. `others` are further columns, which
    scale a gene in all types alike. `doubt` is types × columns: the relative error in the amounts that follows `x`.
    """
    (n_samples, n_types), n_columns = amounts.shape, x.shape[1]
    design = np.hstack([amounts, *(amounts * column[:, None] for column in x.T)])
    columns = np.ascontiguousarray(np.hstack([design, others - others.mean(axis=0)]).T)
    freedom = n_samples - np.linalg.matrix_rank(columns)
    step = max(_NUMBERS_A_BLOCK // columns.size, 1)
    blocks = (values[:, start : start + step].T for start in range(0, values.shape[1], step))
    with workers:
        parts = list(workers.map(_weighted_fit, ((block, columns, design.shape[1], read) for block in blocks)))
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
    values: np.ndarray, columns: np.ndarray, size: int, read: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For genes × samples: the first `size` coefficients, their variances for a scatter of 1, and the residual squares.

    The other `columns` scale the expected value.
    """
    values, diagonal = np.ascontiguousarray(values, np.float64), np.arange(len(columns))
    mean, weighted = values.mean(axis=1, keepdims=True), np.empty((len(values), *columns.shape))
    expected = (values + mean) / 2
    for _ in range(3):
        # A scatter of 15% between samples, beside counting noise.
        roots = 1 / np.sqrt((0.15 * (expected + _OFFSET)) ** 2 + read * (expected + read))
        np.multiply(roots[:, None], columns, out=weighted)
        weighted[:, size:] *= expected[:, None]
        information = weighted @ weighted.transpose(0, 2, 1)
        information[:, diagonal, diagonal] += 1e-9 * np.trace(information, axis1=1, axis2=2)[:, None]
        coefficients = np.linalg.solve(information, weighted @ (roots * values)[:, :, None])[:, :, 0]
        fitted = coefficients[:, :size] @ columns[:size] + expected * (coefficients[:, size:] @ columns[size:])
        expected = 0.95 * np.maximum(fitted, 0) + 0.05 * np.minimum(mean, values + 0.1 * mean)
    variances = np.linalg.inv(information)[:, diagonal[:size], diagonal[:size]]
    return coefficients[:, :size], variances, ((roots * (values - fitted)) ** 2).sum(axis=1)
