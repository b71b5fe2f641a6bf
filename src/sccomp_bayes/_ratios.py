"""Counts on the scale on which samples can be compared."""

import numpy as np


def centred_log_ratios(counts: np.ndarray) -> np.ndarray:
    """Samples × cell types: log shares, less each sample's mean."""
    totals = counts.sum(axis=1, keepdims=True)
    # One pseudo-count for all depths, so that an absent type does not make samples of like depth look alike.
    logs = np.log(counts / totals + 0.5 / np.median(totals))
    return logs - logs.mean(axis=1, keepdims=True)
