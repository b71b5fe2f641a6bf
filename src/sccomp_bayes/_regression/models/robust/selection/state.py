"""What a chain of stage 2 samples, and where it works."""

from typing import NamedTuple

import numpy as np


class Pattern(NamedTuple):
    """What kind of change the comparison makes."""

    breadth: int
    share: int
    block: int
    """Positions in the `Grid` and the `Blocks`."""
    log_size: float
    """Of the typical effect."""
    log_noise: float
    """Of the factor on all own variances."""
    score_variance: float
    """Of the scores' errors: what makes them a Student t."""


class State(NamedTuple):
    """The other parameters."""

    scores: np.ndarray
    """K: error and broad change together."""
    residual: np.ndarray
    """P: the estimates less what the scores and shifts explain."""
    variance: np.ndarray
    """P: of each type's own error, which makes it a Student t."""


class Masses(NamedTuple):
    """For each type, running sums of the joint density of its residual and each kind of effect."""

    absent: np.ndarray
    up: np.ndarray
    down: np.ndarray
    wide: np.ndarray


class Work(NamedTuple):
    """Room for a sweep."""

    scores: np.ndarray
    residual: np.ndarray
    """A proposal."""
    present: np.ndarray
    ones: np.ndarray
