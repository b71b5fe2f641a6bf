"""A chain of stage 2."""

import numpy as np

from ....._compute.least_squares import Regression
from ....mcmc.runner import Draws
from ..estimates import Evidence
from . import moves
from .blocks import Blocks
from .priors import Grid
from .state import Masses, Pattern, State, Work

_SWEEP = (
    moves.KIND,
    moves.BREADTH,
    moves.SHARE,
    moves.SIZE,
    moves.NOISE,
    moves.SHIFT,
    moves.BLOCK_AND_KIND,
    moves.BLOCK,
)


class SelectionChain:
    """The state of one chain, and what the runner asks of it."""

    def __init__(self, evidence: Evidence, grid: Grid, blocks: Blocks, rng: np.random.Generator) -> None:
        self.evidence, self.grid, self.blocks, self.rng = evidence, grid, blocks, rng
        self.moves = np.array([moves.STAY, *_SWEEP, moves.STAY])
        # Chains start apart, so that R-hat can see separate modes.
        breadth = int(rng.integers(2) * rng.integers(len(grid.breadths)))
        self.pattern = Pattern(breadth, len(grid.shares) // 2, 0, float(np.log(grid.size)), 0.0, 1.0)
        self.state = State(np.zeros(len(evidence.loadings)), evidence.estimate.copy(), evidence.own_variance.copy())

    def warm_up(self, n_sweeps: int) -> None:
        """Run sweeps that are not kept."""
        self.sample(1, n_sweeps)

    def sample(self, n_draws: int, thin: int) -> Draws:
        """The `effects`, each lineage's up to a shift."""
        evidence, (n_factors, n_types) = self.evidence, self.evidence.loadings.shape
        work = Work(np.zeros(n_factors), np.zeros(n_types), np.zeros(n_types, bool), np.ones(n_types))
        room, effects = (
            Regression.with_room(n_types, n_factors, evidence.n_shifts),
            np.empty((n_draws, n_types), np.float32),
        )
        given = evidence, self.grid, self.blocks, self.pattern, self.state
        self.pattern = moves.advance(
            self.rng, *given, work, Masses(*np.zeros((4, n_types))), room, self.moves, thin, effects
        )
        return {"effects": effects}
