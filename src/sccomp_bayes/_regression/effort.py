"""Sharing a sweep's spare effort among the parts of a model that mix slowly."""

import numpy as np

_MOST_REPEATS = 8


def repeats_for_slowest(need: np.ndarray, greatest: float, budget: int) -> np.ndarray:
    """About `budget` indices into `need`, repeated in proportion to it, among those near the `greatest` need."""
    slow = np.where(need > max(1, 0.25 * greatest), need, 0)
    repeats = np.minimum(np.rint(budget * slow / max(slow.sum(), 1)), np.ceil(_MOST_REPEATS * slow / greatest))
    return np.repeat(np.arange(len(need), dtype=np.int64), repeats.astype(np.int64))
