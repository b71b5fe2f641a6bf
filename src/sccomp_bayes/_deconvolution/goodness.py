"""How well a mixture explains a sample, judged on all genes in use and in the same way for both models."""

from dataclasses import dataclass

import numpy as np

from .estimate import Sample

N_UNEXPLAINED = 10
_OFFSET = 0.5  # the average gene is 1
_EXCESS = 5.0


@dataclass(frozen=True)
class Goodness:
    """The squared correlation of logs, the share of reads far above their fit, and the genes furthest above it."""

    score: float
    unexplained: float
    genes: np.ndarray


def judge(sample: Sample, fitted: np.ndarray) -> Goodness:
    """Compare a sample with its fit. `genes` is filled up with -1."""
    observed, offset = sample.observed.astype(np.float32), np.float32(_OFFSET + 2 * sample.read)
    seen, expected = np.log(observed + offset), np.log(fitted + offset)
    excess = seen - expected
    far = np.flatnonzero(excess > np.log(_EXCESS))
    genes = np.full(N_UNEXPLAINED, -1)
    genes[: len(far)] = far[np.argsort(-excess[far], kind="stable")[:N_UNEXPLAINED]]

    seen -= seen.mean()
    expected -= expected.mean()
    # The small terms give a flat sample with a flat fit the score of a match.
    covariance, scale = float(seen @ expected) + 1e-6, (float(seen @ seen) + 1e-6) * (float(expected @ expected) + 1e-6)
    score = min(max(covariance, 0) ** 2 / scale, 1.0)
    return Goodness(score, float((observed[far] - fitted[far]).sum()) / len(observed), genes)
