"""What either model makes of one sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from .inputs.library import Library

if TYPE_CHECKING:
    from .robust.survey import Survey


@dataclass(frozen=True)
class Sample:
    """A sample's `values` as given, and `observed` with its average gene at 1. `read` is 0 unless it is counts.

    `single` is `observed` in single precision, in which passes over all genes take half the time.
    """

    values: np.ndarray
    observed: np.ndarray
    single: np.ndarray
    read: float

    @classmethod
    def of(cls, values: np.ndarray, is_counts: bool) -> Sample:
        """From its values on the genes in use."""
        scale = float(len(values) / values.sum())
        observed = values * scale
        return cls(values, observed, observed.astype(np.float32), scale * bool(is_counts))


@dataclass(frozen=True)
class Equation:
    """On the genes that counted, `profiles @ (leverage * residuals)` is zero for the profiles that have `weights`.

    `shares` sum to 1 within a type, and say how far each profile was believed to show it. `means` and `variances` are
    those of each type's profiles, by these shares.
    """

    profiles: np.ndarray
    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    leverage: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Estimate:
    """Each profile's amount, and their mixture over all genes with its average gene at 1.

    `unknown` is the share of the RNA from cells with no reference, and `guard` the care that it calls for, up to 1.
    """

    weights: np.ndarray
    fitted: np.ndarray
    converged: bool
    unknown: float
    guard: float
    equation: Equation


class Model(Protocol):
    """A model, set up for one library."""

    library: Library
    survey: Survey

    def estimate(self, sample: Sample, seed: int) -> Estimate:
        """Fit one sample."""
