"""How each reference departs from the mean of its cell type."""

import numpy as np

from ..._compute.jit import kernel


@kernel
def add_departures(
    profiles: np.ndarray,
    means: np.ndarray,
    types: np.ndarray,
    shares: np.ndarray,
    influence: np.ndarray,
    shifts: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Set `shifts` to each departure times `influence`, and add its square, by its share, to each gene's variance."""
    departure = np.empty(len(variances), np.float32)
    for p in range(len(types)):
        share, profile, mean = shares[p], profiles[p], means[types[p]]
        if share > 0:
            for g in range(len(departure)):
                departure[g] = profile[g] - mean[g]
                variances[g] += share * (departure[g] * departure[g])
            for t in range(len(influence)):
                row, shift = influence[t], np.float32(0)
                for g in range(len(departure)):
                    shift += row[g] * departure[g]
                shifts[p, t] = shift
