"""A finished stage 1, from which stage 2 answers any comparison."""

from dataclasses import dataclass, field

import numpy as np

from ...mcmc.runner import Effort
from ...problem import Effect
from .borrowing import borrowed_weights
from .estimates import Estimates, Evidence
from .selection.priors import SelectionPriors
from .selection.select import select, unshrunk


def standard_form(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The same weights for a comparison in any units and either direction, and what they were divided by."""
    unit = np.round(weights / np.abs(weights).max(), 10)
    sign = np.sign(unit[np.flatnonzero(unit)[0]])
    return sign * unit + 0.0, float(sign * np.abs(weights).max())


@dataclass(frozen=True)
class TwoStages:
    """The estimates, with all that decides the draws of stage 2."""

    estimates: Estimates
    r_hat: np.ndarray
    ess: np.ndarray
    """Stage 1's worst, for each type."""
    shares: np.ndarray
    """Each type's part in a reported effect. Those with none are left out of `effect`."""
    priors: SelectionPriors
    n_chains: int
    n_draws: int | None
    seed: int
    report: np.ndarray
    terms: np.ndarray
    is_level: np.ndarray
    """See `borrowing.describe_columns`."""
    known: list[Effect] = field(default_factory=list)
    """The effects of the rows of `report`, if they are kept."""

    def evidence(self, weights: np.ndarray) -> Evidence:
        """What stage 2 selects from."""
        return self.estimates.evidence(*borrowed_weights(self.estimates, weights, self.terms, self.is_level))

    def effect(self, weights: np.ndarray) -> Effect:
        """The comparison `weights @ coef`."""
        standard, size = standard_form(weights)
        for row, known in zip(self.report, self.known, strict=False):
            if np.array_equal((other := standard_form(row))[0], standard):
                return _times(known, size / other[1])
        effort, seed, kept = Effort(self.n_chains, self.n_draws), np.random.SeedSequence(self.seed), self.shares > 0
        found = select(self.evidence(standard), self.priors, effort, seed, self.shares)
        estimate, error = unshrunk(self.estimates.evidence(standard), np.concatenate(found.draws))
        r_hat, ess, ppi_error = found.convergence.stacked()
        diagnostics = np.array([np.maximum(r_hat, self.r_hat[kept]), np.minimum(ess, self.ess[kept]), ppi_error])
        draws = found.draws.transpose(2, 0, 1)[kept]
        effect = Effect(draws, diagnostics, estimate[kept], error[kept], found.convergence.reached)
        return _times(effect, size)


def _times(effect: Effect, factor: float) -> Effect:
    draws, estimate = effect.draws * np.float32(factor) + np.float32(0), effect.estimate * factor
    return Effect(draws, effect.diagnostics, estimate, effect.std_error * abs(factor), effect.reached)
