"""Fitting a table, and the layers of its tree, on the user's workers."""

from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np

from ..._compute.tasks import Workers, progress_bar
from ..models.priors import Priors
from ..problem import Posterior, Problem
from .runner import Settings, run_chains


def _fit_layer(problem: Problem, settings: Settings, seed: np.random.SeedSequence, judged: np.ndarray) -> Posterior:
    return run_chains(problem, settings, seed, judged, False, starmap, lambda _: None)


def fit(
    problems: Sequence[Problem],
    *,
    judged: Sequence[np.ndarray],
    priors: Priors,
    n_chains: int,
    n_draws: int | None,
    seed: np.random.SeedSequence,
    workers: Workers,
) -> Iterator[Posterior]:
    """Yield each problem's posterior. The first spreads its chains over the workers; each layer after it is one task.

    `judged` gives each problem a weight per column: 0 if it is not reported, else 1 / the layers that hold it.
    """
    seeds = seed.spawn(len(problems))
    with progress_bar("Sampling", 100 * len(problems), "%") as bar:

        def show(done: float) -> None:
            bar.update(max(int(100 * done) - bar.n, 0))

        yield run_chains(problems[0], Settings(priors, n_chains, n_draws), seeds[0], judged[0], True, workers.map, show)
        show(1)
        # A node gathers chains from all its layers, so each layer needs fewer.
        settings = Settings(priors, n_chains if n_draws else max(n_chains // 2, min(n_chains, 2)), n_draws)
        layers = ((problems[q], settings, seeds[q], judged[q]) for q in range(1, len(problems)))
        for posterior in workers.map(_fit_layer, layers):
            bar.update(100)
            yield posterior
