"""The chance to find a change in a new study, by fitting studies that are simulated from a pilot."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ...lineages import softmax_by_lineage
from ...mcmc.runner import Effort
from ...problem import Problem
from .estimates import Scatter
from .estimation.estimate import estimate
from .selection.priors import SelectionPriors
from .selection.select import select

_LARGEST_GROUP = 40
"""Larger studies are simulated at this size, and their errors scaled."""
_TAIL_DEGREES = 5


@dataclass(frozen=True)
class Pilot:
    """What new samples are drawn from."""

    log_abundance: np.ndarray
    cells: np.ndarray
    """Samples × P or × 1: the cells of each type's lineage."""
    lineages: np.ndarray
    scatter: Scatter
    priors: SelectionPriors


def simulate_study(
    pilot: Pilot, n_per_group: int, change: np.ndarray, seed: np.random.SeedSequence
) -> tuple[np.ndarray, np.ndarray]:
    """Each type's PPI with the sign of its effect, and its standard error, where the log abundances `change`."""
    rng, size = np.random.default_rng(seed), min(n_per_group, _LARGEST_GROUP)
    group, draw = np.repeat([-0.5, 0.5], size), rng.integers(len(pilot.scatter.own_sd))
    loadings, own_sd = np.concatenate(pilot.scatter.loadings[draw]), np.linalg.norm(pilot.scatter.own_sd[draw], axis=0)
    own = rng.standard_t(_TAIL_DEGREES, (2 * size, len(change))) * np.sqrt(1 - 2 / _TAIL_DEGREES) * own_sd
    shares = softmax_by_lineage(
        pilot.log_abundance + rng.normal(size=(2 * size, len(loadings))) @ loadings + own, pilot.lineages
    )
    # One group loses cells, which is harder to see than a gain.
    counts = rng.poisson(
        rng.choice(pilot.cells, 2 * size) * shares * np.exp(np.outer(group, change) - np.abs(change) / 2)
    )
    problem = Problem(
        counts.astype(float),
        group[:, None],
        np.zeros(1, bool),
        np.zeros((0, 2 * size), int),
        np.eye(1),
        within=pilot.lineages,
    )
    first, second = seed.spawn(2)
    everyone, shrink = np.ones(len(change)), np.sqrt(size / n_per_group)
    evidence = estimate(problem, Effort(1, 150), first, everyone).estimates.evidence(np.ones(1))
    evidence = evidence._replace(
        estimate=change + shrink * (evidence.estimate - change),
        loadings=shrink * evidence.loadings,
        own_variance=shrink**2 * evidence.own_variance,
    )
    draws = select(evidence, pilot.priors, Effort(1, 600), second, everyone).draws
    return np.sign(draws).mean(axis=(0, 1), dtype=float), (evidence.variance * evidence.own_variance) ** 0.25


def smoothed_power(found: np.ndarray, planted: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Each type's chance to be `found`, by a logistic regression on its usual error. All are studies × types."""
    log_error = np.log(errors).mean(axis=0)
    x = np.column_stack([np.ones(len(log_error)), log_error - log_error.mean()])
    hits, trials, coef = (found & planted).sum(axis=0), planted.sum(axis=0), np.zeros(2)
    centre, prior = np.array([0.0, -4.0]), np.diag([0.02, 0.2])  # the slope of a z-test's power, roughly
    for _ in range(50):
        power = expit(x @ coef)
        information = (x.T * trials * power * (1 - power)) @ x + prior
        coef += np.linalg.solve(information, x.T @ (hits - trials * power) - prior @ (coef - centre)).clip(-1, 1)
    return expit(x @ coef)
