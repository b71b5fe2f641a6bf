"""The priors of stage 1. Coefficients and depths have flat ones."""

from typing import NamedTuple


class NoisePriors(NamedTuple):
    """A *scale* is the natural log of an SD, and has a normal prior with a centre and a spread."""

    centre: float = -0.9
    centre_spread: float = 1.0
    """The types' scales share a centre, which has this prior ..."""
    scatter: float = -0.7
    scatter_spread: float = 0.5
    """... and an SD, whose log has this one. The noise has one such pool, and so has each random term."""
    factor_spread: float = 0.7
    """The scales of factor k lie about -log(k) / 2."""
    tail_degrees: int = 7
    """Of the Student t of the noise. Odd, so that its weights are sums of exponentials."""
    sample_shape: float = 5.0
    stratum_shape: float = 8.0
    """Shapes of the gamma weights: of a sample, and of a stratum as a whole or for one type."""


def count_factors(n_samples: int, n_types: int) -> int:
    """As many factors as the table can support. Their prior shrinks those that it does not need."""
    return min(8, n_types // 2, n_samples // 2 + 1)
