"""A chain of the default model."""

import numpy as np

from .effort import repeats_for_slowest
from .kernels import hyperpriors as hyper
from .kernels.columns import DOWN, LARGEST_BLOCK, SPIKE, UP, WIDE, Column
from .kernels.gaussian import MEAN, PRECISION, WEIGHT, Regressions
from .kernels.groups import Groups
from .kernels.latent import Latent
from .kernels.robust import Mean, advance
from .kernels.scales import Scales
from .models.priors import RobustPriors
from .problem import Problem

_COUNTS_PER_BLOCK = 300  # at which blocks take about a third of a sweep
_SITE_PACES = (
    (30, 0.2),
    (80, 0.07),
    (150, 0.02),
    (np.inf, 0.005),
)  # up to which sweep of warm-up, and how fast sites learn


def count_factors(n_samples: int, n_types: int) -> int:
    """As many factors as the table can support. Their prior shrinks those that it does not need."""
    # With many samples and too few factors, types compete for them, and the posterior has several modes.
    wanted = max(n_types // 3, min(n_types // 2, n_samples // 20))
    return min(hyper.MOST_FACTORS, wanted, n_samples // 2)


def _slab(problem: Problem, priors: RobustPriors) -> tuple[np.ndarray, np.ndarray]:
    """The slab of the intercept and each column at its prior's centre, and that prior."""
    # Levels differ if any one of them deviates, and that should be as likely as any other effect.
    same_term = problem.term == problem.term[:, None]
    n_compared = ((problem.report != 0) @ same_term.astype(int)).max(axis=0, initial=1)
    inclusion = 1 - (1 - priors.inclusion) ** (1 / n_compared)
    forced = np.r_[True, problem.forced]
    share = np.r_[1, np.where(problem.forced, 1, inclusion)]
    slab = np.zeros((len(share), 4, 3))
    slab[:, SPIKE, WEIGHT] = 1 - share
    slab[:, WIDE, WEIGHT] = np.where(forced, 1, share * hyper.WIDE_SHARE)
    slab[:, UP, WEIGHT] = slab[:, DOWN, WEIGHT] = (share - slab[:, WIDE, WEIGHT]) / 2
    slab[:, [UP, DOWN], MEAN] = priors.effect_size, -priors.effect_size
    slab[:, [UP, DOWN], PRECISION] = (hyper.EFFECT_VARIATION * priors.effect_size) ** -2
    slab[:, WIDE, PRECISION] = hyper.WIDE_SD**-2
    slab[0, WIDE, PRECISION] = hyper.INTERCEPT_SD**-2
    beta = hyper.INCLUSION_STRENGTH * np.column_stack([share, 1 - share])
    return slab, np.column_stack([beta, np.full(len(share), priors.effect_size)])


def _groups(codes: np.ndarray, n_types: int, n_rows: int, n_coefficients: int) -> Groups | None:
    if not len(codes):
        return None
    sizes = codes.max(axis=1).astype(np.int64) + 1
    shape = (len(codes), n_rows, sizes.max())
    log_scale = np.zeros(shape[:2])
    log_scale[:, :n_types] = hyper.NOISE_CENTRE
    return Groups(
        codes=np.array(codes, dtype=np.uint64, order="C"),
        sizes=sizes,
        values=np.zeros(shape),
        precision=np.exp(-2 * log_scale)[..., None] * np.ones(shape),
        log_scale=log_scale,
        scale_centre=log_scale.copy(),
        previous=np.zeros(shape[1:]),
        scratch=np.zeros((n_coefficients + 2, sizes.max())),
    )


def _regressions(design: np.ndarray, n_rows: int, n_selectable: int = 0) -> Regressions:
    size, n_observations = design.shape
    precision, linear, change = np.empty((3, n_rows, n_observations))
    systems, steps = np.empty((n_rows, size, size + 1)), np.empty((n_rows, size))
    component = np.empty((n_rows, n_selectable), np.int64)
    return Regressions(design, precision, linear, systems, steps, change, component, np.empty(n_rows, bool))


class RobustChain:
    """The state of one chain, and what the chain runner asks of it."""

    scale_names = ("noise_scale",)
    retuning_sweeps = 150

    def __init__(self, problem: Problem, priors: RobustPriors, rng: np.random.Generator) -> None:
        self.rng, self.counts, self._centre, self._age = rng, problem.counts, problem.x.mean(axis=0), 0
        n_samples, n_types = problem.counts.shape
        n_factors = count_factors(n_samples, n_types)
        counts = np.array(problem.counts.T, dtype=np.float64, order="C")
        log_rate = np.log(counts + 0.5)
        depth = log_rate.mean(axis=0)
        scores = rng.normal(size=(n_factors, n_samples))
        basis = np.ascontiguousarray(np.vstack([depth, scores, np.ones(n_samples), (problem.x - self._centre).T]))
        coef = np.zeros((n_types, len(basis)))
        coef[:, 0], coef[:, 1 + n_factors] = 1, (log_rate - depth).mean(axis=1)
        slab, slab_prior = _slab(problem, priors)
        component = np.tile(np.where(slab[:, SPIKE, WEIGHT] > 0, SPIKE, WIDE), (n_types, 1)).astype(np.int64)

        self._block_budget = min(counts.size / _COUNTS_PER_BLOCK, 40)
        self.mean = Mean(
            basis,
            coef,
            component,
            slab,
            slab_prior,
            np.full(len(slab), self._block_budget / (4 * len(slab))),
            np.empty(0, np.int64),
            np.zeros((1 + n_factors, n_samples)),
        )
        self.scales = Scales(
            sample_weight=np.ones(n_samples),
            log_noise=rng.normal(np.full(n_types, hyper.NOISE_CENTRE), 0.3),
            log_loading=np.full(n_factors, hyper.NOISE_CENTRE),
            pool=np.array([hyper.NOISE_CENTRE, hyper.NOISE_SCATTER]),
            scratch=np.zeros((2, n_types)),
        )
        self.latent = Latent(
            counts=counts.ravel(),
            log_rate=log_rate.ravel(),
            rate=counts.ravel() + 0.5,
            mean=(coef @ basis).ravel(),
            precision=np.ones(counts.size),
            site_precision=counts.ravel() + 0.5,
            site_linear=((counts + 0.5) * (log_rate - 1) + counts).ravel(),
            scratch=np.zeros((4, counts.size)),
        )
        self.groups = _groups(problem.groups, n_types, n_types + 1 + n_factors, len(basis))

    def warm_up(self, n_sweeps: int) -> None:
        """Run sweeps that are not kept, in which the sites learn."""
        goal = self._age + n_sweeps
        for last, pace in _SITE_PACES:
            length = int(max(min(goal, last) - self._age, 0))
            self._run(1, length, pace)
            self._age += length

    def focus(self, need: np.ndarray) -> None:
        """Spend more of each sweep on the slowest of the columns × types.

        A type with low counts is slow by itself, as its sites are rough. Others are slow as a column's set.
        """
        sparse = (self.counts < 3).mean(axis=0) > 0.25
        by_type, by_column = (need * sparse).max(axis=0), (need * ~sparse).max(axis=1)
        extra_types = repeats_for_slowest(by_type, need.max(), len(sparse))
        blocks = np.bincount(1 + repeats_for_slowest(by_column, need.max(), 8), minlength=1 + len(need)) / 8
        n_blocks = self._block_budget * np.maximum(blocks, 0.25 / len(blocks))
        self.mean = self.mean._replace(extra_types=extra_types, n_blocks=n_blocks)

    def sample(self, n_draws: int, thin: int) -> np.ndarray:
        """Draws × (intercept, columns, scales) × cell types."""
        kept = self._run(n_draws, thin, 0.0)
        kept[:, 0] -= self._centre.astype(np.float32) @ kept[:, 1:-1]
        kept[:, -1] = np.exp(kept[:, -1])
        return kept

    def _run(self, n_draws: int, thin: int, pace: float) -> np.ndarray:
        (n_samples, n_types), n_shifts, size = self.counts.shape, len(self.mean.score_mean), len(self.mean.slab)
        column = Column(
            estimate=np.empty(n_types),
            variance=np.empty(n_types),
            component=np.empty(n_types, np.int64),
            effect=np.empty(n_types),
            system=np.empty((n_shifts, n_shifts + 1)),
            shift=np.empty(n_shifts),
            backup=np.empty((n_shifts, n_shifts + 1)),
            block=np.empty((2, max(LARGEST_BLOCK, n_shifts)), np.int64),
        )
        by_sample = _regressions(np.empty((n_shifts, n_types)), n_samples)
        by_type = _regressions(self.mean.basis[1:], n_types, size)
        one_type = _regressions(self.mean.basis[1:], 1, size)
        by_column = _regressions(self.mean.basis[n_shifts:], n_types + n_shifts)
        kept = np.empty((n_draws, size + 1, n_types), np.float32)
        state = self.mean, self.scales, self.latent, self.groups
        advance(self.rng, *state, by_sample, by_type, one_type, by_column, column, thin, pace, kept)
        return kept

    def prediction(self) -> np.ndarray:
        """Samples × cell types: log abundances by the covariates alone."""
        first = len(self.mean.score_mean)
        return (self.mean.coef[:, first:] @ self.mean.basis[first:]).T

    def new_samples(self) -> np.ndarray:
        """Samples × cell types: log abundances of a repeat of the study, on the same donors."""
        shifts = slice(1, len(self.mean.score_mean))
        loadings, own_scores = self.mean.coef[:, shifts].T, (self.mean.basis[shifts] - self.mean.score_mean[shifts]).T
        noise = self.rng.standard_t(hyper.NOISE_DEGREES, self.counts.shape) * np.exp(self.scales.log_noise)
        noise += self.rng.normal(size=own_scores.shape) @ loadings
        weight = self.rng.gamma(hyper.SAMPLE_WEIGHT_SHAPE, 1 / hyper.SAMPLE_WEIGHT_SHAPE, (len(noise), 1))
        return self._by_sample(self.latent.mean) - own_scores @ loadings + noise / np.sqrt(weight)

    def deviations(self) -> np.ndarray:
        """What expected proportions average over: the samples' own departures from the prediction."""
        return self._by_sample(self.latent.log_rate) - self.prediction() - self.mean.basis[0][:, None]

    def _by_sample(self, flat: np.ndarray) -> np.ndarray:
        return flat.reshape(self.counts.shape[::-1]).T
