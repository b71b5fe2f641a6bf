"""Moves of the default model's latent log rates, one per count.

A count is Poisson given its log rate, and a log rate is normal about the model's `mean`. Moving the
mean alone mixes badly where counts are low, and carrying the log rates along mixes badly where they
are high. So each count has a *site*: a fixed Gaussian stand-in for its likelihood, learned in warm-up.
Proposals are exact under the sites, each log rate follows as far as its site lets it, and a Metropolis
step corrects for the stand-in. The sites affect speed, never the posterior.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..._compute.jit import leaf
from ..._compute.vecmath import exp, log


class Latent(NamedTuple):
    """Flat arrays, each with a value per cell type and sample."""

    counts: np.ndarray
    log_rate: np.ndarray
    rate: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    site_precision: np.ndarray
    site_linear: np.ndarray
    scratch: np.ndarray
    """Four more such arrays."""


@leaf
def learn_sites(latent: Latent, pace: float) -> None:
    """Move each site towards the variational one: it has the likelihood's mean slope and mean curvature."""
    counts, log_rate, rate, _, _, site_precision, site_linear, _ = latent
    for i in range(len(counts)):
        centre = (site_linear[i] - counts[i]) / site_precision[i] + 1
        site_precision[i] += pace * (rate[i] - site_precision[i])
        site_linear[i] = site_precision[i] * (centre + pace * (log_rate[i] - centre) - 1) + counts[i]


@leaf
def refresh_log_rates(rng: Generator, latent: Latent) -> None:
    """Propose each log rate afresh, from a logistic about its conditional mode."""
    counts, log_rate, rate, mean, precision, site_precision, site_linear, scratch = latent
    size = len(counts)
    place, test, mode, width = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(size):
        place[i], test[i] = rng.random() + 1e-300, rng.random()
    for i in range(size):
        guess = (precision[i] * mean[i] + site_linear[i]) / (precision[i] + site_precision[i])
        guess_rate = exp(guess)
        variance = 1 / (guess_rate + precision[i])
        step = (counts[i] - guess_rate - precision[i] * (guess - mean[i])) * variance
        mode[i], width[i] = guess + (step if step < 1.0 else 1.0), 0.6 * math.sqrt(variance)
    for i in range(size):
        u = place[i]
        place[i] = mode[i] + width[i] * log(u / (1 - u))
        distance = abs(log_rate[i] - mode[i]) / width[i]
        tail = 1 + exp(-distance)
        test[i] = log(test[i] * u * (1 - u) * tail * tail + 1e-300) + distance
    for i in range(size):
        old, new = log_rate[i], place[i]
        old_rate, new_rate = rate[i], exp(new)
        gain = (new - old) * (counts[i] - precision[i] * (0.5 * (new + old) - mean[i])) - new_rate + old_rate
        accept = test[i] < gain
        place[i], test[i] = (new if accept else old), (new_rate if accept else old_rate)
    for i in range(size):
        log_rate[i], rate[i] = place[i], test[i]


@leaf
def site_regression(latent: Latent, precision: np.ndarray, linear: np.ndarray) -> None:
    """The Gaussian likelihood of a change in the mean, with the log rates integrated out under their sites."""
    weight, slope = precision.reshape(precision.size), linear.reshape(linear.size)
    for i in range(len(weight)):
        follows = latent.precision[i] / (latent.precision[i] + latent.site_precision[i])
        weight[i] = follows * latent.site_precision[i]
        slope[i] = follows * (latent.site_linear[i] - latent.site_precision[i] * latent.mean[i])


@leaf
def judge_change(rng: Generator, latent: Latent, change: np.ndarray, by_type: bool, accepted: np.ndarray) -> None:
    """Accept or reject a `change` of the mean that was drawn under the sites: type by type, or sample by sample.

    The log rates that go with it wait in the scratch arrays for `apply_change`.
    """
    counts, log_rate, rate, _, precision, site_precision, site_linear, scratch = latent
    n_types, n_samples = change.shape
    size = len(counts)
    shift = change.reshape(size)
    new, new_rate, gain = scratch[0], scratch[1], scratch[2]
    for i in range(size):
        new[i] = log_rate[i] + shift[i] * precision[i] / (precision[i] + site_precision[i])
    for i in range(size):
        new_rate[i] = exp(new[i])
    for i in range(size):
        slope = counts[i] - site_linear[i] + 0.5 * site_precision[i] * (new[i] + log_rate[i])
        gain[i] = (new[i] - log_rate[i]) * slope - new_rate[i] + rate[i]

    outer, inner, count = (n_samples, 1, n_samples) if by_type else (1, n_samples, n_types)
    for block in range(len(accepted)):
        total = 0.0
        for member in range(count):
            total += gain[np.uint64(block * outer + member * inner)]
        accepted[block] = total > 0 or rng.random() < math.exp(total)


@leaf
def apply_change(latent: Latent, change: np.ndarray, by_type: bool, accepted: np.ndarray) -> None:
    """Keep the accepted parts of what `judge_change` weighed."""
    n_types, n_samples = change.shape
    for j in range(n_types):
        for i in range(n_samples):
            if accepted[j if by_type else i]:
                k = np.uint64(j * n_samples + i)
                latent.log_rate[k], latent.rate[k] = latent.scratch[0, k], latent.scratch[1, k]
                latent.mean[k] += change[j, i]


@leaf
def rescale_noise(rng: Generator, latent: Latent, steps: np.ndarray, log_prior_ratio: np.ndarray) -> None:
    """Propose adding `steps` to each type's log noise, its log rates following. Rejected steps become 0."""
    counts, log_rate, rate, mean, precision, site_precision, site_linear, scratch = latent
    size, n_types = len(counts), len(steps)
    n_samples = size // n_types
    new_precision, new, new_rate, gain = scratch[0], scratch[1], scratch[2], scratch[3]
    for j in range(n_types):
        factor = math.exp(-2 * steps[j])
        for i in range(n_samples):
            k = np.uint64(j * n_samples + i)
            new_precision[k] = precision[k] * factor
    for i in range(size):
        old_total, over_new_total = precision[i] + site_precision[i], 1 / (new_precision[i] + site_precision[i])
        offset = log_rate[i] - (precision[i] * mean[i] + site_linear[i]) / old_total
        stretch = math.sqrt(old_total * over_new_total)
        new[i], gain[i] = (new_precision[i] * mean[i] + site_linear[i]) * over_new_total + offset * stretch, stretch
    for i in range(size):
        new_rate[i], gain[i] = exp(new[i]), log(gain[i])
    for i in range(size):
        before, after = log_rate[i] - mean[i], new[i] - mean[i]
        squares = new_precision[i] * after * after - precision[i] * before * before
        gain[i] += counts[i] * (new[i] - log_rate[i]) - new_rate[i] + rate[i] - 0.5 * squares
    for j in range(n_types):
        total = log_prior_ratio[j] - n_samples * steps[j]
        for i in range(n_samples):
            total += gain[np.uint64(j * n_samples + i)]
        if rng.random() < math.exp(total):
            for i in range(n_samples):
                k = np.uint64(j * n_samples + i)
                log_rate[k], rate[k], precision[k] = new[k], new_rate[k], new_precision[k]
        else:
            steps[j] = 0.0
