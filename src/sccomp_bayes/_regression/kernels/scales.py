"""How noisy each count, sample, cell type and factor of the default model is."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..._compute.jit import inlined, leaf
from ..._compute.vecmath import log
from .gaussian import draw_log_scale
from .groups import Groups
from .hyperpriors import (
    LOADING_SPREAD,
    NOISE_CENTRE,
    NOISE_CENTRE_SPREAD,
    NOISE_DEGREES,
    NOISE_SCATTER,
    NOISE_SCATTER_SPREAD,
    SAMPLE_WEIGHT_SHAPE,
)
from .latent import Latent, rescale_noise


class Scales(NamedTuple):
    """The variances of one chain."""

    sample_weight: np.ndarray
    log_noise: np.ndarray
    """Per cell type."""
    log_loading: np.ndarray
    """Per factor."""
    pool: np.ndarray
    """The centre of `log_noise`, and the log of its SD."""
    scratch: np.ndarray
    """2 × cell types."""


@inlined
def move_noise(rng: Generator, scales: Scales, latent: Latent, scores: np.ndarray, score_mean: np.ndarray) -> None:
    """Draw the Student-t weights, the samples' weights and the types' scales: all that makes `latent.precision`."""
    sample_weight, log_noise, log_loading, pool, scratch = scales
    n_types, n_samples, n_factors = len(log_noise), len(sample_weight), len(log_loading)
    squares, weight, totals = latent.scratch[0], latent.scratch[1], latent.scratch[2]
    for i in range(len(weight)):
        product = 1.0
        for _ in range((NOISE_DEGREES + 1) // 2):
            product *= 1 - rng.random()
        weight[i] = product
    for i in range(len(weight)):
        residual = latent.log_rate[i] - latent.mean[i]
        squares[i], weight[i] = residual * residual, 1e-12 - 2 * log(weight[i])
    for i in range(n_samples):
        totals[i] = 0.0
        for k in range(1, n_factors + 1):
            totals[i] += (scores[k, i] - score_mean[k, i]) ** 2
    for j in range(n_types):
        scale = math.exp(-2 * log_noise[j])
        for i in range(n_samples):
            cell = np.uint64(j * n_samples + i)
            weight[cell] /= NOISE_DEGREES + squares[cell] * scale * sample_weight[i]
            totals[i] += weight[cell] * squares[cell] * scale
    for i in range(n_samples):
        shape = SAMPLE_WEIGHT_SHAPE + 0.5 * (n_types + n_factors)
        sample_weight[i] = rng.standard_gamma(shape) / (SAMPLE_WEIGHT_SHAPE + 0.5 * totals[i])

    scatter, steps, log_prior_ratio = math.exp(pool[1]), scratch[0], scratch[1]
    for j in range(n_types):
        total = 0.0
        for i in range(n_samples):
            cell = np.uint64(j * n_samples + i)
            total += weight[cell] * sample_weight[i] * squares[cell]
        log_noise[j] = draw_log_scale(rng, log_noise[j], float(n_samples), total, pool[0], scatter)
        scale = math.exp(-2 * log_noise[j])
        for i in range(n_samples):
            cell = np.uint64(j * n_samples + i)
            latent.precision[cell] = weight[cell] * sample_weight[i] * scale
        # Anything from none to all of the samples may say something about a type's noise.
        steps[j] = rng.standard_normal() * 2.4 / math.sqrt(2 * n_samples * rng.random() ** 2 + 1 / scatter**2)
        log_prior_ratio[j] = -steps[j] * (log_noise[j] + 0.5 * steps[j] - pool[0]) / scatter**2
    rescale_noise(rng, latent, steps, log_prior_ratio)

    linear = NOISE_CENTRE / NOISE_CENTRE_SPREAD**2
    for j in range(n_types):
        log_noise[j] += steps[j]
        linear += log_noise[j] / scatter**2
    for k in range(n_factors):
        linear += (log_loading[k] + 0.5 * math.log(k + 1.0)) / LOADING_SPREAD**2
    variance = 1 / (1 / NOISE_CENTRE_SPREAD**2 + n_types / scatter**2 + n_factors / LOADING_SPREAD**2)
    pool[0] = linear * variance + math.sqrt(variance) * rng.standard_normal()
    total = 0.0
    for j in range(n_types):
        total += (log_noise[j] - pool[0]) ** 2
    pool[1] = draw_log_scale(rng, pool[1], float(n_types), total, NOISE_SCATTER, NOISE_SCATTER_SPREAD)


@leaf
def move_factor_scales(
    rng: Generator,
    scales: Scales,
    groups: Groups | None,
    loadings: np.ndarray,
    scores: np.ndarray,
    score_mean: np.ndarray,
) -> None:
    """Draw each factor's scale. Then trade scale between its loadings and its scores, which changes no mean."""
    n_types, n_samples, log_loading = len(loadings), scores.shape[1], scales.log_loading
    for k in range(1, len(log_loading) + 1):
        centre, squares = scales.pool[0] - 0.5 * math.log(float(k)), 0.0
        for j in range(n_types):
            squares += loadings[j, k] ** 2
        log_scale = draw_log_scale(rng, log_loading[k - 1], float(n_types), squares, centre, LOADING_SPREAD)

        n, squares = float(n_samples), 0.0
        for i in range(n_samples):
            squares += scales.sample_weight[i] * (scores[k, i] - score_mean[k, i]) ** 2
        if groups is not None:
            for grouping in range(len(groups.sizes)):
                for g in range(groups.sizes[grouping]):
                    n += 1
                    squares += groups.precision[grouping, n_types + k, g] * groups.values[grouping, n_types + k, g] ** 2
        step = draw_log_scale(rng, 0.0, n, squares, centre - log_scale, LOADING_SPREAD)
        log_loading[k - 1], factor = log_scale + step, math.exp(step)
        for j in range(n_types):
            loadings[j, k] *= factor
        for i in range(n_samples):
            scores[k, i] /= factor
            score_mean[k, i] /= factor
        if groups is not None:
            for grouping in range(len(groups.sizes)):
                for g in range(groups.sizes[grouping]):
                    groups.values[grouping, n_types + k, g] /= factor
