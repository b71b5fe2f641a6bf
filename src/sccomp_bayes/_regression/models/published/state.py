"""What a chain of the published model is given, what it samples, and where it works. Matrices are types × samples."""

from typing import NamedTuple

import numpy as np


class Data(NamedTuple):
    """The same for all chains."""

    counts: np.ndarray
    design: np.ndarray
    """Columns × samples, the first all ones."""
    cells: np.ndarray
    """Of each sample."""
    shares: np.ndarray
    """Each type's mean proportion."""
    slab_shape: float
    slab_scale: float


class State(NamedTuple):
    """The parameters."""

    coef: np.ndarray
    included: np.ndarray
    """Cell types × columns."""
    slab_variance: np.ndarray


class Terms(NamedTuple):
    """Each count's own part of the log likelihood, with its slope and information in log alpha."""

    log_alpha: np.ndarray
    alpha: np.ndarray
    value: np.ndarray
    slope: np.ndarray
    information: np.ndarray


class Work(NamedTuple):
    """Room for a sweep."""

    coef: np.ndarray
    included: np.ndarray
    """A proposal, shaped like the state."""
    system: np.ndarray
    rates: np.ndarray
    curvature: np.ndarray
    linear: np.ndarray
    weighted: np.ndarray
    totals: np.ndarray
    """Each of these five has a value for each sample."""


class Tuning(NamedTuple):
    """What changes how fast a chain mixes, and not what it samples."""

    order: np.ndarray
    """The types that a sweep moves: each once, and slow ones again."""
    ridge_rate: float
    """The share of sweeps that move along the ridges."""
    climb: bool
    """Accept every proposal. This does change what is sampled, and is for the first sweeps of warm-up."""
