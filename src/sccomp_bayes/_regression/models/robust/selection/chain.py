"""A chain of stage 2."""

import numpy as np
import pandas as pd

from ....._compute.least_squares import Regression
from ....mcmc.runner import Draws
from ..estimates import Evidence
from . import moves
from .blocks import Blocks
from .priors import Grid
from .state import Masses, Pattern, Record, State, Tuning, Work

_MOST_FAVOURITES = 24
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
        sweep, none = np.array([moves.STAY, *_SWEEP, moves.STAY]), np.zeros(0, np.int64)
        self.tuning = Tuning(sweep, 0, none, none.reshape(0, 3), np.zeros(0))
        # Chains start apart, so that R-hat can see separate modes.
        breadth = int(rng.integers(2) * rng.integers(len(grid.breadths)))
        self.pattern = Pattern(breadth, len(grid.shares) // 2, 0, float(np.log(grid.size)), 0.0)
        self.state = State(np.zeros(len(evidence.loadings)), evidence.estimate.copy(), evidence.own_variance.copy())

    def warm_up(self, n_sweeps: int) -> None:
        """Run sweeps that are not kept."""
        self.sample(1, n_sweeps)

    def focus(self, need: np.ndarray, draws: Draws) -> None:
        """Regroup around the types with the greatest `need`, and between the patterns of all chains' `draws`."""
        near = need[self.blocks.neighbours[:, :2]].max(axis=1)
        visits = pd.Series(draws["log_size"].ravel()).groupby(list(draws["patterns"].reshape(-1, 3).T))
        sizes = visits.mean()[visits.size().nlargest(_MOST_FAVOURITES).index]
        slow, favourites = np.flatnonzero(near >= near.max() / 2), np.array(sizes.index.tolist(), np.int64)
        self.tuning = Tuning(self.tuning.moves, 1 + 60 // len(need), slow, favourites, np.array(sizes, float))

    def sample(self, n_draws: int, thin: int) -> Draws:
        """The fields of a `Record`. Each lineage's effects are known up to a shift."""
        (n_factors, n_types), size = self.evidence.loadings.shape, self.blocks.basis.shape[1]
        work = Work(
            scores=np.zeros(n_factors),
            residual=np.zeros(n_types),
            **{name: np.zeros(n_types, np.int64) for name in ["kinds", "new_kinds", "order"]},
            ones=np.ones(n_types),
            mean=np.zeros(size),
            covariance=np.zeros((size, size)),
            gain=np.zeros(size),
        )
        room, masses = Regression.with_room(n_types, n_factors, self.evidence.n_shifts), Masses(*np.zeros((4, n_types)))
        record = Record(np.empty((n_draws, n_types), np.float32), np.empty((n_draws, 3), np.int64), np.empty(n_draws))
        given = self.evidence, self.grid, self.blocks, self.pattern, self.state
        self.pattern = moves.advance(self.rng, *given, work, masses, room, self.tuning, thin, record)
        return record._asdict()
