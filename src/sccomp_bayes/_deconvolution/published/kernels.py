"""The costly half of the paper's Gibbs sampler: which profile each read came from."""

import math

import numpy as np

from ..._compute.jit import elementwise, kernel, subroutine
from ..._compute.vecmath import exp, log

_REJECTION_FROM = 10.0  # the least mean at which Hörmann's bounds hold
u64 = np.uint64


@kernel
def allocate_reads(
    profiles: np.ndarray, counts: np.ndarray, weights: np.ndarray, order: np.ndarray, seed: int, reads: np.ndarray
) -> None:
    """Draw each gene's multinomial over the profiles in `order`, as a chain of binomials; sum them into `reads`.

    With the heaviest profiles first, few genes have reads left for the many that have next to no weight.
    """
    n_genes = len(counts)
    chances, rest = np.empty((len(order), n_genes)), np.zeros(n_genes)
    for k in range(len(order) - 1, -1, -1):
        weight, profile, chance = weights[order[k]], profiles[order[k]], chances[k]
        for g in range(n_genes):
            rest[g] += weight * profile[g]
            chance[g] = weight * profile[g] / rest[g] if rest[g] > 0 else 0.0

    genes, left, n_left = np.empty(n_genes, np.int64), np.empty(n_genes), 0
    for g in range(n_genes):
        genes[n_left], left[n_left] = g, counts[g]
        n_left += counts[g] > 0
    state, chosen, drawn = u64(seed), np.empty(n_genes), np.empty(n_genes)
    for k in range(len(order)):
        for i in range(n_left):
            chosen[i] = chances[k, genes[i]]
        state = _binomials(left[:n_left], chosen, state, drawn)
        total, n_kept = 0.0, 0
        for i in range(n_left):
            total += drawn[i]
            remaining = left[i] - drawn[i]
            genes[n_kept], left[n_kept] = genes[i], remaining
            n_kept += remaining > 0
        reads[order[k]], n_left = total, n_kept


@elementwise
def _uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """SplitMix64: the next state, and a number inside (0, 1). A call to NumPy's generator costs several times more."""
    state += u64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return state, (np.int64((bits ^ (bits >> u64(31))) >> u64(12)) + 0.5) * 2.0**-52


@subroutine
def _binomials(trials: np.ndarray, chances: np.ndarray, state: np.uint64, out: np.ndarray) -> np.uint64:
    """Exact binomial draws: by inversion for small means, else by Hörmann's transformed rejection (BTRS, 1993)."""
    setup = np.empty((3, len(trials)))
    none, spreads, odds = setup[0], setup[1], setup[2]
    for i in range(len(trials)):
        p = min(chances[i], 1 - chances[i])
        none[i], spreads[i], odds[i] = exp(trials[i] * log(1 - p)), np.sqrt(trials[i] * p * (1 - p)), p / (1 - p)
    for i in range(len(trials)):
        n, p, k = trials[i], min(chances[i], 1 - chances[i]), 0.0
        if n * p < _REJECTION_FROM:
            state, u = _uniform(state)
            mass = none[i]
            while u > mass and k < n and mass > 0:
                u -= mass
                mass *= odds[i] * ((n - k) / (k + 1))
                k += 1
        else:
            b = 1.15 + 2.53 * spreads[i]
            a = -0.0873 + 0.0248 * b + 0.01 * p
            while True:
                state, u = _uniform(state)
                state, v = _uniform(state)
                edge = 0.5 - abs(u - 0.5)
                k = np.floor((2 * a / edge + b) * (u - 0.5) + n * p + 0.5)
                if edge >= 0.07 and v * b <= 0.92 * b - 4.2:
                    break
                height = v * (2.83 + 5.1 / b) * spreads[i] / (a / (edge * edge) + b)
                if 0 <= k <= n and log(height) <= _log_mass_ratio(n, odds[i], k, np.floor((n + 1) * p)):
                    break
        out[i] = n - k if chances[i] > 0.5 else k
    return state


@elementwise
def _log_mass_ratio(n: float, odds: float, k: float, mode: float) -> float:
    """`log(P(k) / P(mode))` of a binomial."""
    at_mode = _log_factorial(mode) + _log_factorial(n - mode)
    return at_mode - _log_factorial(k) - _log_factorial(n - k) + (k - mode) * log(odds)


_SMALL_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(32)])


@elementwise
def _log_factorial(k: float) -> float:
    if k < 32:
        return _SMALL_LOG_FACTORIALS[int(k)]
    inverse = 1 / k
    return (k + 0.5) * log(k) - k + 0.9189385332046727 + inverse * (1 / 12 - inverse * inverse * (1 / 360))
