"""How well a mixture explains a sample, judged on all genes in use and in the same way for both models."""

from dataclasses import dataclass

import numpy as np

from .estimate import Sample

N_UNEXPLAINED = 10
_OFFSET = 0.2  # the average gene is 1
_FAR = float(np.log(4))


@dataclass(frozen=True)
class Goodness:
    """The squared correlation of logs, the share of foreign reads, and the genes furthest above their fit."""

    score: float
    unexplained: float
    genes: np.ndarray


def judge(sample: Sample, fitted: np.ndarray) -> Goodness:
    """Compare a sample with its fit. `genes` is filled up with -1."""
    observed, offset = sample.observed.astype(np.float32), np.float32(_OFFSET + 2 * sample.read)
    seen, expected = np.log(observed + offset), np.log(fitted + offset)
    excess = seen - expected
    typical = np.sort(excess[observed + fitted > 1.99])
    shift = typical[len(typical) // 2]  # foreign reads lower every other gene's share
    above, below = np.flatnonzero(excess > shift + _FAR), np.flatnonzero(excess < shift - _FAR)
    # Another platform moves genes both ways, while foreign cells only add: so the genes far below are set against it.
    foreign = sum(float(observed[far].sum() - np.exp(shift) * fitted[far].sum()) for far in (above, below))
    genes = np.full(N_UNEXPLAINED, -1)
    genes[: len(above)] = above[np.argsort(-excess[above])[:N_UNEXPLAINED]]

    seen -= seen.mean()
    expected -= expected.mean()
    # The small terms give a flat sample with a flat fit the score of a match.
    covariance, scale = float(seen @ expected) + 1e-6, (float(seen @ seen) + 1e-6) * (float(expected @ expected) + 1e-6)
    score = min(max(covariance, 0) ** 2 / scale, 1.0)
    return Goodness(score, max(foreign, 0) / len(observed), genes)
