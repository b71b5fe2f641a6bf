"""The posterior of stage 2, written plainly. Nothing runs it but the tests, which hold the moves to it."""

import numpy as np
from scipy.stats import invgamma, norm

from ..estimates import Evidence
from .blocks import Blocks
from .priors import Grid
from .state import Pattern, State


def log_density(evidence: Evidence, grid: Grid, blocks: Blocks, pattern: Pattern, state: State) -> float:
    """Up to a constant, with each type's effect summed out. The shifts, which `state.residual` implies, are flat."""
    breadth, share, size = grid.breadths[pattern.breadth], grid.shares[pattern.share], np.exp(pattern.log_size)
    variance = np.exp(pattern.log_noise) * state.variance + breadth * evidence.own_variance

    def likelihood(mean: float, sd: float) -> np.ndarray:
        return norm.pdf(state.residual, mean, np.sqrt(variance + sd**2))

    up, down = (likelihood(mean, grid.size_variation * size) for mean in [size, -size])
    present = (1 - grid.wide_share) * (up + down) / 2 + grid.wide_share * likelihood(0, grid.wide_multiple * size)
    alone, pull = (1 - share) * likelihood(0, 0) + share * present, blocks.pull[pattern.block]
    degrees, spread = evidence.degrees, evidence.common_spread
    sizes = [1 - grid.small_chance, grid.small_chance]
    parts = [
        np.log((1 - np.abs(pull)) * alone + np.abs(pull) * np.where(pull > 0, up, down)),
        norm.logpdf(state.scores, 0, np.sqrt(1 + breadth)),
        grid.log_prior[pattern.breadth, pattern.share, min(pattern.block, 1)],
        -np.log(len(blocks.pull) - 1) * (pattern.block > 0),
        np.log(norm.pdf(pattern.log_size, np.log([grid.size, grid.small_size]), grid.size_spread) @ sizes),
        norm.logpdf(pattern.log_noise, -(spread**2) / 2, spread),
        invgamma.logpdf(state.variance, degrees / 2, scale=(degrees - 2) / 2 * evidence.own_variance),
    ]
    return float(sum(np.sum(part) for part in parts))
