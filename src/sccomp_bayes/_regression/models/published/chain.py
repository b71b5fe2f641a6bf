"""A chain of the published model."""

import numpy as np

from ...effort import repeats_for_slowest
from ...kernels.gaussian import PRECISION, WEIGHT
from ...problem import Problem
from ..priors import PublishedPriors
from . import moves as kernels

_CLIMBING_SWEEPS = 25


class PublishedChain:
    """The state of one chain, and what the chain runner asks of it."""

    scale_names = ("slab_variance",)
    retuning_sweeps = 0

    def __init__(self, problem: Problem, priors: PublishedPriors, rng: np.random.Generator) -> None:
        self.rng, self.counts = rng, problem.counts
        n_samples, n_types = problem.counts.shape
        design = np.vstack([np.ones(n_samples), problem.x.T])
        slab = np.zeros((len(design), 2, 3))
        slab[:, 1, WEIGHT] = np.where([True, *problem.forced], 1, priors.inclusion)
        slab[:, 0, WEIGHT] = 1 - slab[:, 1, WEIGHT]
        slab[0, 1, PRECISION] = 1 / priors.intercept_variance

        # Chains start apart, in precision and in how much they include, so that R-hat can see separate modes.
        included = (rng.random((n_types, len(design))) < rng.random()) | (slab[:, 0, WEIGHT] == 0)
        coef = included * rng.normal(0, 0.1, included.shape)
        shares = (problem.counts / problem.counts.sum(axis=1, keepdims=True)).mean(axis=0)
        coef[:, 0] = np.log(n_types * shares + 0.01) + rng.normal()
        self.state = kernels.State(
            counts=np.array(problem.counts.T, dtype=np.float64, order="C"),
            design=np.ascontiguousarray(design),
            slab=slab,
            variance_prior=np.array([priors.slab_shape, priors.slab_scale]),
            coef=coef,
            included=included.astype(np.int64),
            slab_variance=np.full(n_types, priors.slab_scale / (priors.slab_shape + 1)),
        )
        self._age, self._ridge_rate, self._extra_types = 0, 1.0, np.empty(0, np.int64)

    def warm_up(self, n_sweeps: int) -> None:
        """Run sweeps that are not kept. The first accept every proposal, to reach the posterior quickly."""
        climbing = min(n_sweeps, max(_CLIMBING_SWEEPS - self._age, 0))
        self._run(1, climbing, climb=True)
        self._run(1, n_sweeps - climbing, climb=False)
        self._age += n_sweeps
        if self._age > 4 * _CLIMBING_SWEEPS:  # the ridges are narrow only where alpha is large
            self._ridge_rate = float(np.exp(self.prediction().clip(max=5)).mean().clip(0.5, 3) / 3)

    def focus(self, need: np.ndarray) -> None:
        """Spend more of each sweep on the slowest of the columns × types."""
        self._extra_types = repeats_for_slowest(need.max(axis=0), need.max(), need.shape[1] * 2 // 3)

    def sample(self, n_draws: int, thin: int) -> np.ndarray:
        """Draws × (intercept, columns, scales) × cell types."""
        return self._run(n_draws, thin, climb=False)

    def _run(self, n_draws: int, thin: int, *, climb: bool) -> np.ndarray:
        n_types, size = self.state.coef.shape
        kept = np.empty((n_draws, size + 1, n_types), np.float32)
        kernels.advance(self.rng, self.state, self._extra_types, self._ridge_rate, thin, climb, kept)
        return kept

    def prediction(self) -> np.ndarray:
        """Samples × cell types: log abundances by the covariates alone."""
        return (self.state.coef @ self.state.design).T

    def new_samples(self) -> np.ndarray:
        """Samples × cell types: log abundances of a repeat of the study."""
        alpha = np.exp(self.prediction().clip(-300, 100))
        return np.log(self.rng.standard_gamma(alpha + 1)) - self.rng.standard_exponential(alpha.shape) / alpha

    def deviations(self) -> np.ndarray:
        """What expected proportions average over: nothing, as the prediction is the Dirichlet's mean."""
        return np.zeros(self.counts.shape)
