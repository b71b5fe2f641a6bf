"""What a chain of stage 1 is given, what it samples, and where it works.

There are N samples, P cell types, K factors, R columns and T random terms. The factors' scores have random terms and
noise just as the types have, so many arrays have P + K *rows*: the types, then the factors.
"""

from typing import NamedTuple

import numpy as np


class Data(NamedTuple):
    """The same for all chains. A study without random terms has one term with no groups."""

    value: np.ndarray
    variance: np.ndarray
    """P × N measurements."""
    lineages: np.ndarray
    """Of each type."""
    strata: np.ndarray
    """Of each sample: its combination of the tested levels. Strata may differ in noise."""
    groups: np.ndarray
    slopes: np.ndarray
    """T × N: each sample's group, and what that group's offset is multiplied by."""
    n_groups: np.ndarray


class State(NamedTuple):
    """The parameters."""

    design: np.ndarray
    """(K + R) × N: the scores, and under them the fixed columns, the first all ones."""
    coef: np.ndarray
    """P × (K + R): the loadings, then the coefficients."""
    depth: np.ndarray
    """Lineages × N."""
    offsets: np.ndarray
    """T × rows × groups."""
    scale: np.ndarray
    """(1 + T) × rows: log SDs of the noise, and of each random term's offsets."""
    pool_centre: np.ndarray
    pool_scatter: np.ndarray
    """1 + T: the mean of the types' scales, and the log of their SD."""
    tail_weight: np.ndarray
    """P × N: what makes the noise a Student t."""
    sample_weight: np.ndarray
    stratum_rate: np.ndarray
    stratum_weight: np.ndarray
    """P × strata."""


class Work(NamedTuple):
    """What one move leaves for the next."""

    residuals: np.ndarray
    """Rows × N: a row less all but its noise."""
    measured: np.ndarray
    relative: np.ndarray
    """N: the variance of the row in hand is `measured + relative * exp(2 * scale)`."""
    normals: np.ndarray
    uniforms: np.ndarray
    """N: random numbers, drawn ahead so that the loops which use them vectorise."""
    squares: np.ndarray
    """N: the row's noise, squared, in units of its scale."""
    sample_squares: np.ndarray
    """N: the same, weighted and summed over the rows."""
    shapes: np.ndarray
    rates: np.ndarray
    """Strata: a gamma distribution for each."""
    group_sums: np.ndarray
    group_weights: np.ndarray
    variances: np.ndarray
    """Rows: `exp(2 * scale)`."""
    loadings: np.ndarray
    """K × P."""
    ones: np.ndarray
    inverse_root: np.ndarray
    """R × R."""


class Record(NamedTuple):
    """What the sweeps say of the coefficients: their mean and covariance given all else, which vary less than draws."""

    mean: np.ndarray
    """Draws × R × P."""
    variance: np.ndarray
    """Draws × P: summed over the columns but the first."""
    noise_scale: np.ndarray
    covariance_sum: np.ndarray
    """P × R × R: lower triangles, summed over the draws."""
