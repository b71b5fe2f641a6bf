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
    kinds: np.ndarray
    """P: of each type's own effect, from `ABSENT` to `WIDE`. They are summed out during the Metropolis steps."""
    new_kinds: np.ndarray
    order: np.ndarray
    ones: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    gain: np.ndarray
    """Of the scores and shifts, given the types so far."""


class Tuning(NamedTuple):
    """What changes how fast a chain mixes, and not what it samples."""

    moves: np.ndarray
    """The Metropolis steps of a sweep."""
    n_regroupings: int
    """How often a sweep draws kinds afresh: those near one of `slow_seeds`, or all, for another pattern."""
    slow_seeds: np.ndarray
    favourites: np.ndarray
    """Patterns × (breadth, share, block): those that chains have spent time in ..."""
    favourite_sizes: np.ndarray
    """... and their mean `log_size` there."""


class Record(NamedTuple):
    """A row for each draw."""

    effects: np.ndarray
    patterns: np.ndarray
    log_size: np.ndarray
