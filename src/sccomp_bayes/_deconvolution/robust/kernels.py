"""How well each gene tells the cell types apart, given how far each reference is trusted."""

import numpy as np

from ..._compute.jit import kernel

LOG_OFFSET = 0.2  # added before logs are taken; the average gene is 1
f32 = np.float32


@kernel
def add_moments(
    profiles: np.ndarray,
    logs: np.ndarray,
    types: np.ndarray,
    shares: np.ndarray,
    means: np.ndarray,
    mean_logs: np.ndarray,
    mean_squares: np.ndarray,
) -> None:
    """Add each profile, its log and its squared log to its type's row, by its share."""
    for p in range(len(types)):
        share, t = f32(shares[p]), types[p]
        if share > 0:
            for g in range(profiles.shape[1]):
                means[t, g] += share * profiles[p, g]
                mean_logs[t, g] += share * logs[p, g]
                mean_squares[t, g] += share * logs[p, g] * logs[p, g]


@kernel
def least_leads(mean_logs: np.ndarray, variances: np.ndarray, leader: np.ndarray, lead: np.ndarray) -> None:
    """Set each gene's highest type, and its least lead over another type in standard deviations, squared."""
    n_types, n_genes = mean_logs.shape
    for g in range(n_genes):
        top, highest, least = 0, mean_logs[0, g], f32(1e30)
        for t in range(n_types):
            top, highest = (t, mean_logs[t, g]) if mean_logs[t, g] > highest else (top, highest)
        for t in range(n_types):
            gap = highest - mean_logs[t, g]
            squared = f32(2) * gap * gap / (variances[t, g] + variances[top, g])
            least = squared if (t != top) & (squared < least) else least
        leader[g], lead[g] = top, least
