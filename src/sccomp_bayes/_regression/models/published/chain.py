"""A chain of the published model."""

import numpy as np

from ...lineages import shares_of
from ...mcmc.runner import Draws
from ...problem import Problem
from ..priors import PublishedPriors
from .moves import advance
from .spike_slab import Slab
from .state import Data, State, Terms, Tuning, Work

_CLIMBING_SWEEPS = 25
_MOST_TUNINGS = 5
_MOST_REPEATS = 8


class PublishedChain:
    """The state of one chain, and what the runner and the predictive check ask of it."""

    def __init__(self, problem: Problem, priors: PublishedPriors, rng: np.random.Generator) -> None:
        n_samples, n_types = problem.counts.shape
        design = np.ascontiguousarray(np.vstack([np.ones(n_samples), problem.x.T]))
        counts, shares = np.array(problem.counts.T, float, order="C"), shares_of(problem.counts, problem.lineages)
        self.rng = rng
        self.data = Data(counts, design, counts.sum(axis=0), shares.mean(axis=0), priors.slab_shape, priors.slab_scale)
        always = np.r_[True, problem.forced]
        self.slab = Slab(np.where(always, 1, priors.inclusion), np.full(len(design), 1 / priors.intercept_variance))
        self.tuning, self._age, self._n_tunings = Tuning(np.arange(n_types), 1.0, False), 0, 0

        # Chains start apart, in precision and in how much they include, so that R-hat can see separate modes.
        included = (rng.random((n_types, len(design))) < rng.random()) | always
        coef = included * rng.normal(0, 0.1, included.shape)
        coef[:, 0] = np.log(n_types * self.data.shares + 0.01) + rng.normal()
        self.state = State(coef, included, np.full(n_types, priors.slab_scale / (priors.slab_shape + 1)))

    def warm_up(self, n_sweeps: int) -> None:
        """Run sweeps that are not kept. The first accept every proposal, to reach the posterior quickly."""
        climbing = min(n_sweeps, max(_CLIMBING_SWEEPS - self._age, 0))
        self._run(self.tuning._replace(climb=True), 1, climbing)
        self._run(self.tuning, 1, n_sweeps - climbing)
        self._age += n_sweeps
        if self._age > 4 * _CLIMBING_SWEEPS:  # the ridges are narrow only where alpha is large
            rate = np.exp(self.prediction().clip(max=5)).mean().clip(0.5, 3) / 3
            self.tuning = self.tuning._replace(ridge_rate=float(rate))

    def focus(self, need: np.ndarray) -> None:
        """Move the slowest types again in each sweep, in proportion to their `need`, for two thirds more work."""
        if need.max() > 2 and self._n_tunings < _MOST_TUNINGS:
            slow, types = np.where(need > max(1, need.max() / 4), need, 0), np.arange(len(need))
            repeats = np.minimum(
                np.rint(len(need) * 2 // 3 * slow / slow.sum()), np.ceil(_MOST_REPEATS * slow / slow.max())
            )
            self.tuning = self.tuning._replace(order=np.r_[types, types.repeat(repeats.astype(int))])
            self._n_tunings += 1

    def sample(self, n_draws: int, thin: int) -> Draws:
        """`coef`, with the intercept as its first column, and `slab_variance`."""
        return self._run(self.tuning, n_draws, thin)

    def workspace(self) -> tuple[Work, Terms, Terms]:
        """Room for a sweep, and for the terms of the state and of a proposal."""
        (n_types, n_samples), size = self.data.counts.shape, len(self.data.design)
        proposal = np.zeros((n_types, size)), np.zeros((n_types, size), bool)
        work = Work(*proposal, np.zeros((size, size + 1)), *np.zeros((5, n_samples)))
        return work, Terms(*np.zeros((5, n_types, n_samples))), Terms(*np.zeros((5, n_types, n_samples)))

    def _run(self, tuning: Tuning, n_draws: int, thin: int) -> Draws:
        n_types, size = self.state.coef.shape
        coef, variance = np.empty((n_draws, size, n_types), np.float32), np.empty((n_draws, n_types), np.float32)
        advance(self.rng, self.data, self.slab, tuning, self.state, *self.workspace(), thin, coef, variance)
        return {"coef": coef, "slab_variance": variance}

    def prediction(self) -> np.ndarray:
        """Samples × cell types: log abundances by the covariates alone."""
        return (self.state.coef @ self.data.design).T

    def new_samples(self, n_repeats: int) -> np.ndarray:
        """Repeats × samples × cell types: log abundances of repeats of the study."""
        alpha = np.exp(self.prediction().clip(-300, 100))
        shape = n_repeats, *alpha.shape
        return np.log(self.rng.standard_gamma(alpha + 1, shape)) - self.rng.standard_exponential(shape) / alpha
