"""What either model makes of one sample."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .library import Library


@dataclass(frozen=True)
class Sample:
    """A sample's `values` as given, and `observed` with its average gene at 1. `read` is 0 unless it is counts."""

    values: np.ndarray
    observed: np.ndarray
    read: float


@dataclass(frozen=True)
class Estimate:
    """Each profile's share of the RNA, and the equation that it solves, from which its uncertainty follows.

    On the genes that counted, `profiles @ (leverage * residuals)` is zero for the profiles in the mixture, and a read
    adds `read` to a residual. `trust` says how far each profile was believed to show its cell type.
    """

    weights: np.ndarray
    converged: bool
    trust: np.ndarray
    profiles: np.ndarray
    leverage: np.ndarray
    residuals: np.ndarray
    read: np.ndarray | float


class Model(Protocol):
    """A model, set up for one library."""

    library: Library

    def estimate(self, sample: Sample, seed: int) -> Estimate:
        """Fit one sample."""
