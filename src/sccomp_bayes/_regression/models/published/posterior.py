"""Sampling the published model."""

from functools import partial

import numpy as np

from ...mcmc.diagnostics import diagnose, judged
from ...mcmc.predictive import predictive_checks
from ...mcmc.runner import Draws, Effort, Sampler, run_chains
from ...problem import Convergence, Posterior, Problem
from ..priors import PublishedPriors
from .chain import PublishedChain

MOST_SWEEPS = 50_000


def sample_posterior(
    problem: Problem,
    priors: PublishedPriors,
    effort: Effort,
    seed: np.random.SeedSequence,
    shares: np.ndarray,
    *,
    flat: bool,
) -> Posterior:
    """Sample until the types with `shares` in a reported effect have converged. Only a `flat` fit is checked."""

    def judge(chains: list[PublishedChain], draws: Draws) -> tuple[Convergence, float]:
        effects = problem.report.astype(np.float32) @ draws["coef"][:, :, 1:, shares > 0]
        found, need = judged(diagnose(effects, effects != 0).stacked(), shares[shares > 0])
        by_type = np.zeros(len(shares))
        by_type[shares > 0] = need.max(axis=0)
        for chain in chains:
            chain.focus(by_type)
        return found, need.max()

    (n_samples, n_types), n_columns = problem.counts.shape, problem.x.shape[1]
    nanoseconds = 100 * (n_samples + 30) * n_types * (1 + n_columns**2 / 300)
    start = partial(PublishedChain, problem, priors)
    sampler = Sampler(
        start, judge, nanoseconds, warm_up=150, first_draws=400, usual_draws=1600, most_sweeps=MOST_SWEEPS
    )
    chains, draws, convergence = run_chains(sampler, effort.part(0, 0.95), seed)
    checks = predictive_checks(problem, chains, effort.part(0.95, 1)) if flat else None
    coef = draws.pop("coef")
    return Posterior(coef[:, :, 0], coef[:, :, 1:], draws, convergence, checks)
