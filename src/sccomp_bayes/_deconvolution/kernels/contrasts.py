"""How well each gene tells the cell types apart, given how far each reference is trusted."""

import numpy as np

from ..._compute.jit import kernel
from ..._compute.vecmath import log32

LOG_OFFSET = 0.2  # added before logs are taken; the average gene is 1
_LEAST_VARIANCE = 0.1  # of a gene's log between references that happen to agree
_POOLING = 2.0  # degrees of freedom with which a type borrows the variance of all types
_BINS, _BINS_A_LOG = 1024, 32.0
f32 = np.float32


@kernel
def type_moments(
    profiles: np.ndarray, logs: np.ndarray, types: np.ndarray, shares: np.ndarray, moments: np.ndarray
) -> None:
    """Add to `moments` (3 × types × genes) the mean, mean log and mean squared log, by each profile's share."""
    for p in range(len(types)):
        share, profile, logged = f32(shares[p]), profiles[p], logs[p]
        mean, first, second = moments[0, types[p]], moments[1, types[p]], moments[2, types[p]]
        if share > 0:
            for g in range(len(profile)):
                mean[g] += share * profile[g]
                first[g] += share * logged[g]
                second[g] += share * logged[g] * logged[g]


@kernel
def gene_scores(
    moments: np.ndarray, replicates: np.ndarray, read: np.ndarray, leader: np.ndarray, scores: np.ndarray
) -> None:
    """For each gene, the type that has most of it, and two scores.

    `scores[0]` is the leader's least lead over another type, in standard deviations between references, squared.
    `scores[1]` is the share of the gene's variance that lies between types, squared.
    `replicates` is each type's effective number of references, and `read` what one of their reads is worth.
    """
    n_types, n_genes = moments.shape[1], moments.shape[2]
    freedom = 0.0
    for t in range(n_types):
        freedom += replicates[t] - 1
    work = np.zeros((6, n_genes), np.float32)
    pooled, highest, leader_variance, centre, between, within = work[0], work[1], work[2], work[3], work[4], work[5]
    variances = np.zeros((n_types, n_genes), np.float32)
    for t in range(n_types):
        first, second, squares, count = moments[1, t], moments[2, t], variances[t], f32(replicates[t])
        for g in range(n_genes):
            squares[g] = count * max(second[g] - first[g] * first[g], f32(0))
            pooled[g] += squares[g] / f32(max(freedom, 1.0))
            centre[g] += first[g] / f32(n_types)
    for t in range(n_types):
        mean, first, variance = moments[0, t], moments[1, t], variances[t]
        divisor, one_read = f32(replicates[t] - 1 + _POOLING), f32(read[t])
        for g in range(n_genes):
            level = mean[g] + f32(LOG_OFFSET)
            counting = one_read * mean[g] / (level * level)
            variance[g] = (variance[g] + f32(_POOLING) * pooled[g]) / divisor + counting + f32(_LEAST_VARIANCE)
            within[g] += variance[g]
            between[g] += (first[g] - centre[g]) * (first[g] - centre[g])
        for g in range(n_genes):
            if t == 0 or first[g] > highest[g]:
                leader[g], highest[g], leader_variance[g] = t, first[g], variance[g]
    lead, separation = scores[0], scores[1]
    for g in range(n_genes):
        share = between[g] / (between[g] + within[g])
        lead[g], separation[g] = f32(1e30), share * share
    for t in range(n_types):
        first, variance = moments[1, t], variances[t]
        for g in range(n_genes):
            gap = highest[g] - first[g]
            squared = f32(2) * gap * gap / (variance[g] + leader_variance[g])
            lead[g] = lead[g] if leader[g] == t else min(lead[g], squared)


@kernel
def add_best(
    scores: np.ndarray, leader: np.ndarray, count: int, each_type: bool, total: float, importance: np.ndarray
) -> None:
    """Add `total` to the importance of each type's chosen genes, in all.

    Chosen are the `count` best of `each_type`, which count alike, or else of all genes, which count by their score.
    Scores within 3% of the cut share the last places, so the order of the genes does not matter.
    """
    n_types, bins = 1, np.empty(len(scores), np.int32)
    for g in range(len(scores)):
        n_types = max(n_types, leader[g] + 1)
        place = (log32(scores[g] + f32(1e-30)) + f32(22)) * f32(_BINS_A_LOG)
        bins[g] = min(max(place, f32(0)), f32(_BINS - 1))
    admitted = np.zeros((n_types if each_type else 1, _BINS))
    for g in range(len(scores)):
        admitted[leader[g] * each_type, bins[g]] += 1
    for row in admitted:
        places = float(count)
        for b in range(_BINS - 1, 0, -1):
            taken = min(places, row[b])
            places, row[b] = places - taken, taken / max(row[b], 1.0)
        row[0] = 0.0
    shares, sums = np.empty(len(scores)), np.zeros(n_types)
    for g in range(len(scores)):
        shares[g] = admitted[leader[g] * each_type, bins[g]] * (1.0 if each_type else scores[g])
        sums[leader[g]] += shares[g]
    for t in range(n_types):
        sums[t] = total / sums[t] if sums[t] > 0 else 0.0
    for g in range(len(scores)):
        importance[g] += shares[g] * sums[leader[g]]
