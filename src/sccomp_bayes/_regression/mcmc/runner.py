"""The chain runner of both models: rounds of sweeps, until the reported effects have converged."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ..._compute.tasks import checkpoint
from ..models.priors import Priors, PublishedPriors
from ..models.published.chain import PublishedChain
from ..problem import Convergence, Posterior, Problem
from ..results.checks import Replicates, check_samples, check_types
from ..results.proportions import evenly
from ..robust import RobustChain
from .diagnostics import diagnose, shortfall

Chain: TypeAlias = PublishedChain | RobustChain
Map: TypeAlias = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterable[Any]]

MOST_SWEEPS = 50_000
"""A chain's cap, where the user leaves the length open."""
_WARM_UP_SWEEPS = 150
_FIRST_SWEEPS = 400
_MOST_TUNINGS = 5
_MOST_KEPT = 6000
_REPLICATES = 200
_NOISE_ROWS = 512
_COUNTS_PER_CALL = 2_000_000  # a kernel cannot be interrupted, so each call is a small part of a second
_COUNTS_PER_TASK = 30_000_000  # the progress bar moves between tasks


@dataclass(frozen=True)
class Settings:
    """What the problems of one call share."""

    priors: Priors
    n_chains: int
    n_draws: int | None


def _pieces(total: int, longest: int) -> list[int]:
    n_pieces = math.ceil(total / max(longest, 1))
    return [(total + piece) // n_pieces for piece in range(n_pieces)]


def _sweep_cost(problem: Problem) -> int:
    """In counts, with allowance for small tables and wide designs."""
    n_samples, n_types = problem.counts.shape
    return (n_samples + 30) * n_types * (1 + problem.x.shape[1] ** 2 // 300)


def _start(problem: Problem, priors: Priors, seed: np.random.SeedSequence) -> Chain:
    rng = np.random.Generator(np.random.SFC64(seed))
    chain = (
        PublishedChain(problem, priors, rng)
        if isinstance(priors, PublishedPriors)
        else RobustChain(problem, priors, rng)
    )
    return _warm_up(chain, _WARM_UP_SWEEPS, _sweep_cost(problem))


def _warm_up(chain: Chain, n_sweeps: int, cost: int) -> Chain:
    for length in _pieces(n_sweeps, _COUNTS_PER_CALL // cost):
        checkpoint()
        chain.warm_up(length)
    return chain


def _tune(chain: Chain, need: np.ndarray, cost: int) -> Chain:
    chain.focus(need)
    return _warm_up(chain, chain.retuning_sweeps, cost)


def _extend(chain: Chain, n_draws: int, thin: int, cost: int) -> tuple[Chain, np.ndarray]:
    draws = []
    for length in _pieces(n_draws, _COUNTS_PER_CALL // (cost * thin)):
        checkpoint()
        draws.append(chain.sample(length, thin))
    return chain, np.concatenate(draws)


def _repeat_study(chain: Chain, n_repeats: int, samples: np.ndarray) -> tuple[Replicates, np.ndarray]:
    """Simulated repeats, and the deviations of `samples`, from the sweeps that follow the kept draws."""
    repeats, deviations, centres = [], [], []
    for some in np.array_split(samples, n_repeats):
        checkpoint()
        chain.sample(1, 1)
        repeats.append(Replicates.draw(chain.counts, chain.prediction(), chain.new_samples(), chain.rng))
        # A sweep's mean deviation mirrors its own intercept, so only its average over the sweeps may stay.
        everyone = chain.deviations()
        centres.append(everyone.mean(axis=0))
        deviations.append(everyone[some] - centres[-1])
    return Replicates.join(repeats), np.concatenate(deviations) + np.mean(centres, axis=0)


def _judge(problem: Problem, draws: np.ndarray, judged: np.ndarray) -> tuple[Convergence, np.ndarray]:
    """Diagnostics of the judged types' effects (NaN elsewhere), and the shortfall of each column and type."""
    wanted = judged > 0
    coef = draws[:, :, 1 : 1 + problem.x.shape[1]][..., wanted]
    found = diagnose(problem.report.astype(np.float32) @ coef)
    # The errors of a node's layers average out.
    missing = shortfall(found.r_hat, found.ess / judged[wanted], found.ppi_error * np.sqrt(judged[wanted]))
    r_hat, ess, ppi_error = full = np.full((3, len(problem.report), len(judged)), np.nan)
    full[..., wanted] = found.r_hat, found.ess, found.ppi_error
    need = np.zeros((problem.x.shape[1], len(judged)))
    for row, effect in zip(problem.report, np.nan_to_num(missing, nan=0, posinf=1e6), strict=True):
        need[np.ix_(row != 0, wanted)] = np.maximum(need[np.ix_(row != 0, wanted)], effect)
    return Convergence(r_hat, ess, ppi_error, bool((missing <= 1).all())), need


def run_chains(
    problem: Problem,
    settings: Settings,
    seed: np.random.SeedSequence,
    judged: np.ndarray,
    checks: bool,
    run: Map,
    progress: Callable[[float], None],
) -> Posterior:
    """Fit one problem. `run` maps a function over the chains; `progress` hears the estimated share done."""
    chains = list(run(_start, [(problem, settings.priors, child) for child in seed.spawn(settings.n_chains)]))
    cost = _sweep_cost(problem)
    parts: list[np.ndarray] = []
    thin, n_kept, n_tunings, goal = 1, 0, 0, settings.n_draws or _FIRST_SWEEPS
    expected = settings.n_draws or 4.0 * _FIRST_SWEEPS
    while True:
        for length in _pieces(goal - n_kept, _COUNTS_PER_TASK // (cost * thin)):
            chains, new = map(list, zip(*run(_extend, [(chain, length, thin, cost) for chain in chains]), strict=True))
            parts.append(np.stack(new))
            n_kept += length
            progress(n_kept * thin / max(goal * thin, expected))
        draws = np.concatenate(parts, axis=1)
        convergence, need = _judge(problem, draws, judged)
        if settings.n_draws or convergence.reached or goal * thin >= MOST_SWEEPS:
            break
        expected = min(goal * thin * need.max(), MOST_SWEEPS)
        sweeps = min(goal * thin * min(max(need.max() ** 0.5, 1.15), 2), MOST_SWEEPS)
        if need.max() > 2 and n_tunings < _MOST_TUNINGS:  # a long run repays tuning
            chains, n_tunings = list(run(_tune, [(chain, need, cost) for chain in chains])), n_tunings + 1
        if need.max() > 3:  # chains that disagree this much may still have been warming up
            draws = draws[:, n_kept // 10 :]
        while sweeps / thin > max(_MOST_KEPT // settings.n_chains, 2 * _FIRST_SWEEPS):
            draws, thin = draws[:, ::-2][:, ::-1], 2 * thin
        parts, n_kept, goal = [draws], draws.shape[1], math.ceil(sweeps / thin)

    n_columns = problem.x.shape[1]
    posterior = Posterior(
        intercept=draws[:, :, 0],
        coef=draws[:, :, 1 : 1 + n_columns],
        scales={name: draws[:, :, 1 + n_columns + index] for index, name in enumerate(chains[0].scale_names)},
        noise=np.zeros((1, len(judged))),
        convergence=convergence,
        type_check={},
        sample_check={},
    )
    if not checks:
        return posterior
    n_samples, n_repeats = len(problem.counts), math.ceil(_REPLICATES / len(chains))
    n_rows = min(n_samples * max(_NOISE_ROWS // (2 * n_samples), 1), _NOISE_ROWS)  # each sample equally often
    samples = evenly(n_samples, n_rows)
    tasks = [(chain, n_repeats, samples[number :: len(chains)]) for number, chain in enumerate(chains)]
    repeats, noise = zip(*run(_repeat_study, tasks), strict=True)
    replicates, rows = Replicates.join(list(repeats)), np.concatenate(noise)
    return replace(
        posterior,
        noise=rows if rows.any() else posterior.noise,
        type_check=check_types(problem.counts, replicates),
        sample_check=check_samples(replicates),
    )
