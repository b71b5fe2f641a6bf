"""Running stage 1."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....._compute.tasks import checkpoint
from ....lineages import centred
from ....mcmc.diagnostics import diagnose, judged
from ....mcmc.runner import Draws, Effort, Sampler, evenly, run_chains
from ....problem import Convergence, Problem
from ..algebra import orthogonal_columns
from ..estimates import Estimates, Scatter
from .chain import EstimationChain, prepare
from .priors import NoisePriors

MOST_SWEEPS = 8000
_KEPT = 2500
_SPARE_NANOSECONDS = 3e9
_SCATTER_DRAWS = 24


@dataclass(frozen=True)
class Estimated:
    """The result of stage 1."""

    estimates: Estimates
    convergence: Convergence
    noise_scale: np.ndarray
    chains: list[EstimationChain]


def sweep_nanoseconds(problem: Problem) -> float:
    """Roughly what a sweep takes."""
    (n_samples, n_types), size = problem.counts.shape, problem.x.shape[1] + 9
    return (n_samples + 20) * n_types * max(len(problem.groups), 1) * (40 + size**2 / 6)


def estimate(problem: Problem, effort: Effort, seed: np.random.SeedSequence, shares: np.ndarray) -> Estimated:
    """Sample until the types with `shares` in a reported effect have converged."""
    # With flat priors any columns that span the design give one posterior, so neither units nor baselines matter.
    data, (columns, to_design) = prepare(problem), orthogonal_columns(problem.x)
    report = problem.report @ to_design[1:]

    def means(draws: Draws) -> np.ndarray:
        return centred(draws["mean"], 1 / draws["variance"].mean(axis=(0, 1)), problem.lineages).astype(np.float32)

    def covariance(chains: list[EstimationChain]) -> np.ndarray:
        return np.mean([chain.covariance() for chain in chains], axis=0)

    def judge(chains: list[EstimationChain], draws: Draws) -> tuple[Convergence, float]:
        # Only the part of an effect's variance that lies between the sweeps' means is left to chance.
        effects = report.astype(np.float32) @ means(draws)
        between, found = effects.var(axis=(0, 1)), diagnose(effects)
        sampled = between / (between + np.einsum("ca,jab,cb->cj", report, covariance(chains), report, optimize=True))
        r_hat, ess = np.sqrt(1 + sampled * (found.r_hat**2 - 1)), found.ess / sampled.clip(1e-9)
        convergence, need = judged(np.array([r_hat, ess.clip(max=effects[..., 0, 0].size), found.ppi_error]), shares)
        return convergence, need.max()

    start = partial(EstimationChain, data, columns, NoisePriors())
    # The more effects there are, the further the unluckiest PPI strays with the seed. So they get more draws, if cheap.
    wanted = min(550 * len(report), 3200, _SPARE_NANOSECONDS / sweep_nanoseconds(problem))
    first = max(int(wanted if len(report) > 3 and shares.all() else 500) // effort.n_chains, 250)
    sampler = Sampler(
        start,
        judge,
        sweep_nanoseconds(problem),
        warm_up=80,
        first_draws=first,
        usual_draws=first + 50,
        most_sweeps=MOST_SWEEPS,
    )
    chains, draws, convergence = run_chains(sampler, effort, seed)

    coef = np.concatenate(means(draws))
    mean, own = coef.mean(axis=0, dtype=float), to_design @ covariance(chains) @ to_design.T
    if problem.systematic is not None:
        own[:, 1:, 1:] += problem.systematic
    log_variance = np.log(np.concatenate(draws["variance"]), dtype=float)
    common = log_variance.mean(axis=1, keepdims=True)
    estimates = Estimates(
        mean=to_design @ mean,
        deviations=(to_design @ (coef[evenly(len(coef), min(len(coef), _KEPT))] - mean)).astype(np.float32),
        covariance=own,
        own_spread=(log_variance - common).std(axis=0),
        common_spread=float(common.std()),
        n_factors=chains[0].n_factors,
        lineages=problem.lineages,
        relative=True,
    )
    return Estimated(estimates, convergence, draws["noise_scale"], chains)


def draw_scatter(chains: list[EstimationChain], effort: Effort) -> tuple[list[EstimationChain], Scatter]:
    """The chains a few sweeps on, and their variances at those sweeps."""
    tasks = [(chain, math.ceil(_SCATTER_DRAWS / len(chains))) for chain in chains]
    moved, parts = zip(*effort.run(_scatters, tasks), strict=True)
    loadings, own_sd = zip(*(one for part in parts for one in part), strict=True)
    return list(moved), Scatter(np.array(loadings, np.float32), np.array(own_sd, np.float32))


def _scatters(chain: EstimationChain, n_draws: int) -> tuple[EstimationChain, list[tuple[np.ndarray, np.ndarray]]]:
    found = []
    for _ in range(n_draws):
        checkpoint()
        chain.warm_up(2)
        found.append(chain.scatter())
    return chain, found
