"""Posterior predictive checks: the data beside repeats of the study that are drawn from the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from ..._compute.tasks import checkpoint
from ..lineages import softmax_by_lineage, sum_by_lineage
from ..problem import Checks, Problem
from .runner import Chain, Effort

_REPEATS = 200
_COUNTS_A_SWEEP = 200_000
_MOST_A_SWEEP = 10
_OUTLIER_Z = 3.5  # the usual cut for a z-score made from the median and its absolute deviation
_OUTLIER_DISTANCE = 2.0


class Simulating(Chain, Protocol):
    """A chain that can repeat its study."""

    rng: np.random.Generator

    def prediction(self) -> np.ndarray:
        """Samples × cell types: log abundances by the covariates alone."""

    def new_samples(self, n_repeats: int) -> np.ndarray:
        """Repeats × samples × cell types: log abundances."""


def predictive_checks(problem: Problem, chains: Sequence[Simulating], effort: Effort) -> Checks:
    """The data beside repeats from the sweeps that follow the kept draws."""
    tasks = [(problem, chain, math.ceil(_REPEATS / len(chains))) for chain in chains]
    replicates = Replicates.join(effort.gather(_repeat_study, tasks))
    return Checks(check_types(problem.counts, replicates), check_samples(replicates))


def _repeat_study(problem: Problem, chain: Simulating, n_repeats: int) -> "Replicates":
    repeats, size = [], min(max(_COUNTS_A_SWEEP // problem.counts.size, 1), _MOST_A_SWEEP)
    for start in range(0, n_repeats, size):
        checkpoint()
        if start % _MOST_A_SWEEP < size:
            chain.sample(1, 1)
        repeats.append(Replicates.draw(problem, chain, min(size, n_repeats - start)))
    return Replicates.join(repeats)


def _residuals(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Log ratios of counts to expectations, less the shift that is common to a sample."""
    ratios = np.log((counts + 0.5) / (expected + 0.5))
    return ratios - ratios.mean(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Replicates:
    """Summaries of the data and of simulated repeats, a row per repeat."""

    spread: np.ndarray
    """Repeats × (data, repeat) × cell types: the root mean square residual."""
    zeros: np.ndarray
    """Repeats × cell types: the share of samples without a cell of the type."""
    distance: np.ndarray
    """Sweeps × samples: the data's mean square residual, in units of each type's own."""

    @classmethod
    def draw(cls, problem: Problem, chain: Simulating, n_repeats: int) -> Self:
        """Repeats from the chain's present state, with about as many cells a sample as the data have."""
        counts, lineages = problem.counts, problem.lineages
        cells = sum_by_lineage(counts, lineages)
        expected = cells * softmax_by_lineage(chain.prediction(), lineages)
        repeats = chain.rng.poisson(cells * softmax_by_lineage(chain.new_samples(n_repeats), lineages))
        squares, repeated = _residuals(counts, expected) ** 2, (_residuals(repeats, expected) ** 2).mean(axis=1)
        variance = np.stack(np.broadcast_arrays(squares.mean(axis=0), repeated), axis=1)
        distance = (squares / squares.mean(axis=0).clip(1e-12)).mean(axis=1)
        return cls(np.sqrt(variance), (repeats == 0).mean(axis=1), distance[None])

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
