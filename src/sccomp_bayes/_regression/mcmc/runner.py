"""The runner of every sampler: rounds of sweeps, until the reported effects have converged."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from ..._compute.tasks import checkpoint
from ..problem import Convergence

Draws: TypeAlias = dict[str, np.ndarray]
Map: TypeAlias = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterable[Any]]

_MOST_KEPT = 6000
_STUCK = 1.03
_NANOSECONDS_A_CALL = 2e8  # a kernel cannot be interrupted
_NANOSECONDS_A_TASK = 1e9  # the progress bar moves between tasks


class Chain(Protocol):
    """What the runner asks of a sampler."""

    def warm_up(self, n_sweeps: int) -> None:
        """Run sweeps that are not kept."""

    def sample(self, n_draws: int, thin: int) -> Draws:
        """Named arrays, each with a first axis of draws that are `thin` sweeps apart."""


AnyChain = TypeVar("AnyChain", bound=Chain)


@dataclass(frozen=True)
class Effort:
    """What the user asked for, and where it runs."""

    n_chains: int
    n_draws: int | None
    run: Map = starmap
    progress: Callable[[float], None] | None = None
    """Hears the estimated share done."""

    def gather(self, function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> list[Any]:
        """The results of tasks of about equal length, with progress after each."""
        results = []
        for result in self.run(function, tasks):
            results.append(result)
            if self.progress:
                self.progress(len(results) / len(tasks))
        return results

    def part(self, start: float, stop: float) -> "Effort":
        """The same, for work that takes the progress from `start` to `stop`."""
        whole = self.progress
        scaled = None if whole is None else lambda done: whole(start + done * (stop - start))
        return replace(self, progress=scaled)


@dataclass(frozen=True)
class Sampler(Generic[AnyChain]):
    """How to start a kind of chain and judge its draws, and how long it usually runs."""

    start: Callable[[np.random.Generator], AnyChain]
    judge: Callable[[list[AnyChain], Draws], tuple[Convergence, float]]
    """Also gives how many times the present sweeps the slowest effect needs. It may tune the chains."""
    nanoseconds: float
    """Roughly what a sweep takes."""
    warm_up: int
    first_draws: int
    usual_draws: int
    most_sweeps: int
    fixed_length: bool = False
    """Always end with `first_draws` draws, an even number: a longer run doubles, and keeps every other one."""


def evenly(total: int, size: int) -> np.ndarray:
    """`size` positions spread over `total`, which repeat if there are more of them."""
    return np.arange(size) * total // size


def _pieces(total: int, longest: float) -> list[int]:
    n_pieces = math.ceil(total / max(int(longest), 1))
    return [(total + piece) // n_pieces for piece in range(n_pieces)]


def _start(start: Callable[..., AnyChain], seed: np.random.SeedSequence, n_sweeps: int, cost: float) -> AnyChain:
    chain = start(np.random.Generator(np.random.SFC64(seed)))
    for length in _pieces(n_sweeps, _NANOSECONDS_A_CALL / cost):
        checkpoint()
        chain.warm_up(length)
    return chain


def _extend(chain: AnyChain, n_draws: int, thin: int, cost: float) -> tuple[AnyChain, Draws]:
    parts = []
    for length in _pieces(n_draws, _NANOSECONDS_A_CALL / (cost * thin)):
        checkpoint()
        parts.append(chain.sample(length, thin))
    return chain, _joined(parts, np.concatenate)


def _joined(parts: Any, join: Callable[..., np.ndarray], axis: int = 0) -> Draws:
    return {name: join([part[name] for part in parts], axis=axis) for name in parts[0]}


def run_chains(
    sampler: Sampler[AnyChain], effort: Effort, seed: np.random.SeedSequence
) -> tuple[list[AnyChain], Draws, Convergence]:
    """The chains as they ended, their draws by chain and draw, and their diagnostics."""
    run, cost, n_draws = effort.run, sampler.nanoseconds, effort.n_draws
    chains = list(run(_start, [(sampler.start, child, sampler.warm_up, cost) for child in seed.spawn(effort.n_chains)]))
    parts: list[Draws] = []
    is_first = True
    thin, n_kept, goal, expected = 1, 0, n_draws or sampler.first_draws, float(n_draws or sampler.usual_draws)
    while True:
        for length in _pieces(goal - n_kept, _NANOSECONDS_A_TASK / (cost * thin)):
            chains, new = map(list, zip(*run(_extend, [(chain, length, thin, cost) for chain in chains]), strict=True))
            parts.append(_joined(new, np.stack))
            n_kept += length
            if effort.progress:
                effort.progress((sampler.warm_up + n_kept * thin) / (sampler.warm_up + max(goal * thin, expected)))
        draws = _joined(parts, np.concatenate, axis=1)
        convergence, need = sampler.judge(chains, draws)
        # The judge tunes such chains after their first round. If they were stuck until then, that was only warm-up.
        again = sampler.fixed_length and is_first and convergence.r_hat.max() > _STUCK
        if not again and (n_draws or convergence.reached or goal * thin >= sampler.most_sweeps):
            return chains, draws, convergence
        expected = min(goal * thin * need, sampler.most_sweeps)
        sweeps = min(goal * thin * min(max(need**0.5, 1.3), 2), sampler.most_sweeps)
        kept = np.arange(n_kept // 10 if need > 3 else 0, n_kept)  # chains that disagree may have been warming up
        if again:
            sweeps, kept = goal, kept[:0]
        elif sampler.fixed_length:
            sweeps, kept, thin = 2 * goal * thin, np.arange(1, n_kept, 2), 2 * thin
        while not again and sweeps / thin > max(_MOST_KEPT // effort.n_chains, 2 * sampler.first_draws):
            kept, thin = kept[::-2][::-1], 2 * thin
        parts, n_kept = [{name: values[:, kept] for name, values in draws.items()}], len(kept)
        goal, is_first = max(math.ceil(sweeps / thin), n_kept + 1), False
