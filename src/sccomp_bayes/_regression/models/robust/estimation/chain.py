"""A chain of stage 1."""

import numpy as np

from ....._compute.least_squares import Regression
from ....mcmc.runner import Draws
from ....problem import Problem
from .measurements import measure
from .moves import advance
from .priors import NoisePriors, count_factors
from .state import Data, Record, State, Work

_BY_SAMPLE = ("measured", "relative", "normals", "uniforms", "squares", "sample_squares")


def prepare(problem: Problem) -> Data:
    """What the chains are given."""
    x, n_samples = problem.x, len(problem.x)
    two_valued = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
    levels = np.column_stack([np.zeros(n_samples), x[:, two_valued & ~problem.forced]])
    strata = np.unique(levels, axis=0, return_inverse=True)[1].ravel()
    has_terms = len(problem.groups) > 0
    groups = problem.groups if has_terms else np.zeros((1, n_samples))
    slopes = problem.slopes if has_terms and problem.slopes is not None else np.ones(groups.shape)
    measured = measure(problem.counts, x, problem.lineages)
    return Data(
        value=measured.value,
        variance=measured.variance,
        # Unsigned codes spare the kernels a test for negative positions.
        lineages=problem.lineages.astype(np.uint64),
        strata=strata.astype(np.uint64),
        groups=np.array(groups, np.uint64, order="C"),
        slopes=np.array(slopes, float, order="C"),
        n_groups=(groups.max(axis=1) + has_terms).astype(np.int64),
    )


class EstimationChain:
    """The state of one chain, and what the runner and the predictive check ask of it."""

    def __init__(self, data: Data, columns: np.ndarray, priors: NoisePriors, rng: np.random.Generator) -> None:
        (n_types, n_samples), n_terms = data.value.shape, len(data.groups)
        n_factors, n_strata = count_factors(n_samples, n_types), int(data.strata.max()) + 1
        coef, weight = np.zeros((n_types, n_factors + len(columns))), 1 / (data.variance + 0.3)
        coef[:, n_factors] = (weight * data.value).sum(axis=1) / weight.sum(axis=1)
        self.data, self.priors, self.rng, self.n_factors = data, priors, rng, n_factors
        self.state = State(
            design=np.ascontiguousarray(np.vstack([rng.normal(0, 0.5, (n_factors, n_samples)), columns])),
            coef=coef,
            depth=np.zeros((int(data.lineages.max()) + 1, n_samples)),
            offsets=np.zeros((n_terms, n_types + n_factors, max(data.n_groups.max(), 1))),
            scale=rng.normal(-0.7, 0.2, (1 + n_terms, n_types + n_factors)),
            pool_centre=np.full(1 + n_terms, -0.7),
            pool_scatter=np.full(1 + n_terms, priors.scatter),
            tail_weight=np.ones((n_types, n_samples)),
            sample_weight=np.ones(n_samples),
            stratum_rate=np.ones(n_strata),
            stratum_weight=np.ones((n_types, n_strata)),
        )
        self._covariance_sum, self._n_summed = np.zeros((n_types, len(columns), len(columns))), 0

    def workspace(self) -> tuple[Regression, Work]:
        """Room for a sweep."""
        (n_types, n_samples), state = self.data.value.shape, self.state
        size, n_rows, n_groups = len(state.design), state.scale.shape[1], max(state.offsets.shape[2], len(state.depth))
        work = Work(
            residuals=np.zeros((n_rows, n_samples)),
            **{name: np.zeros(n_samples) for name in _BY_SAMPLE},
            **{name: np.zeros(len(state.stratum_rate)) for name in ["shapes", "rates"]},
            **{name: np.zeros(n_groups) for name in ["group_sums", "group_weights"]},
            variances=np.exp(2 * state.scale[0]),
            loadings=np.zeros((self.n_factors, n_types)),
            ones=np.ones(n_types),
            inverse_root=np.zeros(self._covariance_sum.shape[1:]),
        )
        return Regression.with_room(max(n_samples, n_types), size, n_groups), work

    def warm_up(self, n_sweeps: int) -> None:
        """Run sweeps that are not kept."""
        self._run(n_sweeps)

    def sample(self, n_draws: int, thin: int) -> Draws:
        """The fields of a `Record` that have draws."""
        record = self._run(n_draws * thin)
        self._covariance_sum += record.covariance_sum
        self._n_summed += n_draws * thin
        return {name: getattr(record, name)[thin - 1 :: thin] for name in ["mean", "variance", "noise_scale"]}

    def _run(self, n_sweeps: int) -> Record:
        n_types, n_columns, _ = self._covariance_sum.shape
        mean, per_type = np.empty((n_sweeps, n_columns, n_types)), np.empty((2, n_sweeps, n_types), np.float32)
        record = Record(mean, per_type[0], per_type[1], np.zeros_like(self._covariance_sum))
        advance(self.rng, self.data, self.priors, self.state, *self.workspace(), record)
        return record

    def covariance(self) -> np.ndarray:
        """P × R × R: the mean over the sweeps of each type's covariance given all else."""
        lower = self._covariance_sum / self._n_summed
        return lower + np.tril(lower, -1).transpose(0, 2, 1)

    def scatter(self) -> tuple[np.ndarray, np.ndarray]:
        """For the noise and each random term: loadings on standard scores (K × P), and the types' own SDs."""
        data, state, n_types = self.data, self.state, len(self.state.coef)
        spread = np.sqrt([np.mean(1 / state.sample_weight), *(data.slopes**2).mean(axis=1)])
        sd = np.exp(state.scale) * spread[:, None]
        weight = state.sample_weight * state.tail_weight * state.stratum_weight[:, data.strata]
        sd[0, :n_types] = np.exp(state.scale[0, :n_types]) * np.sqrt((1 / weight).mean(axis=1))
        sd = sd[np.r_[True, data.n_groups > 0]]
        return sd[:, n_types:, None] * state.coef[:, : self.n_factors].T, sd[:, :n_types]

    def prediction(self) -> np.ndarray:
        """Samples × cell types: log abundances by the covariates alone."""
        return (self.state.coef[:, self.n_factors :] @ self.state.design[self.n_factors :]).T

    def new_samples(self, n_repeats: int) -> np.ndarray:
        """Repeats × samples × cell types: log abundances of repeats of the study, on the same donors."""
        data, state, priors, (n_types, n_samples) = self.data, self.state, self.priors, self.data.value.shape
        noise = self.rng.standard_normal((n_repeats, state.scale.shape[1], n_samples)) * np.exp(state.scale[0])[:, None]
        weights = self.rng.standard_gamma(priors.sample_shape, (n_repeats, 1, n_samples)) / priors.sample_shape
        noise *= np.sqrt(state.stratum_rate[data.strata] / weights)
        tails = self.rng.chisquare(priors.tail_degrees, (n_repeats, n_types, n_samples)) / priors.tail_degrees
        noise[:, :n_types] /= np.sqrt(tails * state.stratum_weight[:, data.strata])
        for offsets, groups, slopes in zip(state.offsets, data.groups, data.slopes, strict=True):
            noise += offsets[:, groups] * slopes
        own, shared = noise[:, :n_types], state.coef[:, : self.n_factors] @ noise[:, n_types:]
        return self.prediction() + (own + shared).transpose(0, 2, 1)
