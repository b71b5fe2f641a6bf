"""Sums and means of the rows that share a code, numbered from 0."""

import numpy as np
from scipy import sparse


def group_sums(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Groups × columns."""
    return sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))) @ values


def group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Groups × columns."""
    return group_sums(values, codes) / np.bincount(codes)[:, None]
