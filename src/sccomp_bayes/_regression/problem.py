"""What the samplers take and what they return."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

Model: TypeAlias = Literal["robust", "published"]
FORECAST_DRAWS = 400
"""Of the mean proportions. Every layer keeps as many, so that they mix with equal weight."""


@dataclass(frozen=True)
class Problem:
    """One regression, with N samples, P cell types, R design columns and C reported effects."""

    counts: np.ndarray
    """N × P, non-negative, not always whole. No column is all zero."""
    x: np.ndarray
    """N × R, without an intercept, on the scale at which the priors apply."""
    forced: np.ndarray
    """R booleans: the columns that are only adjusted for."""
    groups: np.ndarray
    """Random terms × N: each sample's group, numbered from 0."""
    report: np.ndarray
    """C × R: the reported effects are `report @ coef`. Convergence is judged on them."""
    slopes: np.ndarray | None = None
    """Random terms × N: what each group's effect is multiplied by. Ones for an intercept; `None` if all are."""
    systematic: np.ndarray | None = None
    """P × R × R: for each type, the covariance of an error in its coefficients that no scatter of samples shows."""
    within: np.ndarray | None = None
    """Each type's lineage, numbered from 0, if types are shares of their lineage."""
    variability: "Spread | None" = None

    @property
    def lineages(self) -> np.ndarray:
        """`within`, or else one lineage for all."""
        return np.zeros(self.counts.shape[1], np.int64) if self.within is None else self.within

    @property
    def clusters(self) -> np.ndarray:
        """The units that are replicates of each other: the groups of the finest random term, or else the samples."""
        return self.groups[self.groups.max(axis=1).argmax()] if len(self.groups) else np.arange(len(self.x))


@dataclass(frozen=True)
class Spread:
    """The design of the log SD between samples, as `x` and `report` are of the log abundance."""

    x: np.ndarray
    report: np.ndarray


@dataclass(frozen=True)
class Convergence:
    """Diagnostics of effects, each with their shape."""

    r_hat: np.ndarray
    ess: np.ndarray
    ppi_error: np.ndarray
    """Monte Carlo standard error of each PPI."""
    reached: bool

    def stacked(self) -> np.ndarray:
        """The three as one array."""
        return np.array([self.r_hat, self.ess, self.ppi_error])


@dataclass(frozen=True)
class Effect:
    """One comparison, per step of its `scale`, for some cell types or nodes: its *units*."""

    draws: np.ndarray
    """Units × chains × draws, float32, exactly 0 where the effect is absent."""
    diagnostics: np.ndarray
    """`Convergence.stacked`, by unit."""
    estimate: np.ndarray
    std_error: np.ndarray
    """Before any selection. Missing for a model that has no such stage."""
    reached: bool = True


@dataclass(frozen=True)
class Checks:
    """The posterior predictive check: named columns, with a value for each cell type, or for each sample."""

    types: dict[str, np.ndarray]
    samples: dict[str, np.ndarray]


@dataclass(frozen=True)
class Posterior:
    """The draws of a model with one posterior. A sample's expected log abundances are `intercept + x @ coef`."""

    intercept: np.ndarray
    """Chains × draws × P, float32."""
    coef: np.ndarray
    """Chains × draws × R × P, float32, exactly 0 where the effect is absent."""
    scales: dict[str, np.ndarray]
    """The model's other parameters by name, each chains × draws × P."""
    convergence: Convergence
    checks: Checks | None
