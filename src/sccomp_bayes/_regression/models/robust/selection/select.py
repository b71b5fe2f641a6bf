"""Running stage 2 on one comparison."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ....lineages import shares_of, sum_by_lineage
from ....mcmc.diagnostics import diagnose, judged
from ....mcmc.runner import Draws, Effort, Sampler, run_chains
from ....problem import Convergence
from ..estimates import Evidence
from .blocks import related_blocks
from .priors import SelectionPriors

MOST_SWEEPS = 64_000
_KEPT = 4000
_VAGUEST = 6.0
"""The greatest standard error of a type that counts towards the median, as a multiple of the median one."""
_APART = 2.5
"""A majority stands close together if its gap to the next type is this many times its width."""


@dataclass(frozen=True)
class Selected:
    """The result of stage 2, with cell types on the last axis."""

    draws: np.ndarray
    """By chain and draw, relative to the median type of each lineage."""
    convergence: Convergence


def sweep_nanoseconds(n_types: int) -> float:
    """Roughly what a sweep takes."""
    return 300.0 * (n_types + 10)


def select(
    evidence: Evidence, priors: SelectionPriors, effort: Effort, seed: np.random.SeedSequence, shares: np.ndarray
) -> Selected:
    """Sample until the types with `shares` in a reported effect have converged."""
    from .chain import SelectionChain  # reading a stored fit should not wait for numba

    def judge(chains: list[SelectionChain], draws: Draws) -> tuple[Convergence, float]:
        effects = _about_medians(draws["effects"], evidence)[..., shares > 0]
        convergence, need = judged(diagnose(effects, np.sign(effects)).stacked(), shares[shares > 0])
        by_type = np.zeros(len(shares))
        by_type[shares > 0] = need
        for chain in [] if convergence.reached else chains:
            chain.focus(by_type, draws)
        return convergence, need.max()

    start = partial(SelectionChain, evidence, priors.grid(), related_blocks(evidence, priors))
    first = 2 * max(_KEPT // effort.n_chains // 2, 250)
    lengths = {"warm_up": 100, "first_draws": first, "usual_draws": first, "most_sweeps": MOST_SWEEPS}
    sampler = Sampler(start, judge, sweep_nanoseconds(len(shares)), **lengths, fixed_length=True)
    _, draws, convergence = run_chains(sampler, effort, seed)
    return Selected(_about_medians(draws["effects"], evidence), convergence)


def _about_medians(effects: np.ndarray, evidence: Evidence) -> np.ndarray:
    result, variance = effects.copy(), evidence.variance
    for lineage in range(evidence.n_shifts):
        members = np.flatnonzero(evidence.lineages == lineage)
        # A type of which next to nothing is known would move the median at random.
        known = members[variance[members] <= _VAGUEST**2 * np.sort(variance[members])[len(members) // 2]]
        result[..., members] -= _middle(np.sort(effects[..., known]))
    return result


def _middle(ordered: np.ndarray) -> np.ndarray:
    """The median of the last axis. Where a bare majority stands close together, it is their edge: take their mean."""
    size = ordered.shape[-1]
    middle, most = ordered[..., [(size - 1) // 2, size // 2]].mean(axis=-1, keepdims=True), size // 2 + 1
    for side in [ordered, ordered[..., ::-1]] if most < size else []:
        width, gap = np.abs(side[..., most - 1] - side[..., 0]), np.abs(side[..., most] - side[..., most - 1])
        close = (gap > _APART * width) & (width > 0)
        middle[close] = side[close][:, :most].mean(axis=1, keepdims=True)
    return middle


def unshrunk(evidence: Evidence, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stage 1's estimates less the shift that stage 2 finds, and their errors, which include that of the shift."""
    if not evidence.n_shifts:
        return evidence.estimate, np.sqrt(evidence.variance)
    lineages = evidence.lineages.astype(np.int64)
    weights = shares_of(1 / evidence.variance, lineages)
    level = sum_by_lineage(draws * weights, lineages)
    centring = np.eye(len(weights)) - weights * (lineages[:, None] == lineages)
    return centring @ evidence.estimate + level.mean(axis=0), np.sqrt(
        evidence.variance_of(centring) + level.var(axis=0)
    )
