"""The costly half of the paper's Gibbs sampler: which profile each read came from."""

import numpy as np

from ..._compute.jit import elementwise, kernel, subroutine
from ..._compute.vecmath import exp, log

_REJECTION_FROM = 10.0  # the least mean at which Hörmann's bounds hold
u64 = np.uint64
_STRIDE = u64(0x9E3779B97F4A7C15)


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
def _bits(state: np.uint64, number: int) -> np.uint64:
    """That `number` of the SplitMix64 stream after `state`. With no state to carry, a loop of draws vectorises."""
    bits = state + u64(number + 1) * _STRIDE
    bits = (bits ^ (bits >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return bits ^ (bits >> u64(31))


@elementwise
def _centred(bits: np.uint64) -> float:
    """A number inside (-1/2, 1/2), from the low 32 bits."""
    return (np.float64(np.int32(bits)) + 0.5) * 2.0**-32


@subroutine
def _binomials(trials: np.ndarray, chances: np.ndarray, state: np.uint64, out: np.ndarray) -> np.uint64:
    """Exact binomial draws. The small and the large means are gathered apart, so that neither loop branches."""
    size, n_small, n_large = len(trials), 0, 0
    small, large = np.empty(size + 1, np.uint32), np.empty(size + 1, np.uint32)
    small_n, small_p, large_n, large_p = np.empty(size + 1), np.empty(size + 1), np.empty(size + 1), np.empty(size + 1)
    for i in range(size):
        n, p = trials[i], min(chances[i], 1 - chances[i])
        small[n_small], small_n[n_small], small_p[n_small] = i, n, p
        large[n_large], large_n[n_large], large_p[n_large] = i, n, p
        n_small += n * p < _REJECTION_FROM
        n_large += n * p >= _REJECTION_FROM
    state = _by_inversion(small[:n_small], small_n, small_p, state, out)
    state = _by_rejection(large[:n_large], large_n, large_p, state, out)
    for i in range(size):
        out[i] = trials[i] - out[i] if chances[i] > 0.5 else out[i]
    return state


@subroutine
def _by_inversion(places: np.ndarray, n: np.ndarray, p: np.ndarray, state: np.uint64, out: np.ndarray) -> np.uint64:
    """All draws step up together, each until its uniform is used up. `places`, `n` and `p` are overwritten."""
    size, k = len(places), 0.0
    rest, mass = np.empty(size), np.empty(size)
    for i in range(size):
        bits = _bits(state, i)
        rest[i] = _centred(bits >> u64(32)) + 0.5 + _centred(bits) * 2.0**-32
        mass[i] = exp(n[i] * log(1 - p[i]))
        p[i] = p[i] / (1 - p[i])
    state += u64(size) * _STRIDE
    while size:
        kept, step = u64(0), 1 / (k + 1)
        for i in range(size):
            place, left, trials, odds = places[i], rest[i] - mass[i], n[i], p[i]
            following = mass[i] * odds * (trials - k) * step
            out[place] = k
            places[kept], rest[kept], mass[kept], n[kept], p[kept] = place, left, following, trials, odds
            kept += u64((left > 0) & (following > 1e-18))
        size, k = int(kept), k + 1
    return state


@subroutine
def _by_rejection(places: np.ndarray, n: np.ndarray, p: np.ndarray, state: np.uint64, out: np.ndarray) -> np.uint64:
    """Hörmann's transformed rejection (BTRS, 1993), in rounds. `places`, `n` and `p` are overwritten."""
    size = len(places)
    draws, heights = np.empty(size), np.empty(size)
    while size:
        for i in range(size):
            bits, spread = _bits(state, i), np.sqrt(n[i] * p[i] * (1 - p[i]))
            u, v, b = _centred(bits), _centred(bits >> u64(32)) + 0.5, 1.15 + 2.53 * spread
            a, edge = -0.0873 + 0.0248 * b + 0.01 * p[i], 0.5 - abs(u)
            draws[i] = np.floor((2 * a / edge + b) * u + n[i] * p[i] + 0.5)
            height = v * (2.83 * b + 5.1) * spread * edge * edge / (b * (a + b * edge * edge))
            heights[i] = -1.0 if (edge >= 0.07) & (v * b <= 0.92 * b - 4.2) else height  # most lie in a box under it
        state += u64(size) * _STRIDE
        kept = u64(0)
        for i in range(size):
            place, trials, chance, draw, height = places[i], n[i], p[i], draws[i], heights[i]
            out[place] = draw
            places[kept], n[kept], p[kept], draws[kept], heights[kept] = place, trials, chance, draw, height
            kept += u64(height >= 0)
        size = int(kept)
        for i in range(size):
            inside = min(max(draws[i], 0.0), n[i])
            margin = _log_mass_over(heights[i], n[i], p[i], inside)
            heights[i] = margin if inside == draws[i] else -1.0
        kept = u64(0)
        for i in range(size):
            place, trials, chance = places[i], n[i], p[i]
            places[kept], n[kept], p[kept] = place, trials, chance
            kept += u64(heights[i] < 0)
        size = int(kept)
    return state


@elementwise
def _log_mass_over(height: float, n: float, p: float, k: float) -> float:
    """`log(P(k) / P(mode) / height)` of a binomial, by Stirling's series at three above each factorial's argument."""
    mode = np.floor((n + 1) * p)
    a, b, c, d = mode + 3, n - mode + 3, k + 3, n - k + 3
    logs = (a + 0.5) * log(a / c) + (b + 0.5) * log(b / d) + (k - mode) * log(d * p / (c * (1 - p)))
    series = _stirling(a) + _stirling(b) - _stirling(c) - _stirling(d)
    return logs + series + log(_falling(c) * _falling(d) / (_falling(a) * _falling(b) * height))


@elementwise
def _falling(k: float) -> float:
    return k * (k - 1) * (k - 2)


@elementwise
def _stirling(k: float) -> float:
    inverse = 1 / k
    squared = inverse * inverse
    return inverse * (1 / 12 - squared * (1 / 360 - squared * (1 / 1260 - squared * (1 / 1680))))
