"""Arithmetic within lineages. Cell types lie on the last axis, and a plain fit has one lineage for all."""

import numpy as np


def sum_by_lineage(values: np.ndarray, lineages: np.ndarray) -> np.ndarray:
    """For each cell type, on the last axis, the sum over its lineage."""
    if not lineages.any():
        return values.sum(axis=-1, keepdims=True)
    return (values @ np.eye(lineages.max() + 1, dtype=values.dtype)[lineages])[..., lineages]


def shares_of(values: np.ndarray, lineages: np.ndarray) -> np.ndarray:
    """`values` as shares of their lineage. An empty lineage has shares of 0."""
    totals = sum_by_lineage(values, lineages)
    return values / np.where(totals > 0, totals, 1)


def softmax_by_lineage(logs: np.ndarray, lineages: np.ndarray) -> np.ndarray:
    """Shares of each lineage, from log abundances."""
    # The floor keeps a product of two shares a normal float32, and a lineage far below another from vanishing.
    level = centred(logs, np.ones(len(lineages), logs.dtype), lineages) if lineages.any() else logs
    return shares_of(np.exp(np.maximum(level - level.max(axis=-1, keepdims=True), -40)), lineages)


def centred(logs: np.ndarray, weights: np.ndarray, lineages: np.ndarray) -> np.ndarray:
    """`logs` less the weighted mean of their lineage, which counts say nothing about."""
    return logs - sum_by_lineage(logs * shares_of(weights, lineages), lineages)
