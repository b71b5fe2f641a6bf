"""Posterior predictive checks: the data beside repeats of the study that are drawn from the model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

_OUTLIER_Z = 3.5  # the usual cut for a z-score made from the median and its absolute deviation
_OUTLIER_DISTANCE = 2.0


def _residuals(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Log ratios of counts to expectations, less the shift that is common to a sample."""
    ratios = np.log((counts + 0.5) / (expected + 0.5))
    return ratios - ratios.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class Replicates:
    """Summaries of the data and of simulated repeats, a row per repeat."""

    spread: np.ndarray
    """Repeats × (data, repeat) × cell types: the root mean square residual."""
    zeros: np.ndarray
    """Repeats × cell types: the share of samples without a cell of the type."""
    distance: np.ndarray
    """Repeats × samples: the data's mean square residual, in units of each type's own."""

    @classmethod
    def draw(cls, counts: np.ndarray, prediction: np.ndarray, new: np.ndarray, rng: np.random.Generator) -> Self:
        """One repeat, from the log abundances `new`, with as many cells a sample as the data have."""
        cells = counts.sum(axis=1)
        repeat = rng.multinomial(np.ceil(cells).astype(np.int64), softmax(new, axis=1))
        expected = cells[:, None] * softmax(prediction, axis=1)
        squares = np.stack([_residuals(counts, expected), _residuals(repeat, expected)]) ** 2
        variance = squares.mean(axis=1)
        distance = (squares[0] / variance[0].clip(1e-12)).mean(axis=1)
        return cls(np.sqrt(variance)[None], (repeat == 0).mean(axis=0)[None], distance[None])

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """All the repeats of `parts`."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__))


def _two_sided(observed: np.ndarray, repeated: np.ndarray) -> np.ndarray:
    rarer_side = np.minimum((repeated >= observed).sum(axis=0), (repeated <= observed).sum(axis=0))
    return 2 * (rarer_side + 1) / (len(repeated) + 1)


def check_types(counts: np.ndarray, replicates: Replicates) -> dict[str, np.ndarray]:
    """Each type's spread and share of zeros beside the model's, and a p-value for the worse of the two."""
    observed, repeated = replicates.spread[:, 0], replicates.spread[:, 1]
    zeros = (counts < 0.5).mean(axis=0)
    smaller = np.minimum(_two_sided(observed, repeated), _two_sided(zeros, replicates.zeros))
    lower, expected, upper = np.quantile(repeated, [0.025, 0.5, 0.975], axis=0)
    return {
        "observed_sd": observed.mean(axis=0),
        "expected_sd": expected,
        "expected_sd_lower": lower,
        "expected_sd_upper": upper,
        "observed_zeros": zeros,
        "expected_zeros": replicates.zeros.mean(axis=0),
        "p_value": (2 * smaller).clip(max=1),
    }


def check_samples(replicates: Replicates) -> dict[str, np.ndarray]:
    """How far each sample lies from its prediction, as a multiple of the median sample's distance."""
    log_distance = 0.5 * np.log(replicates.distance.mean(axis=0).clip(1e-12))
    log_distance -= np.median(log_distance)
    spread = 1.4826 * np.median(np.abs(log_distance))
    outlier = log_distance > max(_OUTLIER_Z * spread, np.log(_OUTLIER_DISTANCE))
    return {"distance": np.exp(log_distance), "outlier": outlier}
