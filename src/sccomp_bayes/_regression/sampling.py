"""Fitting a table, and the layers of its tree, on the user's workers."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._compute.tasks import Workers, progress_bar
from .mcmc.runner import Effort
from .models.priors import Priors, PublishedPriors
from .models.published import posterior as published
from .models.robust import posterior as robust
from .problem import Posterior, Problem


def _sample(
    problem: Problem, priors: Priors, effort: Effort, seed: np.random.SeedSequence, shares: np.ndarray, flat: bool
) -> Posterior | robust.TwoStagePosterior:
    if isinstance(priors, PublishedPriors):
        return published.sample_posterior(problem, priors, effort, seed, shares, flat=flat)
    return robust.sample_posterior(problem, priors, effort, seed, shares, flat=flat)


def fit(
    problems: Sequence[Problem],
    *,
    shares: Sequence[np.ndarray],
    priors: Priors,
    n_chains: int,
    n_draws: int | None,
    seed: np.random.SeedSequence,
    workers: Workers,
) -> Iterator[Posterior | robust.TwoStagePosterior]:
    """Yield each problem's posterior. The first spreads its chains over the workers; each layer after it is one task.

    `shares` gives each problem a weight per column: 0 if it is not reported, else 1 / the layers that hold it.
    """
    # A node gathers chains from all its layers, so each layer needs fewer.
    seeds, fewer = seed.spawn(len(problems)), n_chains if n_draws else max(n_chains // 2, min(n_chains, 2))
    work = np.array([len(weights) * (fewer if number else n_chains) for number, weights in enumerate(shares)])
    percent = 100 * work.cumsum() / work.sum()
    with progress_bar("Sampling", 100, "%") as bar:

        def show(done: float) -> None:
            bar.update(max(int(done) - bar.n, 0))

        effort = Effort(n_chains, n_draws, workers.map, show).part(0, percent[0])
        yield _sample(problems[0], priors, effort, seeds[0], shares[0], True)
        show(percent[0])
        layers = (
            (problems[q], priors, Effort(fewer, n_draws), seeds[q], shares[q], False) for q in range(1, len(problems))
        )
        for done, posterior in zip(percent[1:], workers.map(_sample, layers), strict=True):
            show(done)
            yield posterior
