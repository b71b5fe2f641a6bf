"""The sampler of stage 2. `density.py` has its target, and `state.py` the names."""

import math

import numpy as np
from numpy.random import Generator

from ....._compute.jit import inlined, kernel, leaf
from ....._compute.least_squares import Regression, draw_regression
from ....._compute.vecmath import exp, log
from ..estimates import Evidence
from .blocks import Blocks
from .priors import Grid
from .state import Masses, Pattern, State, Work

STAY, BREADTH, SHARE, KIND, SIZE, NOISE, SHIFT, BLOCK, BLOCK_AND_KIND = range(9)


@leaf
def log_target(
    evidence: Evidence, grid: Grid, pull: np.ndarray, pattern: Pattern, state: State, masses: Masses
) -> float:
    """The terms of the log density that the Metropolis steps change, with each type's effect summed out."""
    breadth, share, size = grid.breadths[pattern.breadth], grid.shares[pattern.share], math.exp(pattern.log_size)
    noise, narrow, wide = (
        math.exp(pattern.log_noise),
        (grid.size_variation * size) ** 2,
        (grid.wide_multiple * size) ** 2,
    )
    total = grid.log_prior[pattern.breadth, pattern.share, min(pattern.block, 1)]
    total -= 0.5 * ((pattern.log_size - math.log(grid.size)) / grid.size_spread) ** 2
    total -= 0.5 * (pattern.log_noise / evidence.common_spread + evidence.common_spread / 2) ** 2
    score_variance = pattern.score_variance + breadth
    total -= 0.5 * len(state.scores) * math.log(score_variance)
    for k in range(len(state.scores)):
        total -= 0.5 * state.scores[k] ** 2 / score_variance
    for j in range(len(pull)):
        x, variance = state.residual[j], noise * state.variance[j] + breadth * evidence.own_variance[j]
        free, rise = 1 - abs(pull[j]), pull[j] if pull[j] > 0 else 0.0
        either = free * share * (1 - grid.wide_share) / 2
        none, typical, any_size = (
            1 / math.sqrt(variance),
            1 / math.sqrt(variance + narrow),
            1 / math.sqrt(variance + wide),
        )
        absent = free * (1 - share) * none * exp(-0.5 * (x * none) ** 2)
        up = absent + (either + rise) * typical * exp(-0.5 * ((x - size) * typical) ** 2)
        down = up + (either + rise - pull[j]) * typical * exp(-0.5 * ((x + size) * typical) ** 2)
        every = down + free * share * grid.wide_share * any_size * exp(-0.5 * (x * any_size) ** 2)
        masses.absent[j], masses.up[j], masses.down[j], masses.wide[j] = absent, up, down, every
    for j in range(len(pull)):
        total += log(masses.wide[j] + 1e-305)
    return total


@leaf
def _step_on_grid(rng: Generator, position: int, size: int) -> int:
    """A neighbour, or any position: a symmetric proposal."""
    place = rng.random()
    return int(rng.random() * size) if place < 0.4 else (position + (1 if place < 0.7 else size - 1)) % size


@leaf
def propose(
    rng: Generator,
    evidence: Evidence,
    grid: Grid,
    blocks: Blocks,
    pattern: Pattern,
    state: State,
    work: Work,
    move: int,
) -> tuple[Pattern, float]:
    """A new pattern, and the log of its Hastings factor. `work` gets the scores and residuals that go with it."""
    breadth, share, block, log_size, log_noise, score_variance = pattern
    n_types, n_breadths, n_shares = len(state.residual), len(grid.breadths), len(grid.shares)
    hastings, shift, shifted = 0.0, 0.0, evidence.lineages[0]
    if move == BREADTH:
        breadth = _step_on_grid(rng, breadth, n_breadths)
    if move == SHARE:
        share = _step_on_grid(rng, share, n_shares)
    if move == KIND or move == BLOCK_AND_KIND:  # noqa: SIM109 (a tuple compiles slowly)
        # Each is 0 half of the time, and else anything.
        breadth = int(rng.random() * (n_breadths - 1)) + 1 if rng.random() < 0.5 else 0
        share = int(rng.random() * (n_shares - 1)) + 1 if rng.random() < 0.5 else 0
        hastings += (min(breadth, 1) - min(pattern.breadth, 1)) * math.log(n_breadths - 1.0)
        hastings += (min(share, 1) - min(pattern.share, 1)) * math.log(n_shares - 1.0)
    if move == SIZE:
        log_size += 2.4 * grid.size_spread * rng.random() * rng.standard_normal()
    if move == NOISE:
        log_noise += 2.4 * rng.standard_normal() / math.sqrt(n_types / 2 + 1 / evidence.common_spread**2)
    if move == SHIFT and evidence.n_shifts:  # to where another type would be the unchanged one
        one, other = int(rng.random() * n_types), int(rng.random() * n_types)
        shifted = evidence.lineages[one]
        shift = state.residual[one] - state.residual[other] if evidence.lineages[other] == shifted else 0.0
    if move >= BLOCK:
        place, block = rng.random(), 0
        while block < len(blocks.cumulative) - 1 and blocks.cumulative[block] < place:
            block += 1
        hastings += blocks.log_weight[block] - blocks.log_weight[pattern.block]
    # The factors give up what a new block explains, and take over what the old one did.
    size = math.exp(pattern.log_size)
    for k in range(len(state.scores)):
        work.scores[k] = state.scores[k] + size * (blocks.scores[pattern.block, k] - blocks.scores[block, k])
    for j in range(n_types):
        traded = size * (blocks.imitation[block, j] - blocks.imitation[pattern.block, j])
        work.residual[j] = state.residual[j] + traded + (shift if evidence.lineages[j] == shifted else 0.0)
    return Pattern(breadth, share, block, log_size, log_noise, score_variance), hastings


@inlined
def move_pattern(
    rng: Generator,
    evidence: Evidence,
    grid: Grid,
    blocks: Blocks,
    pattern: Pattern,
    state: State,
    work: Work,
    masses: Masses,
    moves: np.ndarray,
) -> Pattern:
    """A Metropolis step for each of `moves`. The first and last must `STAY`, so that `masses` ends up current."""
    current, trial = -np.inf, State(work.scores, work.residual, state.variance)
    for step in range(len(moves)):
        proposal, hastings = propose(rng, evidence, grid, blocks, pattern, state, work, moves[step])
        proposed = log_target(evidence, grid, blocks.pull[proposal.block], proposal, trial, masses)
        if rng.random() < math.exp(proposed - current + hastings):
            current, pattern = proposed, proposal
            for k in range(len(state.scores)):
                state.scores[k] = work.scores[k]
            for j in range(len(state.residual)):
                state.residual[j] = work.residual[j]
    return pattern


@inlined
def move_effects(
    rng: Generator,
    evidence: Evidence,
    grid: Grid,
    pattern: Pattern,
    state: State,
    work: Work,
    masses: Masses,
    room: Regression,
    effects: np.ndarray,
) -> Pattern:
    """Draw each type's kind of effect; then the scores and shifts; then split the rest into effects and errors."""
    (n_factors, n_types), breadth = evidence.loadings.shape, grid.breadths[pattern.breadth]
    size, noise = math.exp(pattern.log_size), math.exp(pattern.log_noise)
    for j in range(n_types):
        place, mean, sd = rng.random() * masses.wide[j], 0.0, 0.0
        if place > masses.down[j]:
            sd = grid.wide_multiple * size
        elif place > masses.absent[j]:
            mean, sd = -size if place > masses.up[j] else size, grid.size_variation * size
        work.present[j], room.y[j] = sd > 0 or breadth > 0, evidence.estimate[j] - mean
        room.weight[j] = 1 / (noise * state.variance[j] + breadth * evidence.own_variance[j] + sd * sd)
    for k in range(n_factors):
        room.prior_precision[k] = 1 / (pattern.score_variance + breadth)
    draw_regression(rng, room, evidence.loadings, evidence.lineages, work.ones, evidence.n_shifts, 0.0)

    squares, real = evidence.score_degrees, breadth / (breadth + pattern.score_variance)
    for j in range(n_types):
        shift = room.offsets[evidence.lineages[j]] if evidence.n_shifts else 0.0
        state.residual[j], work.residual[j] = evidence.estimate[j] - shift, 0.0
    for k in range(n_factors):
        score = room.draw[k]
        broad = real * score + math.sqrt(real * pattern.score_variance) * rng.standard_normal()
        state.scores[k], squares = score, squares + (score - broad) ** 2
        for j in range(n_types):
            state.residual[j] -= evidence.loadings[k, j] * score
            work.residual[j] += evidence.loadings[k, j] * broad
    for j in range(n_types):
        variance, degrees = noise * state.variance[j], evidence.degrees[j]
        share = variance * room.weight[j]
        error = share * (room.y[j] - evidence.estimate[j] + state.residual[j])
        error += math.sqrt(max(variance * (1 - share), 0.0)) * rng.standard_normal()
        effects[j] = work.residual[j] + state.residual[j] - error if work.present[j] else 0.0
        squared = (degrees - 2) * evidence.own_variance[j] + error * error / noise
        state.variance[j] = squared / (2 * rng.standard_gamma((degrees + 1) / 2))
    score_variance = squares / (2 * rng.standard_gamma((evidence.score_degrees + n_factors) / 2))
    return Pattern(pattern.breadth, pattern.share, pattern.block, pattern.log_size, pattern.log_noise, score_variance)


@kernel
def advance(
    rng: Generator,
    evidence: Evidence,
    grid: Grid,
    blocks: Blocks,
    pattern: Pattern,
    state: State,
    work: Work,
    masses: Masses,
    room: Regression,
    moves: np.ndarray,
    thin: int,
    effects: np.ndarray,
) -> Pattern:
    """Fill `effects`, draws × types, `thin` sweeps apart."""
    for sweep in range(len(effects) * thin):
        pattern = move_pattern(rng, evidence, grid, blocks, pattern, state, work, masses, moves)
        pattern = move_effects(rng, evidence, grid, pattern, state, work, masses, room, effects[sweep // thin])
    return pattern
