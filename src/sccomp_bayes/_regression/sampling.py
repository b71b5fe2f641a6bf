"""Fitting a table, and the layers of its tree, on the user's workers."""

from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np

from .._compute.tasks import Workers, progress_bar
from .chains import Settings, run_chains
from .priors import Priors
from .problem import Model, Posterior, Problem


def _fit_layer(problem: Problem, settings: Settings, seed: np.random.SeedSequence, judged: np.ndarray) -> Posterior:
    return run_chains(problem, settings, seed, judged, False, starmap, lambda _: None)


def fit(
    problems: Sequence[Problem],
    *,
    model: Model,
    priors: Priors,
    n_chains: int,
    n_draws: int | None,
    seed: np.random.SeedSequence,
    workers: Workers,
    parents: Sequence[np.ndarray] | None = None,
    judged: Sequence[np.ndarray] | None = None,
) -> Iterator[Posterior]:
    """Yield each problem's posterior. The first spreads its chains over the workers; each layer after it is one task.

    `judged` gives each problem a weight per column: 0 if it is not reported, else 1 / the layers that hold it.
    """
    settings = Settings(priors, n_chains, n_draws)
    seeds = seed.spawn(len(problems))
    judged = judged or [np.ones(problem.counts.shape[1]) for problem in problems]
    with progress_bar(f"Sampling the {model} model", 100 * len(problems), "%") as bar:
        yield run_chains(
            problems[0],
            settings,
            seeds[0],
            judged[0],
            True,
            workers.map,
            lambda done: bar.update(int(100 * done) - bar.n),
        )
        layers = ((problems[q], settings, seeds[q], judged[q]) for q in range(1, len(problems)))
        for posterior in workers.map(_fit_layer, layers):
            bar.update(100)
            yield posterior
