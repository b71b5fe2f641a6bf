"""What the samplers take and what they return."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

Model: TypeAlias = Literal["robust", "published"]


@dataclass(frozen=True)
class Problem:
    """One regression, with N samples, P cell types, R design columns and C reported covariates."""

    counts: np.ndarray
    """N × P, non-negative, not always whole. No row or column is all zero."""
    x: np.ndarray
    """N × R, without an intercept, on the scale at which the priors apply."""
    forced: np.ndarray
    """R booleans: the columns that are always in the model."""
    term: np.ndarray
    """R integers: each column's term. A factor with many levels has a column for each, the baseline included."""
    groups: np.ndarray
    """Random intercepts × N: each sample's group, numbered from 0."""
    report: np.ndarray
    """C × R: the reported effects are `report @ coef`. Convergence is judged on them."""
    slopes: np.ndarray | None = None
    """Random terms × N: what each group's effect is multiplied by. Ones for an intercept; `None` if all are."""
    systematic: np.ndarray | None = None
    """P × R × R: for each type, the covariance of an error in its coefficients that no scatter of samples shows."""


@dataclass(frozen=True)
class Convergence:
    """Diagnostics of the reported effects, each C × P."""

    r_hat: np.ndarray
    ess: np.ndarray
    ppi_error: np.ndarray
    """Monte Carlo standard error of each PPI."""
    reached: bool


@dataclass(frozen=True)
class Posterior:
    """The draws of one `Problem`. A sample's log abundances are `intercept + x @ coef` plus noise."""

    intercept: np.ndarray
    """Chains × draws × P, float32."""
    coef: np.ndarray
    """Chains × draws × R × P, float32, exactly 0 where the effect is absent."""
    scales: dict[str, np.ndarray]
    """The model's other parameters by name, each chains × draws × P."""
    noise: np.ndarray
    """Some rows × P: how samples' log abundances depart from the prediction, to average proportions over."""
    convergence: Convergence
    type_check: dict[str, np.ndarray]
    """The posterior predictive check: named columns, each with a value per cell type."""
    sample_check: dict[str, np.ndarray]
    """The same per sample."""
