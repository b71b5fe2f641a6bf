"""The sampler of stage 2. `density.py` has its target, and `state.py` the names."""

import math

import numpy as np
from numpy.random import Generator

from ....._compute.gamma import standard_gamma
from ....._compute.jit import elementwise, inlined, leaf, lean_kernel
from ....._compute.least_squares import Regression, draw_regression
from ....._compute.vecmath import exp, log
from ..estimates import Evidence
from .blocks import Blocks
from .priors import Grid
from .state import Masses, Pattern, Record, State, Tuning, Work

STAY, BREADTH, SHARE, KIND, SIZE, NOISE, SHIFT, BLOCK, BLOCK_AND_KIND = range(9)
ABSENT, UP, DOWN, WIDE = range(4)
_FLAT = 1e4  # the variance of a shift, where it cannot be infinite


@elementwise
def _masses(x: float, variance: float, pull: float, share: float, size: float, grid: Grid) -> tuple[float, ...]:
    """Running sums over the kinds of effect: the chance of each, times the density that it gives the residual `x`."""
    free, rise = 1 - abs(pull), pull if pull > 0 else 0.0
    either = free * share * (1 - grid.wide_share) / 2
    none, typical = 1 / math.sqrt(variance), 1 / math.sqrt(variance + (grid.size_variation * size) ** 2.0)
    any_size = 1 / math.sqrt(variance + (grid.wide_multiple * size) ** 2.0)
    absent = free * (1 - share) * none * exp(-0.5 * (x * none) ** 2.0)
    up = absent + (either + rise) * typical * exp(-0.5 * ((x - size) * typical) ** 2.0)
    down = up + (either + rise - pull) * typical * exp(-0.5 * ((x + size) * typical) ** 2.0)
    return absent, up, down, down + free * share * grid.wide_share * any_size * exp(-0.5 * (x * any_size) ** 2.0)


@elementwise
def _effect_of(kind: int, size: float, grid: Grid) -> tuple[float, float]:
    """Its mean and variance."""
    sd = 0.0 if kind == ABSENT else grid.wide_multiple if kind == WIDE else grid.size_variation
    return size * ((kind == UP) - (kind == DOWN)), (sd * size) ** 2.0


@elementwise
def _log_prior(grid: Grid, pattern: Pattern, n_blocks: int) -> float:
    """Of its breadth, share, block and size."""
    usual = (1 - grid.small_chance) * math.exp(
        -0.5 * ((pattern.log_size - math.log(grid.size)) / grid.size_spread) ** 2.0
    )
    small = grid.small_chance * math.exp(
        -0.5 * ((pattern.log_size - math.log(grid.small_size)) / grid.size_spread) ** 2.0
    )
    of_size = math.log(usual + small + 1e-300)
    return (
        of_size
        + grid.log_prior[pattern.breadth, pattern.share, int(pattern.block > 0)]
        - math.log(n_blocks - 1.0) * (pattern.block > 0)
    )


@leaf
def log_target(evidence: Evidence, grid: Grid, blocks: Blocks, pattern: Pattern, state: State, masses: Masses) -> float:
    """The terms of the log density that the Metropolis steps change, with each type's effect summed out."""
    breadth, share, pull = grid.breadths[pattern.breadth], grid.shares[pattern.share], blocks.pull[pattern.block]
    size, noise, score_variance = (
        math.exp(pattern.log_size),
        math.exp(pattern.log_noise),
        1 + breadth,
    )
    total = _log_prior(grid, pattern, len(blocks.pull)) - 0.5 * len(state.scores) * math.log(score_variance)
    total -= 0.5 * (pattern.log_noise / evidence.common_spread + evidence.common_spread / 2) ** 2.0
    for k in range(len(state.scores)):
        total -= 0.5 * state.scores[k] ** 2.0 / score_variance
    for j in range(len(pull)):
        variance = noise * state.variance[j] + breadth * evidence.own_variance[j]
        masses.absent[j], masses.up[j], masses.down[j], masses.wide[j] = _masses(
            state.residual[j], variance, pull[j], share, size, grid
        )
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
    breadth, share, block, log_size, log_noise = pattern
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
        hastings += ((breadth > 0) - (pattern.breadth > 0)) * math.log(n_breadths - 1.0)
        hastings += ((share > 0) - (pattern.share > 0)) * math.log(n_shares - 1.0)
    if move == SIZE:
        log_size += 4 * grid.size_spread * rng.random() * rng.standard_normal()
    if move == NOISE:
        log_noise += 2.4 * rng.standard_normal() / math.sqrt(n_types / 2 + 1 / evidence.common_spread**2.0)
    if move == SHIFT and evidence.n_shifts:  # to where another type would be the unchanged one
        one, other = int(rng.random() * n_types), int(rng.random() * n_types)
        shifted = evidence.lineages[one]
        shift = state.residual[one] - state.residual[other] if evidence.lineages[other] == shifted else 0.0
    if move >= BLOCK:
        place, block = rng.random(), 0
        while block < len(blocks.cumulative) - 1 and blocks.cumulative[block] < place:
            block += 1
        hastings += blocks.log_chance[pattern.block] - blocks.log_chance[block]
    # The factors give up what a new block explains, and take over what the old one did.
    size = math.exp(pattern.log_size)
    for k in range(len(state.scores)):
        work.scores[k] = state.scores[k] + size * (blocks.scores[pattern.block, k] - blocks.scores[block, k])
    for j in range(n_types):
        traded = size * (blocks.imitation[block, j] - blocks.imitation[pattern.block, j])
        work.residual[j] = state.residual[j] + traded + (shift if evidence.lineages[j] == shifted else 0.0)
    return Pattern(breadth, share, block, log_size, log_noise), hastings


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
        proposed = log_target(evidence, grid, blocks, proposal, trial, masses)
        if rng.random() < math.exp(proposed - current + hastings):
            current, pattern = proposed, proposal
            for k in range(len(state.scores)):
                state.scores[k] = work.scores[k]
            for j in range(len(state.residual)):
                state.residual[j] = work.residual[j]
    return pattern


@leaf
def _weigh_in_turn(
    rng: Generator,
    evidence: Evidence,
    grid: Grid,
    blocks: Blocks,
    pattern: Pattern,
    state: State,
    work: Work,
    n_free: int,
    draw: bool,
) -> float:
    """Meet the types from the last of `work.order` to the first, learning the scores and shifts on the way.

    The first `n_free` have their `new_kinds` drawn (or, without `draw`, are taken to have) given the types before them.
    Returns the log of the density over that proposal's.
    """
    breadth, share, pull = grid.breadths[pattern.breadth], grid.shares[pattern.share], blocks.pull[pattern.block]
    size, noise, n_scores = math.exp(pattern.log_size), math.exp(pattern.log_noise), len(work.mean)
    total, mean, covariance, gain = _log_prior(grid, pattern, len(blocks.pull)), work.mean, work.covariance, work.gain
    for a in range(n_scores):
        for b in range(n_scores):
            covariance[a, b] = 0.0
        mean[a], covariance[a, a] = 0.0, 1 + breadth if a < len(state.scores) else _FLAT
    for place in range(len(pull) - 1, -1, -1):
        j = work.order[place]
        x, variance = evidence.estimate[j], noise * state.variance[j] + breadth * evidence.own_variance[j]
        for a in range(n_scores):
            entry = 0.0
            for b in range(n_scores):
                entry += covariance[a, b] * blocks.basis[j, b]
            gain[a], x, variance = entry, x - mean[a] * blocks.basis[j, a], variance + entry * blocks.basis[j, a]
        absent, up, down, every = _masses(x, variance, pull[j], share, size, grid)
        kind = work.kinds[j]
        if draw and place < n_free:
            chosen = rng.random() * every
            kind = (chosen > absent) + (chosen > up) + (chosen > down)
        own = absent if kind == ABSENT else up - absent if kind == UP else down - up if kind == DOWN else every - down
        work.new_kinds[j], total = kind, total + math.log(every if place < n_free else own)
        effect, spread = _effect_of(kind, size, grid)
        for a in range(n_scores):
            factor = gain[a] / (variance + spread)
            mean[a] += factor * (x - effect)
            for b in range(n_scores):
                covariance[a, b] -= factor * gain[b]
    return total


@inlined
def move_kinds(
    rng: Generator,
    evidence: Evidence,
    grid: Grid,
    blocks: Blocks,
    tuning: Tuning,
    pattern: Pattern,
    state: State,
    work: Work,
    masses: Masses,
) -> Pattern:
    """Draw each type's kind of effect. Then regroup: propose kinds for related types, the scores integrated out.

    In a large study a factor and the types that it describes hold each other in place, and only this frees them.
    """
    n_types, favourites = len(work.kinds), tuning.favourites
    for j in range(n_types):
        chosen = rng.random() * masses.wide[j]
        work.kinds[j] = (chosen > masses.absent[j]) + (chosen > masses.up[j]) + (chosen > masses.down[j])
    for _ in range(tuning.n_regroupings):
        seed, n_free = (
            tuning.slow_seeds[int(rng.random() * len(tuning.slow_seeds))],
            int((n_types + 1.0) ** rng.random()),
        )
        breadth, share, block, log_size, log_noise = pattern
        jump, to = rng.random() < 0.6, int(rng.random() * len(favourites))
        for at in range(len(favourites) if jump else 0):
            if (
                favourites[at, 0] == pattern.breadth
                and favourites[at, 1] == pattern.share
                and favourites[at, 2] == pattern.block
            ):
                breadth, share, block, n_free = favourites[to, 0], favourites[to, 1], favourites[to, 2], n_types
                log_size += tuning.favourite_sizes[to] - tuning.favourite_sizes[at]
        for position in range(n_types):  # the free ones in random order
            other = int(rng.random() * (position + 1)) if position < n_free else position
            work.order[position] = work.order[other]
            work.order[other] = blocks.neighbours[seed, position]
        proposal, gain = Pattern(breadth, share, block, log_size, log_noise), 0.0
        for leg in range(2):
            weight = _weigh_in_turn(
                rng, evidence, grid, blocks, proposal if leg else pattern, state, work, n_free, leg > 0
            )
            gain = weight - gain
        if rng.random() < math.exp(gain):
            pattern = proposal
            for j in range(n_types):
                work.kinds[j] = work.new_kinds[j]
    return pattern


@inlined
def move_effects(
    rng: Generator,
    evidence: Evidence,
    grid: Grid,
    pattern: Pattern,
    state: State,
    work: Work,
    room: Regression,
    effects: np.ndarray,
) -> None:
    """Given the kinds, draw the scores and shifts. Then split what is left of each estimate into effect and error."""
    (n_factors, n_types), breadth = evidence.loadings.shape, grid.breadths[pattern.breadth]
    size, noise = math.exp(pattern.log_size), math.exp(pattern.log_noise)
    for j in range(n_types):
        mean, spread = _effect_of(work.kinds[j], size, grid)
        room.y[j] = evidence.estimate[j] - mean
        room.weight[j] = 1 / (noise * state.variance[j] + breadth * evidence.own_variance[j] + spread)
    for k in range(n_factors):
        room.prior_precision[k] = 1 / (1 + breadth)
    draw_regression(rng, room, evidence.loadings, evidence.lineages, work.ones, evidence.n_shifts, 0.0)

    real = breadth / (1 + breadth)
    for j in range(n_types):
        shift = room.offsets[evidence.lineages[j]] if evidence.n_shifts else 0.0
        state.residual[j], work.residual[j] = evidence.estimate[j] - shift, 0.0
    for k in range(n_factors):
        score = room.draw[k]
        broad = real * score + math.sqrt(real) * rng.standard_normal()
        state.scores[k] = score
        for j in range(n_types):
            state.residual[j] -= evidence.loadings[k, j] * score
            work.residual[j] += evidence.loadings[k, j] * broad
    for j in range(n_types):
        variance, degrees = noise * state.variance[j], evidence.degrees[j]
        share = variance * room.weight[j]
        error = share * (room.y[j] - evidence.estimate[j] + state.residual[j])
        error += math.sqrt(0.0 if share > 1 else variance * (1 - share)) * rng.standard_normal()
        effects[j] = work.residual[j] + state.residual[j] - error if work.kinds[j] or breadth else 0.0
        squared = (degrees - 2) * evidence.own_variance[j] + error * error / noise
        state.variance[j] = squared / (2 * standard_gamma(rng, (degrees + 1) / 2))


@lean_kernel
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
    tuning: Tuning,
    thin: int,
    record: Record,
) -> Pattern:
    """Fill `record` with draws that are `thin` sweeps apart."""
    for sweep in range(len(record.effects) * thin):
        draw = sweep // thin
        pattern = move_pattern(rng, evidence, grid, blocks, pattern, state, work, masses, tuning.moves)
        pattern = move_kinds(rng, evidence, grid, blocks, tuning, pattern, state, work, masses)
        move_effects(rng, evidence, grid, pattern, state, work, room, record.effects[draw])
        record.patterns[draw, 0], record.patterns[draw, 1], record.patterns[draw, 2] = pattern[:3]
        record.log_size[draw] = pattern.log_size
    return pattern
