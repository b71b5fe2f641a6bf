"""Many weighted regressions on the same columns. Columns are R × N, and weights types × N."""

from collections.abc import Iterator

import numpy as np

_BLOCK = 2_000_000


def orthogonal_columns(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ones, and uncorrelated standard columns that span `x` (N × R); and the map from their coefficients to `x`'s."""
    n_samples, n_columns = x.shape
    left, values, right = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    kept = values > 1e-9 * values[0]
    slopes = np.sqrt(n_samples) * right[kept].T / values[kept]
    to_design = np.block([[np.ones((1, 1)), -x.mean(axis=0) @ slopes], [np.zeros((n_columns, 1)), slopes]])
    return np.vstack([np.ones(n_samples), np.sqrt(n_samples) * left[:, kept].T]), to_design


def weighted_grams(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Types × R × R."""
    return np.concatenate([(columns * weights[rows, None]) @ columns.T for rows in _blocks(len(weights), columns)])


def fitted_variances(columns: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Types × N, from each type's `covariance` of coefficients."""
    return np.concatenate(
        [((covariance[rows] @ columns) * columns).sum(axis=1) for rows in _blocks(len(covariance), columns)]
    )


def resampled_errors(
    columns: np.ndarray,
    scores: np.ndarray,
    inverse: np.ndarray,
    clusters: np.ndarray,
    n_draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draws × R × types with the sandwich covariance of the coefficients that sum `scores` (types × N) to zero."""
    signs = (2 * rng.integers(2, size=(n_draws, clusters.max() + 1)) - 1).astype(np.float32)[:, clusters]
    sums = np.array([signs @ (scores * column).T.astype(np.float32) for column in columns])
    return (inverse @ sums.transpose(2, 0, 1)).transpose(2, 1, 0)


def _blocks(n_types: int, columns: np.ndarray) -> Iterator[slice]:
    size = max(_BLOCK // columns.size, 1)
    return (slice(start, start + size) for start in range(0, n_types, size))
