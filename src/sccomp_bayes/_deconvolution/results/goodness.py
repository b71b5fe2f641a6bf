"""How well a mixture explains a sample, judged on all genes in use and in the same way for both models."""

from dataclasses import dataclass

import numpy as np

from ..estimate import Sample

N_UNEXPLAINED = 10
_OFFSET = 0.2  # the average gene is 1
_FAR = float(np.log(4))


@dataclass(frozen=True)
class Goodness:
    """The squared correlation of logs, its `gap` to 1 beyond counting noise, and the genes furthest above their fit."""

    score: float
    gap: float
    genes: np.ndarray


def judge(sample: Sample, fitted: np.ndarray) -> Goodness:
    """Compare a sample with its fit. `genes` is filled up with -1."""
    observed, offset = sample.single, np.float32(_OFFSET + 2 * sample.read)
    seen, expected = np.log(observed + offset), np.log(fitted + offset)
    excess = seen - expected
    typical = np.sort(excess.take((observed + fitted > 1.99).nonzero()[0]))
    above = (excess > typical[len(typical) // 2] + _FAR).nonzero()[0]  # foreign reads lower every other gene's share
    genes = np.full(N_UNEXPLAINED, -1)
    genes[: len(above)] = above[np.argsort(-excess[above])[:N_UNEXPLAINED]]

    seen -= seen.mean()
    expected -= expected.mean()
    # The small terms give a flat sample with a flat fit the score of a match.
    covariance, scale = float(seen @ expected) + 1e-6, (float(seen @ seen) + 1e-6) * (float(expected @ expected) + 1e-6)
    score = min(max(covariance, 0) ** 2 / scale, 1.0)
    counting = sample.read and sample.read * float((fitted / (fitted + offset) ** 2).sum()) / (
        float(seen @ seen) + 1e-6
    )
    return Goodness(score, max(1 - score - 1.2 * counting, 0), genes)
